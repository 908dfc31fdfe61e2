"""Labels that minimize −log(probability) plus a contrast-sensitive cost for each border."""

from math import prod

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.context.base import Inputs
from vicinal.lattice.fields import Field, flat
from vicinal.lattice.geometry import Box, Geometry, grown, tiles, within

# SciPy takes 32-bit capacities and silently wraps larger ones. These bounds keep them below 2**25.
LARGEST_WEIGHT = 1000
_PER_NAT = 1024
_LEAST_PROBABILITY = 1e-6
_MOST_SWEEPS = 5
# A larger scene is cut in blocks that overlap. They are fixed, so the labels don't depend on tiles.
_BLOCK = 2**20
_OVERLAP = {1: 1024, 2: 48, 3: 8}


class CutCodes(Field):
    """The class codes, with −1 for no data. It may be read only in its own `tiles`."""

    def __init__(self, probabilities: Field, inputs: Inputs, weight: float) -> None:
        super().__init__(1, probabilities.shape, [probabilities, inputs.components], np.int16)
        self.geometry, self.weight = inputs.geometry, weight
        self.step = None if inputs.guide is None else inputs.guide.step

    def tiles(self) -> list[Box]:
        return tiles(self.shape, _BLOCK)

    def read(self, box: Box) -> NDArray:
        margin = (_OVERLAP[self.geometry.ndim],) * 3
        around = grown(box, margin, margin, self.shape)
        values, guide = (field.read(around) for field in self.inputs)
        valid = ~np.isnan(values[0])
        costs = -np.log(np.fmax(flat(values), _LEAST_PROBABILITY))
        pairs, likeness = neighbors(guide, valid, self.geometry, self.step)
        labels = cheapest_labels(costs, pairs, self.weight * likeness).reshape(valid.shape)
        return np.where(valid, labels, -1)[None, *within(box, around)]


def neighbors(
    guide: NDArray, valid: NDArray, geometry: Geometry, step: float | None = None
) -> tuple[NDArray, NDArray]:
    """Return the adjacent ``valid`` samples (2, n), and exp(−Δ² / 2⟨Δ²⟩) over their distance.

    ⟨Δ²⟩ is the training data's ``step``, or else this guide's.
    """
    index = np.arange(prod(valid.shape), dtype=np.int32).reshape(valid.shape)
    by_axis = [np.stack([np.delete(index, e, a).ravel() for e in (-1, 0)]) for a in geometry.axes]
    by_axis = [pairs[:, valid.ravel()[pairs].all(axis=0)] for pairs in by_axis]
    steps = np.array(geometry.aspect)[geometry.axes]
    distances = np.repeat(steps / steps.min(), [pairs.shape[1] for pairs in by_axis])
    pairs = np.concatenate(by_axis, axis=1)
    squares = sum(np.square(plane[pairs[0]] - plane[pairs[1]]) for plane in flat(guide))
    typical = step or np.sum(squares, dtype=float) / max(len(distances), 1) or 1.0
    return pairs, np.exp(squares / (-2 * typical)) / distances


def cheapest_labels(costs: NDArray, pairs: NDArray, penalties: NDArray) -> NDArray:
    """Minimize ``costs`` (n_classes, n) plus the penalty of each pair whose labels differ.

    That is exact for two classes. For more, α-expansion comes within a factor of two.
    """
    costs, penalties = (np.rint(each * _PER_NAT).astype(np.int64) for each in (costs, penalties))
    samples = np.arange(costs.shape[1])
    if len(costs) == 2:
        return _expanded(np.zeros_like(samples), 1, costs, pairs, penalties)

    def energy(labels: NDArray) -> int:
        borders = labels[pairs[0]] != labels[pairs[1]]
        return int(costs[labels, samples].sum() + penalties[borders].sum())

    labels = costs.argmin(axis=0)
    lowest, unchanged = energy(labels), 0
    for alpha in [*range(len(costs))] * _MOST_SWEEPS:
        moved = _expanded(labels, alpha, costs, pairs, penalties)
        unchanged += 1
        if (result := energy(moved)) < lowest:
            labels, lowest, unchanged = moved, result, 1
        if unchanged == len(costs):
            break
    return labels


def _expanded(
    labels: NDArray, alpha: int, costs: NDArray, pairs: NDArray, penalties: NDArray
) -> NDArray:
    """Return the cheapest labels in which each sample stays as it is or becomes ``alpha``."""
    n, (first, second) = len(labels), labels[pairs]
    neither = penalties * (first != second)
    only_first, only_second = penalties * (second != alpha), penalties * (first != alpha)
    # Twice a pair's four costs, as one edge each way and a term for each end.
    between = only_first + only_second - neither
    switching = 2 * (costs[alpha] - costs[labels, np.arange(n)]).astype(float)
    switching += np.bincount(pairs[0], only_first - only_second - neither, n)
    switching += np.bincount(pairs[1], only_second - only_first - neither, n)
    return np.where(_sink_side(switching, pairs, between), alpha, labels)


def _sink_side(bias: NDArray, pairs: NDArray, between: NDArray) -> NDArray:
    """Return the side of the minimum cut on which a sample pays its ``bias``."""
    n = len(bias)
    source, sink, samples = n, n + 1, np.arange(n)
    tails = np.concatenate([pairs[0], pairs[1], np.where(bias > 0, source, samples)])
    heads = np.concatenate([pairs[1], pairs[0], np.where(bias > 0, samples, sink)])
    capacities = np.concatenate([between, between, np.abs(bias)]).astype(np.int32)
    edges = tails.astype(np.int32), heads.astype(np.int32)
    graph = scipy.sparse.csr_array((capacities, edges), shape=(n + 2, n + 2))
    graph.eliminate_zeros()
    residual = (graph - scipy.sparse.csgraph.maximum_flow(graph, source, sink).flow) > 0
    beyond = np.ones(n + 2, bool)
    beyond[
        scipy.sparse.csgraph.breadth_first_order(residual, source, return_predecessors=False)
    ] = False
    return beyond[:n]
