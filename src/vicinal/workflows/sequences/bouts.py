"""Runs of one label as a table, which reads back as intervals."""

from datetime import tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.labeling.predictor import Answer
from vicinal.labeling.sequences.predictor import SequencePredictor, Sorted
from vicinal.labeling.sequences.timing import GAP_STEPS, typical_steps


def bouts_of(
    predictor: SequencePredictor,
    found: Sorted,
    answer: Answer[NDArray],
    positions: pd.Series | None,
    zone: tzinfo | None = None,
) -> pd.DataFrame:
    """A bout ends where the next starts, or one step after the last row before a gap or the end.

    ``positions`` are in the file's own unit, or in UTC for bouts in a ``zone``. Without them,
    rows count from 0 in each sequence.
    """
    table, order, places = found.rows.table, found.order, found.places()[found.order]
    codes, stops = answer.labels[places], np.cumsum(found.lengths)
    firsts = stops - found.lengths
    if positions is None:
        begins = np.arange(len(order)) - np.repeat(firsts, found.lengths)
    else:
        begins = positions.to_numpy()[order]
    finishes, gaps = _finishes(begins, stops)
    starts = np.unique(np.concatenate([np.flatnonzero(np.diff(codes)) + 1, firsts, gaps]))
    ends, own = np.append(starts[1:], len(codes)), np.searchsorted(stops, starts, "right")
    sureness = answer.probabilities[np.arange(len(answer.labels)), answer.labels]
    duration = np.add.reduceat(finishes - begins, starts)
    bouts = pd.DataFrame(
        {
            "start": begins[starts],
            "end": finishes[ends - 1],
            "label": predictor.classes[codes[starts]].astype(str),
            "duration": duration / np.timedelta64(1, "s") if begins.dtype.kind == "M" else duration,
            "confidence": np.add.reduceat(sureness[places], starts, dtype=float) / (ends - starts),
        }
    ).round({"confidence": 4, "duration": 9})
    for end in ("start", "end") if zone else ():
        bouts[end] = bouts[end].dt.tz_localize("UTC").dt.tz_convert(zone)
    if predictor.sequence is not None:
        name = str(predictor.sequence)
        names = table[predictor.sequence].to_numpy()[order[starts]]
        bouts.insert(0, "sequence" if name in bouts else name, names)
    return bouts.iloc[np.argsort(order[firsts][own], kind="stable")]


def _finishes(begins: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """Return where each row's time ends, and the rows that follow a gap.

    A row lasts until the next, or for the usual step if rows are missing there.
    """
    exact = np.diff(begins)
    steps = exact.astype(float)
    steps[stops[:-1] - 1] = 0
    usual = typical_steps(steps)[0]
    is_gap = steps > GAP_STEPS * usual
    # Only on a steady clock does a somewhat longer step mean that a row is missing.
    is_steady = (np.abs(steps - usual) < usual / 10).sum() > 0.6 * (steps > 0).sum()
    is_last = np.append(steps > 1.5 * usual if is_steady else is_gap, True)
    is_last[stops - 1] = True
    finishes = np.where(is_last, begins + np.array(usual).astype(exact.dtype), np.roll(begins, -1))
    return finishes, np.flatnonzero(is_gap) + 1
