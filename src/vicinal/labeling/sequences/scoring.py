"""Scores labels of sequences: by row, by segment and, for names and the like, by span."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.baselines import HMM, MEMM, LinearChainCRF, RecurrentSlidingWindow, SlidingWindow
from vicinal.errors import InputError
from vicinal.evaluation.scorer import (
    BASE,
    ConfusionByStage,
    FoldModels,
    Scorer,
    Scores,
    Stopwatch,
    base_classifier,
    checked_names,
    confusion_details,
    first_classifier,
    for_data_of,
    published_stacks,
    stages_of,
)
from vicinal.labeling import influences
from vicinal.labeling.sequences.rows import Rows, labels_of_rows, true_labels
from vicinal.metrics.confusion import Confusion, pooled
from vicinal.metrics.segments import Segments, Spans, are_spans
from vicinal.stack.scene import is_labeled

# Enough for a test to tell methods apart, and few enough to leave each block its context.
_BLOCKS = 12
# A sequence's name, its true labels, each stage's labels, and which of its rows are labeled.
LabeledSequence = tuple[str, NDArray, list[NDArray], NDArray]


class SequenceScorer(Scorer):
    """Scores by accuracy. A case is a sequence or, if there is only one, a block of it."""

    def __init__(self, model: Any, X: Any, y: Any, groups: Any, names: Any) -> None:
        self._rows = Rows.of(X)
        self._labels = labels_of_rows(self._rows, y)
        names, self._rows_of = _sequences(self._rows, model, names)
        groups = None if groups is None else self._group_of_each(names, groups)
        noun = "sequence"
        if len(names) == 1:
            (only,) = self._rows_of
            if len(only) < _BLOCKS:
                raise InputError(f"There is one sequence of only {len(only)} rows. Give more data.")
            noun, groups, self._rows_of = "block", None, np.array_split(only, _BLOCKS)
            names = [f"block {number}" for number in range(1, _BLOCKS + 1)]
        super().__init__(model, noun, names, groups)
        self.sizes = np.array([len(each) for each in self._rows_of])
        # Blocks have to come as a list, or they would join up across the held-out ones.
        self._as_list = noun == "block" or self._rows.lengths is not None

    @classmethod
    def evaluate(
        cls,
        model: Any,
        X: Any,
        y: Any,
        names: Any = None,
        *,
        explain: bool = False,
        groups: NDArray | None = None,
    ) -> tuple[Scores, dict[str, Any]]:
        """Score a fitted labeler. There are ``names`` for the tables, and ``groups`` for the rows.

        A sequence counts toward the group of its first row.
        """
        rows = Rows.of(X)
        stages = [rows.per_row("predicted", stage) for stage in model.staged_predict(X)]
        titles, rows_of = _sequences(rows, model, names)
        truth = true_labels(rows, y, model)
        scores, counts = score_sequences(_cut(titles, rows_of, truth, stages, model.ignore_label))
        if explain:
            scores.influences = influences(model, X)
        details = confusion_details(scores, model, len(rows.lengths) if rows.lengths else 1)
        details["training_share"] = model._training_share(X, y)
        details["error_percent"] = 100 * (1 - details["accuracy"])
        details["by_sequence"] = _accuracy_by(titles, counts)
        if groups is not None:
            details["by_group"] = _accuracy_by([groups[each[0]] for each in rows_of], counts)
        return scores, scores.summary(**details)

    def folds(self, count: int) -> list[NDArray]:
        if self.unit == "block":
            return np.array_split(np.arange(_BLOCKS), count)
        return super().folds(count)

    def units_in_words(self) -> str:
        if self.unit == "block":
            return "contiguous blocks of the only sequence"
        return super().units_in_words()

    def rivals(self) -> dict[str, Any]:
        baselines = {
            "sliding window": SlidingWindow(first_classifier(self.model)),
            "recurrent sliding window": RecurrentSlidingWindow(first_classifier(self.model)),
            "HMM": HMM(),
            "MEMM": MEMM(),
            "CRF": LinearChainCRF(),
        }
        return {
            BASE: base_classifier(self.model),
            **{name: for_data_of(self.model, each) for name, each in baselines.items()},
            **published_stacks(self.model),
        }

    def score(
        self, models: FoldModels, stopwatch: Stopwatch, explain: bool
    ) -> tuple[Scores, list[Any]]:
        sequences: list[LabeledSequence] = []
        for model, cases in models:
            tables = self._tables(cases)
            with stopwatch.running():
                stages = stages_of(model, tables)
            stages = [np.concatenate(s) if self._as_list else np.asarray(s) for s in stages]
            truth = self._labels[np.concatenate([self._rows_of[case] for case in cases])]
            places = np.split(np.arange(len(truth)), np.cumsum(self.sizes[cases[:-1]]))
            names = [self.names[case] for case in cases]
            sequences += _cut(names, places, truth, stages, self.model.ignore_label)
        scores, counts = score_sequences(sequences)
        if explain:  # with the last fold's model
            scores.influences = influences(model, tables)
        return scores, counts

    def pooled_score(self, counts: list[Confusion]) -> float:
        return pooled(counts).accuracy()

    def _training_data(self, model: Any, cases: NDArray) -> tuple[Any, Any, Any]:
        groups = None
        if self.unit == "group":
            units = self.unit_of[cases]
            groups = units if self._as_list else np.repeat(units, self.sizes[cases])
        return self._tables(cases), self._taken(self._labels, cases), groups

    def _tables(self, cases: NDArray) -> Any:
        table = self._rows.table
        return self._taken(table.iloc if self._rows.named else table.to_numpy(), cases)

    def _taken(self, per_row: Any, cases: NDArray) -> Any:
        numbers = [self._rows_of[case] for case in cases]
        if self._as_list:
            return [per_row[each] for each in numbers]
        return per_row[np.concatenate(numbers)]

    def _group_of_each(self, names: list[str], groups: Any) -> list[Any]:
        per_row = self._rows.per_row("groups", groups, per_sequence=True)
        for name, numbers in zip(names, self._rows_of, strict=True):
            if len(np.unique(per_row[numbers].astype(str))) > 1:
                raise InputError(
                    f"The sequence {name!r} has rows of several groups. Name the column that "
                    "tells the sequences apart, which may be the group's own."
                )
        return [per_row[numbers[0]] for numbers in self._rows_of]


def score_sequences(sequences: Iterable[LabeledSequence]) -> tuple[Scores, list[Confusion | None]]:
    """Return the scores of all sequences together, and the confusion of each that has labels."""
    totals = ConfusionByStage("sequences", "accuracy", Confusion.accuracy)
    segments, spans, counts = Segments(), Spans(), []
    for name, truth, stages, scored in sequences:
        confusions = [Confusion().add(truth[scored], stage[scored]) for stage in stages]
        counts.append(totals.add(name, confusions, [truth, stages[-1], scored]))
        segments.add(truth, stages[-1], scored)
        classes = confusions[-1].classes
        if classes and (are_spans(classes) or set(classes) <= {"B", "I", "O"}):
            spans.add(*(np.where(scored, each, "O").tolist() for each in (truth, stages[-1])))
    result = totals.result()
    if are_spans(result.stages[-1].classes):
        result.scores.update(spans.scores())
    result.scores["true segments"] = segments.n_true
    result.scores["predicted segments"] = segments.n_predicted
    result.scores["segmental F1"] = segments.f1()
    return result, counts


def _sequences(rows: Rows, model: Any, names: Any) -> tuple[list[str], list[NDArray]]:
    """Return the sequences' names, and their row numbers in order. ``names`` has one per table."""
    arranged = rows.arranged(model.sequence, model.order)
    order, cuts = arranged.order, arranged.sequences
    lengths = rows.lengths or [len(rows.table)]
    noun = "sequence" if model.sequence is None else "table"
    tables = checked_names(names, [f"{noun} {index}" for index in range(len(lengths))], "table")
    firsts = order[[cut.start for cut in cuts]]
    titles = [tables[index] for index in np.searchsorted(np.cumsum(lengths), firsts, "right")]
    if model.sequence is not None:
        own = rows.table[model.sequence].iloc[firsts].astype(str).tolist()
        titles = own if len(lengths) == 1 else list(map("{}: {}".format, titles, own))
    return titles, [order[cut] for cut in cuts]


def _cut(
    names: list[str], rows_of: list[NDArray], truth: NDArray, stages: list[NDArray], ignored: Any
) -> Iterator[LabeledSequence]:
    """Cut arrays with one label per row into sequences."""
    labeled = is_labeled(truth, ignored)
    if truth.dtype.kind == "f" and stages[-1].dtype.kind in "iu":
        whole = np.where(labeled, truth, 0).astype(np.int64)
        truth = whole if (whole == truth)[labeled].all() else truth
    for name, rows in zip(names, rows_of, strict=True):
        yield name, truth[rows], [each[rows] for each in stages], labeled[rows]


def _accuracy_by(keys: Sequence[Any], counts: list[Confusion | None]) -> dict[str, Any]:
    """Pool the sequences that have the same key."""
    rows = [
        (key, each.counts.sum(), each.counts.sum() * each.accuracy())
        for key, each in zip(keys, counts, strict=True)
        if each is not None
    ]
    totals = pd.DataFrame(rows, columns=["key", "rows", "right"]).groupby("key", sort=False).sum()
    return {
        str(key): {"rows": int(n_rows), "accuracy": n_right / n_rows}
        for key, n_rows, n_right in totals.itertuples()
    }
