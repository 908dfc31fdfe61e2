"""The pictures that a report holds: figures, overlays of errors, and timelines."""

import warnings
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageColor
from skimage.segmentation import find_boundaries

from vicinal.evaluation.assessment import Case, Curve
from vicinal.evaluation.object_assessment import ObjectCase
from vicinal.evaluation.statistics import critical_difference_diagram
from vicinal.lattice.raster import Raster
from vicinal.tagging.descriptors import shown

_THUMBNAIL = 320, 320
# The browser sets the text, so that any script shows.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "vicinal"}  # The salt makes the ids repeatable.
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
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
_CLASS_ALPHA = "d0"
_SHADE = "#00000090"  # Darkens the picture where it is right, so that the errors stand out.
_MAX_COLUMNS = 1000
_LOWEST_ERROR = 0.3  # The height of a column with one wrong row among very many.


def _data_uri(file: BytesIO, image_type: str) -> str:
    return f"data:image/{image_type};base64,{b64encode(file.getvalue()).decode('ascii')}"


def image_uri(image: Image.Image, file_format: str, **options: Any) -> str:
    image.save(file := BytesIO(), file_format, **options)
    return _data_uri(file, file_format)


def photo_uri(image: Image.Image) -> str:
    return image_uri(image, "jpeg", quality=85)


def thumbnail(image: Raster) -> str:
    """Show a tagged image as its features saw it, as a data URI."""
    pixels = np.rint(255 * shown(image).clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else np.dstack(list(pixels)))
    picture.thumbnail(_THUMBNAIL)
    return photo_uri(picture)


def rank_diagram(mean_ranks: Mapping[str, float], critical_difference: float) -> str:
    """Return the critical-difference diagram as a data URI."""
    from matplotlib import style

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure: Any = critical_difference_diagram(mean_ranks, critical_difference).figure
        figure.savefig(file := BytesIO(), format="svg", bbox_inches="tight", metadata=_NO_METADATA)
    return _data_uri(file, "svg+xml")


def steps_of(curve: Curve) -> str:
    """Return an SVG line in a square of side 100, in the steps that average precision sums."""
    corners, start = [], 0.0
    for end, height in zip(100 * curve.recall, 100 * (1 - curve.precision), strict=True):
        corners.append(f"{start:.1f},{height:.1f} {end:.1f},{height:.1f}")
        start = end
    return " ".join(corners)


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


@dataclass(frozen=True)
class Overlays:
    """Data URIs. The page holds the picture once, and shows it under each layer."""

    picture: str | None
    layers: dict[str, str]


def overlays_of(case: Case, palette: Palette) -> Overlays:
    truth = palette.codes(case.truth, case.scored)
    predicted = palette.codes(case.predicted)
    colors = [color + _CLASS_ALPHA for color in palette.colors]
    return Overlays(
        _picture(case),
        {
            "Truth": _layer(truth, colors),
            "Prediction": _layer(predicted, colors),
            "Errors": _layer(np.where(case.scored, truth != predicted, -1), [_SHADE, ERROR]),
        },
    )


def outlines_of(case: ObjectCase) -> Overlays:
    """Outline the true and the predicted objects, the wrong ones in the color of errors."""
    layers = {}
    for name, numbers, wrong in (
        ("Truth", case.truth, case.missed),
        ("Prediction", case.predicted, case.invented),
    ):
        codes = find_boundaries(numbers, mode="inner") * (1 + np.isin(numbers, wrong))
        codes = np.where(case.scored | (codes > 0), codes, -1)
        layers[name] = _layer(codes, ["#00000000", OUTLINE, ERROR])
    return Overlays(_picture(case), layers)


def _picture(case: Case) -> str | None:
    return None if case.picture is None else photo_uri(Image.fromarray(case.picture))


def _layer(codes: NDArray, colors: Sequence[str]) -> str:
    """Paint each code in its color, and -1 as unscored."""
    table = np.array([ImageColor.getcolor(each, "RGBA") for each in (*colors, UNSCORED)], np.uint8)
    return image_uri(Image.fromarray(table[codes]), "png")


@dataclass(frozen=True)
class Band:
    """Everywhere that one class is."""

    label: Any
    color: str
    path: str


@dataclass(frozen=True)
class Ribbons:
    """A column is a row, or in a long sequence several, of which it shows the commonest class.

    Every column with a wrong row is in ``errors``, the higher the more of its rows are wrong.
    """

    columns: int
    bands: dict[str, list[Band]]
    scored: str
    errors: str


def ribbons_of(case: Case, palette: Palette) -> Ribbons:
    truth = palette.codes(case.truth, case.scored)
    predicted = palette.codes(case.predicted)
    n_columns = min(len(truth), _MAX_COLUMNS)
    column = np.arange(len(truth)) * n_columns // len(truth)
    scored = np.bincount(column, case.scored)
    wrong = np.bincount(column, case.scored & (truth != predicted)) / np.maximum(scored, 1)
    return Ribbons(
        n_columns,
        {
            "Truth": list(_bands(truth, column, palette)),
            "Prediction": list(_bands(predicted, column, palette)),
        },
        _path(scored > 0),
        _path(np.where(wrong > 0, _LOWEST_ERROR + (1 - _LOWEST_ERROR) * wrong, 0).round(2)),
    )


def _bands(codes: NDArray, column: NDArray, palette: Palette) -> Iterator[Band]:
    votes = np.zeros((column[-1] + 1, len(palette.classes)), int)
    np.add.at(votes, (column[codes >= 0], codes[codes >= 0]), 1)
    commonest = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    for code in np.unique(commonest[commonest >= 0]):
        yield Band(palette.classes[code], palette.colors[code], _path(commonest == code))


def _path(heights: NDArray) -> str:
    """Return a rectangle, standing on y = 1, for each run of columns of one height."""
    heights = heights.astype(float)
    starts = np.flatnonzero(np.diff(heights, prepend=-1))
    ends = [*starts[1:], len(heights)]
    return "".join(
        f"M{start} 1v-{heights[start]:g}H{end}V1z"
        for start, end in zip(starts, ends, strict=True)
        if heights[start]
    )
