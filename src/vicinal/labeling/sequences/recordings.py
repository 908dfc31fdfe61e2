"""A table of any length as a model reads it: sorted in scratch files, and labeled from there."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, timedelta, timezone, tzinfo
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.conventions import conventions_of
from vicinal.errors import InputError, naming
from vicinal.familiarity import refuse_or_warn
from vicinal.io.tables.clocks import ADVICE
from vicinal.io.tables.instruments import NO_DATE
from vicinal.io.tables.sorting import RowFile
from vicinal.io.tables.table import Table
from vicinal.labeling import SequenceLabeler
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.sequences.stretches import BATCH, SortedRows
from vicinal.labeling.sequences.tables import APART, check_restarts, in_units
from vicinal.settings import bytes_of
from vicinal.stack.predict import BOTH, LABELS

_MEMORY = 1200 * 10**6  # bytes, the default bound
_FIXED = 520 * 10**6  # bytes, for the libraries and a piece of the table
_RUNS, _RUN = 512, 1024  # of rows, by which a long table's familiarity is judged
_EXACT = 2**53  # Floats hold all whole numbers up to this.


class Recording:
    """The ``rows`` of one file, sorted by their sequence and position, and then their ``answers``.

    Attributes
    ----------
    rows : RowFile
        Records of ``sequence``, ``position``, ``line`` and ``values``. A position is in the file's
        own unit, or in UTC if its zone is known. Without an order column, it is the line.
    answers : RowFile
        After `label`, the ``line`` and the class ``code`` of each of those, and what else is asked.
    names : list
        The sequences, in the order in which they first appear.
    first : Table
        The file's first piece.
    """

    def __init__(
        self,
        model: SequenceLabeler,
        pieces: Iterable[tuple[Table, pd.DataFrame]],
        zone: tzinfo | None,
        folder: Path,
        cleanup: ExitStack,
    ) -> None:
        self.model, self.predictor = model, predictor_of(model)
        self.rows, self.answers = RowFile(folder, cleanup), RowFile(folder, cleanup)
        self._numbers: dict[Any, int] = {}
        self._zone, self._offsets = zone, set[timedelta | None]()
        self._unit = 1.0
        pieces = iter(pieces)
        self.first, columns = next(pieces)
        self.is_dated = model.order is not None and columns[model.order].dtype.kind == "M"
        self._is_zoned = self.is_dated and self.first.is_zoned(str(model.order))
        self._is_local = self.is_dated and self.first.is_local(str(model.order))
        self._dtype = self._record_type(columns)
        records = (self._records(*piece) for piece in chain([(self.first, columns)], pieces))
        if self.rows.add_sorted(records, ["sequence", "position", "line"]):
            self._check_restarts()
        self.names = list(self._numbers)

    def _record_type(self, columns: pd.DataFrame) -> np.dtype[Any]:
        order, position = self.model.order, "float64"
        if order is not None and self.is_dated:
            position = "M8[ns]" if columns[order].dt.unit == "ns" else "M8[us]"
        elif order is not None:
            one = pd.DataFrame({order: [1.0]})
            self._unit = in_units(self.first, one, order, conventions_of(self.model).units)[order][
                0
            ]
            if columns[order].dtype.kind in "iu" and columns[order].abs().max() >= _EXACT:
                position = "int64"
        values = np.float32, (len(self.predictor.schema.table.columns),)
        return np.dtype(
            [("sequence", np.int32), ("position", position), ("line", np.int64), ("values", values)]
        )

    def _records(self, table: Table, columns: pd.DataFrame) -> NDArray:
        records, order = np.zeros(len(columns), self._dtype), self.model.order
        with naming(Path(table.name)):
            records["values"] = self.predictor.read(columns)[1].T
        positions = table.index if order is None else columns[order]
        if (positions.dtype.kind == "M") != self.is_dated:
            raise InputError(
                f"{table.name}: {order!r} holds both numbers and dates. Use one throughout."
            )
        records["line"], records["position"] = table.index, positions
        if self.model.sequence is not None:
            codes, names = pd.factorize(columns[self.model.sequence])
            numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
            records["sequence"] = np.take(numbers, codes)
        if self._is_zoned and self._zone is None:
            ends = table.with_rows(np.isin(np.arange(len(records)), [0, len(records) - 1]))
            self._offsets |= {pd.Timestamp(cell).utcoffset() for cell in ends.lines(str(order))}
        return records

    def _check_restarts(self) -> None:
        """Each piece was checked by itself, but the times may start again between two."""
        for batch in self.rows.batches(BATCH) if self.model.order is not None else ():
            own = batch[batch["line"].argsort()]
            times = pd.Series(own["position"], own["line"], name=self.model.order)
            check_restarts(self.first, times, pd.Series(own["sequence"]), APART)

    @property
    def zone(self) -> tzinfo | None:
        """The zone in which to write its times, if they have one."""
        return self._zone if self._is_local else (self._zone or UTC) if self._is_zoned else None

    @property
    def counts_seconds(self) -> bool:
        """Whether its durations are known to be seconds."""
        unit = self.first.units.get(self.first.find(str(self.model.order)) or "")
        return self.is_dated or unit == "s"

    def midnights(self) -> pd.Series | None:
        """Return the position at which each local day starts, by its date, and one more.

        That is None if the rows have no dates.
        """
        origin, zone = self.first.start, self._zone
        has_origin = self.counts_seconds and origin is not None and origin.date() != NO_DATE
        if not (self._is_local or self._is_zoned or has_origin):
            return None
        if len(self._offsets) > 1:
            raise InputError(
                f"{self.first.name} has times with several offsets, so it is unknown when their "
                f"days start. {ADVICE}"
            )
        zone = zone or timezone(next(iter(self._offsets), None) or timedelta())
        ends = pd.Index(self._span())
        if has_origin and origin is not None:
            origin = _in_utc(pd.DatetimeIndex([origin]), zone)[0]
            ends = origin + pd.to_timedelta(ends, "s")
        local = ends.tz_localize(UTC).tz_convert(zone).tz_localize(None).normalize()
        days = pd.date_range(local.min(), local.max() + timedelta(1))
        starts = _in_utc(days, zone)
        return pd.Series((starts - origin).total_seconds() if has_origin else starts, days.date)

    def label(self, memory: str | None, has_sureness: bool, has_probabilities: bool) -> None:
        """Fill the ``answers``, with each label's ``sureness`` and all ``probabilities`` or not."""
        predictor, source = self.predictor, Path(self.first.name)
        with naming(source):
            windows = predictor.windows(self._sorted_rows())
        count = len(self.rows)
        starts = range(0, count, max(count // _RUNS, _RUN))
        sample = np.concatenate([self.rows[start : start + _RUN]["values"] for start in starts])
        if finding := predictor.finding(sample.T):
            refuse_or_warn([finding.named(source)], predictor.refuses)

        samples = min(sum(len(each.seen) for each in windows), predictor.window_size)
        per_thread = predictor.sample_bytes * (samples + 2 * predictor.margin)
        left = spare_memory(memory, per_thread) if memory else _MEMORY - _FIXED
        threads = int(np.clip(left // per_thread, 1, predictor.threads))
        predictor = replace(predictor, threads=threads)

        fields: list[Any] = [("line", np.int64), ("code", np.uint8)]
        fields += [("sureness", np.float32)] * has_sureness
        fields += [("probabilities", np.float32, predictor.classes.shape)] * has_probabilities
        wanted = BOTH if has_sureness or has_probabilities else LABELS
        with naming(source):
            for answer in predictor.answers(windows, wanted):
                done, records = len(self.answers), np.empty(len(answer.labels), fields)
                records["line"] = self.rows[done : done + len(records)]["line"]
                records["code"] = answer.labels
                if has_sureness:
                    records["sureness"] = answer.probabilities[
                        np.arange(len(records)), answer.labels
                    ]
                if has_probabilities:
                    records["probabilities"] = answer.probabilities
                self.answers.append(records)

    def _span(self) -> NDArray:
        """Return the least and the greatest position."""
        positions = (batch["position"] for batch in self.rows.batches(BATCH))
        ends = np.array([(each.min(), each.max()) for each in positions])
        return np.array([ends.min(), ends.max()])

    def _sorted_rows(self) -> SortedRows:
        origin = self._span()[0]

        def positions(rows: slice) -> NDArray:
            offsets = self.rows[rows]["position"] - origin
            return offsets / np.timedelta64(1, "s") if self.is_dated else offsets * self._unit

        starts, has_order = [0], self.model.order is not None
        for start in range(0, len(self.rows), BATCH):
            rows = slice(start, start + BATCH + 1)
            is_cut = np.diff(self.rows[rows]["sequence"]) != 0
            if has_order:
                is_cut |= np.diff(positions(rows)) > self.predictor.schema.max_gap
            starts += (start + 1 + np.flatnonzero(is_cut)).tolist()
        return SortedRows(
            lambda rows: np.ascontiguousarray(self.rows[rows]["values"].T),
            positions if has_order else None,
            [slice(*pair) for pair in pairwise([*starts, len(self.rows)])],
            len(self.names) or 1,
        )


def spare_memory(memory: str, needed: int) -> int:
    """Return the bytes that ``memory`` leaves for labeling, of which some are ``needed``."""
    if (left := bytes_of(memory) - _FIXED) < needed:
        least = (_FIXED + needed) // 10**6 + 1
        raise InputError(f"--memory {memory} is too little for this job. Allow at least {least}MB.")
    return left


def with_answers(sources: Iterable[Table], answers: RowFile) -> Iterator[tuple[Table, NDArray]]:
    """Pair the pieces of a file with their ``answers``, which are in the order of its lines."""
    done, name = 0, ""
    for source in sources:
        own, name = answers[done : done + len(source.index)], source.name
        done += len(source.index)
        if not np.array_equal(own["line"], source.index):
            break
        yield source, own
    else:
        if done == len(answers):
            return
    raise InputError(f"{name} changed while it was being labeled. Label it once it is complete.")


def _in_utc(local: pd.DatetimeIndex, zone: tzinfo) -> pd.DatetimeIndex:
    is_early = np.ones(len(local), bool)
    return local.tz_localize(zone, is_early, nonexistent="shift_forward").tz_convert(None)
