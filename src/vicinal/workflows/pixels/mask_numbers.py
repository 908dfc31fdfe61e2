"""Reads masks whose values or colors tell objects apart, and mean nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.image_file import ImageFile, lazily_derived
from vicinal.formats.images.masks import GRAY, holds_colors, stored_values
from vicinal.formats.images.windowed import Window
from vicinal.lattice.raster import Raster
from vicinal.workflows.pixels.mask_classes import Labels


def read_numbers(files: Sequence[ImageFile], legend: Mapping[str, Any]) -> Labels:
    """Black and transparency are background. The ``legend`` may hold an ``ignored_color``."""
    return Labels([_numbers(file, legend.get("ignored_color")) for file in files], dict(legend))


def _numbers(file: ImageFile, ignored_color: Sequence[int] | None) -> Raster:
    mask, in_color = stored_values(file), holds_colors(file)
    ignored = [] if ignored_color is None else _showing(file, tuple(ignored_color))

    def numbers(array: Any, window: Window) -> NDArray:
        stored = array[window]
        values = np.ma.filled(stored, 0) if in_color else np.asarray(stored)
        # Maps often declare their background as no data.
        unlabeled = (np.ma.getmaskarray(stored) & (values != 0)) | np.isin(values, ignored)
        if in_color:  # A gray keeps its value, by which it may be ignored.
            values = np.where(values % GRAY, values + 256, values // GRAY)
        return np.ma.array(values, mask=unlabeled)

    return lazily_derived(mask, numbers)


def _showing(file: ImageFile, color: tuple[int, ...]) -> list[int]:
    """Return the stored values that show this color."""
    if file.palette:
        return [value for value, shown in file.palette.items() if tuple(shown) == color]
    if holds_colors(file):
        return [int.from_bytes(bytes(color))]
    return [color[0]] if len(set(color)) == 1 else []
