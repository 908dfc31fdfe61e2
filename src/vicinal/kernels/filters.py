"""Filters on arrays (n_planes, z, y, x): blurs, interpolation and derivatives. Edges repeat.

``unit`` scales the differences along each axis; edges repeat. A tensor's planes are in the order
(yy, xx, yx) in 2-D and (zz, yy, xx, zy, zx, yx) in 3-D.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, clamp, inline, kernel
from vicinal.kernels.vectors import FLOATS, blend_cells

f32 = np.float32
Triple = tuple[int, int, int]
Units = tuple[float, float, float]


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


@kernel
def _padded(plane: NDArray) -> NDArray:
    """Repeat the edge along x, so that the inner loops need no clamping."""
    depth, height, width = plane.shape
    out = np.empty((depth, height, width + 2), f32)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                out[z, y, at(x + 1)] = plane[z, y, x]
            out[z, y, 0], out[z, y, width + 1] = plane[z, y, 0], plane[z, y, width - 1]
    return out


@kernel
def gradient(plane: NDArray, unit: Units, out: NDArray) -> None:
    """Write the last ``len(out)`` of the derivatives along (z, y, x)."""
    depth, height, width = plane.shape
    p = _padded(plane)
    n = len(out)
    hz, hy, hx = f32(unit[0] / 2), f32(unit[1] / 2), f32(unit[2] / 2)
    for z in range(depth):
        back, front = clamp(z - 1, depth), clamp(z + 1, depth)
        for y in range(height):
            up, down = clamp(y - 1, height), clamp(y + 1, height)
            if n == 3:
                for x in range(width):
                    out[0, z, y, x] = hz * (plane[front, y, x] - plane[back, y, x])
            for x in range(width):
                out[n - 2, z, y, x] = hy * (plane[z, down, x] - plane[z, up, x])
            for x in range(width):
                out[n - 1, z, y, x] = hx * (p[z, y, at(x + 2)] - p[z, y, x])


@inline
def _second(p: NDArray, z0: int, y0: int, z: int, y: int, z1: int, y1: int, x: int) -> float:
    middle = p[z, y, at(x + 1)]
    return (p[z0, y0, at(x + 1)] - middle) + (p[z1, y1, at(x + 1)] - middle)


@inline
def _across_x(p: NDArray, z0: int, y0: int, z1: int, y1: int, x: int) -> float:
    return (p[z1, y1, at(x + 2)] - p[z1, y1, x]) - (p[z0, y0, at(x + 2)] - p[z0, y0, x])


@kernel
def hessian(plane: NDArray, unit: Units, out: NDArray) -> None:
    """Write the tensor of second derivatives: 2-D if ``out`` has three planes, 3-D if six."""
    depth, height, width = plane.shape
    p = _padded(plane)
    solid = len(out) == 6
    yy, xx, yx = (1, 2, 5) if solid else (0, 1, 2)
    uz, uy, ux = f32(unit[0]), f32(unit[1]), f32(unit[2])
    quarter = f32(0.25)
    for z in range(depth):
        back, front = clamp(z - 1, depth), clamp(z + 1, depth)
        for y in range(height):
            up, down = clamp(y - 1, height), clamp(y + 1, height)
            for x in range(width):
                out[yy, z, y, x] = uy * uy * _second(p, z, up, z, y, z, down, x)
            for x in range(width):
                middle = p[z, y, at(x + 1)]
                out[xx, z, y, x] = ux * ux * ((p[z, y, x] - middle) + (p[z, y, at(x + 2)] - middle))
            for x in range(width):
                out[yx, z, y, x] = quarter * uy * ux * _across_x(p, z, up, z, down, x)
            if solid:
                for x in range(width):
                    out[0, z, y, x] = uz * uz * _second(p, back, y, z, y, front, y, x)
                for x in range(width):
                    ahead = plane[front, down, x] - plane[front, up, x]
                    behind = plane[back, down, x] - plane[back, up, x]
                    out[3, z, y, x] = quarter * uz * uy * (ahead - behind)
                for x in range(width):
                    out[4, z, y, x] = quarter * uz * ux * _across_x(p, back, y, front, y, x)


@kernel
def magnitude(vectors: NDArray, out: NDArray) -> None:
    """Write the lengths (n,) of ``vectors`` (n_components, n)."""
    for i in range(len(out)):
        out[i] = 0
    for component in range(len(vectors)):
        for i in range(len(out)):
            out[i] += vectors[component, i] * vectors[component, i]
    for i in range(len(out)):
        out[i] = np.sqrt(out[i])


@kernel
def eigenvalues_2d(tensor: NDArray, out: NDArray) -> None:
    """Write the eigenvalues (2, n) of ``tensor`` (3, n), largest first."""
    for i in range(tensor.shape[1]):
        mean = f32(0.5) * (tensor[0, i] + tensor[1, i])
        half = f32(0.5) * (tensor[0, i] - tensor[1, i])
        radius = np.sqrt(half * half + tensor[2, i] * tensor[2, i])
        out[0, i], out[1, i] = mean + radius, mean - radius


@inline
def _largest_root(r: np.float32) -> np.float32:
    """Solve 4c³ − 3c = r for r in [0, 1]: cos(arccos(r) / 3), but it vectorizes."""
    c = f32(0.8660254) + f32(0.1339746) * r
    for _ in range(2):
        c -= (c * (f32(4) * c * c - f32(3)) - r) / (f32(12) * c * c - f32(3))
    return c


@kernel
def eigenvalues_3d(tensor: NDArray, out: NDArray) -> None:
    """Write the eigenvalues (3, n) of ``tensor`` (6, n), largest first."""
    n = tensor.shape[1]
    # Several short loops: the vectorizer gives up on one that touches nine rows.
    mean, size, cosine = np.empty(n, f32), np.empty(n, f32), np.empty(n, f32)
    for i in range(n):
        mean[i] = (tensor[0, i] + tensor[1, i] + tensor[2, i]) * f32(1 / 3)
    for i in range(n):
        a, b, c = tensor[0, i] - mean[i], tensor[1, i] - mean[i], tensor[2, i] - mean[i]
        d, e, f = tensor[3, i], tensor[4, i], tensor[5, i]
        p = np.sqrt((a * a + b * b + c * c + f32(2) * (d * d + e * e + f * f)) * f32(1 / 6))
        q = f32(1) / (p + f32(1e-30))
        a, b, c, d, e, f = a * q, b * q, c * q, d * q, e * q, f * q
        size[i] = p
        cosine[i] = f32(0.5) * (a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e))
    for i in range(n):
        r = abs(cosine[i])
        far = _largest_root(r if r < f32(1) else f32(1))
        rest = f32(3) * (f32(1) - far * far)
        near = far + np.sqrt(rest if rest > f32(0) else f32(0))
        top = f32(2) * far if cosine[i] >= 0 else near
        bottom = -near if cosine[i] >= 0 else f32(-2) * far
        out[0, i] = mean[i] + size[i] * top
        out[1, i] = mean[i] - size[i] * (top + bottom)
        out[2, i] = mean[i] + size[i] * bottom


@kernel
def votes(gradients: NDArray, bins: int, period: float) -> NDArray:
    """Split each sample's steepest gradient between the two nearest of ``bins`` orientations.

    ``gradients`` holds (magnitude, along y, along x) for each channel. Bin k is centered on the
    angle ``k · period / bins``, from x toward y.
    """
    out = np.zeros((bins, gradients.shape[1]), f32)
    for i in range(gradients.shape[1]):
        best, steepest = 0, f32(0)
        for first in range(0, len(gradients), 3):
            if gradients[first, i] > steepest:  # never true of NaN, which has no bin
                best, steepest = first, gradients[first, i]
        if steepest > 0:
            position = np.arctan2(gradients[best + 1, i], gradients[best + 2, i]) * bins / period
            below = int(np.floor(position))
            share = position - below
            out[below % bins, i] = steepest * (1 - share)
            out[(below + 1) % bins, i] = steepest * share
    return out


@kernel
def squared_lengths(vectors: NDArray) -> NDArray:
    """Return (1, n). Unlike NumPy's, this sum runs in one order whatever the shape."""
    out = np.zeros((1, vectors.shape[1]), f32)
    for component in range(len(vectors)):
        for i in range(vectors.shape[1]):
            out[0, i] += vectors[component, i] * vectors[component, i]
    return out
