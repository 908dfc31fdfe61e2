"""Fills the templates, and writes the page."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from vicinal.atomic import replacing
from vicinal.evaluation.assessment import Scores
from vicinal.evaluation.report import (
    figures,
    influences,
    notation,
    overlays,
    palette,
    ribbons,
)
from vicinal.evaluation.statistics import ALPHA
from vicinal.formats.byte_names import legible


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
        number=notation.number,
        gain=notation.gain,
        p_value=notation.p_value,
        seconds=notation.seconds,
    )
    environment.globals.update(
        ALPHA=ALPHA,
        ERROR=palette.ERROR,
        OUTLINE=palette.OUTLINE,
        UNSCORED=palette.UNSCORED,
        Palette=palette.Palette,
        influence_tables=influences.tables,
        outlines_of=overlays.outlines_of,
        overlays_of=overlays.overlays_of,
        ribbons_of=ribbons.ribbons_of,
        rank_diagram=figures.rank_diagram,
        steps_of=figures.steps_of,
        thumbnail=figures.thumbnail,
        zip=zip,
    )
    return environment
