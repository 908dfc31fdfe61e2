"""Passes over a kernel matrix, each of which NumPy would need several for."""

from numpy.typing import NDArray

from vicinal.kernels.compile import kernel
from vicinal.kernels.probabilities import exp_of_negative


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
