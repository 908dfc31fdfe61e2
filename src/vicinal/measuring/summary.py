"""The summary of measured objects: a row for each well or file, time point and class."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vicinal.io.wells import Well, wells_of
from vicinal.measuring.columns import unit_columns
from vicinal.measuring.objects import OBJECT
from vicinal.measuring.overlaps import Runs

_SIZES = ("size", "area", "volume", "hectares")
_NOT_AVERAGED = {"time", "object", "x", "y", "z", "size", "touches_border", "track", "parent"}


@dataclass(eq=False)
class MeasuredFrame:
    """One time point's objects, its samples with data, and the classes to list even if absent.

    The ``classes`` are names by their values. Those of ``numbered`` objects are their kinds.
    """

    file: str
    time: int
    unit: str
    table: pd.DataFrame
    n_samples: int
    classes: dict[Any, str]
    numbered: bool
    unfamiliar: float | None
    runs: Runs | None  # for tracking


def summary_of(frames: Sequence[MeasuredFrame]) -> pd.DataFrame:
    """Pool each well's sites. Every class of any frame gets a row, so an empty well has zeros."""
    values = {name: value for frame in frames for value, name in frame.classes.items()}
    classes = sorted(
        values, key=lambda name: (name == OBJECT, isinstance(values[name], str), values[name])
    ) or [OBJECT]
    wells = wells_of(list(dict.fromkeys(frame.file for frame in frames)))
    pools = defaultdict(list)
    for frame in frames:
        pools[wells.get(frame.file, frame.file), frame.time, frame.unit].append(frame)
    several_plates = len({well.plate for well in wells.values()}) > 1
    parts = []
    for (well, time, _), sites in pools.items():
        about: dict[str, Any] = {"file": sites[0].file}
        if isinstance(well, Well):
            about["file"] = well.files if len(sites) > 1 else sites[0].file
            about |= {"plate": well.plate} if several_plates else {}
            about |= {"well": well.name, "sites": len(sites)}
        columns = about | {"time": time, "class": classes} | _pooled(sites, classes)
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _pooled(sites: Sequence[MeasuredFrame], classes: list[str]) -> dict[str, Any]:
    table = pd.concat([site.table for site in sites]) if len(sites) > 1 else sites[0].table
    groups = table.select_dtypes("number").groupby(table["class"].to_numpy())
    counts = groups.size().reindex(classes, fill_value=0).to_numpy()
    sums, means = groups.sum().reindex(classes, fill_value=0), groups.mean().reindex(classes)
    columns: dict[str, Any] = {"count": counts}
    if len(classes) > 1:
        columns["count_share"] = counts / (counts.sum() or np.nan)
    columns |= {name: sums[name].to_numpy() for name in _SIZES if name in sums}
    columns |= unit_columns(sites[0].unit, table.columns)
    samples = [site.n_samples for site in sites]
    # Beside kinds, a share of the pixels would be mistaken for that of the objects.
    if "size" in sums and not (sites[0].numbered and len(classes) > 1):
        columns["share"] = columns["size"] / max(sum(samples), 1)
    for name in means:
        if name not in _NOT_AVERAGED:
            columns[f"average_{name}"] = means[name].to_numpy()
    if shares := [site.unfamiliar for site in sites if site.unfamiliar is not None]:
        columns["unfamiliar"] = round(float(np.mean(shares)), 3)
    return columns
