"""Self-contained HTML pages about a model's scores or a comparison."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from vicinal.atomic import replacing
from vicinal.evaluation import pictures as figures
from vicinal.evaluation import pictures as overlays
from vicinal.evaluation import pictures as palette
from vicinal.evaluation import pictures as ribbons
from vicinal.evaluation.assessment import Scores
from vicinal.evaluation.statistics import ALPHA
from vicinal.io.decoding import legible

# The names that the contexts give their planes.
_CONTEXT = re.compile(
    r"(context|edge-aware|ridges), (?:step|sigma) (\d+\.?\d*(?:e[+-]\d+)?)"
    r"|context, window|appearance"
)
_TOP_FEATURES = 12
_NONE = "–"
__all__ = ["write_assessment", "write_comparison"]


@dataclass(frozen=True)
class Tables:
    """A row per set of planes and a column per stage, from 1; NaN where a stage doesn't read it."""

    context: pd.DataFrame
    features: pd.DataFrame
    n_features: int
    largest: float


def tables(influences: Sequence[Mapping[str, float]]) -> Tables:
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
    return Tables(
        context.dropna(axis=1, how="all"), features.loc[top], len(features), table.max(axis=None)
    )


def number(value: float) -> str:
    """Write a count in full, and a score to three decimals."""
    if isinstance(value, Integral):
        return f"{value:,}"
    return _NONE if isnan(value) else f"{value:z.3f}"


def gain(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "−")


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value)


def seconds(value: float) -> str:
    return f"{value:,.{2 if value < 1 else 1}f} s"


def write_assessment(
    path: str | PathLike,
    assessment: Scores,
    title: str,
    facts: Mapping[str, str],
    legend: Mapping[str, Any] | None = None,
) -> None:
    """Write the page about one method. ``facts`` are listed at its foot.

    A ``legend`` may hold the ``"names"`` and the RGB ``"colors"`` of pixels' classes, by value.
    """
    _write(path, "assessment.html", assessment=assessment, title=title, facts=facts, legend=legend)


def write_comparison(
    path: str | PathLike,
    comparison: object,
    title: str,
    facts: Mapping[str, str],
    legend: Mapping[str, Any] | None = None,
) -> None:
    """Write the page about a `Comparison`. The rest is as for `write_assessment`."""
    _write(path, "comparison.html", comparison=comparison, title=title, facts=facts, legend=legend)


def _write(path: str | PathLike, template: str, **content: Any) -> None:
    page = _environment().get_template(template).render(content)
    with replacing(Path(path)) as draft:
        draft.write_text(legible(page), encoding="utf-8", errors="replace")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        gain=gain,
        p_value=p_value,
        seconds=seconds,
    )
    environment.globals.update(
        ALPHA=ALPHA,
        ERROR=palette.ERROR,
        OUTLINE=palette.OUTLINE,
        UNSCORED=palette.UNSCORED,
        Palette=palette.Palette,
        influence_tables=tables,
        outlines_of=overlays.outlines_of,
        overlays_of=overlays.overlays_of,
        ribbons_of=ribbons.ribbons_of,
        rank_diagram=figures.rank_diagram,
        steps_of=figures.steps_of,
        thumbnail=figures.thumbnail,
        zip=zip,
    )
    return environment
