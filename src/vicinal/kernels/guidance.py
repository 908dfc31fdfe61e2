"""The loops of the contexts that follow the input: guided filters and a bilateral grid.

A guide has one or three channels.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, kernel

f32 = np.float32
FIXED_POINT = 4096  # probabilities are summed as integers, so that the order doesn't matter
_SHARED = f32(0.25)  # what a bin gets from each of its neighbors, beside its own evidence


@kernel
def project(channels: NDArray, mean: NDArray, matrix: NDArray) -> NDArray:
    """Return ``matrix @ (channels - mean)``, in which a missing value counts as the mean."""
    out = np.zeros((len(matrix), channels.shape[1]), f32)
    for row in range(len(matrix)):
        for channel in range(len(channels)):
            weight, center = matrix[row, channel], mean[channel]
            for i in range(channels.shape[1]):
                distance = channels[channel, i] - center
                out[row, i] += weight * distance if distance == distance else f32(0)
    return out


@kernel
def with_products(planes: NDArray, guide: NDArray) -> NDArray:
    """Return each plane, followed by its product with each channel of the guide."""
    width = 1 + len(guide)
    out = np.empty((len(planes) * width, planes.shape[1]), f32)
    for plane in range(len(planes)):
        for i in range(planes.shape[1]):
            out[plane * width, i] = planes[plane, i]
        for channel in range(len(guide)):
            for i in range(planes.shape[1]):
                out[plane * width + 1 + channel, i] = planes[plane, i] * guide[channel, i]
    return out


@kernel
def precisions(moments: NDArray, ridge: float) -> NDArray:
    """Turn local means of ``with_products(guide, guide)`` into means and inverse covariances."""
    n = moments.shape[1]
    out = np.empty_like(moments)
    r = f32(ridge)
    if len(moments) == 2:
        for i in range(n):
            out[0, i] = moments[0, i]
            out[1, i] = f32(1) / (abs(moments[1, i] - moments[0, i] * moments[0, i]) + r)
        return out
    for i in range(n):
        x, y, z = moments[0, i], moments[4, i], moments[8, i]
        xx, yy = abs(moments[1, i] - x * x) + r, abs(moments[6, i] - y * y) + r
        zz = abs(moments[11, i] - z * z) + r
        xy, xz, yz = moments[2, i] - x * y, moments[3, i] - x * z, moments[7, i] - y * z
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        scale = f32(1) / max(xx * a + xy * b + xz * c, r * r * r)
        out[0, i], out[4, i], out[8, i] = x, y, z
        out[1, i] = a * scale
        out[2, i] = out[5, i] = b * scale
        out[3, i] = out[9, i] = c * scale
        out[6, i] = (xx * zz - xz * xz) * scale
        out[7, i] = out[10, i] = (xy * xz - xx * yz) * scale
        out[11, i] = (xx * yy - xy * xy) * scale
    return out


@kernel
def regress(moments: NDArray, inverse: NDArray) -> NDArray:
    """Return each map's intercept and slopes on the guide.

    ``moments`` are local means of ``with_products(maps, guide)``; ``inverse`` is `precisions`'.
    """
    width = 2 if len(inverse) == 2 else 4
    n = moments.shape[1]
    out = np.zeros_like(moments)
    covariance = np.empty(n, f32)
    for first in range(0, len(moments), width):
        for j in range(width - 1):
            for i in range(n):
                covariance[i] = (
                    moments[first + 1 + j, i] - moments[first, i] * inverse[j * width, i]
                )
            for k in range(width - 1):
                for i in range(n):
                    out[first + 1 + k, i] += inverse[j * width + 1 + k, i] * covariance[i]
        for i in range(n):
            out[first, i] = moments[first, i]
        for k in range(width - 1):
            for i in range(n):
                out[first, i] -= out[first + 1 + k, i] * inverse[k * width, i]
    return out


@kernel
def evaluate(lines: NDArray, guide: NDArray) -> NDArray:
    """Apply `regress`'s intercepts and slopes to the guide, and clip to 0..1."""
    width, n = 1 + len(guide), guide.shape[1]
    out = np.empty((len(lines) // width, n), f32)
    for plane in range(len(out)):
        first = plane * width
        if width == 2:
            for i in range(n):
                value = lines[first, i] + lines[first + 1, i] * guide[0, i]
                out[plane, i] = min(max(value, f32(0)), f32(1))
        else:
            for i in range(n):
                value = lines[first, i] + lines[first + 1, i] * guide[0, i]
                value += lines[first + 2, i] * guide[1, i] + lines[first + 3, i] * guide[2, i]
                out[plane, i] = min(max(value, f32(0)), f32(1))
    return out


@kernel
def bin_numbers(values: NDArray, low: NDArray, scale: NDArray, bins: int) -> NDArray:
    """Number the cell of each sample, in a cube with ``bins`` cells along each of the planes."""
    out = np.zeros(values.shape[1], np.uint16)
    for plane in range(len(values)):
        start, factor = low[plane], scale[plane]
        for i in range(values.shape[1]):
            step = (values[plane, i] - start) * factor
            step = step if step > f32(0) else f32(0)
            step = step if step < f32(bins - 1) else f32(bins - 1)
            out[i] = out[i] * bins + np.int32(step)
    return out


@kernel
def bin_sums(numbers: NDArray, maps: NDArray, n_cells: int) -> NDArray:
    """Return each cell's count, and then each map's sum there, in units of 1 / FIXED_POINT."""
    out = np.zeros((1 + len(maps), n_cells), np.int64)
    for i in range(len(numbers)):
        out[0, numbers[i]] += FIXED_POINT
    for plane in range(len(maps)):
        for i in range(len(numbers)):
            out[at(1 + plane), numbers[i]] += np.int32(maps[plane, i] * f32(FIXED_POINT) + f32(0.5))
    return out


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
