"""Reads and writes TIFF: plain, ImageJ and OME. It hands maps over to `geotiff`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.io.decoding import chosen, decoding, distinct
from vicinal.io.images import geotiff, tiff_tags
from vicinal.io.images.image_file import (
    READ_WHOLE,
    TAG_UNITS,
    ImageFile,
    Resolution,
    Window,
    calibrated,
    inverted,
    read_in_windows,
    spacing_of,
    through_palette,
    upright,
    with_nan,
    with_nodata,
)
from vicinal.io.images.results import LEGEND_NAME, SILENT, OutputImage, StoredLegend
from vicinal.lattice.raster import MICROMETERS

_LEGEND_TAG = 269  # DocumentName, which GDAL writes too, and no reader complains of
# What slide scanners call the pictures that they add.
_EXTRAS = {"thumbnail", "overview", "label", "macro", "label image", "macro image"}
_BY_PAGES = ("generic", "uniform", "shaped")  # kinds of series that only their pages make up
_THUMBNAIL = 1 / 4  # of the image's height and width, at most
_UNNAMED_AXES = set("QI")
_IMAGEJ_DTYPES = (np.uint8, np.uint16, np.float32)
_LARGEST_CLASSIC = 2**32 - 2**25
_TILE = (512, 512)
_LARGEST_RATIONAL = 2**32 - 1
_OME_UNITS = {"inch": "in", "in": "in"} | {unit: unit for unit in MICROMETERS}

# tifffile would complain of this tag at every window, and `stated_nodata` reads it anyway.
tifffile.logger().addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


@contextmanager
def opened(path: Path) -> Iterator[tifffile.TiffFile]:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        yield file


def members(path: Path) -> list[str]:
    with opened(path) as file:
        is_one = not file.pages.first.is_ome and not file.pages.is_multipage
        return [] if is_one or tiff_tags.has_geo_tags(file) else list(_separate_series(file)[0])


def describe(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with opened(path) as file:
        series = image_series(path, file, member)
        if series is None:
            return geotiff.describe(path, file, as_mask)
        image = stored_image(path, file, series)
        return without_guessed_axes(_with_tags_applied(image, file, series.keyframe, as_mask))


def image_series(path: Path, file: tifffile.TiffFile, member: str | None) -> Any:
    """Return the ``member``'s series or the only image's, or None if GDAL must read the file."""
    if not file.pages:
        raise ValueError("it ends before its first page")
    tiff_tags.check_tags(file)
    if tiff_tags.has_geo_tags(file):
        return None
    indices, n_thumbnails = _separate_series(file)
    series = file.series[indices[chosen(path, list(indices), member)]]
    if n_thumbnails:
        warnings.warn(
            f"{path} also holds {n_thumbnails} small picture(s), left out as thumbnails. "
            "To label one, save it in a file of its own.",
            stacklevel=2,
        )
    _check_complete(file, series)
    # GDAL writes such a page, and knows which pixels it hides.
    has_mask = any(other.keyframe.is_mask for other in file.series if other is not series)
    return None if has_mask else series


def stored_image(path: Path, file: tifffile.TiffFile, series: Any) -> ImageFile:
    """Describe a series' stored values, with tifffile's letters for the axes that have no name."""
    shape, axes = series.shape, series.axes.replace("S", "C")
    bands = tiff_tags.stated_bands(file, series, shape[axes.rindex("C")] if "C" in axes else 1)
    lengths = tiff_tags.stated_lengths(file, series)
    if axes == "IYX" and "Z" in lengths and not (file.is_imagej or file.is_stk):
        axes = "ZYX"
    is_named = file.is_imagej or not _UNNAMED_AXES & set(axes)
    spacing, unit = spacing_of(lengths if is_named else {}, axes)
    fetch = partial(_fetch, path.absolute(), file.series.index(series))
    is_ours = LEGEND_NAME in str(series.keyframe.tags.valueof(_LEGEND_TAG))
    image = read_in_windows(path, shape, series.dtype, fetch, axes, bands=bands)
    return replace(image, spacing=spacing, unit=unit, is_upright=is_ours)


def without_guessed_axes(image: ImageFile) -> ImageFile:
    return replace(image, axes=None) if _UNNAMED_AXES & set(image.axes or "") else image


def with_palette(mask: ImageFile, colors: NDArray | None) -> ImageFile:
    if colors is None:
        return mask
    return replace(mask, palette=dict(enumerate(map(tuple, colors.tolist()))))


def _with_tags_applied(
    image: ImageFile, file: tifffile.TiffFile, page: Any, as_mask: bool
) -> ImageFile:
    """A mask's stored values are its classes, so they are neither looked up nor rescaled."""
    if len(image.bands.names) == page.samplesperpixel:
        image = tiff_tags.in_rgb(image, page)
    nodata, colors = tiff_tags.stated_nodata(page), tiff_tags.palette_of(page)
    image = with_nodata(image, nodata)
    image = upright(image, page.tags.valueof("Orientation", 1))
    if as_mask:
        image = with_palette(image, colors)
        return image if nodata is None or image.bands.is_rgb else with_nan(image)
    # In ImageJ and OME files a palette only tints measured values, as does an inverting LUT.
    if colors is not None and not (file.is_imagej or file.is_ome):
        return through_palette(image, colors)
    if tiff_tags.is_white_at_zero(page) and not file.is_imagej:
        return inverted(image, page.bitspersample, tiff_tags.stated_black(page))
    calibration = tiff_tags.stated_calibration(file, page, len(image.bands.names))
    return calibrated(image, calibration)


