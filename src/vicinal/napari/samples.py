"""Images with a few simulated strokes, for File > Open Sample."""

from typing import Any

import numpy as np
from skimage import data
from skimage.color import rgb2lab
from skimage.filters import gaussian

from vicinal.napari.layers import LayerData, image_layers, strokes_style
from vicinal.napari.painting import LoadedImage
from vicinal.practice.images import CHANNELS, SPACING, draw_strokes, make_cells


def tissue() -> list[LayerData]:
    """Colonic glands, stained by the Center for Microscopy and Molecular Imaging."""
    image = data.immunohistochemistry()
    # The strokes follow thresholds on the color: brown stain, the counterstain, and no tissue.
    lightness, _, yellowness = np.moveaxis(rgb2lab(gaussian(image, 3, channel_axis=-1)), -1, 0)
    mask = np.select([yellowness > 12, lightness < 80], [2, 1], 3).astype(np.uint8)
    strokes = _strokes(mask, np.random.default_rng(0))
    return [*image_layers(LoadedImage("tissue", image, "YXC")), strokes]


def cells() -> list[LayerData]:
    random = np.random.default_rng(0)
    image, mask = make_cells(random)
    layers = image_layers(LoadedImage("cells", image, "CZYX", SPACING), CHANNELS)
    return [*layers, _strokes(mask, random, scale=SPACING)]


def _strokes(mask: np.ndarray, random: np.random.Generator, **placement: Any) -> LayerData:
    return draw_strokes(mask, random), {"name": "strokes", **strokes_style(), **placement}, "labels"
