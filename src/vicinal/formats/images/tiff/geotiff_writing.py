"""Writes GeoTIFF, through rasterio."""

from pathlib import Path

import numpy as np
import tifffile

from vicinal.formats.byte_names import utf8_path
from vicinal.formats.images import keys
from vicinal.formats.images.image_file import IDENTITY
from vicinal.formats.images.resolutions import TAG_UNITS
from vicinal.formats.images.results import Result
from vicinal.formats.images.tiff.geotiff import CACHE_BYTES, import_rasterio

_BLOCK = 512
_UNIT_CODES = {name: code for code, name in TAG_UNITS.items()}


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
