"""One solve, and a whole fit of the tagger, against one fit of one-vs-rest SVC."""

from typing import Any

import numpy as np

from benchmarks.datasets.tags import TaggedItems, TagSet, micro_f1
from benchmarks.measuring import timed
from benchmarks.methods.our_tagger import VicinalTags
from benchmarks.methods.tag_peers import TagSvc
from benchmarks.thesis.findings import Findings
from vicinal.labeling import summarize
from vicinal.tagging import MaxMarginRegression
from vicinal.tagging.kernel import Scaling

_SVC_SETTINGS = {"C": 10}
_SVC = "one-vs-rest SVC"


def compare_fits(sets: list[TagSet], jobs: int) -> list[Findings]:
    """Time one fit of each on the set with the most training rows."""
    splits = ((dataset, dataset.read_split("train")) for dataset in sets)
    dataset, training = max(splits, key=lambda pair: len(pair[1].tags))
    test = dataset.read_split("test")

    ours = VicinalTags(jobs)
    whole = _measure(ours, training, test)
    summary = summarize(ours.tagger)
    scaling, kernel = summary["scaling"], summary["kernel"]
    rows = {
        "MaxMarginRegression": _measure(_Regression(scaling, kernel), training, test),
        "Tagger": whole,
        _SVC: _measure(TagSvc(jobs, **_SVC_SETTINGS), training, test),
    }
    for row in rows.values():
        row["vs SVC"] = rows[_SVC]["fit s"] / row["fit s"]
    note = (
        f"{len(training.tags):,} rows, {len(ours.tagger.classes_)} tags. MaxMarginRegression has "
        f"the nearest pre-image and the tagger's choices: columns {scaling}, {kernel}. "
        f"The SVC has standardized columns and {_SVC_SETTINGS}."
    )
    return [Findings(f"solve, {dataset.name}", rows, [], [note])]


class _Regression:
    """One solve, after the tagger's scaling of the columns, to which its σ refers."""

    def __init__(self, scaling: str, kernel: dict[str, Any]) -> None:
        self._scaling_name = scaling
        self._regression = MaxMarginRegression(preimage="nearest", **kernel)

    def fit(self, training: TaggedItems) -> None:
        rows = np.asarray(training.items, np.float32)
        self._scaling = Scaling.fit(self._scaling_name, rows)
        self._regression.fit(self._scaling.apply(rows), training.tags)

    def predict(self, rows: np.ndarray) -> list[set[str]]:
        return self._regression.predict(self._scaling.apply(rows.astype(np.float32)))


def _measure(model: Any, training: TaggedItems, test: TaggedItems) -> dict[str, float]:
    model.fit(training.excerpt())
    seconds = timed(model.fit, training)[1]
    return {"fit s": seconds, "micro-F1": micro_f1(test.tags, model.predict(test.items))}
