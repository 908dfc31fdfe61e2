"""Sequences and their labels, for scoring and cross-validation."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from vicinal.baselines import HMM, MEMM, LinearChainCRF, RecurrentSlidingWindow, SlidingWindow
from vicinal.errors import InputError
from vicinal.evaluation.assessment import Assessment, Assessor, checked_names, stages_of
from vicinal.evaluation.problem import (
    BASE,
    LabelingProblem,
    Stopwatch,
    base_classifier,
    first_classifier,
    for_data_of,
    published_stacks,
)
from vicinal.labeling import SequenceLabeler, influences
from vicinal.labeling.sequences.fitting import labels_of_rows, true_labels
from vicinal.labeling.sequences.rows import Rows
from vicinal.metrics import Confusion, Segments
from vicinal.metrics.segments import Spans, are_spans
from vicinal.stack.scene import is_labeled

# Enough for a test to tell methods apart, and few enough to leave each block its context.
BLOCKS = 12


class SequenceAssessor(Assessor):
    """Counts sequences, and also their segments."""

    kind, metric, score_of = "sequences", "accuracy", staticmethod(Confusion.accuracy)

    def __init__(self) -> None:
        super().__init__()
        self._segments, self._spans = Segments(), Spans()

    def add(self, name: str, truth: NDArray, stages: list[NDArray], scored: NDArray) -> Confusion:
        confusions = [Confusion().add(truth[scored], stage[scored]) for stage in stages]
        if scored.any():
            self._segments.add(truth, stages[-1], scored)
            if are_spans(confusions[-1].classes) or set(confusions[-1].classes) <= {"B", "I", "O"}:
                self._spans.add(
                    *(np.where(scored, each, "O").tolist() for each in (truth, stages[-1]))
                )
            self._record(name, confusions, truth, stages[-1], scored)
        return confusions[-1]

    def _scores(self, final: Confusion) -> dict[str, float]:
        spans = self._spans.scores() if are_spans(final.classes) else {}
        return super()._scores(final) | {
            **spans,
            "true segments": self._segments.n_true,
            "predicted segments": self._segments.n_predicted,
            "segmental F1": self._segments.f1(),
        }


class SequenceProblem(LabelingProblem):
    """A case is a sequence or, if there is only one, a contiguous block of it."""

    def __init__(
        self, model: SequenceLabeler, X: Any, y: Any, groups: Any, names: Sequence[Any] | None
    ) -> None:
        self._model, self._rows, self._assessor = model, Rows.of(X), SequenceAssessor
        self._labels = labels_of_rows(self._rows, y)
        self._cases = named_sequences(self._rows, model, names)
        groups = None if groups is None else self._group_of_each(groups)
        noun = "sequence"
        if len(self._cases) == 1:
            noun, self._cases, groups = "block", _blocks(self._cases[0][1]), None
        # Blocks have to come as a list, or they would join up across the held-out ones.
        self._as_list = noun == "block" or self._rows.lengths is not None
        titles, numbers = zip(*self._cases, strict=True)
        super().__init__(noun, list(titles), [len(each) for each in numbers], groups)

    @staticmethod
    def assess(model: Any, X: Any, y: Any, names: Any, explained: bool) -> Assessment:
        rows, assessor = Rows.of(X), SequenceAssessor()
        stages = [rows.per_row("predicted", stage) for stage in model.staged_predict(X)]
        sequences, truth = named_sequences(rows, model, names), true_labels(rows, y, model)
        for each in _cut(sequences, truth, stages, model.ignore_label):
            assessor.add(*each)
        return assessor.result(influences(model, X) if explained else ())

    def units_in_words(self) -> str:
        if self.unit == "block":
            return "contiguous blocks of the only sequence"
        return super().units_in_words()

    def folds(self, count: int) -> list[NDArray]:
        if self.unit == "block":
            return np.array_split(np.arange(len(self._cases)), count)
        return super().folds(count)

    def methods(self) -> dict[str, Any]:
        model = self._model
        baselines = {
            "sliding window": SlidingWindow(first_classifier(model)),
            "recurrent sliding window": RecurrentSlidingWindow(first_classifier(model)),
            "HMM": HMM(),
            "MEMM": MEMM(),
            "CRF": LinearChainCRF(),
        }
        return {
            BASE: base_classifier(model),
            **{name: for_data_of(model, each) for name, each in baselines.items()},
            **published_stacks(model),
        }

    def _fit(self, model: Any, cases: NDArray) -> None:
        options = {}
        if self.unit == "group" and has_fit_parameter(model, "groups"):
            units = self.unit_of[cases]
            lengths = np.take(self.sizes, cases)
            options["groups"] = units if self._as_list else np.repeat(units, lengths)
        model.fit(self._tables(cases), self._taken(self._labels, cases), **options)

    def _count(
        self, model: Any, cases: NDArray, assessor: SequenceAssessor, stopwatch: Stopwatch
    ) -> Iterator[Confusion]:
        tables = self._tables(cases)
        with stopwatch.running():
            stages = stages_of(model, tables)
        stages = [np.concatenate(each) if self._as_list else np.asarray(each) for each in stages]
        names, numbers = zip(*(self._cases[case] for case in cases), strict=True)
        truth = self._labels[np.concatenate(numbers)]
        places = np.split(np.arange(len(truth)), np.cumsum(np.take(self.sizes, cases[:-1])))
        sequences = list(zip(names, places, strict=True))
        return starmap(assessor.add, _cut(sequences, truth, stages, self._model.ignore_label))

    def _influences(self, model: Any, cases: NDArray) -> list[dict[str, float]]:
        return influences(model, self._tables(cases))

    def _tables(self, cases: NDArray) -> Any:
        table = self._rows.table
        return self._taken(table.iloc if self._rows.named else table.to_numpy(), cases)

    def _taken(self, per_row: Any, cases: NDArray) -> Any:
        numbers = [self._cases[case][1] for case in cases]
        if self._as_list:
            return [per_row[each] for each in numbers]
        return per_row[np.concatenate(numbers)]

    def _group_of_each(self, groups: Any) -> list[Any]:
        per_row = self._rows.per_row("groups", groups, per_sequence=True)
        for name, numbers in self._cases:
            if len(np.unique(per_row[numbers].astype(str))) > 1:
                raise InputError(
                    f"The sequence {name!r} has rows of several groups. Name the column that "
                    "tells the sequences apart, which may be the group's own."
                )
        return [per_row[numbers[0]] for _, numbers in self._cases]


def named_sequences(
    rows: Rows, model: Any, names: Sequence[Any] | None
) -> list[tuple[str, NDArray]]:
    """Return each sequence's name, and its row numbers in order. ``names`` has one per table."""
    order, cuts, _ = rows.arranged(model.sequence, model.order)
    lengths = rows.lengths or [len(rows.table)]
    noun = "sequence" if model.sequence is None else "table"
    tables = checked_names(names, [f"{noun} {index}" for index in range(len(lengths))], "table")
    firsts = order[[cut.start for cut in cuts]]
    titles = [tables[index] for index in np.searchsorted(np.cumsum(lengths), firsts, "right")]
    if model.sequence is not None:
        own = rows.table[model.sequence].iloc[firsts].astype(str).tolist()
        titles = (
            own if len(lengths) == 1 else [": ".join(two) for two in zip(titles, own, strict=True)]
        )
    return [(title, order[cut]) for title, cut in zip(titles, cuts, strict=True)]


def _cut(
    sequences: list[tuple[str, NDArray]], truth: NDArray, stages: list[NDArray], ignore_label: Any
) -> Iterator[tuple[str, NDArray, list[NDArray], NDArray]]:
    """Cut arrays with one label per row into the arguments of `SequenceAssessor.add`."""
    labeled = is_labeled(truth, ignore_label)
    if truth.dtype.kind == "f" and stages[-1].dtype.kind in "iu":
        whole = np.where(labeled, truth, 0).astype(np.int64)
        truth = whole if (whole == truth)[labeled].all() else truth
    for name, rows in sequences:
        yield name, truth[rows], [each[rows] for each in stages], labeled[rows]


def _blocks(numbers: NDArray) -> list[tuple[str, NDArray]]:
    if len(numbers) < BLOCKS:
        raise InputError(f"There is one sequence of only {len(numbers)} rows. Give more data.")
    return [(f"block {i}", block) for i, block in enumerate(np.array_split(numbers, BLOCKS), 1)]
