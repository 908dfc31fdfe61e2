"""The sum of Kronecker products that is nearest to an image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from vicinal.errors import InputError
from vicinal.settings import as_list, whole_number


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
    image = _checked(array)
    p, q = _sides(block, image.shape)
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


def _checked(array: ArrayLike) -> NDArray:
    image = np.asarray(array)
    if image.ndim not in (2, 3) or image.size == 0 or image.dtype.kind not in "buif":
        raise InputError(
            "The array must hold real numbers in the shape (height, width) or (height, width, "
            f"channels), not {image.dtype} in the shape {image.shape}."
        )
    if not np.isfinite(image).all():
        raise InputError("The array holds NaN or infinity. Fill in those values first.")
    return image


def _sides(block: Any, shape: tuple[int, ...]) -> tuple[int, int]:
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
    left = _leading_eigenvectors(matrix @ matrix.T, count).T
    right = left @ matrix
    # Unlike the roots of the eigenvalues, these norms stay accurate near zero.
    values = np.linalg.norm(right, axis=1)
    right /= np.where(values > 0, values, 1)[:, None]
    order = np.argsort(-values, kind="stable")
    return left[order], values[order], right[order]


def _leading_eigenvectors(gram: NDArray, count: int) -> NDArray:
    side = len(gram)
    # Lanczos finds one vector of a large matrix several times as fast, but fails on zeros.
    if count == 1 and side > 128 and gram.any():
        return eigsh(gram, 1, v0=np.random.default_rng(0).random(side), ncv=8)[1]
    return eigh(gram, subset_by_index=(side - count, side - 1))[1]
