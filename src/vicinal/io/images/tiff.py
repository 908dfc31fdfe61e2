"""Reads and writes TIFF: plain, ImageJ and OME."""

import re
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vicinal.errors import import_extra
from vicinal.io.decoding import decoding
from vicinal.io.images import geotiff
from vicinal.io.images import results as keys
from vicinal.io.images.image_file import (
    READ_WHOLE,
    TAG_UNITS,
    ImageFile,
    Length,
    Resolution,
    Window,
    from_pixel_size,
    if_stated,
    reader,
    spacing_of,
)
from vicinal.io.images.meanings import calibrated, inverted, upright, with_nan, with_nodata
from vicinal.io.images.results import Result
from vicinal.io.images.tiff_pages import (
    check_complete,
    check_tags,
    in_rgb,
    is_decoded_to_rgb,
    is_white_at_zero,
    main_series,
    ome_pixels,
    palette_of,
    separate_series,
    stated_bands,
    stated_black,
    stated_calibration,
    stated_nodata,
    through_palette,
)
from vicinal.lattice.raster import MICROMETERS, Bands

# It isn't parsed as XML, since the users' own text in it is not always escaped.
_PROPERTY = re.compile(r'<prop id="([^"]*)"[^>]*? value="([^"]*)"')
_GEO_TAGS = (
    "GeoKeyDirectoryTag",
    "ModelPixelScaleTag",
    "ModelTransformationTag",
    "ModelTiepointTag",
    "RPCCoefficientTag",
)
_UNNAMED_AXES = set("QI")
_IMAGEJ_DTYPES = (np.uint8, np.uint16, np.float32)
_LARGEST_CLASSIC = 2**32 - 2**25
_TILE = (512, 512)
_LARGEST_RATIONAL = 2**32 - 1
_OME_UNITS = {"inch": "in", "in": "in"} | {unit: unit for unit in MICROMETERS}


