"""The demo's input: a real photograph of coins that scikit-image ships, and a few strokes on it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

from vicinal.io.outputs import check_outputs, drafting

BACKGROUND, _COIN = 1, 2
_WIDTH = 3  # pixels
# The corners (x, y) of each stroke. They touch six of the 24 coins.
_STROKES = {
    _COIN: (
        ((28, 50), (62, 58)),
        ((312, 38), (356, 50)),
        ((140, 120), (168, 134)),
        ((196, 186), (230, 200)),
        ((24, 252), (66, 270)),
        ((284, 254), (318, 272)),
    ),
    BACKGROUND: (
        ((10, 12), (130, 14)),
        ((72, 28), (72, 90), (180, 90)),
        ((182, 100), (182, 160), (300, 158)),
        ((20, 226), (150, 228)),
        ((272, 234), (272, 292), (370, 297)),
        ((374, 20), (374, 150)),
    ),
}


def write_coins(picture: Path, strokes: Path) -> None:
    """Write the photograph, which is from the Brooklyn Museum's collection, and its strokes."""
    check_outputs([picture, strokes], [])
    coins = data.coins()
    painted = Image.fromarray(np.zeros_like(coins))
    for value, lines in _STROKES.items():
        for line in lines:
            ImageDraw.Draw(painted).line(line, value, _WIDTH)
    with drafting([picture, strokes]) as (picture_draft, strokes_draft):
        Image.fromarray(coins).save(picture_draft)
        painted.save(strokes_draft)
