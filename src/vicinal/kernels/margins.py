"""Maximum margin regression: passes over a kernel matrix, and coordinate ascent on its dual.

Each sweep changes ``alpha`` in place, and returns the largest violation of optimality that it met.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import inline, kernel
from vicinal.kernels.pointwise import exp_of_negative

f32 = np.float32
_LANES = 16


@inline
def _violation(slope: float, alpha: float, upper: float) -> float:
    blocked = alpha >= upper if slope > 0 else alpha <= 0
    return 0.0 if blocked else abs(slope)


@inline
def _step(slope: float, curvature: float, alpha: float, upper: float) -> float:
    return min(max(alpha + slope / max(curvature, 1e-12), 0.0), upper)


@kernel
def sweep_matrix(
    q: NDArray,
    goals: NDArray,
    upper: NDArray,
    order: NDArray,
    skip_below: float,
    alpha: NDArray,
    margins: NDArray,
) -> float:
    """Sweep with the matrix ``q`` at hand, and keep ``margins`` equal to qα."""
    worst = 0.0
    for i in order:
        slope = goals[i] - margins[i]
        violation = _violation(slope, alpha[i], upper[i])
        worst = max(worst, violation)
        if violation > skip_below:
            new = _step(slope, q[i, i], alpha[i], upper[i])
            change, alpha[i], row = new - alpha[i], new, q[i]
            for j in range(len(margins)):
                margins[j] += change * row[j]
    return worst


@inline
def _dot(a: NDArray, b: NDArray, lanes: NDArray) -> float:
    """Add up in separate lanes, which vectorizes without fast-math. They divide the length."""
    lanes[:] = 0
    for start in range(0, len(a), _LANES):
        for lane in range(_LANES):
            lanes[lane] += a[np.uintp(start + lane)] * b[np.uintp(start + lane)]
    return lanes.sum()


@kernel
def sweep_features(
    features: NDArray,
    reads: tuple[NDArray, NDArray, NDArray],
    writes: NDArray,
    curvatures: NDArray,
    goals: NDArray,
    upper: NDArray,
    order: NDArray,
    alpha: NDArray,
    weights: NDArray,
) -> float:
    """Sweep in the primal, with ``features`` (n, m) for m a multiple of 16.

    Sample i touches only a few rows of ``weights``. ``reads`` is a CSR matrix of their factors in
    its margin, and ``writes``, of the same pattern, has their factors in its update.
    """
    starts, rows, factors = reads
    worst, lanes = 0.0, np.empty(_LANES, f32)
    for i in order:
        own, slope = features[i], goals[i]
        for k in range(starts[i], starts[i + 1]):
            slope -= factors[k] * _dot(weights[rows[k]], own, lanes)
        violation = _violation(slope, alpha[i], upper[i])
        worst = max(worst, violation)
        if violation > 0:
            new = _step(slope, curvatures[i], alpha[i], upper[i])
            change, alpha[i] = new - alpha[i], new
            for k in range(starts[i], starts[i + 1]):
                row, step = weights[rows[k]], f32(change * writes[k])
                for j in range(len(own)):
                    row[j] += step * own[j]
    return worst


@kernel
def gaussian(products: NDArray, left: NDArray, right: NDArray, sigma: float) -> None:
    """Overwrite inner ``products`` (n, m), given the rows' and the columns' squared lengths.

    No value is below exp(−60), which keeps slow, denormal numbers out of what follows.
    """
    scale = 1 / sigma**2
    for i in range(len(left)):
        row, own = products[i], left[i]
        for j in range(len(row)):
            row[j] = exp_of_negative(min((row[j] - 0.5 * own - 0.5 * right[j]) * scale, 0.0))


@kernel
def center_and_scale(
    values: NDArray, row_means: NDArray, means: NDArray, row_scales: NDArray, scales: NDArray
) -> None:
    """Subtract from each of ``values`` (n, m) its row's and column's mean, and scale it by both."""
    for i in range(len(values)):
        row, mean, scale = values[i], row_means[i], row_scales[i]
        for j in range(len(row)):
            row[j] = (row[j] - mean - means[j]) * scale * scales[j]


@kernel
def multiply_rows(values: NDArray, factors: NDArray, which: NDArray) -> None:
    """Multiply row i of ``values`` by row ``which[i]`` of ``factors``, if there is such a row."""
    for i in range(len(values)):
        if 0 <= which[i] < len(factors):
            row, by = values[i], factors[which[i]]
            for j in range(len(row)):
                row[j] *= by[j]
