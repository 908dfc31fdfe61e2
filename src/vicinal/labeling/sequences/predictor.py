"""The predictor for sequences: a table in, and an answer for each of its rows out."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.familiarity import Unfamiliarity, refuse_or_warn, table_unfamiliarity
from vicinal.features.tables import UNSEEN
from vicinal.labeling.sequences.epochs import resampled
from vicinal.labeling.sequences.rows import Rows, typical_steps
from vicinal.labeling.sequences.scenes import SequenceScene, SequenceSchema, scene_of
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import whole
from vicinal.spelling import without_markers
from vicinal.stack.predict import Outputs, Prediction, Predictor

_OTHER_RATE, _OTHER_UNIT = 1.15, 50


class SortedScenes(NamedTuple):
    """The ``scenes`` of ``rows``, which hold them in this ``order``, cut to these ``lengths``.

    A sample of each scene stands for its ``strides`` rows.
    """

    scenes: list[SequenceScene]
    rows: Rows
    order: NDArray
    lengths: list[int]
    strides: list[float]
    unfamiliar: list[Unfamiliarity]  # of each table

    def places(self) -> NDArray:
        """Return each row's place among the samples of all scenes."""
        places, row, sample = np.empty(len(self.order), np.intp), 0, 0
        for scene, length, stride in zip(self.scenes, self.lengths, self.strides, strict=True):
            own = np.minimum(np.arange(length) // stride, scene.shape[2] - 1)
            places[self.order[row : row + length]] = sample + own
            row, sample = row + length, sample + scene.shape[2]
        return places


@dataclass(frozen=True, eq=False)
class SequencePredictor(Predictor):
    """``columns`` are those of the training table, and ``missing`` its markers for no value."""

    schema: SequenceSchema
    columns: list[Hashable]
    sequence: Hashable | None
    order: Hashable | None
    text: Hashable | None
    words: Hashable | None
    missing: tuple[str, ...]

    def read(self, X: Any) -> tuple[Rows, NDArray]:
        """Return the rows, and their values (n_columns, n_rows)."""
        table = self.schema.table
        rows = Rows.of(X).as_in_training(self.columns, table.named, "SequenceLabeler")
        rows = rows.with_attributes(self.text, self.words)
        given = set(table.columns).intersection(self.columns)
        return rows, table.values(without_markers(rows.table, self.missing, given), UNSEEN)

    @property
    def is_checked(self) -> NDArray:
        """Which values must be familiar: the table's own numbers, and not a text's attributes."""
        table = self.schema.table
        return table.is_numeric & [name in self.columns for name in table.columns]

    @property
    def by_step(self) -> NDArray:
        """Of which columns the model sees only the movement, so that any position is familiar."""
        hidden = self.schema.movement.hidden if self.schema.movement else []
        return np.isin(range(len(self.schema.table.columns)), hidden)

    def finding(self, values: NDArray, order: NDArray | None = None) -> Unfamiliarity | None:
        """Measure how unfamiliar the ``values`` from `read` are, in this ``order`` of the rows."""
        columns = self.schema.table.columns
        return table_unfamiliarity(
            self.ranges, values, columns, self.is_checked, order, self.by_step
        )

    def sorted(self, X: Any) -> SortedScenes:
        """Sort a table, or a list of them, into a scene for each unbroken stretch of rows."""
        rows, values = self.read(X)
        arranged, schema = rows.arranged(self.sequence, self.order), self.schema
        order, positions = arranged.order, arranged.positions
        cuts = arranged.stretches(schema.max_gap)
        if schema.epochs and len(cuts) - len(arranged.sequences) > max(len(order) / 2, _OTHER_UNIT):
            raise InputError(
                f"Most steps of {self.order!r} would have been gaps in training. Give it in the "
                "training's unit, and at its rate."
            )
        scenes, strides = [], []
        for cut in cuts:
            own = values.take(order[cut], axis=1)
            stride = 1 if positions is None else self._stride(positions[cut])
            if stride != 1:
                own = resampled(own, schema.table.is_numeric, stride)
            scenes.append(scene_of(own, schema))
            strides.append(stride * schema.epoch)
        lengths = [cut.stop - cut.start for cut in cuts]
        return SortedScenes(
            scenes, rows, order, lengths, strides, self._findings(rows, values, order)
        )

    def _findings(self, rows: Rows, values: NDArray, order: NDArray) -> list[Unfamiliarity]:
        """Measure the table, or each of a list, whose rows stay together when they are sorted."""
        stops = np.cumsum(rows.lengths or [len(order)])[:-1]
        found = [self.finding(values, own) for own in np.split(order, stops)]
        names = [f"Table {index}" for index in range(len(found))] if rows.lengths else ["The table"]
        return [each.named(name) for each, name in zip(found, names, strict=True) if each]

    def _stride(self, positions: NDArray) -> float:
        """Return how many of a raw signal's rows make one at the rate of the training."""
        epochs = self.schema.epochs
        if epochs is None or len(positions) < 4 * epochs.rows or positions[0] == positions[-1]:
            return 1
        stride = epochs.step / typical_steps(np.diff(positions)).mean
        if 1 / _OTHER_RATE < stride < _OTHER_RATE:
            return 1
        pace = f"The rows come {stride:.3g} times as often as in training"
        if not 1 / _OTHER_UNIT < stride < _OTHER_UNIT:
            raise InputError(
                f"{pace}. Give {self.order!r} in the training's unit, and at its rate."
            )
        if self.schema.ahead is not None:  # It can't know the rate before the rows are in.
            raise InputError(
                f"{pace}, and a live model needs that rate. Resample them, or fit at their rate."
            )
        warnings.warn(f"{pace}, so they are resampled.", stacklevel=2)
        return stride

    def predict(self, X: Any, wanted: Outputs) -> Prediction[Any]:
        """Return arrays in the table's own order, or lists of them for a list of tables."""
        found = self.sorted(X)
        refuse_or_warn(found.unfamiliar, self.refuses)
        answer, rows, places = self.by_sample(found, wanted), found.rows, found.places()
        return answer.map(
            lambda codes: rows.as_given(self.classes[codes][places]),
            lambda probabilities: rows.as_given(probabilities[places]),
        )

    def by_sample(self, found: SortedScenes, wanted: Outputs) -> Prediction[NDArray]:
        """Return the class codes and probabilities of the scenes' epochs or rows."""
        with self.workspace() as work:
            answers = self.run(found.scenes, work, wanted)

        def joined(fields: Sequence[Field]) -> NDArray:
            return np.concatenate([f.read(whole(f.shape))[:, 0, 0].T for f in fields])

        stages = zip(*(answer.by_stage for answer in answers), strict=True)
        codes = [joined(stage)[:, 0] for stage in stages]
        shares = joined([each.probabilities for each in answers]) if wanted.probabilities else None
        return Prediction(codes, shares)
