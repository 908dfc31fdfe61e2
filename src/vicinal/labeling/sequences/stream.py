"""Labeling rows as they come, with only as many of the past ones as a live model sees."""

from collections import OrderedDict
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.context.multiscale import Trailing
from vicinal.errors import InputError
from vicinal.familiarity import NOTABLE, refuse_or_warn
from vicinal.kernels.pointwise import likeliest
from vicinal.labeling.sequences.epochs import Epochs
from vicinal.labeling.sequences.predictor import SequencePredictor
from vicinal.labeling.sequences.rows import complete, ordering
from vicinal.labeling.sequences.scenes import WIDEST, SequenceScene, along_x
from vicinal.lattice.fields import flat
from vicinal.lattice.workspace import Workspace
from vicinal.stack.stage import StageInput

_REMEMBERED = 4096  # names of sequences that have ended
_JUDGED = 1024  # the fewest rows whose familiarity is measured, but for the last ones


class Stream:
    """Takes rows in order, one sequence after the other. `SequenceLabeler.stream` makes one."""

    def __init__(self, predictor: SequencePredictor) -> None:
        if predictor.schema.ahead is None:
            raise InputError(
                "This model looks at the whole sequence. To label rows as they come, fit it with "
                "a lookahead, such as lookahead=0."
            )
        self._predictor, self._work = predictor, Workspace(1, ExitStack())
        self._scene = _LiveScene(predictor, self._work)
        self._last: tuple[Any, Any] | None = None  # the last row's sequence and position
        self._ended: OrderedDict[Any, None] = OrderedDict()
        self._familiarity = _FamiliarityCheck(predictor)

    def push(self, rows: Any) -> NDArray:
        """Take the next rows.

        Parameters
        ----------
        rows : table of shape (n_rows, n_columns), or one row as a dict, Series or vector

        Returns
        -------
        ndarray of shape (n_final,)
            The labels of the oldest rows that had none, as far as they are final.

        Raises
        ------
        ValueError
            If the first thousand rows or so are mostly unlike the training data. Later ones only
            get a warning, once.
        """
        predictor, found = self._predictor, [np.empty(0, int)]
        if len(rows):
            table, values = predictor.read(_as_table(rows))
            self._familiarity.check(values)
            starts = self._breaks(table.table)
            self._familiarity.add(values)
            for start, stop in pairwise(sorted({0, *starts, values.shape[1]})):
                if start in starts:
                    found.append(self._end())
                found.append(self._scene.extend(values[:, start:stop]))
        return predictor.classes[np.concatenate(found)]

    def flush(self) -> NDArray:
        """End the sequence, and return the labels (n_left,) of its last rows."""
        self._last = None
        self._ended.clear()
        self._familiarity.finish()
        return self._predictor.classes[self._end()]

    def _end(self) -> NDArray:
        scene, self._scene = self._scene, _LiveScene(self._predictor, self._work)
        return scene.extend(None)

    def _breaks(self, table: pd.DataFrame) -> set[int]:
        """Return the rows that start a sequence or follow a gap. A refusal changes nothing."""
        sequence, order, n = self._predictor.sequence, self._predictor.order, len(table)
        names = [0] * n if sequence is None else complete(table, sequence).tolist()
        places = [0] * n if order is None else ordering(table, order).tolist()
        last, starts, ended = self._last or (names[0], places[0]), set(), dict[Any, None]()
        for row, (name, place) in enumerate(zip(names, places, strict=True)):
            if name != last[0]:
                if name in ended or name in self._ended:
                    raise InputError(
                        f"The sequence {name!r} goes on after another began. Give each of them a "
                        "stream of its own."
                    )
                ended[last[0]] = None
            elif place < last[1]:
                raise InputError(
                    f"A stream needs its rows in order, but {place} follows {last[1]}."
                )
            if name != last[0] or _seconds(place - last[1]) > self._predictor.schema.max_gap:
                starts.add(row)
            last = name, place
        self._last = last
        self._ended |= ended
        while len(self._ended) > _REMEMBERED:
            self._ended.popitem(last=False)
        return starts


class _FamiliarityCheck:
    """Measures how unfamiliar the rows are, a block at a time, until there is cause to warn."""

    def __init__(self, predictor: SequencePredictor) -> None:
        self._predictor, self._refuses = predictor, predictor.refuses
        self._is_over = predictor.ranges is None
        self._waiting: list[NDArray] = []
        self._count = 0

    def check(self, values: NDArray) -> None:
        """Judge the waiting rows and these, if they fill a block. A refusal changes nothing."""
        if self._count + values.shape[1] >= _JUDGED:
            self._judge([*self._waiting, values], self._refuses)
            self._refuses = False

    def add(self, values: NDArray) -> None:
        self._waiting.append(values)
        self._count += values.shape[1]
        if self._count >= _JUDGED:
            self._waiting, self._count = [], 0

    def finish(self) -> None:
        self._judge(self._waiting, refusing=False)
        self._waiting, self._count = [], 0

    def _judge(self, parts: list[NDArray], refusing: bool) -> None:
        if parts and not self._is_over and (found := self._predictor.finding(np.hstack(parts))):
            refuse_or_warn([found.named("A part of the stream")], refusing)
            self._is_over = found.share >= NOTABLE


