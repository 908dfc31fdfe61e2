"""Runs of one label as a table, which reads back as intervals."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.labeling.predictor import Answer
from vicinal.labeling.sequences.predictor import SequencePredictor, Sorted
from vicinal.labeling.sequences.timing import typical_steps

_STEPS_SEEN = 10_000


def bouts_of(predictor: SequencePredictor, found: Sorted, answer: Answer[NDArray]) -> pd.DataFrame:
    """A bout ends where the next starts, or one step after the last row before a gap or the end.

    Without an order column, rows count from 0 in each sequence.
    """
    table, order, places = found.rows.table, found.order, found.places()[found.order]
    codes, stops = answer.labels[places], np.cumsum(found.lengths)
    starts = np.union1d(np.flatnonzero(np.diff(codes)) + 1, stops - found.lengths)
    ends, own = np.append(starts[1:], len(codes)), np.searchsorted(stops, starts, "right")
    sureness = answer.probabilities[np.arange(len(answer.labels)), answer.labels]
    if predictor.order is None:
        start, end = (each - (stops - found.lengths)[own] for each in (starts, ends))
    else:
        column = table[predictor.order].to_numpy()
        is_last = np.isin(ends, stops)
        start, end = column[order[starts]], column[order[ends - is_last]]
        end = end + is_last * _step(column[order[:_STEPS_SEEN]])
    duration = end - start
    bouts = pd.DataFrame(
        {
            "start": start,
            "end": end,
            "label": predictor.classes[codes[starts]].astype(str),
            "duration": duration / np.timedelta64(1, "s") if start.dtype.kind == "M" else duration,
            "confidence": np.add.reduceat(sureness[places], starts, dtype=float) / (ends - starts),
        }
    ).round({"confidence": 4, "duration": 9})
    if predictor.sequence is not None:
        name = str(predictor.sequence)
        names = table[predictor.sequence].to_numpy()[order[starts]]
        bouts.insert(0, "sequence" if name in bouts else name, names)
    return bouts.iloc[np.argsort(order[stops - found.lengths][own], kind="stable")]


def _step(positions: NDArray) -> NDArray:
    """Return the usual step in the positions' own type."""
    steps = np.diff(positions)
    return np.array(typical_steps(steps.astype(float))[0]).astype(steps.dtype)
