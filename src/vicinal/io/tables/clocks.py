"""Puts local times on one clock, and refuses those that jump where the clocks were changed."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.tables.table import Table

ADVICE = "Name their time zone, as in --timezone Europe/Berlin or --timezone UTC."
_HOUR = 3600
_RECENT = 50  # rows, which show a stream's usual step


def zone_of(name: str | None) -> tzinfo | None:
    """Read a zone's name, or a fixed offset such as +01:00."""
    if name is None:
        return None
    if fixed := re.fullmatch(r"(?:UTC)?([-+])([01]?\d)(?::?([0-5]\d))?", name):
        offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
        return timezone(offset if fixed[1] == "+" else -offset)
    for known in available_timezones():
        if known.lower() == name.lower():
            return ZoneInfo(known)
    raise InputError(
        f"--timezone {name} is no time zone. Give one such as Europe/Berlin, UTC or +01:00."
    )


def parts_of(names: pd.Series | None, n_rows: int) -> list[NDArray]:
    """Return each sequence's rows, in the order of the file."""
    if names is None:
        return [np.arange(n_rows)]
    codes = pd.factorize(names)[0]
    return list(pd.Series(codes).groupby(codes).indices.values())


def row_times(
    table: Table, times: pd.Series, column: str, names: pd.Series | None, zone: tzinfo | None
) -> pd.Series:
    """Return the positions in a recording's ``column``, in UTC if their zone is known."""
    if times.dtype.kind != "M" or not table.is_local(column):
        return times
    if zone is not None:
        return in_utc(table.name, times, zone, names, is_unbroken=True)
    for rows in parts_of(names, len(times)):
        _check_steady(table.name, column, times.to_numpy()[rows])
    return times


def in_utc(
    file: str, local: pd.Series, zone: tzinfo, names: pd.Series | None, is_unbroken: bool = False
) -> pd.Series:
    """Convert local times. In the hour that occurs twice, the step back tells which is meant.

    An ``is_unbroken`` recording may also start or end in that hour.
    """
    early, late = _readings(file, local, zone)
    is_twice, times = early != late, local.to_numpy()
    for rows in parts_of(names, len(local)) if is_twice.any() else ():
        rows = rows[::-1] if times[rows[0]] - times[rows[-1]] > np.timedelta64(1, "h") else rows
        places = np.flatnonzero(is_twice[rows])
        nights = np.flatnonzero(np.abs(np.diff(times[rows[places]])) > np.timedelta64(1, "D")) + 1
        for night in filter(len, np.split(places, nights)):
            own, zero = rows[night], np.timedelta64(0, "s")
            steps = np.diff(times[own])
            back = np.flatnonzero(steps <= zero if len(own) == 2 else steps < zero)
            starts, ends = night[0] == 0, night[-1] == len(rows) - 1
            if len(back) == 1:
                own = own[back[0] + 1 :]
            elif len(back) or not is_unbroken or starts == ends:
                raise InputError(
                    f"{file}, line {local.index[own[0]]}: {local.iloc[own[0]]} occurs twice in "
                    f"{zone}, and the order of the rows doesn't tell which is meant. Write the "
                    "times with their offsets, as in 02:30:00+01:00."
                )
            elif ends:
                continue
            early[own] = late[own]
    return pd.Series(early, local.index, name=local.name)


def occurs_twice(local: pd.Timestamp, zone: tzinfo | None) -> bool:
    """Tell whether a local time lies in an hour that the clocks repeated."""
    plain = local.floor("s").to_pydatetime()
    return zone is not None and zone.utcoffset(plain) != zone.utcoffset(plain.replace(fold=1))


class LiveClock:
    """Does what `row_times` does, for local times that arrive in order, a few at a time."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone, self._recent = zone, np.array([], "datetime64[us]")

    def times(self, file: str, local: pd.Series) -> pd.Series:
        before = self._recent
        if self._zone is None:
            times = local.to_numpy()
            _check_steady(file, str(local.name), np.append(before, times))
        else:
            times, late = _readings(file, local, self._zone)
            for row in np.flatnonzero(times != late):
                last = times[row - 1 : row] if row else before[-1:]
                if len(last) and times[row] < last[0] <= late[row]:
                    times[row] = late[row]
        self._recent = np.append(before, times)[-_RECENT:]
        return pd.Series(times, local.index, name=local.name)


def _readings(file: str, local: pd.Series, zone: tzinfo) -> tuple[NDArray, NDArray]:
    """Return the earlier and the later time in UTC that each local one can mean."""
    first, second = (
        local.dt.tz_localize(zone, ambiguous=np.full(len(local), is_summer), nonexistent="NaT")
        .dt.tz_convert(None)
        .to_numpy()
        for is_summer in (True, False)
    )
    if (is_skipped := np.isnat(first)).any():
        line = local.index[is_skipped.argmax()]
        raise InputError(
            f"{file}, line {line}: the clocks of {zone} skipped {local[line]}. If the logger "
            "kept its winter time, give that offset, as in --timezone +01:00."
        )
    return np.minimum(first, second), np.maximum(first, second)


def _check_steady(file: str, column: str, times: NDArray) -> None:
    """Refuse a jump of an hour at just the time when some country changed its clocks."""
    for before, after, is_forward in _jumps(times.astype("datetime64[us]")):
        for zone in _all_zones():
            (a, a_again), (b, b_again) = (
                [zone.utcoffset(each.replace(fold=fold)) or timedelta() for fold in (0, 1)]
                for each in (before, after)
            )
            if (a == a_again < b == b_again) if is_forward else (a > a_again and b > b_again):
                raise InputError(
                    f"{file}: the times in {column!r} jump or repeat at {before}, when clocks "
                    f"were changed, and state no time zone. {ADVICE}"
                )


@cache
def _all_zones() -> list[ZoneInfo]:
    return list(map(ZoneInfo, available_timezones()))


def _jumps(times: NDArray) -> Iterator[tuple[datetime, datetime, bool]]:
    second = np.timedelta64(1, "s")
    ordered = np.sort(times)
    steps = np.diff(ordered) / second
    if not (steps > 0).any() or (usual := np.median(steps[steps > 0])) > _HOUR:
        return
    # Clocks are changed at night, and a forward jump leaves an hour without rows.
    hours = (ordered[:-1] - ordered[:-1].astype("datetime64[D]")) / second / _HOUR
    is_hole = (steps > _HOUR) & (steps <= _HOUR + min(10 * usual, _HOUR))
    for row in np.flatnonzero(is_hole & ((hours < 4) | (hours >= 21))):
        yield ordered[row].item(), ordered[row + 1].item(), True
    # The repeated hour shows as a step back or, in a sorted table, as times that come twice.
    own = np.diff(times) / second
    own = own if (own < 0).mean() < 0.5 else -own
    if (own < 0).mean() < 0.1:
        for row in np.flatnonzero((own <= usual - _HOUR / 2) & (own >= -_HOUR)):
            yield times[row].item(), times[row + 1].item(), False
    twice = ordered[1:][steps == 0]
    if len(twice) and _HOUR / 2 - usual <= (twice[-1] - twice[0]) / second < _HOUR:
        yield twice[0].item(), twice[-1].item(), False
