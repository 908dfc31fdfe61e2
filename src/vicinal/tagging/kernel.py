"""The input side of the regression: scaling the columns, the kernel, and sums of kernels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.margins import center_and_scale, gaussian
from vicinal.settings import choice, number, whole_number

_KERNELS = ("linear", "polynomial", "gaussian", "precomputed")
SCALINGS = ("ranks", "standardized", "as given")
_BLOCK_CELLS = 2**20
_QUANTILES = 255
_MOST_ROWS = 20_000


@saved_as("kernel")
@dataclass(frozen=True)
class Kernel:
    """⟨a, b⟩, (1 + ⟨a, b⟩ / σ²)^degree, or exp(−‖a − b‖² / 2σ²)."""

    name: str
    sigma: float = 1.0
    degree: int = 3

    def __post_init__(self) -> None:
        choice("kernel", self.name, _KERNELS)
        number("sigma", self.sigma, 1e-15, 1e15)
        whole_number("degree", self.degree, 1, 10)

    def of_products(self, products: NDArray, left: NDArray, right: NDArray) -> NDArray:
        """Turn inner products into the kernel in place, given both sides' squared lengths."""
        if self.name == "gaussian":
            gaussian(products, left, right, float(self.sigma))
        elif self.name == "polynomial":
            largest = 1e30 ** (1 / self.degree)  # so that a far outlier's power fits float32
            base = np.clip(products / float(self.sigma) ** 2 + 1, -largest, largest)
            products[...] = base
            for _ in range(self.degree - 1):
                products *= base
        return products

    def diagonal(self, squares: NDArray) -> NDArray:
        if self.name == "gaussian":
            return np.ones_like(squares)
        return self.of_products(squares.copy(), squares, squares)

    def matrix(self, products: NDArray, normalize: bool) -> tuple[NDArray, NDArray | None]:
        """Turn rows' inner ``products`` (n, n) into their kernel in place.

        With ``normalize``, the kernel is centered and normalized in its feature space, and the
        second result is each row's mean from before that.
        """
        if self.name == "precomputed":
            return products, None
        squares, blocks = products.diagonal().copy(), row_blocks(*products.shape)
        for rows in blocks:
            self.of_products(products[rows], squares[rows], squares)
        if not normalize:
            return products, None
        means = products @ np.full(len(products), 1 / len(products), products.dtype)
        own = self.diagonal(squares)
        for rows in blocks:
            _normalize(products[rows], means[rows], own[rows], means, own)
        return products, means


@saved_as("kernel expansion")
@dataclass(frozen=True, eq=False)
class Expansion:
    """A ``kernel`` against a `Basis`, times ``coefficients`` (m, k), plus an ``intercept`` (k,).

    With the basis rows' kernel ``means``, the kernel is centered on those rows and normalized.
    """

    kernel: Kernel
    means: NDArray | None
    coefficients: NDArray
    intercept: NDArray


