"""Features: how an image, or a line of text, becomes the numbers that every stage sees."""

from typing import TYPE_CHECKING

from vicinal import late
from vicinal.features.base import Features
from vicinal.features.channels import Channels
from vicinal.features.filter_bank import FilterBank
from vicinal.features.haar import Haar
from vicinal.features.orientations import HOG, DenseSIFT
from vicinal.features.position import Position
from vicinal.features.relative import BandRatios, LocalContrast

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
