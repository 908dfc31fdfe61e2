"""Features: how an image becomes the planes that every stage sees."""

from vicinal.features._base import Features
from vicinal.features._filter_bank import FilterBank
from vicinal.features._position import Position

__all__ = ["Features", "FilterBank", "Position"]
