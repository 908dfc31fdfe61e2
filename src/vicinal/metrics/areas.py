"""Areas and accuracies with their errors, from a sample that is stratified by a map's classes.

The estimators are those of Olofsson et al. (2014), Good practices for estimating area and assessing
accuracy of land change, Remote Sensing of Environment 148, equations 1 to 11.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Z = 1.96


class Estimate(NamedTuple):
    """A ``value`` and its standard ``error``."""

    value: NDArray
    error: NDArray

    def interval(self, most: float) -> tuple[NDArray, NDArray]:
        """Return the ends of the 95 % interval, within 0 and ``most``."""
        low, high = np.clip([self.value - _Z * self.error, self.value + _Z * self.error], 0, most)
        return low, high


class MapEstimates(NamedTuple):
    """Each class's true ``areas`` and its user's and producer's accuracy, and the whole map's."""

    areas: Estimate
    users: Estimate
    producers: Estimate
    overall: Estimate


def stratified_estimates(counts: ArrayLike, mapped: ArrayLike) -> MapEstimates:
    """Estimate from the sample's ``counts`` (n, n), with a row for each class of the map.

    The columns are the true classes, and ``mapped`` (n,) are the classes' areas on the map. Each
    class that has any area needs points. An accuracy of a class that never occurs is NaN.
    """
    counts, mapped = np.asarray(counts, float), np.asarray(mapped, float)
    n_points, total = counts.sum(axis=1, keepdims=True), mapped.sum()
    shares = counts / n_points.clip(1)
    # What each class of the map adds to each true class's area, and to that estimate's variance.
    parts = mapped[:, None] * shares
    variances = mapped[:, None] ** 2 * shares * (1 - shares) / (n_points - 1).clip(1)
    areas, right, own = parts.sum(axis=0), parts.diagonal(), variances.diagonal()
    others = (variances.sum(axis=0) - own).clip(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        producers = right / areas
        spread = np.sqrt((1 - producers) ** 2 * own + producers**2 * others)
        return MapEstimates(
            Estimate(areas, np.sqrt(own + others)),
            Estimate(right / mapped, np.sqrt(own) / mapped),
            Estimate(producers, spread / areas),
            Estimate(right.sum() / total, np.sqrt(own.sum()) / total),
        )
