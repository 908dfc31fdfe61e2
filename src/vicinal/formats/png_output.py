"""Writes labels as PNG."""

from pathlib import Path

import numpy as np
from PIL import Image

from vicinal._errors import InputError
from vicinal.formats.results import Result


def write(path: Path, result: Result) -> None:
    if result.sizes.keys() != {"Y", "X"} or result.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"{path.name}: PNG holds one 2-D image of labels from 0 to 65535, and those of "
            f"{result.source.name} aren't. Predict that file to a .tif name."
        )
    picture = Image.fromarray(result.whole("YX"))
    if (palette := result.legend.palette(result.dtype)) is not None:
        picture.putpalette(palette.tobytes())
    picture.save(path, format="PNG")
