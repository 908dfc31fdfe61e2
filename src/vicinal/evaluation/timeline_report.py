"""The page of ``predict --report`` for sequences: the time in each activity, and the timelines."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from vicinal.evaluation.report import write_page
from vicinal.io.images.results import distinct_colors
from vicinal.io.outputs import drafting
from vicinal.labeling.sequences.bouts import Timeline
from vicinal.labeling.sequences.epochs import bouts_in

_WIDTH = 1440  # places on a timeline, so a minute each on that of a day
_MOST_TIMELINES = 500
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")


class _Line(NamedTuple):
    sequence: str
    day: str
    ticks: list[str]
    coverage: float
    bars: list[tuple[int, int, int]]  # the start, length and class code of each


def write_timelines(
    path: Path, timelines: Mapping[str, Timeline], totals: pd.DataFrame, facts: Mapping[str, str]
) -> None:
    """Write the page for files by their names, with the ``totals`` of each label."""
    lines = (line for name, each in timelines.items() for line in _lines(name, each))
    shown = list(islice(lines, _MOST_TIMELINES))
    colors = list(_COLORS)
    if len(totals) > len(colors):
        colors = ["#" + bytes(rgb).hex() for rgb in distinct_colors(range(len(totals))).values()]
    content = {
        "title": f"Timelines of {Path(facts['Input']).name}",
        "facts": facts,
        "totals": totals,
        "colors": colors,
        "lines": shown,
        "width": _WIDTH,
        "n_hidden": sum(len(each.periods()) for each in timelines.values()) - len(shown),
    }
    with drafting([path]) as (draft,):
        write_page(draft, "timelines", content)


def _lines(file: str, timeline: Timeline) -> Iterator[_Line]:
    by_sequence, names = timeline.runs.groupby("sequence"), timeline.sequences
    coverage = timeline.summary()["coverage"].to_numpy()[:: len(timeline.classes)]
    for period, covered in zip(timeline.periods().itertuples(), coverage, strict=True):
        runs, span = by_sequence.get_group(period.sequence), period.end - period.start
        starts, ends = (((runs[end] - period.start) / span).to_numpy() for end in ("start", "end"))
        places = (np.arange(_WIDTH) + 0.5) / _WIDTH
        run = np.searchsorted(starts, places, "right") - 1
        codes = np.where((run >= 0) & (places < ends[run]), runs["code"].to_numpy()[run], -1)
        bars = [bar for bar in np.transpose(bouts_in(codes)).tolist() if bar[2] >= 0]
        if timeline.midnights is None:
            day, ticks = "", [_tick(period.start + span * part / 4) for part in range(5)]
        else:
            day, ticks = str(timeline.midnights.index[period.day]), ["0 h", "6", "12", "18", "24"]
        title = file if names is None else f"{file}, {names.name} {names[period.sequence]}"
        yield _Line(title, day, ticks, covered, bars)


def _tick(position: float | pd.Timestamp) -> str:
    if isinstance(position, pd.Timestamp):  # Durations without dates count from 1970.
        return str(position.round("s") - pd.Timestamp(0))
    return f"{position:,.0f}" if abs(position) >= 1000 else f"{position:.4g}"
