"""What a model's labels stand for."""

from colorsys import hsv_to_rgb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.image_file import Color

_DIM = 64
_GOLDEN = 0.618034  # of the way round the hues, which keeps neighboring values far apart


class Legend(NamedTuple):
    """The classes, the label for no data, and those colors and names that the masks gave."""

    classes: NDArray
    nodata: int
    colors: dict[int, Color]
    names: dict[int, str]

    @property
    def titles(self) -> list[str]:
        return [self.names.get(value, str(value)) for value in self.classes.astype(int).tolist()]

    def visible(self) -> "Legend":
        """Give colors to small values without any, which a viewer would show as black."""
        values = self.classes.astype(int).tolist()
        if self.colors or max(values) >= _DIM:
            return self
        return self._replace(colors={value: _color_of(value) for value in values if value > 0})

    def palette(self, dtype: np.dtype) -> NDArray | None:
        """Return the colors (256, 3) if there are any, and the labels are bytes."""
        if not self.colors or dtype != np.uint8:
            return None
        palette = np.zeros((256, 3), np.uint8)
        for value, color in self.colors.items():
            if 0 <= value < 256:
                palette[value] = color
        return palette


def _color_of(value: int) -> Color:
    red, green, blue = (round(255 * each) for each in hsv_to_rgb(value * _GOLDEN % 1, 0.6, 0.9))
    return red, green, blue
