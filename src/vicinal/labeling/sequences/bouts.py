"""A labeled recording's bouts, and the time in each activity by sequence and day."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from vicinal.labeling.sequences.recordings import Recording
from vicinal.labeling.sequences.rows import GAP_STEPS
from vicinal.labeling.sequences.stretches import BATCH

_NEAR = 101  # steps, whose median is the usual one at the place in their middle
_NO_DATA = -1
_HOUR = 3600


@dataclass(frozen=True, eq=False)
class Timeline:
    """The ``runs`` of rows that have one sequence, label and day, and no gap between them.

    Each has a ``sequence`` number, a ``code``, a ``day`` among the ``midnights``, a ``start``, an
    ``end``, a ``duration``, the sum of its ``sureness`` over its ``rows``, and its ``bout``.
    """

    runs: pd.DataFrame
    midnights: pd.Series | None
    classes: list[str]
    sequences: pd.Series | None  # their names, under the heading of their column
    counts_seconds: bool
    zone: object

    @classmethod
    def of(cls, recording: Recording, midnights: pd.Series | None) -> Self:
        """Rows without any value are as good as missing."""
        starts = range(0, len(recording.rows), BATCH)
        counted = np.zeros(len(recording.names) or 1, np.int64)
        parts = [_runs(recording, start, midnights, counted) for start in starts]
        runs = pd.concat(parts, ignore_index=True)
        runs = runs[runs["code"] != _NO_DATA].reset_index(drop=True)
        before = runs.shift()
        goes_on = (runs["sequence"] == before["sequence"]) & (runs["code"] == before["code"])
        goes_on[1:] &= runs["start"].to_numpy()[1:] <= runs["gap"].to_numpy()[:-1]
        runs["bout"] = (~goes_on).cumsum()
        if recording.is_dated:
            runs["duration"] = runs["duration"].dt.total_seconds()
        model = recording.model
        names = pd.Series(recording.names, name=str(model.sequence)) if recording.names else None
        classes = list(map(str, model.classes_))
        return cls(runs, midnights, classes, names, recording.counts_seconds, recording.zone)

    def bouts(self) -> pd.DataFrame:
        """A bout ends where the next starts, or a step after the last row before a gap."""
        by_bout = self.runs.groupby("bout")
        first, sums = by_bout.first(), by_bout[["duration", "sureness", "rows"]].sum()
        bouts = pd.DataFrame(
            {
                "start": first["start"],
                "end": by_bout["end"].last(),
                "label": np.take(self.classes, first["code"]),
                "duration": sums["duration"].round(9),
                "confidence": (sums["sureness"] / sums["rows"]).round(4),
            }
        )
        for end in ("start", "end") if self.zone else ():
            bouts[end] = bouts[end].dt.tz_localize("UTC").dt.tz_convert(self.zone)
        return self._named(bouts, first["sequence"])

    def periods(self) -> pd.DataFrame:
        """Return the ``start`` and ``end`` of each sequence, or else of each of its days."""
        spans = self.runs.groupby("sequence").agg(
            start=("start", "min"), end=("end", "max"), first=("day", "min"), last=("day", "max")
        )
        periods = spans.loc[spans.index.repeat(spans["last"] - spans["first"] + 1)].reset_index()
        periods["day"] = periods["first"] + periods.groupby("sequence").cumcount()
        if self.midnights is not None:
            edges, day = self.midnights.to_numpy(), periods["day"].to_numpy()
            periods["start"], periods["end"] = edges[day], edges[day + 1]
        return periods[["sequence", "day", "start", "end"]]

    def summary(self) -> pd.DataFrame:
        """Return a row for each label in each period. A bout counts on the day when it starts."""
        keys, runs = ["sequence", "day", "code"], self.runs
        sums = runs.assign(bouts=~runs["bout"].duplicated()).groupby(keys)[["duration", "bouts"]]
        codes = pd.DataFrame({"code": range(len(self.classes))})
        rows = self.periods().merge(codes, how="cross").join(sums.sum(), on=keys)
        duration, length = rows["duration"].fillna(0), rows["end"] - rows["start"]
        length = length.dt.total_seconds() if length.dtype.kind == "m" else length
        covered = duration.groupby([rows["sequence"], rows["day"]]).transform("sum")
        columns = {"label": np.take(self.classes, rows["code"]), "duration": duration.round(6)}
        if self.midnights is not None:
            columns = {"day": self.midnights.index[rows["day"]].map(str), **columns}
        if self.counts_seconds:
            columns["hours"] = (duration / _HOUR).round(6)
        columns["share"] = (duration / covered).round(6)
        columns["bouts"] = rows["bouts"].fillna(0).astype(int)
        columns["coverage"] = (covered / length).clip(upper=1).round(6)
        return self._named(pd.DataFrame(columns), rows["sequence"])

    def _named(self, table: pd.DataFrame, sequences: pd.Series) -> pd.DataFrame:
        if self.sequences is not None:
            name = self.sequences.name
            names = self.sequences.to_numpy()[sequences]
            table.insert(0, "sequence" if name in table else name, names)
        return table.reset_index(drop=True)


def _runs(
    recording: Recording, start: int, midnights: pd.Series | None, counted: NDArray
) -> pd.DataFrame:
    """Return the runs of one batch. Without an order, it adds to each sequence's ``counted`` rows.

    A row that starts after a run's ``gap`` can't continue its bout.
    """
    before = min(start, _NEAR)
    around = recording.rows[start - before : start + BATCH + _NEAR]
    rows, answers = around[before : before + BATCH], recording.answers[start : start + BATCH]
    sequences = rows["sequence"]
    if recording.model.order is None:
        begins = counted[sequences] + np.arange(len(rows)) - np.searchsorted(sequences, sequences)
        counted += np.bincount(sequences, minlength=len(counted))
        finishes, usual = begins + 1, np.ones(len(rows), np.int64)
    else:
        found = _finishes(around["position"], around["sequence"])
        begins, (finishes, usual) = rows["position"], (x[before : before + BATCH] for x in found)
    codes = np.where(np.isnan(rows["values"]).all(axis=1), _NO_DATA, answers["code"].astype(int))
    days = np.zeros(len(rows), int)
    if midnights is not None:
        days = np.searchsorted(midnights.to_numpy().astype(begins.dtype), begins, "right") - 1
    gaps = begins + GAP_STEPS * usual
    is_cut = (np.diff([sequences, codes, days]) != 0).any(axis=0) | (begins[1:] > gaps[:-1])
    firsts = np.append(0, np.flatnonzero(is_cut) + 1)
    lasts = np.append(firsts[1:], len(rows)) - 1
    return pd.DataFrame(
        {
            "sequence": sequences[firsts],
            "code": codes[firsts],
            "day": days[firsts],
            "start": begins[firsts],
            "end": finishes[lasts],
            "gap": gaps[lasts],
            "duration": np.add.reduceat(finishes - begins, firsts),
            "sureness": np.add.reduceat(answers["sureness"], firsts, dtype=float),
            "rows": lasts - firsts + 1,
        }
    )


def _finishes(begins: NDArray, sequences: NDArray) -> tuple[NDArray, NDArray]:
    """Return where each row's time ends, and the usual step there.

    A row lasts until the next, or for the usual step if rows are missing there.
    """
    exact = np.diff(begins, append=begins[-1:])
    is_end = np.diff(sequences, append=-1) != 0
    steps = np.where(is_end, 0, exact.astype(float))
    moves = steps > 0
    usual = _usual(steps[moves])[(moves.cumsum() - 1).clip(0)]
    # Only on a steady clock does a somewhat longer step mean that a row is missing.
    is_steady = (np.abs(steps - usual) < usual / 10).sum() > 0.6 * moves.sum()
    is_last = is_end | (steps > usual * (1.5 if is_steady else GAP_STEPS))
    usual = usual.astype(exact.dtype)
    return begins + np.where(is_last, usual, exact), usual


def _usual(steps: NDArray) -> NDArray:
    """Return the median around each step, which follows a change of rate at once."""
    if len(steps) <= _NEAR or steps.max() < 1.01 * steps.min():
        return np.full(max(len(steps), 1), np.median(steps) if len(steps) else 1.0)
    return median_filter(steps, _NEAR, mode="mirror")
