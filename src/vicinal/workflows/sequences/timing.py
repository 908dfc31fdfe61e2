"""Remarks on the clock of a recording: gaps, repeated times and uneven steps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from vicinal.labeling import SequenceLabeler
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.sequences.timing import Timing, steps_of

_JITTER, _MANY = 0.25, 0.05


def timing_notes(tables: Sequence[pd.DataFrame], model: SequenceLabeler) -> list[str]:
    if model.order is None:
        return []
    names = [name for name in (model.sequence, model.order) if name is not None]
    rows = Rows.of([table[names] for table in tables])
    arranged = rows.arranged(model.sequence, model.order)
    steps, timing = steps_of(arranged), Timing.of(rows, model.order, arranged)
    is_gap, unit = steps > timing.largest_step("auto"), " s" * timing.timed
    uneven = (steps > 0) & ~is_gap & (np.abs(steps / timing.median - 1) > _JITTER)
    notes = []
    if is_gap.any():
        notes.append(
            f"Gaps in {model.order!r}: {is_gap.sum():,}, the longest {steps.max():g}{unit}, where "
            f"the usual step is {timing.median:g}{unit}. Context stops at a long gap."
        )
    if repeated := int((steps == 0).sum()):
        notes.append(f"Rows that repeat the {model.order!r} before: {repeated:,}. All are kept.")
    if uneven.sum() > _MANY * len(steps):
        notes.append(
            f"The steps of {model.order!r} are irregular: {uneven.mean():.0%} are far from the "
            f"usual {timing.median:g}{unit}. The rows are taken as evenly spaced."
        )
    return notes
