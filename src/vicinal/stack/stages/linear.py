"""A linear stage for sequences. It extrapolates where trees are flat, and suits sparse tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.pointwise import softmax
from vicinal.kernels.sequences import descend, margins
from vicinal.lattice.fields import ArrayField, Field, Local, Pointwise
from vicinal.lattice.geometry import Box, Shape, extent
from vicinal.lattice.planes import CENTER, Planes, Taps, count_taps
from vicinal.stack.stage import StageInput, StageModel
from vicinal.stack.training import StageData, StageFit, StageLearner

Pattern = Sequence[Sequence[int]]  # pairs of a categorical column and an offset in rows

_FARTHEST_OFFSET = 64
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LARGEST_SCORE = 10  # standard deviations, lest one glitch outvote all other columns
_MOST_WEIGHTS = 2**22  # the rarest patterns get none
_PASSES, _FEWEST_VISITS, _MOST_VISITS = 8, 40_000, 400_000
_NEVER = -1e4  # the margin of a class that a fold lacks, which would else win far from all others
_DENSE_STEP = 0.3
_SPARSE_STEPS = (0.3, 0.1, 0.03)  # from labels that tokens decide to those that they only hint at


@saved_as("linear")
@dataclass(frozen=True, eq=False)
class LinearModel(StageModel):
    """A softmax of the ``planes``, less ``center`` and over ``spread``, and of some ``patterns``.

    ``weights`` (n, n_classes) has rows for a constant, each tap, and each of the sorted ``keys``.
    """

    planes: list[str]
    center: NDArray
    spread: NDArray
    patterns: list[Pattern]
    keys: NDArray
    weights: NDArray

    def __post_init__(self) -> None:
        if not (
            self.center.shape == self.spread.shape == (len(self.center),)
            and (self.keys.dtype, self.keys.ndim) == (np.uint64, 1)
            and (self.weights.dtype, self.weights.ndim) == (np.float32, 2)
            and len(self.weights) == 1 + len(self.center) + len(self.keys)
        ):
            raise ValueError("a linear stage's weights are inconsistent")

    @property
    def n_classes(self) -> int:
        return self.weights.shape[1]

    @property
    def starts_threads(self) -> bool:
        return False

    def probabilities(self, given: StageInput) -> Field:
        taps, keys = _taps(given, self.planes), _pattern_keys(given, self.patterns)
        if taps.count != len(self.center):
            raise ValueError("a linear stage is for another number of columns")
        return Pointwise(lambda *own: self.of_rows(*self.rows(*own)), [taps, keys], self.n_classes)

    def rows(self, taps: NDArray, keys: NDArray) -> tuple[NDArray, NDArray]:
        """Turn ``taps`` (n_taps, n) and ``keys`` (n_patterns, n) into what the kernels take."""
        dense = np.ones((taps.shape[1], 1 + len(taps)), np.float32)
        with np.errstate(over="ignore"):
            scores = (taps.T - self.center) / self.spread
        dense[:, 1:] = np.nan_to_num(scores).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        places = np.searchsorted(self.keys, keys.T)
        known = self.keys.take(places, mode="clip") == keys.T if len(self.keys) else False
        return dense, np.ascontiguousarray(np.where(known, places + dense.shape[1], -1))

    def of_rows(self, dense: NDArray, picked: NDArray) -> NDArray:
        return softmax(np.ascontiguousarray(margins(self.weights, dense, picked).T))


class LinearLearner(StageLearner):
    """Learns from a row's own numbers, the class maps about it, and the ``patterns``."""

    name = "linear"
    favors_rare = favors_mistakes = True

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = list(patterns)

    def fit(self, data: StageData) -> StageFit:
        sample, work = data.sample, data.work
        blank, dense, picked = self._unfitted(data)
        codes = sample.codes.astype(np.int64)
        weights = np.ones(len(codes)) if data.weights is None else data.weights
        importance = (weights / weights.mean()).astype(np.float32)

        def fitted(rows: NDArray, steps: NDArray) -> LinearModel:
            visits = _visits(np.flatnonzero(rows), data.training.seed)
            found = descend(dense, picked, codes, importance, visits, steps, blank.n_classes)
            is_unseen = np.bincount(codes[rows], minlength=blank.n_classes) == 0
            found[:, is_unseen], found[0, is_unseen] = 0, _NEVER
            return replace(blank, weights=found)

        def error(steps: NDArray) -> float:
            held = sample.owner % 3 == sample.owner[0] % 3
            rows = sample.trainable[np.unique(sample.owner[held])].all(axis=0)
            found = fitted(rows, steps).of_rows(dense[held], picked[held])
            found[codes[held], np.arange(held.sum())] -= 1
            return float(np.square(found).sum(axis=0) @ importance[held])

        options = self._steps(blank, picked)
        steps = options[int(np.argmin(work.map(error, options))) if len(options) > 1 else 0]
        subsets = [np.ones(len(codes), bool), *sample.trainable]
        final, *by_fold = work.map(lambda rows: fitted(rows, steps), subsets, data.task)
        held_out = np.zeros((blank.n_classes, len(codes)), np.float32)
        for fold, model in enumerate(by_fold):
            own = sample.owner == fold
            held_out[:, own] = model.of_rows(dense[own], picked[own])
        return StageFit(final, by_fold, held_out, data.choices)

    def _unfitted(self, data: StageData) -> tuple[LinearModel, NDArray, NDArray]:
        """Return a model without weights, and the sample as its `LinearModel.rows`."""
        inputs, n_classes = data.inputs, len(data.taught.classes)
        planes = list(_input_planes(inputs[0]))
        taps = data.read(lambda index: _taps(inputs[index], planes))
        keys = data.read(lambda index: _pattern_keys(inputs[index], self.patterns))
        present = np.ma.masked_invalid(taps.astype(float))
        center, spread = present.mean(axis=1).filled(0), present.std(axis=1).filled(0)
        if maps := count_taps(
            p for p in _input_planes(inputs[0]).values() if p.kind == "probability"
        ):
            center[-maps:], spread[-maps:] = 0, 1  # so that a rare class's map stays quiet
        known, counts = np.unique(keys, return_counts=True)
        known = np.sort(known[np.argsort(-counts, kind="stable")[: _MOST_WEIGHTS // n_classes]])
        zeros = np.zeros((1 + len(taps) + len(known), n_classes), np.float32)
        spread[spread == 0] = np.inf
        model = LinearModel(planes, center, spread, self.patterns, known, zeros)
        return model, *model.rows(taps, keys)

    def _steps(self, model: LinearModel, picked: NDArray) -> list[NDArray]:
        """Return the step sizes to try, with the patterns of several tokens and without."""
        is_joint = np.zeros(len(model.weights) + 1, bool)
        is_joint[picked[:, [len(each) > 1 for each in self.patterns]]] = True
        sizes = _SPARSE_STEPS if self.patterns else _SPARSE_STEPS[:1]
        options = []
        for size, joint in product(sizes, [1, 0] if is_joint.any() else [1]):
            options.append(np.where(is_joint[:-1], size * joint, size).astype(np.float32))
            options[-1][: 1 + len(model.center)] = _DENSE_STEP
        return options


def _visits(rows: NDArray, seed: int) -> NDArray:
    rng, count = np.random.default_rng(seed), max(len(rows), 1)
    passes = -(-int(np.clip(_PASSES * count, _FEWEST_VISITS, _MOST_VISITS)) // count)
    return rng.permuted(np.tile(rows, (passes, 1)), axis=1).ravel()


def _input_planes(given: StageInput) -> dict[str, Planes]:
    """Return the row's own numbers, and each class map at the row or else at all of its taps."""
    own = {
        key: planes
        for key, planes in given.scene.view(given.work).keyed.items()
        if planes.kind == "column" and not (planes.recoded or planes.trial)
    }
    return own | {
        key: planes if planes.offsets.any(axis=1).all() else replace(planes, offsets=CENTER)
        for key, planes in given.context_planes().items()
        if planes.kind == "probability"
    }


def _taps(given: StageInput, keys: Sequence[str]) -> Field:
    offered = _input_planes(given)
    layout = [offered[key] for key in keys]
    make = partial(Taps, layout)
    taps = given.work.once((_Tapped, given.shared, given.zoom, *keys), make) if keys else None
    return _Tapped(layout, taps, given.scene.shape)


def _pattern_keys(given: StageInput, patterns: Sequence[Pattern]) -> Field:
    """Return a plane for each pattern, of hashes of its number and of the categories in it."""
    scene = given.scene
    levels = scene.view(given.work).levels or ArrayField(np.empty((0, *scene.shape), np.int32))
    pairs = [pair for pattern in patterns for pair in pattern]
    if any(column not in range(levels.count) or abs(by) > _FARTHEST_OFFSET for column, by in pairs):
        raise ValueError("its patterns are inconsistent")
    reach = max((abs(by) for _, by in pairs), default=0)
    keys = partial(_hashes, patterns, reach)
    return Local(keys, [levels], len(patterns), (0, 0, reach), np.uint64)


def _hashes(patterns: Sequence[Pattern], reach: int, levels: NDArray) -> NDArray:
    n = levels.shape[-1]
    padded = np.zeros((len(levels), n + 2 * reach), np.uint64)  # zero lies past the edge
    padded[:, reach : reach + n] = levels[:, 0, 0] + 1
    keys = np.repeat(np.arange(1, len(patterns) + 1, dtype=np.uint64)[:, None], n, axis=1)
    for key, pattern in zip(keys, patterns, strict=True):
        for column, by in pattern:
            key *= _MIXER
            key += padded[column, reach + by : reach + by + n]
    return keys[:, None, None]


class _Tapped(Field):
    """Every tap of a ``layout``, as a plane."""

    def __init__(self, layout: Sequence[Planes], taps: Taps | None, shape: Shape) -> None:
        super().__init__(count_taps(layout), shape, [p.field for p in layout])
        self.layout, self.taps = layout, taps

    def read(self, box: Box) -> NDArray:
        if self.taps is None:
            return np.empty((0, *extent(box)), np.float32)
        tile = self.taps.read(self.layout, self.shape, box)
        return tile.at(np.argwhere(np.ones(tile.shape, bool))).reshape(-1, *tile.shape)
