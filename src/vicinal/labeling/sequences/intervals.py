"""Labels that come as intervals of time or depth, for each row of a recording."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time, tzinfo
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError, listed, note
from vicinal.io.catalog import TABLE_OR_TEXT_SUFFIXES, stem_of
from vicinal.io.inputs import NO_SELECTION, FileSelection, check_file, list_files
from vicinal.io.tables.clocks import ADVICE, in_utc, parts_of
from vicinal.io.tables.columns import MARKERS
from vicinal.io.tables.files import read_table
from vicinal.io.tables.instruments import EDF_SUFFIXES, NO_DATE, conversion, converted
from vicinal.io.tables.table import Table, folded
from vicinal.spelling import Speller

LABEL, FILE = "label", "file"  # the usual names of columns
_TOOLS_LABELS = ("Behavior", "trial_type", "description")  # of BORIS, BIDS and MNE
_SUBJECTS = ("Subject", "Observation id")  # of BORIS
_HEADINGS = {
    "start": "start|begin|onset|from|top",
    "end": "end|stop|offset|to|base|bottom",
    "duration": "duration",
}
_MEASURE = r"(?:[ _.-]?(?:time|date|datetime|timestamp|depth))?"
_UNIT = r"(?: ?[(\[](?P<unit>.+)[)\]]|[ _](?P<short>s|sec|ms|m|ft))?"
_STAGE = re.compile(r"(sleep[ _])?stage[ _].+|n[1-4]|n?rem ?[1-4]?", re.IGNORECASE)
_SHORT_STAGE = re.compile(r"w|r|wake|awake", re.IGNORECASE)
_DAY = 86_400
_UNSCORED = "Sleep stage ?"  # one of the standard texts of EDF+


class Intervals:
    """Labels the rows of ``recordings`` by the intervals in a table or a folder of tables.

    Without a ``source``, the recordings must bring their own. ``label`` and ``sequence`` name
    columns, and labels are spelled as they are ``known``. A ``label`` that is only ``remembered``
    from the fit gives way to the usual headings. Times that state no zone are in ``zone``, and
    the labels in ``missing`` mean unlabeled. Call `labels` for each recording, and then `finish`.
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
        selection: FileSelection = NO_SELECTION,
    ) -> None:
        self.label, self.sequence, self.known = label, sequence, list(known)
        self._labels = [label, LABEL, *_TOOLS_LABELS] if remembered else [label]
        self._zone, self._missing = zone, (*missing, *MARKERS, _UNSCORED)
        self._stems, self._several = set(map(stem_of, recordings)), len(recordings) > 1
        self._shared = source is not None and not source.is_dir()
        # For `finish`: the intervals by file and line, those that hold a row, and the events.
        self._offered: dict[tuple[str, int], None] = {}
        self._used: set[tuple[str, int]] = set()
        self._events: dict[str, None] = {}
        self._extents = ""

        self.files: list[Path] = []
        self._by_recording: dict[Path, Table] = {}
        if source is not None:
            check_file(source)
            self.files = list_files(source, TABLE_OR_TEXT_SUFFIXES, recordings, selection=selection)
            shared = _read_intervals(source) if self._shared else None
            for each in recordings:
                self._by_recording[each] = shared or _read_intervals(self._partner(each, source))

    def _partner(self, recording: Path, folder: Path) -> Path:
        stem = stem_of(recording)
        # BIDS has sub-1_task-a_events.tsv for sub-1_task-a_eeg.edf.
        events = f"{stem.rpartition('_')[0]}_events"
        for pattern in re.escape(events), re.escape(stem), re.escape(stem) + r"[\W_].*":
            if named := [each for each in self.files if re.fullmatch(pattern, stem_of(each))]:
                break
        if len(named) != 1:
            raise InputError(
                f"{folder} needs one table of intervals with the stem {stem!r}. That is the "
                "name of its recording, without the ending."
            )
        return named[0]

    def labels(
        self,
        recording: Path,
        table: Table,
        positions: pd.Series | None,
        names: pd.Series | None,
        counts: NDArray | None = None,
    ) -> pd.Series:
        """Return each row's label, or None.

        Without ``positions``, rows count from 0 in each sequence. Where the table is only a part
        of the file, those ``counts`` must be given.
        """
        given = self._by_recording.get(recording, table.intervals)
        if given is None:
            raise InputError(f"{recording} has no annotations with a duration. Give --intervals.")
        spans = self._spans(given, recording, table, positions, names)
        if positions is not None and len(spans):
            self._extents = (
                f" {recording} runs from {positions.min()} to {positions.max()}, and its intervals "
                f"from {spans['start'].min()} to {spans['end'].max()}."
            )
        self._offered |= dict.fromkeys((given.name, line) for line in given.index)
        labels = np.full(len(table.index), None, object)
        stated = counts if positions is None else positions.to_numpy()
        for rows in parts_of(names, len(labels)):
            own = spans if names is None else spans[spans["name"] == names.iloc[rows[0]]]
            places = np.arange(len(rows)) if stated is None else stated[rows]
            order = np.argsort(places, kind="stable")
            events = _events_over(own, given.name.lower().endswith(EDF_SUFFIXES), self.known)
            self._events |= dict.fromkeys(map(repr, events))
            for line in own.index[own["label"].isin(events)]:
                self._offered.pop((given.name, line), None)
            own = own[~own["label"].isin(events)]
            _check_overlaps(given.name, own)
            bounds = (
                np.searchsorted(places[order], own[end].to_numpy()) for end in ("start", "end")
            )
            for line, label, start, stop in zip(own.index, own["label"], *bounds, strict=True):
                labels[rows[order[start:stop]]] = label
                if stop > start:
                    self._used.add((given.name, line))
        return pd.Series(labels, table.index, object, self.label)

    def finish(self) -> None:
        """Say which intervals held no row of any recording."""
        unused = [each for each in self._offered if each not in self._used]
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
        if given.index.empty:
            return pd.DataFrame(columns=["start", "end", "label", "name"])
        spans = _spans_of(given, table, positions, own_names, self._zone)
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
            column = column or self._naming(given, known, filter(given.find, _SUBJECTS))
            if column is None and len(known) > 1:
                given.require(str(self.sequence))
        elif self._shared:
            # A column of numbers could be anything.
            stems = {stem for stem in self._stems if not stem.isdigit()}
            by_file = by_file or given.find("sequence") or self._naming(given, stems, given.columns)
            if by_file is None and self._several:
                given.require(FILE, "Add it, with the name of each interval's recording.")
        if by_file and (self._several or given.identifiers(by_file).nunique() > 1):
            spell, stem = Speller([stem_of(recording)]), stem_of(recording)
            files = given.identifiers(by_file)
            given = given.with_rows(files.map(lambda x: stem in (spell(x), stem_of(Path(x)))))
        for other in filter(given.find, _SUBJECTS) if column is None else ():
            if len(subjects := given.text(other).dropna().unique()) > 1:
                raise InputError(
                    f"{given.name} has several of {other!r}: {listed(subjects)}. Keep those of "
                    f"{recording.name}, or add a column {FILE!r} with each interval's recording."
                )
        if names is None or given.index.empty:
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
            and any(
                cell in names or PurePath(cell).stem in names for cell in given.as_typed(column)
            )
        ]
        # BORIS names an observation and its video alike.
        found = [column for column in found if column in _SUBJECTS][:1] or found
        return found[0] if len(found) == 1 else None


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


