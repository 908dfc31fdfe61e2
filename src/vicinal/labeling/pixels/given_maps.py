"""An outside detector's probabilities, in the place of a first stage's class maps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.stack.targets import MOST_CLASSES
from vicinal.lattice.axes import Axes, Source
from vicinal.lattice.geometry import Box
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace

_ROUNDING = 1e-3


class GivenMaps(Source):
    """Maps for an image with the axes ``of_image``, from 0 to 1. NaN counts as 0.

    Unsigned integers span their type's range, unless they are only 0 and 1.
    """

    role = "maps"

    def __init__(self, maps: Raster, of_image: Axes) -> None:
        several = len(maps.shape) > len(of_image.spatial)
        axes = Axes.checked(maps.axes or of_image.spatial + "C" * several, maps)
        if axes.lattice != of_image.native.lattice or axes.channels > MOST_CLASSES:
            raise InputError(
                f"{maps.name} has shape {maps.shape}, but its image has {of_image.spatial_shape}. "
                f"Give maps of the image's size; up to {MOST_CLASSES} of them go on the last axis."
            )
        super().__init__(maps, replace(axes, resampled=of_image.resampled), axes.channels)
        self.certain: int | None = None

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.certain is not None:
            return
        ranges = work.spread(self._range, self.tiles())
        low, high = np.min(ranges), np.max(ranges)
        scaled = self.raster.dtype.kind == "u" and self.raster.dtype.itemsize <= 2 and high > 1
        if not scaled and not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise InputError(
                f"{self.raster.name} runs from {low:g} to {high:g}, but maps hold probabilities "
                "from 0 to 1. Scale them, or put margins through a sigmoid."
            )
        self.certain = int(np.iinfo(self.raster.dtype).max) if scaled else 1

    def _range(self, box: Box) -> tuple[float, float]:
        values = np.nan_to_num(super().read(box))
        return values.min(), values.max()

    def read(self, box: Box) -> NDArray:
        assert self.certain is not None
        return np.clip(np.nan_to_num(super().read(box)) / np.float32(self.certain), 0, 1)
