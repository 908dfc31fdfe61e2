"""Writes TIFF: for ImageJ where that can hold the result, and else as OME."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vicinal.formats.image_file import READ_WHOLE
from vicinal.formats.names import OME_SUFFIXES, suffix_of
from vicinal.formats.results import Result
from vicinal.formats.units import MICROMETERS

_IMAGEJ_DTYPES = (np.uint8, np.uint16, np.float32)
_LARGEST_CLASSIC = 2**32 - 2**25
_TILE = (512, 512)


def write(path: Path, result: Result) -> None:
    axes, source, dtype = result.axes("TZCYX"), result.source, result.dtype
    shape = result.shape(axes)
    sizes = dict(zip("XYZ", reversed(source.spacing or ()), strict=False))
    channels = result.legend.titles if result.has_classes else []
    is_big = prod(shape) * dtype.itemsize > _LARGEST_CLASSIC
    is_tiled = prod(shape[-2:]) * dtype.itemsize > READ_WHOLE
    is_ome = suffix_of(path) in OME_SUFFIXES or dtype not in _IMAGEJ_DTYPES or is_big or is_tiled
    if is_ome:
        metadata = _ome_metadata(sizes, source.unit, channels)
    else:
        pages = channels * (prod(shape[:-2]) // (len(channels) or 1))
        metadata = _imagej_metadata(sizes, source.unit, pages)
    palette = result.legend.palette(dtype)
    pieces = result.pieces(axes, (*[1] * (len(axes) - 2), *(_TILE if is_tiled else shape[-2:])))
    tifffile.imwrite(
        path,
        (values.reshape(values.shape[-2:]) for _, values in pieces),
        shape=shape,
        dtype=dtype,
        bigtiff=is_big,
        ome=is_ome,
        imagej=not is_ome,
        tile=_TILE if is_tiled else None,
        compression="zlib" if is_tiled or is_big else None,
        buffersize=READ_WHOLE,
        photometric="minisblack" if palette is None else "palette",
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        resolution=(1 / sizes["X"], 1 / sizes["Y"]) if sizes else None,
        metadata={"axes": axes, **metadata},
    )


def _ome_metadata(sizes: dict[str, float], unit: str | None, channels: list[str]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"Channel": {"Name": channels}} if channels else {}
    for axis, size in sizes.items():
        metadata[f"PhysicalSize{axis}"] = size
        metadata[f"PhysicalSize{axis}Unit"] = unit if unit in MICROMETERS else "pixel"
    return metadata


def _imagej_metadata(
    sizes: dict[str, float], unit: str | None, page_names: list[str]
) -> dict[str, Any]:
    metadata: dict[str, Any] = {"Labels": page_names} if page_names else {}
    if sizes:
        # ImageJ's header is ASCII, with other characters escaped.
        name = "um" if unit == "µm" else unit or "pixel"
        metadata["unit"] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in name)
    if "Z" in sizes:
        metadata["spacing"] = sizes["Z"]
    return metadata