def _is_before(start: Any, end: Any) -> bool:
    """An end that was computed as a start plus a duration may be off in its last digit."""
    return start < end and not (isinstance(end, float) and np.isclose(start, end, 1e-14, 0))


def _events_over(spans: pd.DataFrame, is_edf: bool, known: Collection[str]) -> list[str]:
    """Return the labels of events that lie over the states, as arousals do over sleep stages.

    The states are the sleep stages if there are any. Else, among an EDF's annotations, which are
    all in one list, they are those that the model knows or that last longest.
    """
    by_label = dict(list(spans.groupby("label", sort=False)))
    states = [label for label in by_label if _STAGE.fullmatch(str(label))]
    if states:
        states += [label for label in by_label if _SHORT_STAGE.fullmatch(str(label))]
        below = spans[spans["label"].isin(states)]
        return [x for x, own in by_label.items() if x not in states and _covered(own, below) > 0]
    if not is_edf:
        return []
    totals = {label: (own["end"] - own["start"]).sum() for label, own in by_label.items()}
    ranked = sorted(by_label, key=lambda label: (label in known, totals[label]), reverse=True)
    for skipped in 0, 1:  # The longest may just span the whole recording.
        states = []
        for label in ranked[skipped:]:
            if _covered(by_label[label], spans[spans["label"].isin(states)]) < 0.5:
                states.append(label)
        if len(states) > 1:
            return [label for label in by_label if label not in states]
    return []


