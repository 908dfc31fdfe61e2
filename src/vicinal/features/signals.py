"""Statistics and band powers of windows of raw signals."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from math import ceil

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft

from vicinal.lattice.fields import Field, Filtered

_QUANTILES = {"least": 0, "low": 0.1, "median": 0.5, "high": 0.9, "most": 1}
_MOMENTS = ("mean", "spread", "skew", "kurtosis", "roughness", "trend")
_BANDS = 8
_PAIRED = 6  # more channels are correlated only with the next
_MOST_CELLS = 2**19  # of the windows that are at hand at a time


def statistic_names(channels: Sequence[str], length: int) -> list[str]:
    """Name the rows that `window_statistics` gives."""
    bands = [f"band {n}" for n in range(1, len(_band_starts(length)) + 1)]
    own = [*channels, *["magnitude"] * _has_magnitude(len(channels))]
    names = [f"{each} {name}" for name in (*_MOMENTS, *_QUANTILES, *bands) for each in own]
    return names + [f"{channels[a]} with {channels[b]}" for a, b in _pairs(len(channels))]


def window_statistics(signals: NDArray, starts: NDArray, length: int) -> NDArray:
    """Describe the windows of ``signals`` (n_channels, n) that begin at ``starts``.

    Returns (n_statistics, n_windows). The first and last rows repeat past the edges. A missing
    value counts as its window's mean, and a channel that has none there gives NaN.
    """
    count = max(_MOST_CELLS // (length * len(signals)), 1)
    found = []
    for first in range(0, len(starts), count):
        rows = starts[first : first + count, None] + np.arange(length)
        with np.errstate(all="ignore"):
            values = _statistics(signals.take(rows, axis=1, mode="clip").astype(float))
            found.append(values.astype(np.float32))
    joined = np.hstack(found)
    joined[np.isinf(joined)] = np.nan
    return joined


def _statistics(windows: NDArray) -> NDArray:
    n_channels, _, length = windows.shape
    if (absent := np.isnan(windows)).any():
        means = np.nansum(windows, axis=-1, keepdims=True) / (~absent).sum(axis=-1, keepdims=True)
        windows = np.where(absent, means, windows)
    if _has_magnitude(n_channels):
        windows = np.concatenate([windows, np.sqrt(np.square(windows).sum(axis=0))[None]])
    mean = windows.mean(axis=-1)
    centered = windows - mean[..., None]
    squares = np.square(centered)
    spread = np.sqrt(squares.mean(axis=-1))
    unit = np.where(spread > 0, spread, 1)
    moments = [
        mean,
        np.cbrt(spread),  # as are the powers, so that a linear learner can use them
        (squares * centered).mean(axis=-1) / unit**3,
        np.square(squares).mean(axis=-1) / unit**4,
        np.cbrt(np.abs(np.diff(windows)).mean(axis=-1)),
        (centered * np.linspace(-1, 1, length)).mean(axis=-1),
    ]
    ranks = np.rint(np.multiply([*_QUANTILES.values()], length - 1)).astype(int)
    quantiles = np.moveaxis(np.sort(windows.astype(np.float32))[..., ranks], -1, 0)
    spectrum = rfft(centered * np.hanning(length + 2)[1:-1])
    power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, _band_starts(length), axis=-1)
    bands = np.moveaxis(np.cbrt(np.sqrt(power) / length), -1, 0)
    joint = [
        (centered[a] * centered[b]).mean(axis=-1) / (unit[a] * unit[b])
        for a, b in _pairs(n_channels)
    ]
    return np.vstack([*moments, *quantiles, *bands, *joint])


@cache
def _band_starts(length: int) -> NDArray:
    return np.unique(np.geomspace(1, length // 2 + 1, _BANDS + 1)[:-1].round().astype(int))


def _has_magnitude(n_channels: int) -> bool:
    """Two or three channels may be one vector, whose length doesn't depend on how it is held."""
    return n_channels in (2, 3)


def _pairs(n_channels: int) -> list[tuple[int, int]]:
    pairs = combinations(range(n_channels), 2)
    return [(a, b) for a, b in pairs if n_channels <= _PAIRED or b == a + 1]


def box(width: float) -> NDArray:
    """Return weights that sum to 1: each sample's overlap with a box ``width`` samples wide."""
    half = max(width, 1) / 2
    radius = ceil(half - 0.5)
    overlap = np.minimum(half + 0.5 - np.abs(np.arange(-radius, radius + 1)), 1)
    return (overlap / overlap.sum()).astype(np.float32)


def tent(width: float) -> NDArray:
    """Return weights that sum to 1, and fall linearly to zero across ``width`` samples in all."""
    half = max(width / 2, 1)
    heights = half - np.abs(np.arange(1 - ceil(half), ceil(half)))
    return (heights / heights.sum()).astype(np.float32)


def averaged(
    field: Field, widths: Sequence[float], window: Callable[[float], NDArray] = box
) -> Field:
    """Average over a ``window`` that is ``widths`` samples wide along (z, y, x)."""
    weights = tuple(map(window, widths))
    start = tuple(-(len(along) // 2) for along in weights)
    return Filtered(field, weights, start, (1, 1, 1), field.shape)
