"""The count, size and share of each class in each file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from vicinal.measuring.objects import OBJECT

SIZES = ("size", "area", "volume", "hectares")


class Counted(NamedTuple):
    """One time point's objects, its samples with data, and the classes to list even if absent."""

    file: str
    time: int
    unit: str
    table: pd.DataFrame
    n_samples: int
    classes: dict[Any, str]  # by value


def summary_of(frames: Sequence[Counted]) -> pd.DataFrame:
    """Give each frame a row for every class of any frame, so that an empty one has zeros."""
    values = {name: value for frame in frames for value, name in frame.classes.items()}
    classes = sorted(values, key=lambda name: (name == OBJECT, values[name])) or [OBJECT]
    parts = []
    for file, time, unit, table, n_samples, _ in frames:
        groups = table.groupby("class", observed=True)
        sums = groups[[name for name in SIZES if name in table]].sum()
        sums.insert(0, "count", groups.size())
        sums = sums.set_axis(list(sums.index)).reindex(classes, fill_value=0)
        about = pd.DataFrame({"file": file, "time": time, "class": classes}, classes)
        parts.append(about.join(sums).assign(unit=unit, share=sums["size"] / max(n_samples, 1)))
    return pd.concat(parts, ignore_index=True)
