"""GeoTIFF, through rasterio. Bands are channels."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import decoding, utf8_path
from vicinal.io.images import results as keys
from vicinal.io.images.georeferences import georeference_of
from vicinal.io.images.image_file import IDENTITY, TAG_UNITS, ImageFile, Window, reader
from vicinal.io.images.meanings import bands_of, calibrated, inverted, with_nan, with_nodata
from vicinal.io.images.results import Result
from vicinal.io.images.tiff_pages import (
    RGB,
    check_page,
    color_names,
    in_rgb,
    is_white_at_zero,
    links_to_a_lost_page,
    palette_of,
    stated_black,
    stated_nodata,
    through_palette,
)
from vicinal.lattice.raster import Bands, is_gray

CACHE_BYTES = 2**25  # GDAL would take a twentieth of the machine's memory
_BLOCK = 512
_UNIT_CODES = {name: code for code, name in TAG_UNITS.items()}


def import_rasterio(path: Path) -> Any:
    return import_extra("rasterio", "geo", f"The GeoTIFF {path}")


def describe(
    path: Path, tiff: tifffile.TiffFile, *, as_mask: bool, as_stored: bool = False
) -> ImageFile:
    """Like GIS programs, this ignores an orientation tag: the transform places stored pixels."""
    rasterio, page = import_rasterio(path), tiff.pages.first
    _check_pages(path, tiff)
    with (
        decoding(path, "GeoTIFF"),
        utf8_path(path) as name,
        rasterio.open(name, driver="GTiff") as file,
    ):
        has_mask = [flag.name for flag in file.mask_flag_enums[0]] == ["per_dataset"]
        # GDAL turns bytes in other color spaces into RGB itself, and may add an opaque alpha.
        is_converted = "SOURCE_COLOR_SPACE" in file.tags(ns="IMAGE_STRUCTURE")
        shape, dtype = (3 if is_converted else file.count, *file.shape), np.dtype(file.dtypes[0])
        read = reader(shape, dtype, partial(_fetch, path.absolute(), has_mask))
        # Degrees along the two axes aren't comparable.
        spacing = None if file.crs and file.crs.is_geographic else file.res[::-1]
        where, bands = georeference_of(file), RGB if is_converted else _bands(file)
        image = ImageFile(
            str(path), shape, dtype, read, "CYX", spacing, georeference=where, bands=bands
        )
        nodata = np.nan if stated_nodata(page) is np.nan else file.nodata
        if as_stored and not as_mask:
            return _as_stored(image, nodata, has_mask)
        image = with_nodata(image if is_converted else in_rgb(image, page), nodata)
        colors = file.colormap(1) if file.colorinterp[0].name == "palette" else {}
        calibration = tuple(zip(file.scales, file.offsets, strict=True))
    if as_mask:
        image = replace(image, palette={v: color[:3] for v, color in colors.items()} or None)
        return image if image.bands.is_rgb or (nodata is None and not has_mask) else with_nan(image)
    if is_white_at_zero(page):
        return inverted(image, page.bitspersample, stated_black(page))
    # A map's palette only tints measured values, unless it is a picture's grays.
    shown = palette_of(page)
    if shown is not None and shape[0] == 1 and dtype == np.uint8 and is_gray(shown.T):
        return through_palette(image, shown[:, 0])
    return calibrated(image, calibration)


def _as_stored(image: ImageFile, nodata: float | None, has_mask: bool) -> ImageFile:
    """As in the first release, only three bands of bytes are a photograph, and stay bytes."""
    if (nodata is None and not has_mask) or (image.shape[0], image.dtype) == (3, np.uint8):
        return with_nodata(image, nodata)
    return replace(with_nan(with_nodata(replace(image, bands=Bands()), nodata)), bands=image.bands)


def _check_pages(path: Path, tiff: tifffile.TiffFile) -> None:
    first = tiff.pages.first
    pages = [page.aspage() for page in tiff.pages]
    if links_to_a_lost_page(tiff):  # which may be the mask of what has no data
        raise ValueError(f"it breaks off after {len(pages)} page(s)")
    for page in pages:
        check_page(page)
    if (count := sum(page.shape == first.shape and not page.is_mask for page in pages)) > 1:
        raise InputError(
            f"{path} is a GeoTIFF with {count} pages. Save them as the bands of one, or each in "
            "a file of its own."
        )


def _bands(file: Any) -> Bands:
    meanings = [meaning.name for meaning in file.colorinterp]
    names = file.descriptions if any(file.descriptions) else color_names(meanings)
    alpha = meanings.index("alpha", 1) if "alpha" in meanings[1:] else None
    return bands_of(names, sorted(meanings[:3]) == ["blue", "green", "red"], alpha)


def _fetch(path: Path, has_mask: bool, window: Window) -> NDArray:
    rasterio, (channels, *sides) = import_rasterio(path), window
    with (
        decoding(path, "GeoTIFF"),
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES),
        utf8_path(path) as name,
        rasterio.open(name, driver="GTiff") as file,
    ):
        box = tuple((side.start, side.stop) for side in sides)
        return file.read(file.indexes[channels], window=box, masked=has_mask)


def write(path: Path, result: Result) -> None:
    rasterio = import_rasterio(path)
    result = result.as_stored()
    where, sizes = result.source.georeference, result.sizes
    assert where is not None
    axes, count = result.axes("CYX"), sizes.get("C", 1)
    profile = {
        "driver": "GTiff",
        "height": sizes["Y"],
        "width": sizes["X"],
        "count": count,
        "dtype": result.dtype,
        "crs": where.crs or rasterio.CRS(),
        "transform": None if where.transform == IDENTITY else rasterio.Affine(*where.transform),
        "gcps": [rasterio.control.GroundControlPoint(*point) for point in where.points] or None,
        "rpcs": where.rpcs,
        "nodata": np.nan if result.has_classes else result.legend.nodata,
        "tiled": True,
        "blockxsize": _BLOCK,
        "blockysize": _BLOCK,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    with (
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES),
        utf8_path(path) as alias,
        rasterio.open(alias, "w", **profile) as file,
    ):
        if result.has_classes:
            file.descriptions = tuple(result.legend.titles)
        elif (palette := result.legend.palette(result.dtype, np.uint16)) is not None:
            file.write_colormap(1, dict(enumerate(map(tuple, palette.tolist()))))
        if not result.has_classes:
            file.update_tags(TIFFTAG_DOCUMENTNAME=keys.stated(result.legend))
            file.update_tags(1, **{f"CLASS_{v}": name for v, name in result.legend.names.items()})
        if stated := result.source.resolution:
            file.update_tags(
                TIFFTAG_XRESOLUTION=stated.x,
                TIFFTAG_YRESOLUTION=stated.y,
                TIFFTAG_RESOLUTIONUNIT=_UNIT_CODES[stated.unit],
            )
        for window, values in result.pieces(axes, (count, _BLOCK, _BLOCK)[-len(axes) :]):
            box = tuple((side.start, side.stop) for side in window[-2:])
            file.write(values.reshape(count, *values.shape[-2:]), window=box)
    _check_whole(path)


def _check_whole(path: Path) -> None:
    """GDAL writes the last tiles as it closes the file, and a failure then raises nothing."""
    size = path.stat().st_size
    with tifffile.TiffFile(path) as file:
        tiles = zip(file.pages.first.dataoffsets, file.pages.first.databytecounts, strict=True)
        if not all(0 < length <= size - start for start, length in tiles):
            raise OSError(f"{path.name} was cut short")
