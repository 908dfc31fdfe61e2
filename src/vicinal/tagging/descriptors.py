"""One vector for a whole image, from its planes (1 or 3, height, width) with white at 1."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.tagging.kronecker import kronecker_decomposition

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


def _resized(planes: NDArray, height: int, width: int) -> NDArray:
    bilinear = Image.Resampling.BILINEAR
    return np.array([Image.fromarray(each).resize((width, height), bilinear) for each in planes])


def leading_factor(planes: NDArray, size: int) -> NDArray:
    """Return the first term's pattern, (size * size * 3,)."""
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
