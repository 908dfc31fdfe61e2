"""Every tagging case, by name."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from benchmarks.tagging.features import compare_features
from benchmarks.tagging.rows import fit_many_rows
from benchmarks.tagging.solve import compare_fits
from benchmarks.tagging.sweep import sweep
from benchmarks.thesis.findings import Findings


class Case(NamedTuple):
    """``run`` takes the sets that it ``needs``, if any, and the number of threads."""

    run: Callable[..., list[Findings]]
    needs: Literal["features", "images"] | None = None


TAGGING_CASES = {
    "solve": Case(compare_fits, "features"),
    "rows": Case(fit_many_rows),
    "features": Case(compare_features),
    "sweep": Case(sweep, "images"),
}
