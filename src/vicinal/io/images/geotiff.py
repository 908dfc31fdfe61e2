"""Maps: GeoTIFF through rasterio, and the sidecar files that place any other picture.

Bands are channels. Like GIS programs, this ignores an orientation tag, since a georeference places
the stored pixels.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os.path import isfile
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import decoding, utf8_path
from vicinal.io.images import tiff_tags
from vicinal.io.images.image_file import (
    IDENTITY,
    RGB,
    TAG_UNITS,
    Georeference,
    ImageFile,
    Window,
    bands_of,
    calibrated,
    inverted,
    read_in_windows,
    through_palette,
    upright,
    with_nan,
    with_nodata,
)
from vicinal.io.images.results import SILENT, OutputImage, StoredLegend
from vicinal.lattice.raster import Bands, is_gray

_CACHE_BYTES = 2**25  # GDAL would take a twentieth of the machine's memory
_BLOCK = 512
_UNIT_CODES = {name: code for code, name in TAG_UNITS.items()}
_CLASS_TAG = re.compile(r"CLASS_(-?\d+)")
_INVERSE_ORIENTATION = {6: 8, 8: 6}  # Each other orientation undoes itself.


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Yield rasterio's dataset."""
    rasterio = import_extra("rasterio", "geo", f"The GeoTIFF {path}")
    with (
        decoding(path, "GeoTIFF"),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        utf8_path(path) as alias,
        rasterio.open(alias, driver="GTiff") as dataset,
    ):
        yield dataset


def describe(path: Path, file: tifffile.TiffFile, as_mask: bool) -> ImageFile:
    page = file.pages.first
    check_pages(path, file)
    with opened(path) as dataset:
        image, nodata = stored_image(path, file, dataset), nodata_of(file, dataset)
        if not _is_converted(dataset):
            image = tiff_tags.in_rgb(image, page)
        image = with_nodata(image, nodata)
        if as_mask:
            colors = dataset.colormap(1) if dataset.colorinterp[0].name == "palette" else {}
            image = replace(image, palette={v: color[:3] for v, color in colors.items()} or None)
            may_have_gaps = nodata is not None or has_mask(dataset)
            return with_nan(image) if may_have_gaps and not image.bands.is_rgb else image
        calibration = tuple(zip(dataset.scales, dataset.offsets, strict=True))
    if tiff_tags.is_white_at_zero(page):
        return inverted(image, page.bitspersample, tiff_tags.stated_black(page))
    # A map's palette only tints measured values, unless it is a picture's grays.
    shown = tiff_tags.palette_of(page)
    if shown is not None and image.shape[0] == 1 and image.dtype == np.uint8 and is_gray(shown.T):
        return through_palette(image, shown[:, 0])
    return calibrated(image, calibration)


def stored_image(path: Path, file: tifffile.TiffFile, dataset: Any) -> ImageFile:
    """Describe the values that GDAL reads, masked where the file's mask page hides them."""
    bands = RGB if _is_converted(dataset) else _bands(dataset)
    shape = len(bands.names), *dataset.shape
    fetch = partial(_fetch, path.absolute(), has_mask(dataset))
    image = read_in_windows(path, shape, dataset.dtypes[0], fetch, "CYX", bands=bands)
    if not tiff_tags.has_geo_tags(file):  # It is a plain TIFF with a mask page.
        return image
    # Degrees along the two axes aren't comparable.
    spacing = None if dataset.crs and dataset.crs.is_geographic else dataset.res[::-1]
    return replace(image, spacing=spacing, georeference=_georeference_of(dataset))


def nodata_of(file: tifffile.TiffFile, dataset: Any) -> float | None:
    """Return the nodata value, or NaN for a tag that is no number, which GDAL would read as 0."""
    return np.nan if tiff_tags.stated_nodata(file.pages.first) is np.nan else dataset.nodata


def has_mask(dataset: Any) -> bool:
    return [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]


def _is_converted(dataset: Any) -> bool:
    """GDAL turns bytes in other color spaces into RGB itself, and may add an opaque alpha."""
    return "SOURCE_COLOR_SPACE" in dataset.tags(ns="IMAGE_STRUCTURE")


def check_pages(path: Path, file: tifffile.TiffFile) -> None:
    """Refuse a file that is cut short, or that has more than one image."""
    first = file.pages.first
    pages = [page.aspage() for page in file.pages]
    if tiff_tags.links_to_a_lost_page(file):  # which may be the mask of what has no data
        raise ValueError(f"it breaks off after {len(pages)} page(s)")
    for page in pages:
        tiff_tags.check_page(page)
    if (count := sum(page.shape == first.shape and not page.is_mask for page in pages)) > 1:
        raise InputError(
            f"{path} is a GeoTIFF with {count} pages. Save them as the bands of one, or each in "
            "a file of its own."
        )


