"""The HTML report on a model's scores or on a comparison, with the pictures that it embeds.

The pages are the Jinja files in ``templates/``, which call the functions here.
"""

import re
import warnings
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from math import ceil, isnan
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray
from PIL import Image, ImageColor
from skimage.segmentation import find_boundaries

from vicinal.atomic import replacing
from vicinal.evaluation.scorer import Case, Scores
from vicinal.evaluation.statistics import ALPHA, critical_difference_diagram
from vicinal.io.decoding import legible
from vicinal.io.images.results import distinct_colors
from vicinal.io.outputs import drafting
from vicinal.lattice.raster import Raster
from vicinal.settings import spelled
from vicinal.tagging.pictures import shown

# The names that the contexts give their planes.
_CONTEXT = re.compile(
    r"(context|edge-aware|ridges), (?:step|sigma) (\d+\.?\d*(?:e[+-]\d+)?)"
    r"|context, window|appearance"
)
_TOP_FEATURES = 12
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
_OUTLINE = "#33bbee"
_PALEST = 0.8
_CLASS_ALPHA = "d0"
_SHADE = "#00000090"  # Darkens the picture where it is right, so that the errors stand out.
_MAX_COLUMNS = 1000
_LOWEST_ERROR = 0.3  # The height of a column with one wrong row among very many.


def write_report(
    path: str | PathLike[str],
    result: Any,
    title: str = "Methods compared",
    facts: Mapping[str, str] | None = None,
    legend: Mapping[str, Any] | None = None,
) -> None:
    """Write one self-contained page about `Scores` or a `Comparison`, with ``facts`` at its foot.

    A ``legend`` may hold the ``"names"`` and the RGB ``"colors"`` of pixels' classes, by value.
    """
    name = "assessment" if isinstance(result, Scores) else "comparison"
    content = {name: result, "title": title, "facts": facts or {}, "legend": legend}
    write_page(Path(path), name, content)


def write_page(path: Path, name: str, content: Mapping[str, Any]) -> None:
    page = _environment().get_template(f"{name}.html").render(content)
    with replacing(path) as draft:
        draft.write_text(legible(page), encoding="utf-8", errors="replace")


def write_command_report(
    path: Path,
    result: Any,
    model: Any,
    files: Mapping[str, Any],
    legend: Mapping[str, Any] | None = None,
) -> None:
    """Write the page of ``evaluate`` or ``compare``, which lists its ``files`` by their roles."""
    if isinstance(result, Scores):
        title, classes = f"Results of {files['Model'].stem}", model.classes_
    else:
        title, classes = "Methods compared", result.assessments[result.ours].by_class.index
    legend = dict(legend or {})
    if "field" in legend:  # Polygons have no colors, so show those of the predicted map.
        legend["colors"] = distinct_colors(map(int, classes)) | legend.get("colors", {})
    facts = {role: str(file) for role, file in files.items() if file is not None}
    facts["Settings"] = spelled(model)
    if names := legend.get("names"):
        facts["Classes"] = ", ".join(f"{value} {name}" for value, name in names.items())
    with drafting([path]) as (draft,):
        write_report(draft, result, title, facts, legend)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, gain=_gain, p_value=_p_value, seconds=_seconds)
    environment.globals.update(
        ALPHA=ALPHA,
        ERROR=ERROR,
        OUTLINE=_OUTLINE,
        UNSCORED=UNSCORED,
        ClassColors=ClassColors,
        influence_tables=_influence_tables,
        outlines_of=_outlines,
        overlays_of=_overlays,
        photo=photo,
        rank_diagram=_rank_diagram,
        ribbons_of=_ribbons,
        steps_of=_steps,
        thumbnail=_thumbnail,
        zip=zip,
    )
    return environment


def _number(value: float) -> str:
    """Write a count in full, and a score to three decimals."""
    if isinstance(value, Integral):
        return f"{value:,}"
    return "–" if isnan(value) else f"{value:z.3f}"


def _gain(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "−")


def _p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else _number(value)


def _seconds(value: float) -> str:
    return f"{value:,.{2 if value < 1 else 1}f} s"


