"""The predictor for sequences: a table in, and an answer for each of its rows out."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, log, log2
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.familiarity import Unfamiliarity, refuse_or_warn, table_unfamiliarity
from vicinal.features.tables import UNSEEN
from vicinal.labeling.sequences.rows import OTHER_RATE, Arrangement, Rows
from vicinal.labeling.sequences.scenes import SequenceScene, SequenceSchema
from vicinal.labeling.sequences.stretches import BATCH, SortedRows, Stretch
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import whole
from vicinal.spelling import without_markers
from vicinal.stack.predict import Outputs, Prediction, Predictor

_OTHER_UNIT = 50  # A rate that is so many times off is more likely in another unit of time.
_FEWEST_ROWS = 16  # that show a rate
_WINDOW_BYTES = 2**28  # about what a thread needs for a window
_FEATURES_SEE = 1024  # samples each way, with the tails of their blurs


class Window(NamedTuple):
    """The samples of a ``stretch`` that are labeled at once, and the wider range that is seen."""

    stretch: Stretch
    labeled: range
    seen: range


def in_order(values: NDArray, arranged: Arrangement, max_gap: float) -> SortedRows:
    """Return the rows whose ``values`` (n_columns, n) are sorted as ``arranged``."""
    positions = arranged.positions
    return SortedRows(
        lambda rows: values[:, rows],
        None if positions is None else positions.__getitem__,
        arranged.stretches(max_gap),
        len(arranged.sequences),
    )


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

    def predict(self, X: Any, wanted: Outputs) -> Prediction[Any]:
        """Return arrays in the table's own order, or lists of them for a list of tables."""
        rows, values = self.read(X)
        arranged = rows.arranged(self.sequence, self.order)
        order = arranged.order
        windows = self.windows(in_order(values.take(order, axis=1), arranged, self.schema.max_gap))
        refuse_or_warn(self._findings(rows, values, order), self.refuses)

        def unsorted(parts: Sequence[NDArray]) -> NDArray:
            found = np.empty((len(order), *parts[0].shape[1:]), parts[0].dtype)
            found[order] = np.concatenate(parts)
            return found

        parts = list(self.answers(windows, wanted))
        stages = zip(*(part.by_stage for part in parts), strict=True)
        labels = [rows.as_given(self.classes[unsorted(stage)]) for stage in stages]
        if not wanted.probabilities:
            return Prediction(labels, None)
        return Prediction(labels, rows.as_given(unsorted([part.probabilities for part in parts])))

    def _findings(self, rows: Rows, values: NDArray, order: NDArray) -> list[Unfamiliarity]:
        """Measure the table, or each of a list, whose rows stay together when they are sorted."""
        stops = np.cumsum(rows.lengths or [len(order)])[:-1]
        found = [self.finding(values, own) for own in np.split(order, stops)]
        names = [f"Table {index}" for index in range(len(found))] if rows.lengths else ["The table"]
        return [each.named(name) for each, name in zip(found, names, strict=True) if each]

    def scenes(self, X: Any) -> list[SequenceScene]:
        """Sort a table, or a list of them, into a scene for each window."""
        rows, values = self.read(X)
        arranged = rows.arranged(self.sequence, self.order)
        ordered = in_order(values.take(arranged.order, axis=1), arranged, self.schema.max_gap)
        return list(map(self._scene, self.windows(ordered)))

    def _scene(self, window: Window) -> SequenceScene:
        samples = window.stretch.samples(window.seen.start, window.seen.stop)
        return SequenceScene(samples, self.schema)

    @property
    def margin(self) -> int:
        """The samples each way that can change a label.

        As a power of two, it puts a window's coarse scales on the grids of the whole stretch.
        """
        reach = max((each.reach() for each in self.stack.shared.contexts), default=0)
        seen = _FEATURES_SEE + 4 * reach * (len(self.stack.stages) - 1)
        return 2 ** ceil(log2(seen * max(*self.shifting.zooms, 1)))

    @property
    def sample_bytes(self) -> int:
        """About how much memory a sample takes while its window is labeled."""
        return 700 + 120 * len(self.classes) + 40 * len(self.schema.features.columns)

    @property
    def window_size(self) -> int:
        """The samples that are labeled at once. The model alone decides that."""
        return max(2 ** int(log2(_WINDOW_BYTES / self.sample_bytes)), 4 * self.margin)

    def windows(self, rows: SortedRows) -> list[Window]:
        """Cut each stretch into windows, unless the model can't take its rate."""
        schema, size, margin = self.schema, self.window_size, self.margin
        n_gaps = len(rows.cuts) - rows.n_sequences
        if schema.epochs and n_gaps > max(rows.cuts[-1].stop / 2, _OTHER_UNIT):
            raise InputError(
                f"Most steps of {self.order!r} would have been gaps in training. Give it in the "
                "training's unit, and at its rate."
            )
        stretches = [Stretch(rows, cut, schema, schema.even_step) for cut in rows.cuts]
        if schema.epochs and schema.even_step is None:
            self._check_rate(Stretch(rows, cut, schema, schema.epochs.step) for cut in rows.cuts)
        else:
            self._check_rate(stretches)
        windows = []
        for stretch in stretches:
            samples = range(stretch.n_samples)
            for start in samples[::size]:
                seen = samples[max(start - margin, 0) : start + size + margin]
                windows.append(Window(stretch, samples[start : start + size], seen))
        return windows

    def _check_rate(self, stretches: Iterable[Stretch]) -> None:
        fewest = max(4 * self.schema.epoch, _FEWEST_ROWS)
        paces = (each.pace for each in stretches if each.n_rows >= fewest)
        pace = max(paces, key=lambda each: abs(log(each)), default=1)
        if 1 / OTHER_RATE < pace < OTHER_RATE:
            return
        found = f"The rows come {pace:.3g} times as often as in training"
        if not 1 / _OTHER_UNIT < pace < _OTHER_UNIT:
            raise InputError(
                f"{found}. Give {self.order!r} in the training's unit, and at its rate."
            )
        if self.schema.even_step is None:
            raise InputError(
                f"{found}, and a live model needs that rate. Resample them, or fit at their rate."
            )
        warnings.warn(f"{found}, so they are resampled.", stacklevel=2)

    def answers(self, windows: Sequence[Window], wanted: Outputs) -> Iterator[Prediction[NDArray]]:
        """Yield the class codes and the probabilities of the sorted rows, some at a time."""
        size, has_epochs = self.window_size, self.schema.epochs is not None
        with self.workspace() as work:
            for group in _groups(windows, [len(w.labeled) for w in windows], self.threads * size):
                scenes = work.map(self._scene, group, in_turn=not has_epochs)
                answers = self.run(scenes, work, wanted)
                del scenes
                stages = zip(*(answer.by_stage for answer in answers), strict=True)
                codes = [_joined(stage)[:, 0] for stage in stages]
                shares = (
                    _joined([a.probabilities for a in answers]) if wanted.probabilities else None
                )
                for places in _places(group):
                    own = None if shares is None else shares[places]
                    yield Prediction([each[places] for each in codes], own)


def _groups(windows: Sequence[Window], sizes: list[int], most: int) -> Iterator[Sequence[Window]]:
    start, total = 0, 0
    for stop, size in enumerate(sizes, 1):
        if (total := total + size) >= most or stop == len(sizes):
            yield windows[start:stop]
            start, total = stop, 0


def _joined(fields: Sequence[Field]) -> NDArray:
    return np.concatenate([each.read(whole(each.shape))[:, 0, 0].T for each in fields])


def _places(windows: Sequence[Window]) -> Iterator[NDArray]:
    """Yield the place of each labeled row among the samples that these windows see."""
    waiting, count, before = [], 0, 0
    for stretch, labeled, seen in windows:
        for samples in stretch.samples_of_rows(labeled.start, labeled.stop):
            waiting.append(samples - seen.start + before)
            if (count := count + len(samples)) >= BATCH:
                yield np.concatenate(waiting)
                waiting, count = [], 0
        before += len(seen)
    if waiting:
        yield np.concatenate(waiting)
