"""The measurements of an object, each of which is a column of the table.

To add one, add a line to `shape_columns` or `intensity_columns`; the command, the plugin and the
outline files all show what those return. They work on sums over each object's samples, so that an
image never has to be in memory. If you need a further sum, add it to `tile_sums` below, and to
`_MERGERS` unless its parts are simply added. The columns are documented in reference/objects.md.
"""

from collections.abc import Collection, Sequence
from itertools import combinations_with_replacement
from math import pi
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.lattice.geometry import Box, extent, starts
from vicinal.measuring.grid import PhysicalGrid

# Each sum has a value for each object or run. Its key is a name, or a name and an axis or channel,
# such as ("moment", 0). The key ("squares", count, first, second) is that of the summed products of
# two deviations from the mean. Plain squares would lose their digits far from 0.
Sums = dict[Any, NDArray]

# The lines along which a perimeter is crossed, as steps (y, x).
_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
_POWERS = {"area": "²", "volume": "³"}
# How the values of an object's parts are combined, where they aren't added.
_MERGERS: dict[str, np.ufunc] = {
    "object": np.maximum,
    "class": np.maximum,
    "border": np.logical_or,
    "min": np.fmin,
    "max": np.fmax,
}


def shape_columns(sums: Sums, grid: PhysicalGrid) -> dict[str, NDArray]:
    """Return the objects' sizes, places and shapes, in the order of the table."""
    ndim, size = grid.ndim, sums["size"]
    centers = np.column_stack([sums["moment", axis] / size for axis in range(ndim)])
    extent = sums["extent"] if "extent" in sums else size * abs(np.linalg.det(grid.matrix))
    columns = {"size": size, "area" if ndim == 2 else "volume": extent}
    if grid.hectares is not None:
        columns["hectares"] = extent * grid.hectares
    columns |= dict(zip("xyz", grid.places(centers).T[::-1], strict=False))

    spread, steps = np.empty((len(size), ndim, ndim)), grid.steps(centers)
    for i, j in combinations_with_replacement(range(ndim), 2):
        spread[:, i, j] = spread[:, j, i] = sums[_place_squares(i, j)] / size
    variances = np.linalg.eigvalsh(steps @ spread @ steps.transpose(0, 2, 1)).clip(0)
    least, most = variances[:, 0], variances[:, -1]
    columns["diameter"] = (2 * ndim * extent / pi) ** (1 / ndim)
    # A full ellipse or ellipsoid has the variance of its half axis squared, over ndim + 2.
    columns["major_axis"] = 2 * np.sqrt((ndim + 2) * most)
    columns["minor_axis"] = 2 * np.sqrt((ndim + 2) * least)
    if ndim == 2:
        roundness = np.divide(least, most, out=np.ones(len(size)), where=most > 0)
        # Without rounding, a disk's would be the root of a rounding error.
        columns["eccentricity"] = np.sqrt((1 - roundness).round(10))
        columns["perimeter"] = sums["perimeter"]
        columns["circularity"] = np.minimum(4 * pi * extent / columns["perimeter"] ** 2, 1)
    return columns | {"touches_border": sums["border"]}


def intensity_columns(sums: Sums, names: Sequence[str]) -> dict[str, NDArray]:
    """Return the statistics of the channels with these names, over the samples that have data."""
    columns: dict[str, NDArray] = {}
    for index, name in enumerate(names):
        count = np.where(sums["count", index] > 0, sums["count", index], np.nan)
        mean = sums["sum", index] / count
        columns |= {
            f"mean_{name}": mean,
            f"std_{name}": np.sqrt(sums[_channel_squares(index)] / count),
            f"min_{name}": sums["min", index],
            f"max_{name}": sums["max", index],
            f"sum_{name}": np.where(count > 0, sums["sum", index], np.nan),
        }
    return columns


def unit_columns(unit: str, columns: Collection[str]) -> dict[str, str]:
    """Return the unit of lengths, and that of the ``columns``' areas or volumes."""
    powers = {f"{name}_unit": sign for name, sign in _POWERS.items() if name in columns}
    return {"unit": unit} | {name: unit + sign for name, sign in powers.items()}


def located(table: pd.DataFrame, file: str, time: int, unit: str) -> pd.DataFrame:
    """Add the columns that say where a table's objects are from, and in which units."""
    names, first = list(table), table.columns.get_loc("hectares" if "hectares" in table else "x")
    units = unit_columns(unit, names)
    order = ["file", "time", *names[:first], *units, *names[first:]]
    return table.assign(file=file, time=time, **units)[order]


