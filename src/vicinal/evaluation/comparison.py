"""The result of `compare`: scores side by side, their tests, and the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vicinal.evaluation.assessment import Scores
from vicinal.evaluation.json import without_nan
from vicinal.evaluation.report import write_comparison
from vicinal.evaluation.statistics import Friedman, friedman, holm, nemenyi, wilcoxon
from vicinal.evaluation.verdict import verdict


class Record(NamedTuple):
    """What cross-validation found for one method. Times are per fold."""

    assessment: Scores
    fold_scores: list[float]
    unit_scores: pd.Series
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Methods that were cross-validated on the same folds. `compare` makes it.

    Attributes
    ----------
    kind, metric : str
        The kind of data, and the name of the score.
    ours : str
        The name of the method that the others are tested against.
    protocol : str
        How the data was split.
    unit : {"image", "sequence", "item", "group", "block"}
        What the tests take as one observation.
    table : DataFrame
        By method, best first. ``score`` is pooled over all held-out samples, and ``spread`` is
        its standard deviation across folds. ``fit_seconds`` and ``predict_seconds`` are per fold.
        ``mean_rank`` is over the units. ``p_value`` is Wilcoxon's against ours, with Holm's
        correction.
    unit_scores : DataFrame of shape (n_units, n_methods)
    assessments : dict
        By method: further ``scores``, scores ``by_class``, and ``stage_scores``.
    skipped : dict
        Why each method that is missing from the table couldn't run.
    friedman : result of `friedman`, or None
    critical_difference : float or None
        That of `nemenyi`. Both are None without two methods and two units.
    verdict : list of str
        What it all shows, in plain sentences.
    """

    kind: str
    metric: str
    ours: str
    protocol: str
    unit: str
    table: pd.DataFrame
    unit_scores: pd.DataFrame
    assessments: dict[str, Scores]
    skipped: dict[str, str]
    friedman: Friedman | None
    critical_difference: float | None
    verdict: list[str]

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.4g}".format, na_rep="")
        skipped = [f"Skipped {name}: {reason}" for name, reason in self.skipped.items()]
        return "\n".join([self.protocol, table, *self.verdict, *skipped])

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON, with None for a number that isn't finite."""
        methods = [
            {
                "name": name,
                **row,
                "stage_scores": self.assessments[name].stage_scores,
                "scores": self.assessments[name].scores,
                "unit_scores": self.unit_scores[name].tolist(),
            }
            for name, row in self.table.to_dict("index").items()
        ]
        return without_nan(
            {
                "kind": self.kind,
                "metric": self.metric,
                "ours": self.ours,
                "protocol": self.protocol,
                "unit": self.unit,
                "units": self.unit_scores.index.tolist(),
                "methods": methods,
                "skipped": self.skipped,
                "friedman": self.friedman and self.friedman._asdict(),
                "critical_difference": self.critical_difference,
                "verdict": self.verdict,
            }
        )

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        write_comparison(path, self, "Methods compared", {})


def judge(
    records: Mapping[str, Record], skipped: dict[str, str], ours: str, protocol: str, unit: str
) -> Comparison:
    """Tabulate the methods' records, and test them against that of ``ours``."""
    best_first = sorted(records, key=lambda name: -records[name].assessment.stage_scores[-1])
    records = {name: records[name] for name in best_first}
    unit_scores = pd.DataFrame({name: record.unit_scores for name, record in records.items()})
    rows = {
        name: {
            "score": record.assessment.stage_scores[-1],
            "spread": pd.Series(record.fold_scores).std(),
            "fit_seconds": record.fit_seconds,
            "predict_seconds": record.predict_seconds,
        }
        for name, record in records.items()
    }
    table = pd.DataFrame.from_dict(rows, "index")
    table["mean_rank"] = unit_scores.rank(axis=1, ascending=False).mean()
    others = [name for name in records if name != ours]
    p_values = [wilcoxon(unit_scores[ours], unit_scores[name]) for name in others]
    table["p_value"] = holm(pd.Series(p_values, others, np.float64))
    testable = min(unit_scores.shape) > 1
    kind, metric = records[ours].assessment.kind, records[ours].assessment.metric
    sentences = verdict(table, unit_scores, ours, metric, unit)
    if unit == "block":
        sentences.append("Blocks of one sequence aren't independent, so p-values may be too small.")
    return Comparison(
        kind,
        metric,
        ours,
        protocol,
        unit,
        table,
        unit_scores,
        {name: record.assessment for name, record in records.items()},
        skipped,
        friedman(unit_scores) if testable else None,
        nemenyi(unit_scores).critical_difference if testable else None,
        sentences,
    )
