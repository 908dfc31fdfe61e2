"""Any gray or color image as plain planes, with white at 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, Source, as_raster, check_real
from vicinal.lattice.geometry import whole
from vicinal.lattice.raster import Raster

_WHITES = (1, 255, 4095, 65535)


def as_image(image: Any, name: str) -> Raster:
    try:
        return as_raster(image, name)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} is not an array. Give rows of equal length.") from error


def axes_of(image: Raster) -> Axes:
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


def states_stains(image: Raster) -> bool:
    """Tell whether its file says that the last of two or four channels is no alpha."""
    count = len(image.bands.names)
    return count in (2, 4) and count == axes_of(image).channels and image.bands.alpha is None


def planes_of(image: Raster) -> NDArray:
    """Read an image as float32 (channels, height, width), with NaN for what is missing."""
    axes = axes_of(image)
    source = Source(image, axes, axes.channels)
    source.array = image.read()
    return source.read(whole(axes.lattice))[:, 0]


def opaque_planes(image: Raster) -> NDArray:
    """Read an image as float32 (1 or 3, height, width), finite, opaque and with white at 1."""
    if states_stains(image):
        raise InputError(
            f"{image.name} has {len(image.bands.names)} stains or bands, but gray or color "
            "pictures are expected. Save it as one, or fit a tagger to such images alone."
        )
    planes = planes_of(image)
    colors, alpha = np.split(planes, [1 if len(planes) < 3 else 3])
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
