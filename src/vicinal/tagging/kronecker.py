"""The Kronecker decomposition of an image, and the two descriptors that build on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from vicinal.errors import InputError
from vicinal.settings import as_list, whole_number

# Model files hold features made with these numbers, so a change needs a new method name.
_SIDE = 128
_BLOCK = 4
_BANDS = 3
_FLOOR = 1e-4  # variance below this counts as noise
_GRID = 8
_ORIENTATIONS = 8
_FAINT = 0.005  # a cell with less gradient than this has no clear orientation
_LAYOUT_WEIGHT, _STRENGTH_WEIGHT, _SHARE_WEIGHT = 4.5, 5.5, 5.0
# Brightness, red against green, and yellow against blue.
_OPPONENTS = np.array([[1, 1, 1], [2, -2, 0], [1, 1, -2]], np.float32) / 3


@dataclass(frozen=True, eq=False)
class KroneckerDecomposition:
    """An image as the sum over ``k`` of the Kronecker products of ``layouts[k]``, ``patterns[k]``.

    Attributes
    ----------
    layouts : ndarray of shape (n_terms, height // p, width // q)
        The factors A: how much of the term's pattern each block holds.
    patterns : ndarray of shape (n_terms, p, q) or (n_terms, p, q, n_channels)
        The factors B: what a block looks like.
    singular_values : ndarray of shape (n_terms,)
        Largest first. Each is the squared norm of both factors of its term.
    """

    layouts: NDArray[np.float64]
    patterns: NDArray[np.float64]
    singular_values: NDArray[np.float64]

    def reconstruct(self) -> NDArray[np.float64]:
        """Return the sum of the terms, in the shape of the image as it was cropped."""
        (rows, columns), (p, q, *channels) = self.layouts.shape[1:], self.patterns.shape[1:]
        blocks = np.tensordot(self.layouts, self.patterns, (0, 0))
        return blocks.swapaxes(1, 2).reshape(rows * p, columns * q, *channels)


def kronecker_decomposition(
    array: ArrayLike, block: int | tuple[int, int], n_terms: int | None = 1
) -> KroneckerDecomposition:
    """Approximate an image by a sum of Kronecker products, with the least squared error.

    That error is the sum of the squared singular values of the terms that are left out. Since
    (-A, -B) fits as well as (A, B), each pattern's first entry of the largest magnitude is made
    positive.

    Parameters
    ----------
    array : array-like of shape (height, width) or (height, width, n_channels)
        Rows and columns past the last whole block are cropped.
    block : int or (int, int)
        The height p and the width q of a pattern.
    n_terms : int or None, default=1
        At most the number of blocks, and at most the number of values in a block. None means all.

    Returns
    -------
    KroneckerDecomposition

    Examples
    --------
    >>> import numpy as np
    >>> image = np.kron([[1, 2], [3, 4]], np.eye(3))
    >>> np.allclose(kronecker_decomposition(image, 3).reconstruct(), image)
    True
    """
    image = np.asarray(array)
    if image.ndim not in (2, 3) or image.size == 0 or image.dtype.kind not in "buif":
        raise InputError(
            "The array must hold real numbers in the shape (height, width) or (height, width, "
            f"channels), not {image.dtype} in the shape {image.shape}."
        )
    if not np.isfinite(image).all():
        raise InputError("The array holds NaN or infinity. Fill in those values first.")
    p, q = _block_sides(block, image.shape)
    rows, columns, channels = image.shape[0] // p, image.shape[1] // q, image.shape[2:]
    blocks = image[: rows * p, : columns * q].reshape(rows, p, columns, q, -1).swapaxes(1, 2)
    matrix = blocks.astype(np.float64, order="C").reshape(rows * columns, -1)
    most = min(matrix.shape)
    count = most if n_terms is None else whole_number("n_terms", n_terms, 1, most)
    peak = max(matrix.max(), -matrix.min()) or 1.0
    matrix /= peak  # so that squares neither overflow nor vanish
    layouts, values, patterns = _leading_triples(matrix, count)
    values *= peak
    # Rounding must not choose between entries that are equally large.
    sizes = np.abs(patterns)
    first = np.argmax(sizes >= (1 - 1e-9) * sizes.max(axis=1, keepdims=True), axis=1)
    scales = np.copysign(np.sqrt(values), patterns[np.arange(count), first])[:, None]
    return KroneckerDecomposition(
        (scales * layouts).reshape(count, rows, columns),
        (scales * patterns).reshape(count, p, q, *channels),
        values,
    )


def leading_factor(planes: NDArray, size: int) -> NDArray:
    """Return the first term's pattern (size * size * 3,), for ``planes`` (1 or 3, h, w)."""
    height, width = planes.shape[1:]
    if min(height, width) < size:
        planes = _resized(planes, max(height, size), max(width, size))
    pattern = kronecker_decomposition(np.moveaxis(planes, 0, -1), size).patterns[0]
    # Three equal channels have sqrt(3) times the singular value of one, spread over the three.
    return np.broadcast_to(pattern * (len(planes) / 3) ** 0.25, (size, size, 3)).ravel()


def multiscale(planes: NDArray) -> NDArray:
    """Return texture at four scales, the layout of edges at three, and the layout of color."""
    square = np.broadcast_to(_resized(planes, _SIDE, _SIDE), (3, _SIDE, _SIDE))
    opponents = np.tensordot(_OPPONENTS, square, 1)
    opponents[0] -= 0.5
    levels = [opponents]
    for _ in range(3):
        levels.append(_pooled(levels[-1], 2))
    # At the finest scale, every other block is plenty.
    moments = [_band_moments(level, 2 if level is opponents else 1) for level in levels]
    strengths = np.stack([_edge_strengths(level[0]) for level in levels[:3]])
    coarse = _pooled(strengths, 2)
    pieces = (
        _logarithms(np.stack(moments)),
        _STRENGTH_WEIGHT * np.sqrt(strengths),
        _SHARE_WEIGHT * np.sqrt(coarse / (coarse.sum(axis=1, keepdims=True) + _FAINT)),
        _LAYOUT_WEIGHT * _pooled(levels[-1], levels[-1].shape[-1] // _GRID),
    )
    return np.concatenate([piece.ravel() for piece in pieces])


def _block_sides(block: Any, shape: tuple[int, ...]) -> tuple[int, int]:
    sides = [whole_number("A side of block", side, 1) for side in as_list(block)]
    if len(sides) not in (1, 2):
        raise InputError(f"block must be one side, or a height and a width, not {block!r}.")
    p, q = sides[0], sides[-1]
    if p > shape[0] or q > shape[1]:
        raise InputError(f"A block of {p} x {q} doesn't fit in shape {shape}. Give a smaller one.")
    return p, q


def _leading_triples(matrix: NDArray, count: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return left vectors, singular values and right vectors, by the smaller Gram matrix."""
    if matrix.shape[0] > matrix.shape[1]:
        return _leading_triples(matrix.T, count)[::-1]
    gram, side = matrix @ matrix.T, len(matrix)
    # Lanczos finds one vector of a large matrix several times as fast, but fails on zeros.
    if count == 1 and side > 128 and gram.any():
        left = eigsh(gram, 1, v0=np.random.default_rng(0).random(side), ncv=8)[1].T
    else:
        left = eigh(gram, subset_by_index=(side - count, side - 1))[1].T
    right = left @ matrix
    # Unlike the roots of the eigenvalues, these norms stay accurate near zero.
    values = np.linalg.norm(right, axis=1)
    right /= np.where(values > 0, values, 1)[:, None]
    order = np.argsort(-values, kind="stable")
    return left[order], values[order], right[order]


def _resized(planes: NDArray, height: int, width: int) -> NDArray:
    bilinear = Image.Resampling.BILINEAR
    return np.array([Image.fromarray(each).resize((width, height), bilinear) for each in planes])


def _pooled(planes: NDArray, factor: int) -> NDArray:
    """Average squares of side ``factor`` over the last two axes."""
    steps = range(factor)
    return np.mean([planes[..., y::factor, x::factor] for y in steps for x in steps], axis=0)


def _band_moments(level: NDArray, stride: int) -> NDArray:
    """Return the blocks' second moments in each horizontal band, (bands, 25, 25).

    A block is 16 brightnesses, the two colors of its four quarters, and a 1 that brings in the
    mean. Up to scale, the matrix's eigenvectors are the patterns of all Kronecker terms of these
    blocks, and its eigenvalues are their squared singular values.
    """
    color = level[1:]
    # Twice a quarter's mean has the weight of its four pixels.
    quarters = (color[:, :-1, :-1] + color[:, :-1, 1:] + color[:, 1:, :-1] + color[:, 1:, 1:]) / 2
    count = len(level[0]) - _BLOCK + 1
    entries = [
        plane[y : y + count : stride, x : x + count : stride]
        for plane, step in zip((level[0], *quarters), (1, 2, 2), strict=True)
        for y in range(0, _BLOCK, step)
        for x in range(0, _BLOCK, step)
    ]
    # In single precision, rounding in the sums would show in the smallest eigenvalues.
    blocks = np.stack([*entries, np.ones_like(entries[0])], dtype=np.float64)
    bands = [band.reshape(len(blocks), -1) for band in np.array_split(blocks, _BANDS, axis=1)]
    return np.stack([band @ band.T / band.shape[1] for band in bands])


def _logarithms(moments: NDArray) -> NDArray:
    """Return the matrix logarithms' upper triangles, scaled to keep Frobenius distances."""
    values, vectors = np.linalg.eigh(moments)
    logarithms = (vectors * np.log(values + _FLOOR)[..., None, :]) @ vectors.mT
    rows, columns = np.triu_indices(moments.shape[-1])
    return logarithms[..., rows, columns] * np.where(rows == columns, 1, np.sqrt(2))


def _edge_strengths(brightness: NDArray) -> NDArray:
    """Return the mean gradient magnitude by orientation and cell, (orientations, grid, grid)."""
    down, right = np.gradient(brightness)
    magnitude = np.hypot(down, right)
    angle = np.arctan2(down, right) * (_ORIENTATIONS / np.pi)
    below = np.floor(angle)
    cell_side = len(brightness) // _GRID
    along = np.arange(len(brightness)) // cell_side
    cells = along[:, None] * _GRID + along
    # Each gradient is shared between the two nearest orientations.
    bins = np.stack([below, below + 1]).astype(np.intp) % _ORIENTATIONS * _GRID**2 + cells
    shares = magnitude * np.stack([below + 1 - angle, angle - below])
    sums = np.bincount(bins.ravel(), shares.ravel(), _ORIENTATIONS * _GRID**2)
    return sums.reshape(_ORIENTATIONS, _GRID, _GRID) / cell_side**2
