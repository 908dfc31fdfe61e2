"""Class maps averaged over the samples that lie nearby and look alike: a bilateral grid."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, kernel
from vicinal.kernels.guidance import FIXED_POINT

f32 = np.float32
_SHARED = f32(0.25)  # what a bin gets from each of its neighbors, beside its own evidence


@kernel
def _add_by_cell(looks: NDArray, values: NDArray, cell: tuple[int, ...], sums: NDArray) -> None:
    """Sum ``values`` (z, y, x) into ``sums`` (*cells, n_bins), as integers."""
    sums[:] = 0
    for z in range(looks.shape[0]):
        for y in range(looks.shape[1]):
            for column in range(sums.shape[2]):
                bins = sums[z // cell[0], y // cell[1], column]
                for x in range(column * cell[2], min((column + 1) * cell[2], looks.shape[2])):
                    share = values[z, y, at(x)] * f32(FIXED_POINT) + f32(0.5)
                    bins[looks[z, y, at(x)]] += np.int32(share)


@kernel
def _share(sums: NDArray, side: int, out: NDArray) -> None:
    """Blur each row of ``sums`` (n_cells, side³), which is a cube, along its three axes."""
    n = side**3
    pad = side * side
    padded = np.zeros(n + 2 * pad, f32)
    own = padded[pad : pad + n]
    before, after = np.empty((3, n), f32), np.empty((3, n), f32)
    for axis in range(3):
        for i in range(n):
            place = i // side**axis % side
            before[axis, i], after[axis, i] = _SHARED * (place > 0), _SHARED * (place < side - 1)
    for row in range(len(sums)):
        cube = out[row]
        for i in range(n):
            cube[i] = sums[row, i]
        for axis in range(3):
            for i in range(n):
                own[i] = cube[i]
            lower, upper = padded[pad - side**axis :], padded[pad + side**axis :]
            for i in range(n):
                cube[i] = own[i] + before[axis, i] * lower[i] + after[axis, i] * upper[i]


@kernel
def _look_up(
    looks: NDArray,
    cubes: NDArray,
    corner: tuple[int, ...],
    cells: tuple[NDArray, ...],
    weights: tuple[NDArray, ...],
    out: NDArray,
) -> None:
    """Add to ``out`` each sample's bin, interpolated between the cells around it."""
    last, width, shares = cubes.shape[2] - 1, out.shape[2], weights[2]
    ends = np.zeros(last + 2, np.int64)  # of each cell's samples along x
    for x in range(width):
        ends[cells[2][x] + 1] = x + 1
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            for neighbor in range(4):
                dz, dy = neighbor // 2, neighbor % 2
                weight = weights[0][z] if dz else f32(1) - weights[0][z]
                weight *= weights[1][y] if dy else f32(1) - weights[1][y]
                k, j = at(cells[0][z] + dz), at(cells[1][y] + dy)
                for cell in range(last + 1 if weight > 0 else 0):
                    beside = at(min(cell + 1, last))
                    for x in range(at(ends[cell]), at(ends[cell + 1])):
                        look = looks[at(corner[0] + z), at(corner[1] + y), at(corner[2]) + x]
                        left, right = cubes[k, j, at(cell), look], cubes[k, j, beside, look]
                        out[z, y, x] += weight * (left + shares[x] * (right - left))


def pooled_by_look(
    looks: NDArray,
    maps: NDArray,
    side: int,
    cell: tuple[int, ...],
    corner: tuple[int, ...],
    cells: tuple[NDArray, ...],
    weights: tuple[NDArray, ...],
) -> NDArray:
    """Return the ``maps``' means by bin, (n_maps, z, y, x), in the box that starts at ``corner``.

    ``looks`` (z, y, x) number the bins of a cube of this ``side``, and start at a cell's corner.
    Along each axis, a sample lies the share ``weights`` from one of ``cells`` to the next.
    """
    counts = [-(-length // size) for length, size in zip(looks.shape, cell, strict=True)]
    sums, cubes = (np.empty((*counts, side**3), dtype) for dtype in (np.int64, f32))
    out = np.zeros((1 + len(maps), *map(len, cells)), f32)
    for values, plane in zip([np.ones(looks.shape, f32), *maps], out, strict=True):
        _add_by_cell(looks, values, cell, sums)
        _share(sums.reshape(-1, side**3), side, cubes.reshape(-1, side**3))
        _look_up(looks, cubes, corner, cells, weights, plane)
    return np.divide(out[1:], out[0], out=out[1:])
