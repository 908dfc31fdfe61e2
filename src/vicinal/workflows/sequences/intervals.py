"""Labels that come as intervals of time or depth, for each row of a recording."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.names import TABLE_OR_TEXT_SUFFIXES, stem_of
from vicinal.formats.tables.files import read_table
from vicinal.formats.tables.table import Table
from vicinal.spelling import Speller
from vicinal.workflows.inputs import list_files
from vicinal.workflows.listing import check_file
from vicinal.workflows.messages import listed, note

FILE, LABEL = "file", "label"
_ENDS = {"start": "start|begin|onset|from", "end": "end|stop|offset|to"}
_MEASURE = r"([ _.-]?(time|date|datetime|timestamp|depth))?"
_ZONED = re.compile(r".*:\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)")


class Intervals:
    """Those in one table or a folder of them, or without a ``source`` the recordings' own.

    ``label`` and ``sequence`` name columns, and labels are spelled as they are ``known``.
    A ``label`` that is only ``remembered`` from the fit gives way to the one that bouts have.
    """

    def __init__(
        self,
        source: Path | None,
        recordings: Sequence[Path],
        label: str,
        sequence: Any,
        known: Iterable[Any] = (),
        remembered: bool = False,
    ) -> None:
        self.label, self.sequence, self.known = label, sequence, list(known)
        self._labels = [label, LABEL] if remembered else [label]
        self._stems, self._extents = set(map(stem_of, recordings)), ""
        self._unzoned: str | None = None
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
            self._by_recording = dict.fromkeys(recordings, _read(source))
        else:
            self._by_recording = {each: _read(self._partner(each, source)) for each in recordings}

    def _partner(self, recording: Path, folder: Path) -> Path:
        stem = stem_of(recording)
        named = [each for each in self.files if stem_of(each) == stem] or [
            each
            for each in self.files
            if stem_of(each).startswith(stem) and not stem_of(each)[len(stem)].isalnum()
        ]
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
        spans = self._spans(given, recording, positions, names)
        if positions is not None and len(spans):
            if _differ_in_zone(table, str(positions.name), given):
                self._unzoned = given.name
            self._extents = (
                f" {recording} runs from {positions.min()} to {positions.max()}, and its intervals "
                f"from {spans['start'].min()} to {spans['end'].max()}."
            )
        self._unused |= dict.fromkeys((given.name, line) for line in given.index)
        codes = np.zeros(len(table.index), int) if names is None else pd.factorize(names)[0]
        labels = np.full(len(codes), None, object)
        for rows in pd.Series(codes).groupby(codes).indices.values():
            own = spans if names is None else spans[spans["name"] == names.iloc[rows[0]]]
            places = np.arange(len(rows)) if positions is None else positions.to_numpy()[rows]
            order = np.argsort(places, kind="stable")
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
        if self._unzoned:
            warnings.warn(
                f"Of {self._unzoned} and its recordings, only one states a time zone, so the "
                "other's times were taken as UTC. If they are local, add their zone, as in "
                "09:10:00+01:00.",
                stacklevel=1,
            )
        for name in dict.fromkeys(name for name, _ in unused):
            lines = [line for own, line in unused if own == name]
            note(f"{name}: the intervals on these lines label no row: {listed(lines)}.")

    def _spans(
        self, given: Table, recording: Path, positions: pd.Series | None, names: pd.Series | None
    ) -> pd.DataFrame:
        spans = pd.DataFrame({end: given.positions(_column_of(end, given)) for end in _ENDS})
        is_dated = positions is not None and positions.dtype.kind == "M"
        if any((column.dtype.kind == "M") != is_dated for _, column in spans.items()):
            kind = "dates" if is_dated else "plain numbers"
            raise InputError(f"{given.name}: start and end must be {kind}, as in {recording}.")
        if (backward := spans["end"] < spans["start"]).any():
            raise InputError(f"{given.name}, line {backward.idxmax()}: it ends before it starts.")
        spans["label"] = given.text(next(filter(given.find, self._labels), self.label), self.known)
        by_file = given.find(FILE) if self.sequence != FILE else None
        if names is not None:
            column = given.find(str(self.sequence)) or given.find("sequence")
            if column is None and names.nunique() > 1:
                given.require(str(self.sequence))
            spell = Speller(names.unique())
            spans["name"] = spell.column(given.identifiers(column)) if column else names.iloc[0]
        elif self._shared:
            by_file = by_file or given.find("sequence") or self._naming_files(given)
            if by_file is None and self._several:
                given.require(FILE, "Add it, with the name of each interval's recording.")
        if by_file and (self._several or given.identifiers(by_file).nunique() > 1):
            spell, stem = Speller([stem_of(recording)]), stem_of(recording)
            files = given.identifiers(by_file)
            spans = spans[[stem in (spell(name), stem_of(Path(name))) for name in files]]
        return spans[spans["label"].notna() & (spans["end"] > spans["start"])]

    def _naming_files(self, given: Table) -> str | None:
        """Return the only column that holds recordings' names. Numbers could be anything."""
        stems = {stem for stem in self._stems if not stem.isdigit()}
        found = [
            column
            for column in given.columns
            if column != given.find(self.label)
            and stems & {name for cell in given.lines(column) for name in _as_stems(cell.strip())}
        ]
        return found[0] if len(found) == 1 else None


def _as_stems(cell: str) -> tuple[str, str]:
    return cell, PurePath(cell).stem


def _column_of(end: str, given: Table) -> str:
    """People head the ``end`` of an interval in many ways, such as "Start time" or "To"."""
    heading = re.compile(f"({_ENDS[end]}){_MEASURE}", re.IGNORECASE)
    found = [column for column in given.columns if heading.fullmatch(column)]
    return found[0] if len(found) == 1 else end


def _differ_in_zone(recording: Table, order: str, given: Table) -> bool:
    def has_zone(table: Table, column: str) -> bool:
        first = Table.lines(table, column).iloc[0]  # of its cells, which is quick if it is long
        return bool(_ZONED.fullmatch(first.strip()))

    start = _column_of("start", given)
    return bool(recording.find(order)) and has_zone(recording, order) != has_zone(given, start)


def _read(path: Path) -> Table:
    table = read_table(path, ["start", "end"], may_be_long=path.suffix.lower() == ".edf")
    return table.intervals or table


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
