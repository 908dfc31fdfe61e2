"""Separable filtering and interpolation of arrays (n_planes, z, y, x). Edges repeat."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, clamp, inline, kernel
from vicinal.kernels.vectors import FLOATS, blend_cells

f32 = np.float32
Triple = tuple[int, int, int]


@inline
def _mix_lines(
    source: NDArray,
    base: int,
    pitch: int,
    n_lines: int,
    first: int,
    weights: NDArray,
    target: NDArray,
    to: int,
    n: int,
) -> None:
    """Write the weighted sum of the lines from ``first`` on, which lie ``pitch`` apart."""
    if len(weights) % 2:
        line = base + clamp(first + len(weights) // 2, n_lines) * pitch
        weight = weights[len(weights) // 2]
        for i in range(n):
            target[at(to + i)] = weight * source[at(line + i)]
    else:
        for i in range(n):
            target[at(to + i)] = 0
    for k in range(len(weights) // 2):
        low = base + clamp(first + k, n_lines) * pitch
        high = base + clamp(first + len(weights) - 1 - k, n_lines) * pitch
        weight = weights[k]
        for i in range(n):
            target[at(to + i)] += weight * (source[at(low + i)] + source[at(high + i)])


@kernel
def correlate(
    source: NDArray, weights: tuple[NDArray, ...], start: Triple, step: Triple, shape: Triple
) -> NDArray:
    """Return ``out[j] = Σ_k weights[k] · source[start + j·step + k]``, along each axis in turn.

    The weights must be symmetric.
    """
    n_planes, depth, height, width = source.shape
    out = np.empty((n_planes, *shape), f32)
    flat, target = source.reshape(-1), out.reshape(-1)
    along_z, along_y, along_x = weights
    area = height * width
    slab = np.empty(area if len(along_z) > 1 else 0, f32)
    span = (shape[2] - 1) * step[2] + len(along_x)
    line = np.empty(span, f32)
    left = min(max(start[2], 0), width - 1)
    skip = clamp(left - start[2], span)
    inside = min(width - left, span - skip)
    to, zero, one = np.int64(0), np.int64(0), np.int64(1)  # A literal would be compiled for.
    for plane in range(n_planes):
        for z in range(shape[0]):
            first_z = start[0] + z * step[0]
            if len(along_z) > 1:
                _mix_lines(
                    flat, plane * depth * area, area, depth, first_z, along_z, slab, zero, area
                )
                rows, base = slab, left
            else:
                rows, base = flat, (plane * depth + clamp(first_z, depth)) * area + left
            for y in range(shape[1]):
                first_y = start[1] + y * step[1]
                _mix_lines(rows, base, width, height, first_y, along_y, line, skip, inside)
                for i in range(skip):
                    line[i] = line[skip]
                for i in range(skip + inside, span):
                    line[at(i)] = line[skip + inside - 1]
                if step[2] == 1:
                    _mix_lines(line, zero, one, span, zero, along_x, target, to, shape[2])
                elif step[2] == 2 and len(along_x) == 4:
                    outer, inner = along_x[0], along_x[1]
                    for x in range(shape[2]):
                        target[at(to + x)] = outer * (
                            line[at(2 * x)] + line[at(2 * x + 3)]
                        ) + inner * (line[at(2 * x + 1)] + line[at(2 * x + 2)])
                else:
                    for x in range(shape[2]):
                        total = f32(0)
                        for k in range(len(along_x)):
                            total += along_x[k] * line[at(x * step[2] + k)]
                        target[at(to + x)] = total
                to += shape[2]
    return out


@kernel
def _neighbors(
    first: int, count: int, stride: int, origin: float, skipped: int, length: int, blocky: bool
) -> tuple[NDArray, NDArray, NDArray]:
    """For each sample, the cells before and after it, and the share of the one after."""
    before, after = np.empty(count, np.uint32), np.empty(count, np.uint32)
    share = np.empty(count, f32)
    for i in range(count):
        position = (first + i - origin) / stride
        cell = int(np.floor(position))
        before[i], after[i] = clamp(cell - skipped, length), clamp(cell + 1 - skipped, length)
        share[i] = 0 if blocky else position - cell
    return before, after, share


@inline
def _between(low: float, high: float, share: float) -> float:
    return low + share * (high - low)


@kernel
def interpolate(
    cells: NDArray,
    picks: NDArray,
    skipped: Triple,
    stride: Triple,
    origin: tuple[float, float, float],
    blocky: bool,
    first: Triple,
    out: NDArray,
) -> None:
    """Fill ``out``, which starts at sample ``first``, from the planes ``picks`` of a coarse grid.

    Cell j of the grid lies at sample ``origin + j·stride``; ``cells`` starts at cell ``skipped``.
    Bytes are rounded.
    """
    _, depth, height, width = cells.shape
    _, nz, ny, nx = out.shape
    z0, z1, wz = _neighbors(first[0], nz, stride[0], origin[0], skipped[0], depth, blocky)
    y0, y1, wy = _neighbors(first[1], ny, stride[1], origin[1], skipped[1], height, blocky)
    pitch = nx + -nx % FLOATS
    x0, x1, wx = _neighbors(first[2], pitch, stride[2], origin[2], skipped[2], width, blocky)
    # The x pass vectorizes worst, so it comes first, while there are few rows.
    wide = np.empty((depth + 1, height, pitch), f32)  # the last slab is for a blend of two others
    line = np.zeros(width + FLOATS, f32)
    for plane in range(len(picks)):
        pick = picks[plane]
        for z in range(depth):
            for y in range(height):
                for x in range(width):
                    line[x] = cells[pick, z, y, x]
                for x in range(0, pitch, FLOATS):
                    blend_cells(wide, (z * height + y) * pitch + x, line, x0, x1, wx, x)
        for z in range(nz):
            slab = np.int64(z0[z])
            if wz[z] > 0:
                slab, a, b, share = depth, z0[z], z1[z], wz[z]
                for y in range(height):
                    for x in range(nx):
                        wide[slab, y, x] = _between(wide[a, y, x], wide[b, y, x], share)
            for y in range(ny):
                a, b, share = y0[y], y1[y], wy[y]
                if out.itemsize == 1:
                    for x in range(nx):
                        value = _between(wide[slab, a, x], wide[slab, b, x], share)
                        out[plane, z, y, x] = np.int32(value + f32(0.5))
                else:
                    for x in range(nx):
                        out[plane, z, y, x] = _between(wide[slab, a, x], wide[slab, b, x], share)
