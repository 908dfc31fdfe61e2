"""Any gray or color image as plain planes, with white at 1."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, Source, check_real
from vicinal.lattice.geometry import whole
from vicinal.lattice.raster import Raster

_WHITES = (1, 255, 4095, 65535)


def _axes(image: Raster) -> Axes:
    check_real(image)
    letters = image.axes or {2: "YX", 3: "YXC"}.get(len(image.shape))
    axes = None if letters is None else Axes.checked(letters, image)
    if axes is None or axes.lattice[0] > 1 or axes.channels > 4:
        raise InputError(
            f"{image.name} has shape {image.shape}, but a gray or color image is (height, width) "
            "or (height, width, 1 to 4 channels). Give one slice or a projection of a volume, and "
            "three of many bands."
        )
    return axes


def opaque_planes(image: Raster) -> NDArray:
    """Read an image as float32 (1 or 3, height, width), finite, opaque and with white at 1."""
    axes = _axes(image)
    source = Source(image, axes, axes.channels)
    source.array = image.read()
    planes = source.read(whole(axes.lattice))[:, 0]
    colors, alpha = np.split(planes, [1 if len(planes) < 3 else 3])
    if len(alpha) and image.bands.names and image.bands.alpha is None:
        warnings.warn(  # without a name, so that it is shown once for a whole folder
            f"Some images have {len(planes)} bands and no alpha, but the tagger reads the last "
            "band as transparency. Save one band, or three.",
            stacklevel=2,
        )
    if np.isnan(colors).all():
        raise InputError(f"{image.name} has only missing values. Leave it out.")
    for plane in planes:
        missing = np.isnan(plane)
        if missing.any():
            plane[missing] = 0 if missing.all() else plane[~missing].mean(dtype=np.float64)
    colors /= _white(colors, image.dtype)
    return 1 + (colors - 1) * (alpha / _white(alpha, image.dtype)) if len(alpha) else colors


def _white(values: NDArray, dtype: np.dtype[Any]) -> float:
    """Tell the range from the values, since floats and wide integers come in several."""
    if dtype == np.uint8:
        return 255
    peak = float(max(values.max(), -values.min()))
    # The slack keeps noise or overshoot from moving an image to the next range.
    return next((white for white in _WHITES if peak <= 2 * white), peak)
