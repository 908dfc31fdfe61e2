"""What a model's labels stand for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.image_file import Color


class Legend(NamedTuple):
    """The classes, the label for no data, and those colors and names that the masks gave."""

    classes: NDArray
    nodata: int
    colors: dict[int, Color]
    names: dict[int, str]

    @property
    def titles(self) -> list[str]:
        return [self.names.get(value, str(value)) for value in self.classes.astype(int).tolist()]

    def palette(self, dtype: np.dtype) -> NDArray | None:
        """Return the colors (256, 3) if there are any, and the labels are bytes."""
        if not self.colors or dtype != np.uint8:
            return None
        palette = np.zeros((256, 3), np.uint8)
        for value, color in self.colors.items():
            if 0 <= value < 256:
                palette[value] = color
        return palette
