"""Labels that come as intervals of time or depth, for each row of a recording."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.names import TABLE_OR_TEXT_SUFFIXES, stem_of
from vicinal.formats.tables import edf
from vicinal.formats.tables.table import Table
from vicinal.spelling import Speller
from vicinal.workflows.inputs import list_files
from vicinal.workflows.listing import check_file
from vicinal.workflows.messages import listed, note
from vicinal.workflows.sequences.clocks import parts_of
from vicinal.workflows.sequences.sheets import (
    LABEL,
    SUBJECTS,
    TOOLS_LABELS,
    events_over,
    read_sheet,
)
from vicinal.workflows.sequences.spans import spans_of
from vicinal.workflows.spellings import MARKERS

FILE = "file"
_UNSCORED = "Sleep stage ?"  # one of the standard texts of EDF+


class Intervals:
    """Those in one table or a folder of them, or without a ``source`` the recordings' own.

    ``label`` and ``sequence`` name columns, and labels are spelled as they are ``known``.
    A ``label`` that is only ``remembered`` from the fit gives way to the usual headings.
    Times that state no zone are in ``zone``, and ``missing`` labels are none.
    """

    def __init__(
        self,
        source: Path | None,
        recordings: Sequence[Path],
        label: str,
        sequence: Any,
        known: Iterable[Any] = (),
        remembered: bool = False,
        zone: tzinfo | None = None,
        missing: Sequence[str] = (),
    ) -> None:
        self.label, self.sequence, self.known = label, sequence, list(known)
        self._labels = [label, LABEL, *TOOLS_LABELS] if remembered else [label]
        self._zone, self._missing = zone, (*missing, *MARKERS, _UNSCORED)
        self._stems, self._extents = set(map(stem_of, recordings)), ""
        self._events: dict[str, None] = {}
        self.files: list[Path] = []
        self._shared = source is not None and not source.is_dir()
        self._several = len(recordings) > 1
        self._by_recording: dict[Path, Table] = {}
        self._unused: dict[tuple[str, int], None] = {}
        self._used: set[tuple[str, int]] = set()
        if source is None:
            return
        check_file(source)
        self.files = list_files(source, TABLE_OR_TEXT_SUFFIXES, recordings)
        if self._shared:
            self._by_recording = dict.fromkeys(recordings, read_sheet(source))
        else:
            self._by_recording = {
                each: read_sheet(self._partner(each, source)) for each in recordings
            }

    def _partner(self, recording: Path, folder: Path) -> Path:
        stem = stem_of(recording)
        named = [each for each in self.files if stem_of(each) == stem] or [
            each
            for each in self.files
            if stem_of(each).startswith(stem) and not stem_of(each)[len(stem)].isalnum()
        ]
        # BIDS has sub-1_task-a_events.tsv for sub-1_task-a_eeg.edf.
        events = f"{stem.rpartition('_')[0]}_events"
        named = [each for each in self.files if stem_of(each) == events] or named
        if len(named) != 1:
            raise InputError(f"{folder} needs one table of intervals with the stem {stem!r}.")
        return named[0]

    def labels(
        self, recording: Path, table: Table, positions: pd.Series | None, names: pd.Series | None
    ) -> pd.Series:
        """Return each row's label, or None. Without ``positions``, rows count from 0."""
        given = self._by_recording.get(recording, table.intervals)
        if given is None:
            raise InputError(f"{recording} has no annotations with a duration. Give --intervals.")
        spans = self._spans(given, recording, table, positions, names)
        if positions is not None and len(spans):
            self._extents = (
                f" {recording} runs from {positions.min()} to {positions.max()}, and its intervals "
                f"from {spans['start'].min()} to {spans['end'].max()}."
            )
        self._unused |= dict.fromkeys((given.name, line) for line in given.index)
        labels = np.full(len(table.index), None, object)
        for rows in parts_of(names, len(labels)):
            own = spans if names is None else spans[spans["name"] == names.iloc[rows[0]]]
            places = np.arange(len(rows)) if positions is None else positions.to_numpy()[rows]
            order = np.argsort(places, kind="stable")
            events = events_over(own, given.name.lower().endswith(edf.SUFFIXES), self.known)
            self._events |= dict.fromkeys(map(repr, events))
            for line in own.index[own["label"].isin(events)]:
                self._unused.pop((given.name, line), None)
            own = own[~own["label"].isin(events)]
            _check_overlaps(given.name, own)
            bounds = (
                np.searchsorted(places[order], own[end].to_numpy()) for end in ("start", "end")
            )
            for line, label, start, stop in zip(own.index, own["label"], *bounds, strict=True):
                labels[rows[order[start:stop]]] = label
                self._used |= {(given.name, line)} if stop > start else set()
        return pd.Series(labels, table.index, object, self.label)

    def finish(self) -> None:
        """Say which intervals held no row of any recording."""
        unused = [each for each in self._unused if each not in self._used]
        if not self._used:
            raise InputError(
                f"No row lies in an interval of {unused[0][0]}.{self._extents} Check that both "
                "name the sequences alike, and count time in the same way and time zone."
            )
        if self._events:
            note(f"Left out as events that lie over the other labels: {listed(self._events)}.")
        for name in dict.fromkeys(name for name, _ in unused):
            lines = [line for own, line in unused if own == name]
            note(f"{name}: the intervals on these lines label no row: {listed(lines)}.")

    def _spans(
        self,
        given: Table,
        recording: Path,
        table: Table,
        positions: pd.Series | None,
        names: pd.Series | None,
    ) -> pd.DataFrame:
        given, own_names = self._own_rows(given, recording, names)
        if given.cells.empty:
            return pd.DataFrame(columns=["start", "end", "label", "name"])
        spans = spans_of(given, table, positions, own_names, self._zone)
        if (backward := spans["end"] < spans["start"]).any():
            raise InputError(f"{given.name}, line {backward.idxmax()}: it ends before it starts.")
        label = next(filter(given.find, self._labels), self.label)
        label = given.require(label, "Name the column of labels with --label.")
        given = replace(given, missing=(*given.missing, *self._missing))
        spans = spans.assign(label=given.text(label, self.known), name=own_names)
        return spans[spans["label"].notna() & (spans["end"] > spans["start"])]

    def _own_rows(
        self, given: Table, recording: Path, names: pd.Series | None
    ) -> tuple[Table, pd.Series | None]:
        """Return the intervals of this recording, and the name of each one's sequence."""
        by_file, column = given.find(FILE) if self.sequence != FILE else None, None
        if names is not None:
            column = given.find(str(self.sequence)) or given.find("sequence")
            known = set(map(str, names.unique()))
            column = column or self._naming(given, known, filter(given.find, SUBJECTS))
            if column is None and len(known) > 1:
                given.require(str(self.sequence))
        elif self._shared:
            stems = {
                stem for stem in self._stems if not stem.isdigit()
            }  # Numbers could be anything.
            by_file = by_file or given.find("sequence") or self._naming(given, stems, given.columns)
            if by_file is None and self._several:
                given.require(FILE, "Add it, with the name of each interval's recording.")
        if by_file and (self._several or given.identifiers(by_file).nunique() > 1):
            spell, stem = Speller([stem_of(recording)]), stem_of(recording)
            files = given.identifiers(by_file)
            given = given.with_rows(files.map(lambda x: stem in (spell(x), stem_of(Path(x)))))
        for other in filter(given.find, SUBJECTS) if column is None else ():
            if len(subjects := given.text(other).dropna().unique()) > 1:
                raise InputError(
                    f"{given.name} has several of {other!r}: {listed(subjects)}. Keep those of "
                    f"{recording.name}, or add a column {FILE!r} with each interval's recording."
                )
        if names is None or given.cells.empty:
            return given, None
        if column is None:
            return given, pd.Series(names.iloc[0], given.index)
        return given, Speller(names.unique()).column(given.identifiers(column))

    def _naming(self, given: Table, names: set[str], columns: Iterable[str]) -> str | None:
        """Return the only one of the ``columns`` that holds some of these names."""
        found = [
            column
            for column in columns
            if column not in map(given.find, self._labels)
            and names & {name for cell in given.as_typed(column) for name in _as_stems(cell)}
        ]
        # BORIS names an observation and its video alike.
        found = [column for column in found if column in SUBJECTS][:1] or found
        return found[0] if len(found) == 1 else None


def _as_stems(cell: str) -> tuple[str, str]:
    return cell, PurePath(cell).stem


def _check_overlaps(name: str, spans: pd.DataFrame) -> None:
    latest = None
    for span in spans.sort_values("start", kind="stable").itertuples():
        if latest is not None and _is_before(span.start, latest.end) and span.label != latest.label:
            first, second = sorted([latest, span], key=lambda each: each.Index)
            raise InputError(
                f"{name}, line {second.Index}: {second.label!r} overlaps {first.label!r} of line "
                f"{first.Index}. An interval holds its start but not its end. Shorten one of them."
            )
        latest = span if latest is None or span.end > latest.end else latest


def _is_before(start: Any, end: Any) -> NDArray | bool:
    """An end that was computed as a start plus a duration may be off in its last digit."""
    return start < end and not (isinstance(end, float) and np.isclose(start, end, 1e-14, 0))
