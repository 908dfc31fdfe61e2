"""What every image format tells about a file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.units import measured_size, too_fine_for_print
from vicinal.formats.images.windowed import Window, Windowed
from vicinal.lattice.geometry import Shape
from vicinal.lattice.raster import PixelSize, Raster

READ_WHOLE = 2**25  # bytes; a larger file is read in windows
IDENTITY = (1, 0, 0, 0, 1, 0)
Color = tuple[int, int, int]
Compute = Callable[[Any, Window], NDArray]


class Georeference(NamedTuple):
    """The CRS as WKT or nothing, and the affine transform from pixels to it, row by row.

    An unrectified scene has control ``points`` (row, column, x, y, z) or ``rpcs`` instead, and
    its transform is the identity.
    """

    crs: str
    transform: tuple[float, ...]
    points: tuple[tuple[float, ...], ...] = ()
    rpcs: dict[str, str] | None = None

    def meters(self) -> float | None:
        """Return the length of the CRS's unit, if it is projected."""
        if not self.crs:
            return None
        from rasterio.crs import CRS  # which read the file

        crs = CRS.from_wkt(self.crs)
        return crs.linear_units_factor[1] if crs.is_projected else None


class Resolution(NamedTuple):
    """Pixels per ``unit``, which is inch, centimeter or none, as TIFF tags and PNG state them."""

    x: float
    y: float
    unit: str

    def pixel_size(self) -> PixelSize | None:
        """Return it along y and x, if it is a microscope's."""
        return too_fine_for_print((1 / self.y, 1 / self.x), self.unit)


class ZarrAxis(NamedTuple):
    """An axis's entry in OME-Zarr's list, with its scale, and its translation if one is stated."""

    entry: dict[str, Any]
    scale: float
    shift: float | None


@dataclass(frozen=True)
class ImageFile(Raster):
    """A `Raster` with the metadata that its output should carry too.

    ``axes`` may hold letters beyond ``ZYXC``, such as T, until `open_frames` has checked it.
    """

    unit: str | None = None  # of the spacing and the origin
    nifti_header: Any = None
    georeference: Georeference | None = None
    palette: dict[int, Color] | None = None  # a mask's color for each value
    origin: tuple[float, ...] | None = None
    zarr_format: int = 3
    nodata: float | None = None  # the value that was masked, if the file states one
    is_timed: bool = False  # one time point of a series
    zarr_axes: dict[str, ZarrAxis] | None = None  # in stored order, with those dropped since
    resolution: Resolution | None = None
    is_renamed: bool = False  # The axes were given, and aren't what the file says.
    unturned: tuple[int, int] | None = None  # the stored height and width, if a tag turned it
    is_as_stored: bool = False  # for a model of the first release, as its masks and maps must be
    is_respaced: bool = False  # The spacing was given, and isn't what the file says.
    orientation: int = 1  # the tag by which it was turned
    is_upright: bool = False  # We wrote it, and so it lies as its image is shown.

    def pixel_size(self) -> PixelSize | None:
        if self.spacing is None:
            return self.resolution.pixel_size() if self.resolution else None
        spacing = tuple(self.spacing)
        if self.is_respaced:
            return PixelSize(spacing)
        where = self.georeference
        # Control points leave the transform at the identity, which tells no size.
        if where and where.transform != IDENTITY and (meters := where.meters()):
            return PixelSize(tuple(step * meters for step in spacing), "m")
        return measured_size(spacing, self.unit)


def reader(shape: Shape, dtype: np.dtype, fetch: Callable[[Window], NDArray]) -> Callable[[], Any]:
    """Return an `ImageFile`'s ``read``: the whole array if it is small, and else a lazy one."""
    return partial(_whole_if_small, partial(Windowed, shape, dtype, fetch))


def lazily_derived(image: ImageFile, compute: Compute, **changes: Any) -> ImageFile:
    """Return an image that ``compute`` gives from this one's array and a window."""
    result = replace(image, **changes)
    return replace(result, read=partial(_windowed, image.read, compute, result.shape, result.dtype))


def derived(image: ImageFile, compute: Compute, **changes: Any) -> ImageFile:
    """Like `lazily_derived`, but a small image is computed whole."""
    result = lazily_derived(image, compute, **changes)
    return replace(result, read=partial(_whole_if_small, result.read))


def _windowed(read: Callable[[], Any], compute: Compute, shape: Shape, dtype: np.dtype) -> Windowed:
    return Windowed(shape, dtype, partial(compute, read()))


def _whole_if_small(read: Callable[[], Windowed]) -> Any:
    array = read()
    return array[...] if prod(array.shape) * array.dtype.itemsize <= READ_WHOLE else array