def stated_lengths(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    """Return them by axis. A plain TIFF's resolution is for print, so it has none."""
    if file.is_ome:
        return _of_ome(file, series)
    return _of_imagej(file) if file.is_imagej else _of_metaseries(series) or _of_stk(file)


def _of_ome(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    stated = ome_pixels(file, series).attrib
    return {
        axis: (float(stated[f"PhysicalSize{axis}"]), stated.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if f"PhysicalSize{axis}" in stated
    }


def _of_imagej(file: tifffile.TiffFile) -> dict[str, Length]:
    stated = file.imagej_metadata or {}
    per_x, per_y = file.pages.first.resolution
    if not (stated.keys() & {"unit", "spacing"} and per_x and per_y):
        return {}
    return {
        axis: (abs(float(size)), stated.get(f"{axis.lower()}unit", stated.get("unit")))
        for axis, size in {"Z": stated.get("spacing", 1), "Y": 1 / per_y, "X": 1 / per_x}.items()
    }


def _of_metaseries(series: Any) -> dict[str, Length]:
    """MetaMorph and ImageXpress describe each plane. Only the stage's places tell a stack."""
    stated = dict(_PROPERTY.findall(series.keyframe.description))
    *sizes, unit, state = (
        stated.get(f"spatial-calibration-{key}", "") for key in ("y", "x", "units", "state")
    )
    if not all(sizes) or state == "off":
        return {}
    lengths: dict[str, Length] = {
        axis: (_number(size), unit) for axis, size in zip("YX", sizes, strict=True)
    }
    if len(series) > 1:
        planes = (dict(_PROPERTY.findall(page.aspage().description)) for page in series)
        depths = [_number(plane.get("z-position", "0")) for plane in planes]
        step = (depths[-1] - depths[0]) / (len(depths) - 1)
        if all(abs(z - depths[0] - n * step) < abs(step) / 10 for n, z in enumerate(depths)):
            lengths["Z"] = (float(f"{abs(step):.6g}"), "µm")
    return lengths


def _number(text: str) -> float:
    return float(text.replace(",", "."))  # as the computer's language has it


def _of_stk(file: tifffile.TiffFile) -> dict[str, Length]:
    """Older versions of both programs use tags."""
    stated = file.stk_metadata or {}
    if not stated.get("SpatialCalibration"):
        return {}
    sizes = {axis: stated.get(f"{axis}Calibration", 0) for axis in "YX"}
    sizes["Z"] = abs(stated.get("ZDistance", [0])[0])
    return {axis: (float(size), stated.get("CalibrationUnits")) for axis, size in sizes.items()}


# tifffile would complain of this tag at every window, and `stated_nodata` reads it anyway.
tifffile.logger().addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def members(path: Path) -> list[str]:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        is_one = not file.pages.first.is_ome and not file.pages.is_multipage
        if is_one or any(tag in file.pages.first.tags for tag in _GEO_TAGS):
            return []
        return list(separate_series(file)[0])


def describe(
    path: Path, *, as_mask: bool, as_stored: bool = False, member: str | None = None
) -> ImageFile:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it ends before its first page")
        check_tags(file)
        if any(tag in file.pages.first.tags for tag in _GEO_TAGS):
            return geotiff.describe(path, file, as_mask=as_mask, as_stored=as_stored)
        index = main_series(file, path, member)
        series = file.series[index]
        check_complete(file, series)
        if any(other.keyframe.is_mask for other in file.series if other is not series):
            # GDAL wrote that page, and knows what it hides.
            image = geotiff.describe(path, file, as_mask=as_mask, as_stored=as_stored)
            return replace(image, georeference=None, spacing=None)
        shape, dtype, axes = series.shape, series.dtype, series.axes.replace("S", "C")
        read = reader(shape, dtype, partial(_fetch, path.absolute(), index, dtype))
        bands = stated_bands(file, series, shape[axes.rindex("C")] if "C" in axes else 1)
        lengths = stated_lengths(file, series)
        if axes == "IYX" and "Z" in lengths and not (file.is_imagej or file.is_stk):
            axes = "ZYX"
        is_named = file.is_imagej or not _UNNAMED_AXES & set(axes)
        spacing = spacing_of(lengths if is_named else {}, axes)
        image = ImageFile(str(path), shape, dtype, read, axes, *spacing, bands=bands)
        image = (_as_stored if as_stored else _meant)(image, file, series.keyframe, as_mask)
        if keys.NAME in str(series.keyframe.tags.valueof(keys.TIFF_TAG)):
            image = replace(image, is_upright=True)
    return replace(image, axes=None) if _UNNAMED_AXES & set(axes) else image


def _meant(image: ImageFile, file: tifffile.TiffFile, page: Any, as_mask: bool) -> ImageFile:
    """Apply the tags. A mask's stored values are its classes, so those stay."""
    if len(image.bands.names) == page.samplesperpixel:
        image = in_rgb(image, page)
    nodata, colors = stated_nodata(page), palette_of(page)
    image = upright(with_nodata(image, nodata), page.tags.valueof("Orientation", 1))
    if as_mask:
        image = _with_palette(image, colors)
        return image if nodata is None or image.bands.is_rgb else with_nan(image)
    # In ImageJ and OME files a palette only tints measured values, as does an inverting LUT.
    if colors is not None and not (file.is_imagej or file.is_ome):
        return through_palette(image, colors)
    if is_white_at_zero(page) and not file.is_imagej:
        return inverted(image, page.bitspersample, stated_black(page))
    return calibrated(image, stated_calibration(file, page, len(image.bands.names)))


def _as_stored(image: ImageFile, file: tifffile.TiffFile, page: Any, as_mask: bool) -> ImageFile:
    """Apply only the tags that the first release did: a palette, or else a nodata value."""
    nodata, colors = stated_nodata(page), palette_of(page)
    image = replace(image, bands=Bands(is_rgb=image.bands.is_rgb or is_decoded_to_rgb(page)))
    if as_mask:
        image = _with_palette(image, colors)
    elif colors is not None and not (file.is_imagej or file.is_ome):
        return through_palette(image, colors)
    return image if nodata is None else with_nan(with_nodata(image, nodata))


def _with_palette(mask: ImageFile, colors: np.ndarray | None) -> ImageFile:
    if colors is None:
        return mask
    return replace(mask, palette=dict(enumerate(map(tuple, colors.tolist()))))


def _fetch(path: Path, index: int, dtype: np.dtype, window: Window) -> np.ndarray:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        series = file.series[index]
        if (nodata := stated_nodata(series.keyframe)) is not None and dtype.kind == "f":
            with np.errstate(over="ignore"):
                series.keyframe.nodata = dtype.type(nodata)  # for a sparse file's gaps
        return np.array(_stored(file, series, path, window), dtype)


def _stored(file: tifffile.TiffFile, series: Any, path: Path, window: Window) -> np.ndarray:
    if prod(series.shape) * series.dtype.itemsize <= READ_WHOLE:
        return series.asarray()[window]
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(file.byteorder)
        return np.memmap(path, dtype, "r", series.dataoffset, series.shape)[window]
    zarr = import_extra("zarr", "zarr", f"Reading parts of the large TIFF {path}")
    with series.aszarr(level=0) as store:
        return zarr.open_array(store, mode="r")[window]


def read_resolution(path: Path) -> Resolution | None:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        series = max(file.series, key=lambda series: series.keyframe.size)
        page = series.keyframe
        x, y = (page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution"))
        unit = TAG_UNITS.get(page.resolutionunit, "none")
        stated = Resolution(x[1] and x[0] / x[1], y[1] and y[0] / y[1], unit)
        # A stack with no size in Z has no spacing, but its planes are still calibrated.
        sizes, own_unit = spacing_of({} if file.is_imagej else stated_lengths(file, series), "YX")
        if sizes:
            stated = from_pixel_size(sizes[1], sizes[0], own_unit)
        return if_stated(stated, page.tags.valueof("Orientation"))


def write(path: Path, result: Result, *, as_ome: bool = False) -> None:
    source, dtype = result.source, result.dtype
    if source.is_renamed:  # A viewer shows the input as it is stored, whatever --axes says.
        result = result.as_stored()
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
    text = keys.NAME if result.has_classes else keys.stated(result.legend)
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
        extratags=[(keys.TIFF_TAG, "s", 0, text, True)],
    )


def _resolution(result: Result, is_ome: bool) -> Resolution:
    """Return the tags. ImageJ reads them in the unit that its own header names."""
    sizes, unit, unstated = result.steps, result.source.unit, Resolution(1, 1, "none")
    if not sizes:
        return result.source.resolution or unstated
    is_in_tags = is_ome or unit in ("cm", "inch")
    resolution = from_pixel_size(sizes["X"], sizes["Y"], unit if is_in_tags else None)
    return resolution if max(resolution.x, resolution.y) <= _LARGEST_RATIONAL else unstated


def _ome_metadata(result: Result) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if result.has_classes:
        metadata["Channel"] = {"Name": result.legend.titles}
    for axis, size in result.steps.items():
        metadata[f"PhysicalSize{axis}"] = size
        metadata[f"PhysicalSize{axis}Unit"] = _OME_UNITS.get(result.source.unit or "", "pixel")
    return metadata


def _imagej_metadata(result: Result) -> dict[str, Any]:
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