def _bands(dataset: Any) -> Bands:
    roles = [role.name for role in dataset.colorinterp]
    names = dataset.descriptions if any(dataset.descriptions) else tiff_tags.color_names(roles)
    alpha = roles.index("alpha", 1) if "alpha" in roles[1:] else None
    return bands_of(names, sorted(roles[:3]) == ["blue", "green", "red"], alpha)


def _georeference_of(dataset: Any) -> Georeference:
    points, their_crs = dataset.gcps
    crs = dataset.crs or their_crs
    return Georeference(
        crs.to_wkt() if crs else "",
        tuple(dataset.transform)[:6],
        tuple((point.row, point.col, point.x, point.y, point.z) for point in points),
        dataset.tags(ns="RPC") or None,
    )


def _fetch(path: Path, masked: bool, window: Window) -> NDArray:
    channels, *sides = window
    with opened(path) as dataset:
        box = tuple((side.start, side.stop) for side in sides)
        return dataset.read(dataset.indexes[channels], window=box, masked=masked)


def read_legend(path: Path) -> StoredLegend:
    """Read the classes' names from the band's tags, where land cover maps have them."""
    with opened(path) as dataset:
        found = [(_CLASS_TAG.fullmatch(tag), name) for tag, name in dataset.tags(1).items()]
    names = {int(match[1]): name for match, name in found if match}
    return StoredLegend(False, sorted(names), names) if names else SILENT


def write(path: Path, result: OutputImage) -> None:
    rasterio = import_extra("rasterio", "geo", f"The GeoTIFF {path}")
    result = result.in_array_order()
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
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        utf8_path(path) as alias,
        rasterio.open(alias, "w", **profile) as file,
    ):
        if result.has_classes:
            file.descriptions = tuple(result.legend.titles)
        elif (palette := result.legend.palette(result.dtype, np.uint16)) is not None:
            file.write_colormap(1, dict(enumerate(map(tuple, palette.tolist()))))
        if not result.has_classes:
            file.update_tags(TIFFTAG_DOCUMENTNAME=result.legend.to_json())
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


def sidecar_of(path: Path) -> Path | None:
    """Find the file that places a picture: GDAL's .aux.xml, which wins, or a world file."""
    notes = _beside(path, f"{path.suffix}.aux.xml")
    if notes and any(tag in notes.read_bytes() for tag in (b"<GeoTransform", b"<GCPList")):
        return notes
    suffix = path.suffix.lower()
    return _beside(path, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")


def _beside(path: Path, *suffixes: str) -> Path | None:
    names = (path.stem + each for suffix in suffixes for each in (suffix, suffix.upper()))
    return next(filter(isfile, map(path.with_name, names)), None)


def with_sidecar(image: ImageFile, path: Path) -> ImageFile:
    """Place a plane by the files beside it. Like a GeoTIFF's, they place its stored pixels."""
    is_plane = (image.axes or "").replace("C", "") == "YX"
    if image.georeference or not is_plane or not (sidecar := sidecar_of(path)):
        return image
    with decoding(sidecar, "a georeference"):
        where = _stated_by(sidecar, path)
    image = upright(image, _INVERSE_ORIENTATION.get(image.orientation, image.orientation))
    steps = np.hypot(where.transform[:2], where.transform[3:5])[::-1]
    in_degrees = where.crs and where.meters() is None  # which aren't comparable along the axes
    spacing = None if in_degrees else tuple(steps.tolist())
    return replace(image, georeference=where, spacing=spacing, unit=None, unturned=None)


def _stated_by(sidecar: Path, path: Path) -> Georeference:
    if sidecar.suffix == ".xml":
        with _rasterio(sidecar).open(path.absolute()) as file:
            where = _georeference_of(file)
    else:
        words = sidecar.read_text("utf-8-sig").replace(",", ".").split()
        if len(words) < 6:
            raise ValueError(f"it has {len(words)} of a world file's six numbers")
        a, d, b, e, x, y = map(float, words[:6])
        if not abs(a * e - b * d) > 0:
            raise ValueError("its pixels have no size")
        # It states the middle of the first pixel, and a transform its corner.
        where = Georeference("", (a, b, x - (a + b) / 2, d, e, y - (d + e) / 2))
    return where if where.crs else where._replace(crs=_crs_beside(path))


def _crs_beside(path: Path) -> str:
    if notes := _beside(path, f"{path.suffix}.aux.xml"):
        with _rasterio(notes).open(path.absolute()) as file:
            if file.crs:
                return file.crs.to_wkt()
    # Beside a shapefile of the same name, the projection would be the shapefile's.
    if (stated := _beside(path, ".prj")) and not _beside(path, ".shp"):
        with decoding(stated, "a map projection"):
            return _rasterio(stated).CRS.from_user_input(stated.read_text("utf-8-sig")).to_wkt()
    return ""


def _rasterio(sidecar: Path) -> Any:
    return import_extra("rasterio", "geo", f"The georeference in {sidecar}")
