"""The demo's labeled images, made of the texture photographs that ship with scikit-image."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.transform import downscale_local_mean

TEXTURES = ("brick", "grass", "gravel")
CONTENTS = {
    "train/images": "gray mosaics of three photographs",
    "train/masks": "their classes: 0 brick, 1 grass, 2 gravel",
    "test/images": "mosaics of other parts of the photographs",
    "test/masks": "their classes",
}
_SIZE = 128
_REGION_SCALE = 22


def write(folder: Path, random: np.random.Generator) -> None:
    for part, count in (("train", 24), ("test", 8)):
        images, masks = make_mosaics(count, random, held_out=part == "test")
        for kind, arrays in (("images", images), ("masks", masks)):
            for number, values in enumerate(arrays, 1):
                picture = Image.fromarray(values.round().astype(np.uint8))
                picture.save(folder / part / kind / f"{number:02}.png")


def make_mosaics(
    count: int, random: np.random.Generator, *, held_out: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return images and masks, cut from the photographs' top halves, or held out: the bottom."""
    photographs = [downscale_local_mean(getattr(data, name)(), 2) for name in TEXTURES]
    halves = [np.split(photograph, 2)[held_out] for photograph in photographs]
    masks = [_regions(random) for _ in range(count)]
    images = [np.choose(mask, [_patch(half, random) for half in halves]) for mask in masks]
    return images, masks


def _regions(random: np.random.Generator) -> np.ndarray:
    noise = random.standard_normal((len(TEXTURES), _SIZE, _SIZE))
    heights = gaussian_filter(noise, _REGION_SCALE, axes=(1, 2))
    # Centered, so that no texture covers a whole mosaic.
    return (heights - heights.mean(axis=(1, 2), keepdims=True)).argmax(axis=0).astype(np.uint8)


def _patch(photograph: np.ndarray, random: np.random.Generator) -> np.ndarray:
    top, left = random.integers(np.subtract(photograph.shape, _SIZE), endpoint=True)
    turns = int(random.integers(4))
    return np.rot90(photograph[top : top + _SIZE, left : left + _SIZE], turns)
