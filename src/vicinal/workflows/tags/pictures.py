"""Opens an image for a tagger, which may be from the first release."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.meanings import without_alpha
from vicinal.formats.images.opening import open_image

_OPAQUE_OR_CLEAR = 0.9  # the share above which that release took a GeoTIFF's band for alpha


def open_picture(path: Path, as_stored: bool) -> ImageFile:
    """Read ``as_stored``, what a GeoTIFF's alpha hides is missing, and doesn't show white."""
    image = open_image(path, as_stored=as_stored)
    is_geotiff = image.georeference and image.axes == "CYX"
    if as_stored and is_geotiff and (image.shape[0], image.bands.alpha) in ((2, 1), (4, 3)):
        alpha = np.asarray(image.read()[-1:])
        if np.isin(alpha, (0, 255, 65535)).mean() > _OPAQUE_OR_CLEAR:
            return without_alpha(replace(image, bands=replace(image.bands, is_rgb=False)))
    return image