def _covered(spans: pd.DataFrame, below: pd.DataFrame) -> float:
    """Return the share of the spans' time that those ``below`` hold too."""
    if below.empty:
        return 0
    starts, ends = below["start"].to_numpy(), below["end"].to_numpy()
    shared = [
        np.minimum(ends, end) - np.maximum(starts, start)
        for start, end in zip(spans["start"].to_numpy(), spans["end"].to_numpy(), strict=True)
    ]
    total = (spans["end"] - spans["start"]).to_numpy().sum()
    return round(sum((each / total).clip(0).sum() for each in shared), 9)


def _read_intervals(path: Path) -> Table:
    """Read a table that has a row for each interval."""
    if path.suffix.lower() in EDF_SUFFIXES:
        table = read_table(path)
        if table.roles and table.intervals is None:
            raise InputError(f"{path} has no annotations with a duration. Give a file that has.")
        return table.intervals or table
    for wanted in ["start", "end"], ["onset", "duration"], ["Time", "Behavior"]:
        with suppress(InputError):
            table = read_table(path, wanted)
            if _column_of("start", table) or _status_column(table):
                break
    else:
        table = read_table(path, ["start", "end"])
    if not _column_of("start", table) and (status := _status_column(table)):
        table = _paired(table, status)
    units = {name: unit for name in table.columns if (unit := _unit_in(name))}
    if table.find("onset") and any(map(table.find, _TOOLS_LABELS)):
        # BIDS and MNE count seconds, and BIDS has n/a in its empty cells.
        units = dict.fromkeys(filter(None, map(table.find, ["onset", "duration"])), "s")
        table = replace(table, missing=("n/a",))
    return replace(table, units=units, start=_origin(path) if table.lines_above else None)


def _column_of(role: str, given: Table) -> str | None:
    """People head an interval's start, end or duration in many ways, such as "Start time"."""
    heading = re.compile(f"({_HEADINGS[role]}){_MEASURE}{_UNIT}")
    found = [column for column in given.columns if heading.fullmatch(folded(column))]
    return found[0] if len(found) == 1 else given.find(role)


def _unit_in(heading: str) -> str | None:
    found = re.fullmatch(f".+?{_UNIT}", heading)
    unit = found and (found["unit"] or found["short"])
    return unit if unit and (conversion(unit, "s") or conversion(unit, "m")) else None


def _origin(path: Path) -> datetime | None:
    """Return the time from which the onsets in MNE's text format count."""
    with suppress(ValueError), path.open("rb") as file:
        if found := re.match(rb"# MNE-Annotations\s+# orig_time : (.+)", file.read(200)):
            return datetime.fromisoformat(found[1].decode().strip()).replace(tzinfo=None)
    return None


def _status_column(table: Table) -> str | None:
    if not (table.find("Time") and table.find("Behavior")):
        return None
    columns = filter(None, map(table.find, ["Status", "Behavior type"]))
    return next((name for name in columns if table.text(name).eq("START").any()), None)


def _paired(table: Table, status: str) -> Table:
    """Join the rows that BORIS's tabular events have for a behavior's start and for its stop."""
    cells = table.cells
    keys = cells[[name for name in cells if name.strip() in (*_SUBJECTS, "Behavior")]]
    times, begun, ends = table.lines("Time"), {}, {}
    for (line, kind), key in zip(table.text(status).items(), keys.to_numpy(), strict=True):
        if kind == "START" and tuple(key) not in begun:
            begun[tuple(key)] = line
        elif kind == "STOP" and tuple(key) in begun:
            ends[begun.pop(tuple(key))] = times[line]
        elif kind in ("START", "STOP"):
            begun = {(): begun.get(tuple(key), line)}
            break
    if begun:
        raise InputError(
            f"{table.name}, line {min(begun.values())}: this event lacks its START or STOP. "
            "Use Fix unpaired events in BORIS, and export them again."
        )
    bounds = {"Start (s)": times, "Stop (s)": pd.Series(ends)}
    paired = cells.loc[sorted(ends)].assign(**bounds)
    return Table(
        table.name,
        paired,
        has_decimal_commas=table.has_decimal_commas,
        lines_above=table.lines_above,
    )


