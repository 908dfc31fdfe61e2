"""Writes TIFF: for ImageJ where that can hold the result, and else as OME."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vicinal.formats.images import keys
from vicinal.formats.images.image_file import READ_WHOLE, Resolution
from vicinal.formats.images.resolutions import from_pixel_size
from vicinal.formats.images.results import Result
from vicinal.lattice.raster import MICROMETERS

_IMAGEJ_DTYPES = (np.uint8, np.uint16, np.float32)
_LARGEST_CLASSIC = 2**32 - 2**25
_TILE = (512, 512)
_LARGEST_RATIONAL = 2**32 - 1
_OME_UNITS = {"inch": "in", "in": "in"} | {unit: unit for unit in MICROMETERS}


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
