"""A format as a newcomer would add it: one plane of bytes as text, with a line for each row."""

import numpy as np

from vicinal.io.decoding import decoding
from vicinal.io.images.image_file import ImageFile


def describe(path, *, as_mask):
    with decoding(path, "Toy"):
        values = np.loadtxt(path, np.uint8, ndmin=2)
    return ImageFile(str(path), values.shape, values.dtype, lambda: values, "YX")


def write(path, result):
    np.savetxt(path, result.whole(result.spatial), "%d")