def _spans_of(
    given: Table,
    recording: Table,
    positions: pd.Series | None,
    names: pd.Series | None,
    zone: tzinfo | None,
) -> pd.DataFrame:
    """Return a ``start`` and an ``end`` for each row, to compare with the rows' ``positions``.

    ``names`` are the intervals' sequences.
    """
    order = None if positions is None else recording.find(str(positions.name))
    is_dated = positions is not None and positions.dtype.kind == "M"
    first = _column_of("start", given) or given.require("start")
    if positions is None and first in given.units:
        raise InputError(
            f"{given.name} counts in {given.units[first]}, but {recording.name} has no column of "
            "times or depths. Add one, and name it with --order."
        )
    unit = "s" if is_dated else recording.units.get(order or "", given.units.get(first))
    spans = _as_written(given, first, unit)
    has_dates = {column.dtype.kind == "M" for _, column in spans.items()}
    is_local = given.is_local(first)
    if has_dates == {False} and not is_dated:
        return (spans + _shift(given, recording, spans)).round(9) if given.start else spans
    if has_dates == {False} and given.start and given.start.date() != NO_DATE:
        spans, has_dates, is_local = given.start + spans.apply(_seconds), {True}, True
    origin = None
    if has_dates == {True} and not is_dated:
        # Where MNE has no date, it counts from 1970.
        origin = datetime(1970, 1, 1) if spans["start"].max().year == 1970 else recording.start
    if has_dates != {True} or not (is_dated or origin):
        kind = "dates" if is_dated else "plain numbers"
        raise InputError(f"{given.name}: start and end must be {kind}, as in {recording.name}.")

    are_rows_local = origin is not None or recording.is_local(order or "")
    if zone is None and given.is_zoned(first) != (is_dated and recording.is_zoned(order or "")):
        zoned, local = (given, recording) if given.is_zoned(first) else (recording, given)
        raise InputError(
            f"The times of {zoned.name} state a time zone, but those of {local.name} don't. "
            + ADVICE
        )
    if zone is not None and is_local:
        lengths = spans["end"] - spans["start"]
        spans["start"] = in_utc(given.name, spans["start"], zone, names)
        has_ends = _column_of("end", given) and given.start is None
        spans["end"] = (
            in_utc(given.name, spans["end"], zone, names) if has_ends else spans["start"] + lengths
        )
    if origin is None:
        return spans
    if zone is not None and are_rows_local:
        origin = in_utc(recording.name, pd.Series([origin], [1]), zone, None)[1]
    return (spans - origin).apply(lambda column: column.dt.total_seconds()).round(9)


def _as_written(given: Table, first: str, unit: str | None) -> pd.DataFrame:
    """Read dates, or numbers in this ``unit``. An event without a duration ends as it starts."""
    start = converted(given, given.positions(first), unit)
    last, duration = _column_of("end", given), _column_of("duration", given)
    if last or not duration:
        last = last or given.require("end", "Add it, or a column of durations.")
        end = converted(given, given.positions(last), unit)
        if given.is_zoned(first) != given.is_zoned(last):
            raise InputError(f"{given.name}: state the time zone in both {first!r} and {last!r}.")
    elif start.dtype.kind == "M":
        end = start + _seconds(converted(given, given.numbers(duration), "s").fillna(0))
    else:
        own = given.numbers(duration).rename(duration if duration in given.units else first)
        end = (start + converted(given, own, unit).fillna(0)).round(9)
    return pd.DataFrame({"start": start, "end": end})


def _seconds(numbers: pd.Series) -> pd.Series:
    return pd.to_timedelta((numbers * 1e6).round(), "us")


def _shift(given: Table, recording: Table, spans: pd.DataFrame) -> float:
    """Return how many seconds after the recording the file of the intervals starts."""
    if given.start is None or recording.start is None or given.start == recording.start:
        return 0
    shift = (given.start - recording.start).total_seconds()
    undated = [each for each in (given.start, recording.start) if each.date() == NO_DATE]
    if not undated:
        return shift
    shift = (shift + _DAY / 2) % _DAY - _DAY / 2
    if all(each.time() != time() for each in undated):
        return shift
    # Midnight without a date is also what programs write when they aren't given a start.
    as_stated, unshifted = (
        (spans + each).clip(0, recording.seconds).diff(axis=1)["end"].sum() for each in (shift, 0)
    )
    if as_stated and as_stated + 1 < unshifted:
        raise InputError(
            f"{given.name} starts at {given.start.time()} and {recording.name} at "
            f"{recording.start.time()}, but one of these may only stand for an unknown time. "
            "Put the true start in both headers, or give the intervals as a table of seconds."
        )
    return shift if as_stated else 0
