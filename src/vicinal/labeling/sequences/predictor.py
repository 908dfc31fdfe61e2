"""The predictor for sequences: a table in, and an answer for each of its rows out."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.features.tables import UNSEEN
from vicinal.labeling.predictor import Answer, Predictor, Wanted
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.sequences.series import SequenceScene, SeriesSchema, scenes_of, stretches
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import whole
from vicinal.spelling import without_markers


class Sorted(NamedTuple):
    """The ``scenes`` of ``rows``, which hold them in this ``order``."""

    scenes: list[SequenceScene]
    rows: Rows
    order: NDArray


@dataclass(frozen=True, eq=False)
class SequencePredictor(Predictor):
    """``columns`` are those of the training table, and ``missing`` its markers for no value."""

    schema: SeriesSchema
    columns: list[Hashable]
    sequence: Hashable | None
    order: Hashable | None
    text: Hashable | None
    missing: tuple[str, ...]

    def sorted(self, X: Any) -> Sorted:
        table = self.schema.table
        rows = Rows.of(X).as_in_training(self.columns, table.named, "SequenceLabeler")
        rows = rows.with_text_attributes(self.text)
        order, sequences, positions = rows.arranged(self.sequence, self.order)
        given = set(table.columns).intersection(self.columns)
        values = table.values(without_markers(rows.table, self.missing, given), UNSEEN)
        cuts = stretches(positions, sequences, self.schema.max_gap)
        return Sorted(scenes_of(values, self.schema, order, cuts), rows, order)

    def predict(self, X: Any, wanted: Wanted) -> Answer[Any]:
        """Return arrays in the table's own order, or lists of them for a list of tables."""
        scenes, rows, order = self.sorted(X)
        with self.workspace() as work:
            answers = self.run(scenes, work, wanted)
        unsorting = np.argsort(order)

        def by_row(fields: Sequence[Field]) -> NDArray:
            return np.concatenate([f.read(whole(f.shape))[:, 0, 0].T for f in fields])[unsorting]

        stages = zip(*(answer.by_stage for answer in answers), strict=True)
        labels = [rows.as_given(self.classes[by_row(stage)[:, 0]]) for stage in stages]
        if not wanted.probabilities:
            return Answer(labels, None)
        return Answer(labels, rows.as_given(by_row([each.probabilities for each in answers])))