def tile_sums(
    ringed: NDArray,
    classes: NDArray,
    is_border: NDArray,
    channels: Sequence[NDArray],
    box: Box,
    grid: PhysicalGrid,
) -> Sums:
    """Sum over each object's samples in a ``box``, by runs along x.

    ``ringed`` holds the objects' numbers (z, y, x), with one more sample around the box in y and x.
    """
    numbers = np.ascontiguousarray(ringed[:, 1:-1, 1:-1])
    is_first = np.ones(numbers.shape, bool)
    is_first[..., 1:] = numbers[..., 1:] != numbers[..., :-1]
    if longest := grid.longest_run:
        is_first[..., -box[-1].start % longest :: longest] = True
    inside = numbers != 0
    firsts = np.flatnonzero(is_first)
    is_object = inside.ravel()[firsts]
    firsts, lengths = firsts[is_object], np.diff(firsts, append=numbers.size)[is_object]
    offsets, at = np.cumsum(lengths) - lengths, np.unravel_index(firsts, extent(box))

    runs: Sums = {"object": numbers[at], "class": classes[at], "size": lengths}
    runs["border"] = np.logical_or.reduceat(is_border[inside], offsets)
    middles = (np.column_stack(at) + starts(box))[:, -grid.ndim :].astype(float)
    middles[:, -1] += (lengths - 1) / 2
    runs |= {("moment", axis): lengths * middles[:, axis] for axis in range(grid.ndim)}
    for first, second in combinations_with_replacement(range(grid.ndim), 2):
        runs[_place_squares(first, second)] = np.zeros(len(lengths))
    runs[_place_squares(grid.ndim - 1, grid.ndim - 1)] = lengths * (lengths**2.0 - 1) / 12
    steps = grid.steps(middles)
    if grid.globe is not None:
        runs["extent"] = lengths * np.abs(np.linalg.det(steps))
    if grid.ndim == 2:
        runs["perimeter"] = np.zeros(len(lengths))
        for (y, x), weight in zip(_DIRECTIONS, _crofton_weights(steps).T, strict=True):
            # Lines leave as often as they enter, but on a globe they do so at another scale.
            ways = (1, -1) if grid.globe else (1,)
            for way in ways:
                crosses = numbers != _shifted(ringed, way * y, way * x)
                count = np.add.reduceat(crosses[inside], offsets, dtype=np.int64)
                runs["perimeter"] += weight * count / len(ways)
    for index, channel in enumerate(channels):
        values = np.ma.filled(channel[inside].astype(float), np.nan)
        runs["min", index] = np.fmin.reduceat(values, offsets)
        runs["max", index] = np.fmax.reduceat(values, offsets)
        is_missing = np.isnan(values)
        values[is_missing] = 0
        runs["count", index] = lengths - np.add.reduceat(is_missing, offsets, dtype=np.int64)
        runs["sum", index] = np.add.reduceat(values, offsets)
        means = runs["sum", index] / np.maximum(runs["count", index], 1)
        with np.errstate(invalid="ignore"):  # An infinite value has no deviation.
            deviations = np.where(is_missing, 0, values - means.repeat(lengths))
        runs[_channel_squares(index)] = np.add.reduceat(deviations**2, offsets)
    return merged([runs])


def merged(parts: Sequence[Sums]) -> Sums:
    """Return one value for each object, ordered by number. This empties the ``parts``."""
    numbers = np.concatenate([part["object"] for part in parts])
    order = np.argsort(numbers, kind="stable")
    _, firsts, repeats = np.unique(numbers[order], return_index=True, return_counts=True)

    def gathered(key: Any) -> NDArray:
        return np.concatenate([part[key] for part in parts])[order]

    def off_center(counts: NDArray, totals: NDArray) -> NDArray:
        means = np.add.reduceat(totals, firsts) / np.maximum(np.add.reduceat(counts, firsts), 1)
        return totals / np.maximum(counts, 1) - means.repeat(repeats)

    sums = {}
    # Squares go first, while the sums that they need are still there.
    for key in sorted(parts[0], key=lambda key: key[0] != "squares"):
        values = gathered(key)
        if key[0] == "squares":
            counts = gathered(key[1])
            with np.errstate(invalid="ignore"):
                offsets = {name: off_center(counts, gathered(name)) for name in set(key[2:])}
                values += counts * offsets[key[2]] * offsets[key[3]]
        merger = _MERGERS.get(key if isinstance(key, str) else key[0], np.add)
        sums[key] = merger.reduceat(values, firsts)
        for part in parts:
            del part[key]
    return sums


def _channel_squares(index: int) -> tuple:
    return "squares", ("count", index), ("sum", index), ("sum", index)


def _place_squares(first: int, second: int) -> tuple:
    return "squares", "size", ("moment", first), ("moment", second)


def _shifted(ringed: NDArray, y: int, x: int) -> NDArray:
    _, height, width = ringed.shape
    return ringed[:, 1 - y : height - 1 - y, 1 - x : width - 1 - x]


def _crofton_weights(steps: NDArray) -> NDArray:
    """A perimeter is how often parallel lines enter, times their distance, over all angles."""
    y, x = np.moveaxis(steps @ np.transpose(_DIRECTIONS), 1, 0)
    angles, sizes = np.arctan2(y, x), np.linalg.det(steps)[:, None]
    turns = (np.roll(angles, -1, axis=1) - angles) * np.sign(sizes) % pi
    return (turns + np.roll(turns, 1, axis=1)) / 2 * np.abs(sizes) / np.hypot(y, x)