@saved_as("kernel basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """The ``rows`` (m, d) that a kernel compares with, relative to ``origin`` (d,).

    Rows are compared after they are multiplied by ``mixing`` (d, d), if there is one.
    """

    origin: NDArray
    rows: NDArray
    mixing: NDArray | None = None

    @classmethod
    def of(cls, rows: NDArray, centered: bool) -> "Basis":
        origin = rows.mean(axis=0, dtype=np.float64) * centered
        return cls(origin, (rows - origin).astype(np.float32))

    def decorrelated(self) -> "Basis":
        """Go half of the way to uncorrelated columns; all of it would magnify noise."""
        rows = self.rows.astype(np.float64)
        variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
        variances = np.abs(variances) + 1e-12
        gains = (variances + 0.1 * variances.mean()) ** -0.25
        mixing = directions * gains * np.sqrt(variances.sum() / (variances @ gains**2))
        return Basis(self.origin, (rows @ mixing).astype(np.float32), mixing)

    def products(self) -> NDArray:
        return self.rows @ self.rows.T.copy()  # a plain product is quicker than a symmetric one

    def blocks(
        self, table: NDArray, kernel: Kernel, means: NDArray | None, dtype: DTypeLike
    ) -> Iterator[tuple[slice, NDArray]]:
        """Yield some of the table's rows at a time, with their kernel (n, m) against the basis."""
        rows = self.rows.astype(dtype, copy=False)
        theirs = squared_lengths(rows)
        for block in row_blocks(len(table), len(rows)):
            own = table[block] - self.origin
            own = (own if self.mixing is None else own @ self.mixing).astype(dtype)
            if kernel.name == "precomputed":
                yield block, own
                continue
            squares = squared_lengths(own)
            values = kernel.of_products(own @ rows.T, squares, theirs)
            if means is not None:
                diagonals = kernel.diagonal(squares), kernel.diagonal(theirs)
                _normalize(values, values.mean(axis=1), diagonals[0], means, diagonals[1])
            yield block, values

    def apply(self, expansion: Expansion, table: NDArray, dtype: DTypeLike = np.float64) -> NDArray:
        """Return the expansion's outputs (n, k). In float64 they don't depend on the other rows."""
        coefficients = expansion.coefficients.astype(dtype)
        out = np.empty((len(table), coefficients.shape[1]), dtype)
        for block, values in self.blocks(table, expansion.kernel, expansion.means, dtype):
            out[block] = values @ coefficients + expansion.intercept
        return out


@saved_as("column scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps a column to its rank among ``quantiles`` (d, k) if there are any, and then linearly.

    The training rows then lie at a root-mean-square distance of 1 from zero. Missing values are 0.
    """

    name: str
    quantiles: NDArray | None
    center: NDArray
    factor: NDArray

    @classmethod
    def fit(cls, name: str, table: NDArray) -> "Scaling":
        table = table[:: -(-len(table) // _MOST_ROWS)]
        table = np.where(np.isnan(table).all(axis=0), 0, table)
        quantiles = None
        if name == "ranks":
            levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
            quantiles = np.nanquantile(table, levels, axis=0, method="nearest").T.copy()
            table = _ranks(table, quantiles)
        center = np.asarray(np.nanmean(table, axis=0, dtype=np.float64))
        spread = np.nanstd(table, axis=0, dtype=np.float64)
        varying = spread > 1e-7 * np.abs(center)
        factor = varying / (np.where(varying, spread, 1) if name == "standardized" else 1)
        return cls(name, quantiles, center, factor / (np.linalg.norm(factor * spread) or 1))

    def apply(self, table: NDArray) -> NDArray:
        table = table if self.quantiles is None else _ranks(table, self.quantiles)
        scaled = (table - self.center.astype(np.float32)) * self.factor.astype(np.float32)
        return np.nan_to_num(scaled, copy=False).clip(-1e6, 1e6, out=scaled)


def squared_lengths(rows: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", rows, rows)


def row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    step = max(_BLOCK_CELLS // n_columns, 256)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def _normalize(
    values: NDArray, row_means: NDArray, row_own: NDArray, means: NDArray, own: NDArray
) -> None:
    """Center a kernel's ``values`` (n, m) on the mean of the m samples, and give unit lengths.

    ``row_means`` (n,) and ``means`` (m,) are each sample's mean kernel with those m samples.
    ``row_own`` and ``own`` are each sample's kernel with itself.
    """
    overall = means.mean()
    left = _inverse_lengths(row_own, row_means, overall)
    right = _inverse_lengths(own, means, overall)
    center_and_scale(values, row_means, means - overall, left, right)


def _inverse_lengths(own: NDArray, means: NDArray, overall: float) -> NDArray:
    # A row at the very center has only rounding errors for a direction.
    return np.maximum(own - 2 * means + overall, 1e-5 * np.abs(own) + np.float32(1e-30)) ** -0.5


def _ranks(table: NDArray, quantiles: NDArray) -> NDArray:
    """Equal values share the middle of their ranks."""
    out = np.empty(table.shape[::-1], np.float32)
    for ranks, column, known in zip(out, table.T, quantiles, strict=True):
        ranks[:] = known.searchsorted(column, "left") + known.searchsorted(column, "right")
    return np.where(np.isnan(table), table, out.T)
