"""What a model's labels stand for."""

from collections.abc import Iterable
from colorsys import hsv_to_rgb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.image_file import Color

_GOLDEN_TURN = 0.381966  # of the color wheel, which keeps any number of hues apart


class Legend(NamedTuple):
    """The classes, the label for no data, and those colors and names that the masks gave.

    If the labels ``are_objects``, the classes are 0 and the highest number.
    """

    classes: NDArray
    nodata: int
    colors: dict[int, Color]
    names: dict[int, str]
    are_objects: bool = False

    @property
    def titles(self) -> list[str]:
        return [self.names.get(value, str(value)) for value in self.classes.astype(int).tolist()]

    def palette(self, dtype: np.dtype, widest: type = np.uint8) -> NDArray | None:
        """Return each value's color (n, 3) if there are any, and the labels' type allows it."""
        if not self.colors or not np.can_cast(dtype, widest):
            return None
        palette = np.zeros((np.iinfo(dtype).max + 1, 3), np.uint8)
        for value, color in self.colors.items():
            if 0 <= value < len(palette):
                palette[value] = color
        return palette


def distinct_colors(classes: Iterable[int]) -> dict[int, Color]:
    colors = {}
    for rank, value in enumerate(classes):
        shade = hsv_to_rgb((0.3 + rank * _GOLDEN_TURN) % 1, 0.7, (0.9, 0.7)[rank % 2])
        red, green, blue = (round(255 * part) for part in shade)
        colors[value] = red, green, blue
    return colors
