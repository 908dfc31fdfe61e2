"""NumPy's own format. It holds no axes, spacing or names."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from vicinal.formats.decoding import decoding
from vicinal.formats.images.image_file import ImageFile, reader
from vicinal.formats.images.results import Result
from vicinal.formats.images.windowed import Window

_NAME = "a NumPy array"


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    with decoding(path, _NAME):
        array = npy_format.open_memmap(path, "r")
    dtype = array.dtype.newbyteorder("=")
    read = reader(array.shape, dtype, partial(_fetch, path.absolute(), dtype))
    return ImageFile(str(path), array.shape, dtype, read)


def _fetch(path: Path, dtype: np.dtype, window: Window) -> NDArray:
    with decoding(path, _NAME):
        return np.array(npy_format.open_memmap(path, "r")[window], dtype)


def write(path: Path, result: Result) -> None:
    """Write the array that Python's ``predict`` or ``predict_proba`` gives, with time first."""
    result = result.as_stored()
    axes = result.axes("TZYXC")
    header = {"descr": result.dtype.str, "fortran_order": False, "shape": result.shape(axes)}
    with path.open("wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for _, values in result.slabs(axes):
            file.write(values.tobytes())
