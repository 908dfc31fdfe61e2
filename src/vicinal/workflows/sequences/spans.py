"""Puts the starts and ends of a table of intervals on the clock or depth scale of a recording."""

from datetime import datetime, time, tzinfo

import pandas as pd

from vicinal.errors import InputError
from vicinal.formats.tables.edf import NO_DATE
from vicinal.formats.tables.table import Table
from vicinal.workflows.columns import converted
from vicinal.workflows.sequences.clocks import ADVICE, in_utc
from vicinal.workflows.sequences.sheets import column_of

_DAY = 86_400


def spans_of(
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
    first = column_of("start", given) or given.require("start")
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
        has_ends = column_of("end", given) and given.start is None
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
    last, duration = column_of("end", given), column_of("duration", given)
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
    length = recording.positions(recording.roles["order"]).max()
    as_stated, unshifted = (
        (spans + each).clip(0, length).diff(axis=1)["end"].sum() for each in (shift, 0)
    )
    if as_stated and as_stated + 1 < unshifted:
        raise InputError(
            f"{given.name} starts at {given.start.time()} and {recording.name} at "
            f"{recording.start.time()}, but one of these may only stand for an unknown time. "
            "Put the true start in both headers, or give the intervals as a table of seconds."
        )
    return shift if as_stated else 0