def _influence_tables(influences: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """Tabulate sets of planes by stage, from 1, with NaN where a stage doesn't read them."""
    table = pd.DataFrame(list(influences), index=range(1, len(influences) + 1), dtype=float).T
    # Stage one has no context, so whatever it reads is a feature, such as a column "appearance".
    scales = {
        name: (match[1] or name, float(match[2] or 0))
        for name in table.index
        if name not in influences[0] and (match := _CONTEXT.fullmatch(str(name)))
    }
    context = table.loc[sorted(scales, key=scales.__getitem__)]
    features = table.drop(index=context.index)
    top = features.max(axis=1).nlargest(_TOP_FEATURES).index
    return {
        "context": context.dropna(axis=1, how="all"),
        "features": features.loc[top],
        "n_features": len(features),
        "largest": table.max(axis=None),
    }


class ClassColors:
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


def _overlays(case: Case, palette: ClassColors) -> dict[str, str]:
    """Return the layers to show over an image's picture, as data URIs."""
    truth, predicted = palette.codes(case.truth, case.scored), palette.codes(case.predicted)
    colors = [color + _CLASS_ALPHA for color in palette.colors]
    return {
        "Truth": _layer(truth, colors),
        "Prediction": _layer(predicted, colors),
        "Errors": _layer(np.where(case.scored, truth != predicted, -1), [_SHADE, ERROR]),
    }


def _outlines(case: Case) -> dict[str, str]:
    """Outline the true and the predicted objects, the wrong ones in the color of errors."""

    def outlined(numbers: NDArray, wrong: NDArray) -> str:
        codes = find_boundaries(numbers, mode="inner") * np.where(np.isin(numbers, wrong), 2, 1)
        codes = np.where(case.scored | (codes > 0), codes, -1)
        return _layer(codes, ["#00000000", _OUTLINE, ERROR])

    missed, invented = case.mistakes
    return {"Truth": outlined(case.truth, missed), "Prediction": outlined(case.predicted, invented)}


def _layer(codes: NDArray, colors: Sequence[str]) -> str:
    """Paint each code in its color, and -1 as unscored."""
    table = np.array([ImageColor.getcolor(each, "RGBA") for each in (*colors, UNSCORED)], np.uint8)
    Image.fromarray(table[codes]).save(file := BytesIO(), "png")
    return _data_uri(file, "png")


def photo(pixels: NDArray) -> str:
    Image.fromarray(pixels).save(file := BytesIO(), "jpeg", quality=80, subsampling=0)
    return _data_uri(file, "jpeg")


def _thumbnail(image: Raster) -> str:
    """Show a tagged image as its features saw it."""
    pixels = np.rint(255 * shown(image).clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else np.dstack(list(pixels)))
    picture.thumbnail(_THUMBNAIL)
    return photo(np.asarray(picture))


def _rank_diagram(mean_ranks: Mapping[str, float], critical_difference: float) -> str:
    from matplotlib import style

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure: Any = critical_difference_diagram(mean_ranks, critical_difference).figure
        figure.savefig(file := BytesIO(), format="svg", bbox_inches="tight", metadata=_NO_METADATA)
    return _data_uri(file, "svg+xml")


def _data_uri(file: BytesIO, image_type: str) -> str:
    return f"data:image/{image_type};base64,{b64encode(file.getvalue()).decode('ascii')}"


def _steps(recall: NDArray, precision: NDArray) -> str:
    """Return an SVG line in a square of side 100, in the steps that average precision sums."""
    corners, start = [], 0.0
    for end, height in zip(100 * recall, 100 * (1 - precision), strict=True):
        corners.append(f"{start:.1f},{height:.1f} {end:.1f},{height:.1f}")
        start = end
    return " ".join(corners)


def _ribbons(case: Case, palette: ClassColors) -> dict[str, Any]:
    """Draw a sequence as SVG paths. A column is a row, or in a long sequence several.

    Every column with a wrong row is in ``errors``, the higher the more of its rows are wrong.
    """
    truth, predicted = palette.codes(case.truth, case.scored), palette.codes(case.predicted)
    n_columns = min(len(truth), _MAX_COLUMNS)
    column = np.arange(len(truth)) * n_columns // len(truth)
    scored = np.bincount(column, case.scored)
    wrong = np.bincount(column, case.scored & (truth != predicted)) / np.maximum(scored, 1)
    heights = np.where(wrong > 0, _LOWEST_ERROR + (1 - _LOWEST_ERROR) * wrong, 0)
    return {
        "columns": n_columns,
        "bands": {
            "Truth": _bands(truth, column, palette),
            "Prediction": _bands(predicted, column, palette),
        },
        "scored": _path(scored > 0),
        "errors": _path(heights.round(2)),
    }


def _bands(codes: NDArray, column: NDArray, palette: ClassColors) -> Iterator[tuple[Any, str, str]]:
    """Yield each class, its color, and the path of the columns in which it is the commonest."""
    votes = np.zeros((column[-1] + 1, len(palette.classes)), int)
    np.add.at(votes, (column[codes >= 0], codes[codes >= 0]), 1)
    commonest = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    for code in np.unique(commonest[commonest >= 0]):
        yield palette.classes[code], palette.colors[code], _path(commonest == code)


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
