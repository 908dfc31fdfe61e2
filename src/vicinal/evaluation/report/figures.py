"""Matplotlib's figures, as SVG whose text the browser sets, so that any script shows."""

import warnings
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from vicinal.evaluation.diagram import critical_difference_diagram
from vicinal.evaluation.report.embedding import data_uri

_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "vicinal"}  # The salt makes the ids repeatable.
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def rank_diagram(mean_ranks: Mapping[str, float], critical_difference: float) -> str:
    """Return the critical-difference diagram as a data URI."""
    from matplotlib import style

    with style.context(["default", _STYLE]):
        return _svg_uri(critical_difference_diagram(mean_ranks, critical_difference).figure)


def _svg_uri(figure: Any) -> str:
    file = BytesIO()
    with warnings.catch_warnings():
        # Matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file, format="svg", bbox_inches="tight", metadata=_NO_METADATA)
    return data_uri(file.getvalue(), "image/svg+xml")
