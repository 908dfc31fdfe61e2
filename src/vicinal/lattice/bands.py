"""What a file says of its channels, and which of them a model reads."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError

# A scale and an offset for each channel.
Calibration = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Bands:
    """A file's statements on its channels. The default is that of an array, which makes none.

    Attributes
    ----------
    names : tuple of str
        One for each channel, and "" for one without a name.
    is_rgb : bool
        Whether the first three are a picture's colors.
    alpha : int or None
        The channel that is called alpha.
    calibration : tuple of (scale, offset)
        What has been applied to each channel's stored values, if anything.
    """

    names: tuple[str, ...] = ()
    is_rgb: bool = False
    alpha: int | None = None
    calibration: Calibration = ()

    @property
    def alpha_is_in_doubt(self) -> bool:
        """GDAL and tifffile call any four bands RGBA unless told otherwise, near infrared too."""
        return self.is_rgb and self.alpha == 3


@dataclass(frozen=True)
class Selection:
    """How an image's channels become a model's.

    Attributes
    ----------
    channels : tuple of int
        The image's, in the model's order.
    alpha : int or None
        The channel that is 0 where there is no data.
    origin : tuple of float
        What to take off each of the model's channels, so that float32 can tell its values apart.
    unless_gray : str or None
        If given, the ``channels`` are copies of one, and this is the complaint if they differ.
    averages : bool
        Whether that complaint is only a warning, and their mean is taken.
    """

    channels: tuple[int, ...]
    alpha: int | None = None
    origin: tuple[float, ...] = ()
    unless_gray: str | None = None
    averages: bool = False

    def of(self, part: NDArray) -> NDArray:
        """Take (channels, z, y, x) to the model's channels as float32, with NaN for no data."""
        count = len(self.channels)
        chosen = part[:count] if self.channels == (*range(count),) else part[[*self.channels]]
        if self.origin:
            chosen = chosen - np.reshape(self.origin, (-1, 1, 1, 1))
        with np.errstate(over="ignore"):
            values = np.array(chosen, np.float32, order="C")
        if np.ma.isMA(chosen):
            values[np.ma.getmaskarray(chosen)] = np.nan
        if chosen.dtype.kind == "f" and not np.isfinite(values).all():
            values[np.isinf(values)] = np.nan
        if self.alpha is not None:
            values[:, ~(np.ma.filled(part[self.alpha], 0) > 0)] = np.nan
        if self.unless_gray is None:
            return values
        if is_gray(values):
            return values[:1]
        if not self.averages:
            raise InputError(self.unless_gray)
        warnings.warn(self.unless_gray, stacklevel=1)
        return values[:1] + (values - values[:1]).mean(axis=0)  # Gray pixels stay exact.


def is_gray(colors: NDArray) -> bool:
    """Tell whether the channels on the first axis are equal wherever they have data."""
    return not (np.ptp(colors, axis=0) > 0).any()
