"""A fit on more rows than a kernel matrix could hold."""

import numpy as np

from benchmarks.datasets.tags import TaggedItems, micro_f1
from benchmarks.measuring import peak_memory_mb, timed
from benchmarks.methods.our_tagger import VicinalTags
from benchmarks.thesis.findings import Findings

_FEATURES = 80
_HIDDEN_FACTORS = 16
_BRANCHES, _LEAVES_PER_BRANCH = 6, 4
_SECOND_TAG_SHARE = 0.3


def fit_many_rows(jobs: int, n_rows: int = 100_000) -> list[Findings]:
    rows, tags = _tagged_rows(n_rows + n_rows // 10)
    training = TaggedItems(rows[:n_rows], tags[:n_rows])
    VicinalTags(jobs).fit(training.excerpt())
    model, seconds = timed(VicinalTags(jobs).fit, training)
    predicted, predict_seconds = timed(model.predict, rows[n_rows:])
    peak = peak_memory_mb()
    figures = {
        "fit s": seconds,
        "predict s": predict_seconds,
        "peak MB": round(peak),
        "micro-F1": micro_f1(tags[n_rows:], predicted),
    }
    note = (
        f"{n_rows:,} rows of {_FEATURES} features, {len(model.tagger.classes_)} tags, "
        f"{len(predicted):,} rows held out; {model.details()['solver']} solver."
    )
    return [Findings("rows", {"Tagger": figures}, [], [note])]


def _tagged_rows(n_rows: int) -> tuple[np.ndarray, list[set[str]]]:
    """Return rows with one or two leaves each. Siblings lie close together, and all overlap."""
    rng = np.random.default_rng(0)
    paths = [f"b{b}/l{leaf}" for b in range(_BRANCHES) for leaf in range(_LEAVES_PER_BRANCH)]
    centers = rng.normal(size=(_BRANCHES, _HIDDEN_FACTORS)).repeat(_LEAVES_PER_BRANCH, axis=0)
    centers += 0.7 * rng.normal(size=centers.shape)
    first, second = rng.integers(len(paths), size=(2, n_rows))
    second = np.where(rng.random(n_rows) < _SECOND_TAG_SHARE, second, first)
    hidden = centers[first] + (second != first)[:, None] * centers[second]
    hidden += rng.normal(size=hidden.shape)
    mixing = rng.normal(size=(_HIDDEN_FACTORS, _FEATURES)) / np.sqrt(_HIDDEN_FACTORS)
    rows = np.tanh(hidden @ mixing) + 0.1 * rng.normal(size=(n_rows, _FEATURES))
    return rows, [{paths[a], paths[b]} for a, b in zip(first, second, strict=True)]