class _Tail:
    """The last columns of a growing array. ``stop`` counts all that it ever had."""

    def __init__(self) -> None:
        self.values, self.stop = np.empty((0, 0), np.float32), 0

    def add(self, values: NDArray) -> None:
        self.values = np.hstack([self.values, values]) if self.stop else values.copy()
        self.stop += values.shape[1]

    def since(self, start: int) -> NDArray:
        return self.values[:, start - self.stop + self.values.shape[1] :]


class _LiveScene:
    """An unbroken run of rows. Each stage adds to its class maps as far as they are final."""

    def __init__(self, predictor: SequencePredictor, work: Workspace) -> None:
        self.schema, self.stack, self.work = predictor.schema, predictor.stack, work
        (context,) = cast(list[Any], self.stack.shared.contexts)
        self.behind = max(self.schema.behind, WIDEST, round(context.reach()))
        self.ahead = (
            context.ahead if isinstance(context, Trailing) else max(0, *context.displacements)
        )
        self.raw, self.samples = _Tail(), _Tail()
        self.maps = [_Tail() for _ in self.stack.stages]  # the last one holds class codes
        self.n_labeled = 0  # rows

    def extend(self, values: NDArray | None) -> NDArray:
        """Take rows (n_columns, n), or None at the end. Return the codes that are now final."""
        epochs, is_over = self.schema.epochs, values is None
        given = self.raw if epochs else self.samples
        if values is not None:
            given.add(values)
        if epochs:
            self._describe(epochs, is_over)
        self._run(is_over)
        length, codes = self.schema.epoch, self.maps[-1]
        stop = min(codes.stop * length, given.stop)
        rows, first = np.arange(self.n_labeled, stop), self.n_labeled // length
        found = codes.since(first).ravel()[rows // length - first].astype(int)
        self.n_labeled = stop
        oldest = max(min(codes.stop, stop // length) - self.behind, 0)
        for tail in (self.samples, *self.maps):
            tail.values = tail.since(oldest)
        return found

    def _describe(self, epochs: Epochs, is_over: bool) -> None:
        """Turn the raw rows into the epochs whose windows are complete."""
        raw = self.raw
        last = raw.stop - (0 if is_over else epochs.ahead or 0)
        firsts = np.arange(self.samples.stop * epochs.rows, last, epochs.rows)
        if len(firsts):
            start = raw.stop - raw.values.shape[1]
            is_numeric = self.schema.table.is_numeric
            self.samples.add(epochs.described(raw.values, is_numeric, firsts - start))
            raw.values = raw.since(max(int(firsts[-1]) + min(epochs.windows)[0], 0))

    def _run(self, is_over: bool) -> None:
        """Let each stage add the class maps that no later row can change."""
        start, stop = max(self.maps[-1].stop - self.behind, 0), self.samples.stop
        final = stop if is_over else stop - (self.schema.ahead or 0)
        if (final <= self.maps[0].stop and not is_over) or stop <= self.maps[-1].stop:
            return
        scene, before = SequenceScene(self.samples.since(start).copy(), self.schema), None
        for stage, maps in zip(self.stack.stages, self.maps, strict=True):
            if final > maps.stop:
                given = StageInput(scene, before, self.stack.shared, self.work)
                own = self.stack.class_maps(stage, given)
                is_last = maps is self.maps[-1]
                field = stage.decided(own) if is_last else self.stack.passed_on(own)
                box = slice(0, 1), slice(0, 1), slice(maps.stop - start, final - start)
                found = flat(np.ascontiguousarray(field.read(box)))
                maps.add(likeliest(found).reshape(1, -1) if is_last else found)
            if not maps.stop:
                return
            # What isn't final yet isn't read, so anything may stand in for it.
            before = along_x(np.pad(maps.since(start), ((0, 0), (0, stop - maps.stop))))
            final -= 0 if is_over else self.ahead


def _as_table(rows: Any) -> Any:
    if isinstance(rows, pd.Series):
        rows = rows.to_dict() if rows.index.inferred_type == "string" else rows.to_numpy()
    if isinstance(rows, Mapping):
        return pd.DataFrame([list(rows.values())], columns=list(rows), dtype=object)
    return rows if np.ndim(rows) == 2 else np.reshape(rows, (1, -1))


def _seconds(step: Any) -> float:
    return step.total_seconds() if isinstance(step, pd.Timedelta) else step
