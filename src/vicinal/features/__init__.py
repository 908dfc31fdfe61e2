"""Features: how an image, or a line of text, becomes the numbers that every stage sees.

To add features of pixels, write a `BuiltInFeatures` like `BandRatios` in filter_bank.py: its fields
are its settings, and `_planes` lays out its planes. Give it a name in model files with `saved_as`,
and list it below, which also lets ``--set features=`` name it. Features outside of this package
only need `Features.transform`.
"""

from typing import TYPE_CHECKING

import lazy_loader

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

# TextLines brings scikit-learn and pandas, which labeling an image does without.
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"text_lines": ["TextLines"]})
