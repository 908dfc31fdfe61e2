"""Features: how an image, or a line of text, becomes the numbers that every stage sees."""

from vicinal.features._base import Features
from vicinal.features._channels import Channels
from vicinal.features._filter_bank import FilterBank
from vicinal.features._haar import Haar
from vicinal.features._orientations import HOG, DenseSIFT
from vicinal.features._position import Position
from vicinal.features._text_lines import TextLines

__all__ = [
    "HOG",
    "Channels",
    "DenseSIFT",
    "Features",
    "FilterBank",
    "Haar",
    "Position",
    "TextLines",
]
