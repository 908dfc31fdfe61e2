"""The columns of the table, from the objects' sums. They follow scikit-image's definitions."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import pi

import numpy as np
from numpy.typing import NDArray

from vicinal.measuring.grid import Grid
from vicinal.measuring.sums import Sums, channel_squares, place_squares

Columns = dict[str, NDArray]
EXTENTS = {2: "area", 3: "volume"}


def sizes_and_shapes(sums: Sums, grid: Grid) -> Columns:
    ndim, size = grid.ndim, sums["size"]
    centers = np.column_stack([sums["moment", axis] / size for axis in range(ndim)])
    extent = sums["extent"] if "extent" in sums else size * abs(np.linalg.det(grid.matrix))
    columns = {"size": size, EXTENTS[ndim]: extent}
    if grid.hectares is not None:
        columns["hectares"] = extent * grid.hectares
    columns |= dict(zip("xyz", grid.places(centers).T[::-1], strict=False))

    spread, steps = np.empty((len(size), ndim, ndim)), grid.steps(centers)
    for i, j in combinations_with_replacement(range(ndim), 2):
        spread[:, i, j] = spread[:, j, i] = sums[place_squares(i, j)] / size
    variances = np.linalg.eigvalsh(steps @ spread @ steps.transpose(0, 2, 1)).clip(0)
    least, most = variances[:, 0], variances[:, -1]
    columns["diameter"] = (2 * ndim * extent / pi) ** (1 / ndim)
    # A full ellipse or ellipsoid has the variance of its half axis squared, over ndim + 2.
    columns["major_axis"] = 2 * np.sqrt((ndim + 2) * most)
    columns["minor_axis"] = 2 * np.sqrt((ndim + 2) * least)
    if ndim == 2:
        roundness = np.divide(least, most, out=np.ones(len(size)), where=most > 0)
        columns["eccentricity"] = np.sqrt((1 - roundness).round(10))  # or a disk's would be noise
        columns["perimeter"] = sums["perimeter"]
        columns["circularity"] = np.minimum(4 * pi * extent / columns["perimeter"] ** 2, 1)
    return columns | {"touches_border": sums["border"]}


def intensities(sums: Sums, names: Sequence[str]) -> Columns:
    """Leave out the samples that have no data. A channel's name is its own, or its number."""
    columns: Columns = {}
    for index, name in enumerate(names):
        count = np.where(sums["count", index] > 0, sums["count", index], np.nan)
        mean = sums["sum", index] / count
        columns |= {
            f"mean_{name}": mean,
            f"std_{name}": np.sqrt(sums[channel_squares(index)] / count),
            f"min_{name}": sums["min", index],
            f"max_{name}": sums["max", index],
            f"sum_{name}": np.where(count > 0, sums["sum", index], np.nan),
        }
    return columns


def channel_names(stated: Sequence[str], count: int) -> list[str]:
    """Return the ``stated`` names if each channel has one of its own, or else 1, 2 and so on."""
    if len(stated) == len(set(filter(None, stated))) == count:
        return list(stated)
    return [str(number + 1) for number in range(count)]