def _separate_series(file: tifffile.TiffFile) -> tuple[dict[str, int], int]:
    """Return the index of each image by its name, and the number of unflagged thumbnails."""
    found = [
        index
        for index, series in enumerate(file.series)
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and not (index and series.name.casefold() in _EXTRAS)
    ] or list(range(len(file.series)))
    # Each file of an OME dataset may list the series of all the others too.
    found = [index for index in found if file.series[index].keyframe.parent is file] or found
    largest = max((file.series[index] for index in found), key=lambda series: series.size)
    kept = [i for i in found if not _may_be_thumbnail(file.series[i], largest)]
    names = distinct(file.series[index].name for index in kept)
    return dict(zip(names, kept, strict=True)), len(found) - len(kept)


def _may_be_thumbnail(series: Any, image: Any) -> bool:
    """Judge by its size, since not every writer flags a thumbnail."""
    small, large = series.keyframe, image.keyframe
    share = max(small.imagelength / large.imagelength, small.imagewidth / large.imagewidth)
    return series.kind in _BY_PAGES and series.size == small.size and share <= _THUMBNAIL


def _check_complete(file: tifffile.TiffFile, series: Any) -> None:
    """Raise where decoders would fill in zeros, or make do with the pages that they can reach."""
    if series.kind != "imagej" and (file.imagej_metadata or {}).get("images", 1) > 1:
        raise ValueError("the stack is incomplete")
    if series.kind in _BY_PAGES and (
        tiff_tags.links_to_a_lost_page(file) or _leaves_out_pages(file, series)
    ):
        raise ValueError(f"it breaks off after {len(file.pages)} page(s)")
    for page in series:
        if page is None:
            raise ValueError("some of the planes that it lists are missing")
        tiff_tags.check_page(page)


def _leaves_out_pages(file: tifffile.TiffFile, series: Any) -> bool:
    """Where a stack has fewer pages than its stated shape, tifffile falls back on the first."""
    if series.kind != "shaped" or len(series) > 1:
        return False
    pages = (page.aspage() for page in file.pages)
    alike = sum(page.shape == series.keyframe.shape and not page.is_mask for page in pages)
    return alike * series.keyframe.size > series.size


def _fetch(path: Path, index: int, window: Window) -> NDArray:
    with opened(path) as file:
        series = file.series[index]
        page, dtype = series.keyframe, series.dtype
        if (nodata := tiff_tags.stated_nodata(page)) is not None and dtype.kind == "f":
            with np.errstate(over="ignore"):
                page.nodata = dtype.type(nodata)  # for a sparse file's gaps
        if prod(series.shape) * dtype.itemsize <= READ_WHOLE:
            return np.array(series.asarray()[window])
        if series.dataoffset is not None:
            stored = dtype.newbyteorder(file.byteorder)
            mapped = np.memmap(path, stored, "r", series.dataoffset, series.shape)
            return np.array(mapped[window], dtype)
        zarr = import_extra("zarr", "zarr", f"Reading parts of the large TIFF {path}")
        with series.aszarr(level=0) as store:
            return zarr.open_array(store, mode="r")[window]


