"""Features: how an image, or a line of text, becomes the numbers that every stage sees."""

from vicinal.features.base import Features
from vicinal.features.channels import Channels
from vicinal.features.filter_bank import FilterBank
from vicinal.features.haar import Haar
from vicinal.features.orientations import HOG, DenseSIFT
from vicinal.features.position import Position
from vicinal.features.text_lines import TextLines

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
