"""An image that is described now and read when needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vicinal.lattice.bands import Bands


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
