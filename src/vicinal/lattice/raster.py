"""An image that is described now and read when needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vicinal.lattice.bands import Bands

MICROMETERS = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}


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
