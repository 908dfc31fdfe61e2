"""Small pictures of tagged images."""

import numpy as np
from PIL import Image

from vicinal.evaluation.report.embedding import image_uri
from vicinal.lattice.raster import Raster
from vicinal.tagging.pictures import opaque_planes

_SIDE = 320


def thumbnail(image: Raster) -> str:
    """Show the image as its features saw it, as a data URI."""
    pixels = np.rint(255 * opaque_planes(image).clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else np.dstack(list(pixels)))
    picture.thumbnail((_SIDE, _SIDE))
    return image_uri(picture, "jpeg", quality=85)
