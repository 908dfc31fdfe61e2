"""The colors of classes, errors and unscored samples."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ImageColor

# Paul Tol's muted scheme, which suits color-blind readers, with its gray for missing data.
_HUES = (
    "#332288",
    "#ddcc77",
    "#44aa99",
    "#88ccee",
    "#117733",
    "#aa4499",
    "#999933",
    "#882255",
    "#cc6677",
)
UNSCORED = "#dddddd"
ERROR = "#ff6a00"
OUTLINE = "#33bbee"
_PALEST = 0.8


class Palette:
    """A title and a color for each class, the same all over a page.

    They are the ``legend``'s names and colors, if it has any. Past nine classes, hues return paler.
    """

    def __init__(self, classes: Sequence[Any], legend: Mapping[str, Any] | None = None) -> None:
        self.classes = list(classes)
        names, colors = ((legend or {}).get(key, {}) for key in ("names", "colors"))
        self.titles = [names.get(each, each) if names else each for each in classes]
        rounds = ceil(len(classes) / len(_HUES))
        self.colors = [
            f"#{bytes(colors[each]).hex()}"
            if colors and each in colors
            else _paler(_HUES[code % len(_HUES)], _PALEST * (code // len(_HUES)) / rounds)
            for code, each in enumerate(classes)
        ]

    def codes(self, labels: NDArray, known: NDArray | bool = True) -> NDArray:
        """Return each label's place among the classes; -1 if it has none or isn't ``known``."""
        places = pd.Index(self.classes, dtype=object).get_indexer(labels.ravel().astype(object))
        return np.where(known, places.reshape(labels.shape), -1)

    def legend(self, *labels: NDArray) -> list[tuple[Any, str]]:
        """Return the classes that occur among the labels, with their colors."""
        codes = np.unique(np.concatenate([self.codes(each).ravel() for each in labels]))
        return [(self.titles[code], self.colors[code]) for code in codes[codes >= 0]]


def _paler(color: str, white: float) -> str:
    return "#" + bytes(round(v + white * (255 - v)) for v in ImageColor.getrgb(color)).hex()
