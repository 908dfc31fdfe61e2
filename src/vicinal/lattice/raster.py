"""An image that is described now and read when needed, and what its file says of its channels."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError

# A scale and an offset for each channel.
Calibration = tuple[tuple[float, float], ...]
MICROMETERS = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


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
class ChannelSelection:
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


class PixelSize(NamedTuple):
    """A pixel's length along each spatial axis, in a unit of `MICROMETERS` or an unknown one."""

    steps: tuple[float, ...]
    unit: str | None = None

    def in_unit(self, unit: str | None) -> tuple[float, ...]:
        """Convert the steps. An unknown unit is taken to be the other one."""
        factor = MICROMETERS[self.unit] / MICROMETERS[unit] if self.unit and unit else 1
        return tuple(step * factor for step in self.steps)

    def __str__(self) -> str:
        return f"{' × '.join(f'{step:.4g}' for step in self.steps)} {self.unit or ''}".strip()


@dataclass(frozen=True)
class Raster:
    """An image or mask that `PixelLabeler` accepts in place of an array.

    Attributes
    ----------
    name : str
        What messages call it, usually its path.
    shape, dtype
        Those of the array that ``read`` returns.
    read : callable
        Returns the array, or anything else with a shape and slicing. It is called once per pass,
        from any thread, so a collection never has to be in memory at once.
    axes : str or None
        One letter of ``ZYXC`` per axis, where the source says.
    spacing : tuple of float or None
        The distance between samples along each spatial axis, in the array's order.
    bands : Bands
        What the source says of its channels.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], Any]
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    bands: Bands = field(default_factory=Bands, kw_only=True)

    def pixel_size(self) -> PixelSize | None:
        """Return the size to label it by, in the array's order, if that is known."""
        return None if self.spacing is None else PixelSize(tuple(self.spacing))


@dataclass(frozen=True)
class ObjectMask(Raster):
    """A mask of objects that names the ``kinds`` of its values.

    If it ``holds_points``, each of its pixels but those of 0 marks one object.
    """

    kinds: Mapping[int, str] = field(default_factory=dict, kw_only=True)
    holds_points: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, mask: Raster, **more: Any) -> Self:
        own = {each.name for each in fields(cls)}
        return cls(**{name: value for name, value in vars(mask).items() if name in own} | more)
