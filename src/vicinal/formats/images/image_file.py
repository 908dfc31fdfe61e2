"""What every image format tells about a file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.windowed import Window, Windowed
from vicinal.lattice.raster import Raster

READ_WHOLE = 2**25  # bytes; a larger file is read in windows
Color = tuple[int, int, int]


class Georeference(NamedTuple):
    """The CRS as WKT or nothing, and the affine transform from pixels to it, row by row.

    An unrectified scene has control ``points`` (row, column, x, y, z) or ``rpcs`` instead, and
    its transform is the identity.
    """

    crs: str
    transform: tuple[float, ...]
    points: tuple[tuple[float, ...], ...] = ()
    rpcs: dict[str, str] | None = None


class Resolution(NamedTuple):
    """Pixels per ``unit``, which is inch, centimeter or none, as TIFF tags and PNG state them."""

    x: float
    y: float
    unit: str


class ZarrAxis(NamedTuple):
    """An axis's entry in OME-Zarr's list, with its scale, and its translation if one is stated."""

    entry: dict[str, Any]
    scale: float
    shift: float | None


@dataclass(frozen=True)
class ImageFile(Raster):
    """A `Raster` with the metadata that its output should carry too.

    ``axes`` may hold letters beyond ``ZYXC``, such as T, until `images.open_frames` has checked it.

    Attributes
    ----------
    unit : str or None
        The unit of ``spacing`` and ``origin``.
    nifti_header : nibabel header or None
        Where the volume lies in the world.
    palette : dict or None
        A mask's color for each value.
    is_timed : bool
        Whether it is one time point of a series.
    zarr_axes : dict or None
        An OME-Zarr's axes by letter, in their stored order, with those that were dropped since.
    is_renamed : bool
        Whether ``axes`` were given, and aren't what the file says.
    unturned : tuple of int or None
        The stored height and width of a TIFF that its orientation tag has turned.
    is_as_stored : bool
        Whether it is read for a model of the first release, as its masks and maps must be too.
    """

    unit: str | None = None
    nifti_header: Any = None
    georeference: Georeference | None = None
    palette: dict[int, Color] | None = None
    origin: tuple[float, ...] | None = None
    zarr_format: int = 3
    is_timed: bool = False
    zarr_axes: dict[str, ZarrAxis] | None = None
    resolution: Resolution | None = None
    is_renamed: bool = False
    unturned: tuple[int, int] | None = None
    is_as_stored: bool = False


def reader(
    shape: tuple[int, ...], dtype: np.dtype[Any], fetch: Callable[[Window], NDArray]
) -> Callable[[], Any]:
    """Return an `ImageFile`'s ``read``: the whole array if it is small, and else a lazy one."""
    return partial(_read, Windowed(shape, dtype, fetch))


def _read(array: Windowed) -> Any:
    return array[...] if prod(array.shape) * array.dtype.itemsize <= READ_WHOLE else array