def read_resolution(path: Path) -> Resolution | None:
    with opened(path) as file:
        series = max(file.series, key=lambda series: series.keyframe.size)
        page = series.keyframe
        x, y = (page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution"))
        unit = TAG_UNITS.get(page.resolutionunit, "none")
        stated = Resolution(x[1] and x[0] / x[1], y[1] and y[0] / y[1], unit)
        # A stack with no size in Z has no spacing, but its planes are still calibrated.
        lengths = {} if file.is_imagej else tiff_tags.stated_lengths(file, series)
        sizes, own_unit = spacing_of(lengths, "YX")
        if sizes:
            stated = Resolution.from_pixel_size(sizes[1], sizes[0], own_unit)
        return stated.as_shown(page.tags.valueof("Orientation"))


def read_legend(path: Path) -> StoredLegend:
    with opened(path) as file:
        tags = file.pages.first.tags
        key = StoredLegend.parse(tags.valueof(_LEGEND_TAG))
        may_name_classes = "GDAL_METADATA" in tags and file.is_geotiff
    return geotiff.read_legend(path) if key is SILENT and may_name_classes else key


def write(path: Path, result: OutputImage, *, as_ome: bool = False) -> None:
    source, dtype = result.source, result.dtype
    if source.is_renamed:  # A viewer shows the input as it is stored, whatever --axes says.
        result = result.in_array_order()
    axes, sizes = result.axes("TZCYX"), result.steps
    is_big = prod(result.shape(axes)) * dtype.itemsize > _LARGEST_CLASSIC
    is_tiled = prod(result.shape("YX")) * dtype.itemsize > READ_WHOLE
    is_ome = as_ome or dtype not in _IMAGEJ_DTYPES or is_big or is_tiled
    # ImageJ and OME know one order of Z, Y and X. With no spacing to hold, any other is kept.
    is_plain = not is_ome and not sizes and result.spatial != result.axes("ZYX")
    metadata: dict[str, Any] = {}
    if is_plain:
        axes = result.axes("TC" + result.spatial)
    else:
        metadata = _ome_metadata(result) if is_ome else _imagej_metadata(result)
    shape, resolution = result.shape(axes), _resolution(result, is_ome)
    palette = result.legend.palette(dtype)
    text = LEGEND_NAME if result.has_classes else result.legend.to_json()
    pieces = result.pieces(axes, (*[1] * (len(axes) - 2), *(_TILE if is_tiled else shape[-2:])))
    tifffile.imwrite(
        path,
        (values.reshape(values.shape[-2:]) for _, values in pieces),
        shape=shape,
        dtype=dtype,
        bigtiff=is_big,
        ome=is_ome,
        imagej=not is_ome and not is_plain,
        tile=_TILE if is_tiled else None,
        compression="zlib" if is_tiled or is_big else None,
        buffersize=READ_WHOLE,
        photometric="minisblack" if palette is None else "palette",
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        resolution=resolution[:2],
        resolutionunit=resolution.unit,
        metadata={"axes": axes, **metadata},
        extratags=[(_LEGEND_TAG, "s", 0, text, True)],
    )


def _resolution(result: OutputImage, is_ome: bool) -> Resolution:
    """Return the tags. ImageJ reads them in the unit that its own header names."""
    sizes, unit, unstated = result.steps, result.source.unit, Resolution(1, 1, "none")
    if not sizes:
        return result.source.resolution or unstated
    is_in_tags = is_ome or unit in ("cm", "inch")
    resolution = Resolution.from_pixel_size(sizes["X"], sizes["Y"], unit if is_in_tags else None)
    return resolution if max(resolution.x, resolution.y) <= _LARGEST_RATIONAL else unstated


def _ome_metadata(result: OutputImage) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if result.has_classes:
        metadata["Channel"] = {"Name": result.legend.titles}
    for axis, size in result.steps.items():
        metadata[f"PhysicalSize{axis}"] = size
        metadata[f"PhysicalSize{axis}Unit"] = _OME_UNITS.get(result.source.unit or "", "pixel")
    return metadata


def _imagej_metadata(result: OutputImage) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    sizes, unit, legend = result.steps, result.source.unit, result.legend
    if result.has_classes:
        metadata["Labels"] = legend.titles * prod(result.shape(result.axes("TZ")))
    elif legend.palette(result.dtype) is None:
        # Small values look black. A palette would help too, but OpenCV then reads its colors.
        metadata |= {"min": 0, "max": int(legend.classes.max())}
    if sizes:
        # ImageJ's header is ASCII, with other characters escaped.
        name = "um" if unit == "µm" else unit or "pixel"
        metadata["unit"] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in name)
    if "Z" in sizes:
        metadata["spacing"] = sizes["Z"]
    return metadata
