"""GeoTIFF, through rasterio. Bands are channels."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.georeferences import georeference_of
from vicinal.formats.image_file import ImageFile, reader
from vicinal.formats.windowed import Window

_CACHE_BYTES = 2**25  # GDAL would take a twentieth of the machine's memory


def _rasterio(path: Path) -> Any:
    return import_extra("rasterio", "geo", f"The GeoTIFF {path}")


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    rasterio = _rasterio(path)
    with decoding(path, "GeoTIFF"), rasterio.open(path.absolute(), driver="GTiff") as file:
        flags = {flag.name for band in file.mask_flag_enums for flag in band}
        bands = list(file.indexes)
        is_masked = flags != {"all_valid"}
        if "alpha" in flags:
            # GDAL calls any fourth byte band alpha, even near infrared.
            glimpse = file.read(bands[-1], out_shape=(64, 64))
            is_masked = not as_mask and np.isin(glimpse, (0, 255, 65535)).mean() > 0.9
            bands = bands[:-1] if is_masked else bands
        dtype = np.dtype(file.dtypes[0])
        # Bytes stay bytes, under a mask, so that a photograph is still taken for color.
        if is_masked and not (dtype == np.uint8 and len(bands) == 3):
            dtype = np.result_type(dtype, np.float32)
        palette = None
        if as_mask and file.colorinterp[0].name == "palette":
            palette = {value: color[:3] for value, color in file.colormap(1).items()}
        where = georeference_of(file)
        shape, spacing = (len(bands), *file.shape), file.res[::-1]
        if file.crs and file.crs.is_geographic:  # degrees along the two axes aren't comparable
            spacing = None
    read = reader(shape, dtype, partial(_fetch, path.absolute(), bands, dtype, is_masked))
    return ImageFile(
        str(path), shape, dtype, read, "CYX", spacing, georeference=where, palette=palette
    )


def _fetch(
    path: Path, bands: list[int], dtype: np.dtype, is_masked: bool, window: Window
) -> NDArray:
    rasterio, (channels, *sides) = _rasterio(path), window
    with (
        decoding(path, "GeoTIFF"),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        rasterio.open(path, driver="GTiff") as file,
    ):
        box = tuple((side.start, side.stop) for side in sides)
        values = file.read(bands[channels], window=box, masked=is_masked).astype(dtype)
    if not is_masked:
        return values
    if dtype.kind == "f":
        return values.filled(np.nan)
    # A photograph's pixel is missing only if all of its colors have the nodata value.
    return np.ma.array(
        values.data, mask=np.broadcast_to(np.ma.getmaskarray(values).all(axis=0), values.shape)
    )
