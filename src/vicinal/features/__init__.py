"""Features: how an image, or a line of text, becomes the numbers that every stage sees."""

from typing import TYPE_CHECKING

from vicinal import late
from vicinal.features.base import Features
from vicinal.features.descriptors import HOG, DenseSIFT, Haar
from vicinal.features.filter_bank import BandRatios, Channels, FilterBank, LocalContrast, Position

if TYPE_CHECKING:
    from vicinal.features.text_lines import TextLines

__all__ = [
    "HOG",
    "BandRatios",
    "Channels",
    "DenseSIFT",
    "Features",
    "FilterBank",
    "Haar",
    "LocalContrast",
    "Position",
    "TextLines",
]

__getattr__ = late.exports(__name__, {"TextLines": "text_lines"})
