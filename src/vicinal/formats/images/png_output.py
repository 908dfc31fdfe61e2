"""Writes labels as PNG."""

from pathlib import Path

import numpy as np
from PIL import Image

from vicinal.errors import InputError
from vicinal.formats.images.resolutions import from_pixel_size
from vicinal.formats.images.results import Result

_PER_INCH = {"inch": 1, "centimeter": 2.54}
_DPI_RANGE = 1, 2**31 * 0.0254  # PNG counts whole pixels per meter


def check(path: Path, result: Result) -> None:
    if result.source.is_timed:
        cause = "are a time series"
    elif len(result.spatial) > 2:
        cause = "are a volume"
    elif result.dtype not in (np.uint8, np.uint16):
        cause = "have values outside that range"
    else:
        return
    raise InputError(
        f"{path.name}: PNG holds one 2-D image of labels from 0 to 65535, but those of "
        f"{result.source.name} {cause}. Predict that file to a .tif name."
    )


def write(path: Path, result: Result) -> None:
    picture = Image.fromarray(result.whole(result.spatial))
    if (palette := result.legend.palette(result.dtype)) is not None:
        picture.putpalette(palette.tobytes())
    picture.save(path, format="PNG", dpi=_dpi(result))


def _dpi(result: Result) -> tuple[float, ...] | None:
    source, stated = result.source, result.source.resolution
    if source.spacing and source.unit:
        stated = from_pixel_size(source.spacing[-1], source.spacing[-2], source.unit)
    if stated is None or stated.unit not in _PER_INCH:
        return None
    dpi = stated.x * _PER_INCH[stated.unit], stated.y * _PER_INCH[stated.unit]
    return dpi if all(_DPI_RANGE[0] <= each < _DPI_RANGE[1] for each in dpi) else None
