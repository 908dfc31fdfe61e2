"""Reads a table of intervals as people, BORIS, MNE, BIDS and EDF+ write it."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.formats.tables import edf
from vicinal.formats.tables.files import read_table
from vicinal.formats.tables.header import folded
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.units import conversion

LABEL = "label"
TOOLS_LABELS = ("Behavior", "trial_type", "description")  # of BORIS, BIDS and MNE
SUBJECTS = ("Subject", "Observation id")  # of BORIS
_HEADINGS = {
    "start": "start|begin|onset|from|top",
    "end": "end|stop|offset|to|base|bottom",
    "duration": "duration",
}
_MEASURE = r"(?:[ _.-]?(?:time|date|datetime|timestamp|depth))?"
_UNIT = r"(?: ?[(\[](?P<unit>.+)[)\]]|[ _](?P<short>s|sec|ms|m|ft))?"
_STAGE = re.compile(r"(sleep[ _])?stage[ _].+|n[1-4]|n?rem ?[1-4]?", re.IGNORECASE)
_SHORT_STAGE = re.compile(r"w|r|wake|awake", re.IGNORECASE)


def read_sheet(path: Path) -> Table:
    """Read a table that has a row for each interval."""
    if path.suffix.lower() in edf.SUFFIXES:
        table = read_table(path, may_be_long=True)
        if table.roles and table.intervals is None:
            raise InputError(f"{path} has no annotations with a duration. Give a file that has.")
        return table.intervals or table
    for wanted in ["start", "end"], ["onset", "duration"], ["Time", "Behavior"]:
        with suppress(InputError):
            table = read_table(path, wanted)
            if column_of("start", table) or _status_column(table):
                break
    else:
        table = read_table(path, ["start", "end"])
    if not column_of("start", table) and (status := _status_column(table)):
        table = _paired(table, status)
    units = {name: unit for name in table.columns if (unit := _unit_in(name))}
    if table.find("onset") and any(map(table.find, TOOLS_LABELS)):
        # BIDS and MNE count seconds, and BIDS has n/a in its empty cells.
        units = dict.fromkeys(filter(None, map(table.find, ["onset", "duration"])), "s")
        table = replace(table, missing=("n/a",))
    return replace(table, units=units, start=_origin(path) if table.lines_above else None)


def column_of(role: str, given: Table) -> str | None:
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
    keys = table.cells[[name for name in table.cells if name.strip() in (*SUBJECTS, "Behavior")]]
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
    cells = table.cells.loc[sorted(ends)]
    return replace(
        table, cells=cells.assign(**{"Start (s)": times, "Stop (s)": pd.Series(ends)}), values=None
    )


def events_over(spans: pd.DataFrame, is_edf: bool, known: Collection[str]) -> list[str]:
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
