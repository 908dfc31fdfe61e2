"""Measuring an image's intensities, in ways that neither outliers nor coverage upset."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.fields import Field
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import Workspace

CLARITY_OF_NOISE = 3  # the contrast that pure noise stays below, in steps between neighbors
_SAMPLES = 2**15
_SHARES = np.array([0.0005, 0.005, 0.05, 0.5, 0.95, 0.995, 0.9995])
_MOST_STEPS = 30
_NOISE_BINS = 16
_FEWEST_IN_A_BIN = 64


@dataclass(frozen=True)
class Levels:
    """One channel's ``median``, its ``darkest`` and ``brightest`` values, and its ``noise``.

    Each of ``splits`` (n, 2) holds the levels of a dark and a bright part. They stay put however
    much of the image either part covers. There may be several, such as background and nuclei, or
    all that and a speck. The first divides the values at about their mean, unless that would
    only halve the background's noise.
    """

    median: float
    darkest: float
    brightest: float
    noise: float
    splits: NDArray

    @classmethod
    def of(cls, values: NDArray, neighbors: NDArray) -> Self | None:
        """Measure samples (n,) and the ones next to them. Return None if they are all NaN."""
        ordered = np.sort(values[~np.isnan(values)]).astype(np.float64)
        if not len(ordered):
            return None
        quantiles = ordered[(_SHARES * len(ordered)).astype(int)]
        starts = [ordered.clip(*quantiles[[1, -2]]).mean(), *(quantiles[:-1] + quantiles[1:]) / 2]
        splits = dict.fromkeys(_split(ordered, start) for start in starts)
        found = [split for split in splits if split[0] < split[1]] or [(ordered[0], ordered[-1])]
        noise = _noise(values, neighbors)
        if np.ptp(found[0]) < CLARITY_OF_NOISE * noise:
            found.sort(key=lambda split: -_explained(ordered, split))
        darkest, median, brightest = quantiles[[0, 3, -1]].tolist()
        return cls(median, darkest, brightest, noise, np.array(found))

    def split(self, clarity: float = 0) -> tuple[float, float]:
        """Return the first split, or the one whose contrast is nearest ``clarity`` noises."""
        best = 0
        if clarity and self.noise:
            contrasts = np.maximum(self.splits[:, 1] - self.splits[:, 0], 1e-30)
            best = int(np.abs(np.log(contrasts / (clarity * self.noise))).argmin())
        dark, bright = self.splits[best].tolist()
        return dark, bright


def measure(channels: Field, is_color: bool, work: Workspace) -> list[Levels | None]:
    """Return the levels of each channel or, for color, just those of the brightest."""
    values = sampled(channels, work, _SAMPLES, paired=True).reshape(2, channels.count, -1)
    if is_color:
        values = values.max(axis=1, keepdims=True)
    return [Levels.of(*pair) for pair in zip(*values, strict=True)]


def _split(ordered: NDArray, threshold: float) -> tuple[float, float]:
    """Move a threshold until it lies midway between its two sides' medians. Return their levels."""
    n, last = len(ordered), -1
    for _ in range(_MOST_STEPS):
        below = int(ordered.searchsorted(threshold, "right"))
        if below == last:
            break
        dark, bright = ordered[below // 2], ordered[min((below + n) // 2, n - 1)]
        threshold, last = (dark + bright) / 2, below
    # A small part is half edges, so its level is the outer quartile, once outliers are left out.
    first = int(ordered.searchsorted(2 * dark - bright))
    stop = int(ordered.searchsorted(2 * bright - dark, "right"))
    return ordered[(3 * first + last) // 4], ordered[min((last + 3 * stop) // 4, stop - 1)]


def _explained(ordered: NDArray, split: tuple[float, float]) -> float:
    """Return the variance between a split's two parts."""
    dark = ordered.searchsorted(np.mean(split)) / len(ordered)
    return float(dark * (1 - dark) * np.ptp(split) ** 2)


def _noise(values: NDArray, neighbors: NDArray) -> float:
    """Return the usual step between neighbors, at the intensity where that is smallest.

    That is the background's, even in a crowded image. Flat areas, such as padding, don't count.
    """
    steps = np.abs(values - neighbors)
    moving = steps > 0
    steps = steps[moving][(values + neighbors)[moving].argsort()]
    if not len(steps):
        return 0
    count = min(max(len(steps) // _FEWEST_IN_A_BIN, 1), _NOISE_BINS)
    bins = steps[: len(steps) // count * count].reshape(count, -1)
    return float(bins.mean(axis=1, dtype=np.float64).min())
