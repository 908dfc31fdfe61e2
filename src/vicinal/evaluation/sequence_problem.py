"""Sequences and their labels, for cross-validation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from vicinal.baselines import HMM, MEMM, LinearChainCRF, RecurrentSlidingWindow, SlidingWindow
from vicinal.errors import InputError
from vicinal.evaluation.outcomes import Outcome, Predictor, named_sequences, sequence_outcomes
from vicinal.evaluation.problem import LabelingProblem
from vicinal.evaluation.rivals import (
    BASE,
    base_classifier,
    first_classifier,
    for_data_of,
    published_stacks,
)
from vicinal.labeling import SequenceLabeler, influences
from vicinal.labeling.sequences.row_labels import labels_of_rows
from vicinal.labeling.sequences.rows import Rows

# Enough for a test to tell methods apart, and few enough to leave each block its context.
BLOCKS = 12


class SequenceProblem(LabelingProblem):
    """A case is a sequence or, if there is only one, a contiguous block of it."""

    kind = "sequences"

    def __init__(
        self, model: SequenceLabeler, X: Any, y: Any, groups: Any, names: Sequence[Any] | None
    ) -> None:
        self._model, self._rows = model, Rows.of(X)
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

    def outcomes(self, model: Any, cases: NDArray, predict: Predictor) -> Iterator[Outcome]:
        stages = predict(self._tables(cases))
        predictions = [
            np.concatenate(each) if self._as_list else np.asarray(each) for each in stages
        ]
        names, numbers = zip(*(self._cases[case] for case in cases), strict=True)
        truth = self._labels[np.concatenate(numbers)]
        places = np.split(np.arange(len(truth)), np.cumsum(np.take(self.sizes, cases[:-1])))
        sequences = list(zip(names, places, strict=True))
        return sequence_outcomes(sequences, truth, predictions, self._model.ignore_label)

    def influences(self, model: Any, cases: NDArray) -> list[dict[str, float]]:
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


def _blocks(numbers: NDArray) -> list[tuple[str, NDArray]]:
    if len(numbers) < BLOCKS:
        raise InputError(f"There is one sequence of only {len(numbers)} rows. Give more data.")
    return [(f"block {i}", block) for i, block in enumerate(np.array_split(numbers, BLOCKS), 1)]
