"""A linear stage for sequences. It extrapolates where trees are flat, and suits sparse tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.linear import descend, margins
from vicinal.kernels.probabilities import softmax
from vicinal.labeling.stack.stage import Mapper
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.stack.tokens import Pattern, pattern_keys
from vicinal.labeling.training.lesson import Learned, Lesson, StageLearner
from vicinal.labeling.training.sampling import read_at
from vicinal.lattice.fields import Field, Given, pointwise
from vicinal.lattice.geometry import Box, Shape, extent
from vicinal.lattice.planes import CENTER, Planes, Taps, newest

_FARTHEST = 10  # standard deviations, lest one glitch outvote all other columns
_MOST_WEIGHTS = 2**22  # the rarest patterns get none
_PASSES, _FEWEST_VISITS, _MOST_VISITS = 8, 40_000, 400_000
_NEVER = -1e4  # the margin of a class that a fold lacks, which would else win far from all others
_DENSE_STEP = 0.3
_SPARSE_STEPS = (0.3, 0.1, 0.03)  # from labels that tokens decide to those that they only hint at


@saved_as("linear")
@dataclass(frozen=True, eq=False)
class LinearMapper(Mapper):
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
        taps, keys = _taps(given, self.planes), _keys(given, self.patterns)
        if taps.count != len(self.center):
            raise ValueError("a linear stage is for another number of columns")
        return pointwise(lambda *own: self.of_rows(*self.rows(*own)), [taps, keys], self.n_classes)

    def rows(self, taps: NDArray, keys: NDArray) -> tuple[NDArray, NDArray]:
        """Turn ``taps`` (n_taps, n) and ``keys`` (n_patterns, n) into what the kernels take."""
        dense = np.ones((taps.shape[1], 1 + len(taps)), np.float32)
        with np.errstate(over="ignore"):
            scores = (taps.T - self.center) / self.spread
        dense[:, 1:] = np.nan_to_num(scores).clip(-_FARTHEST, _FARTHEST)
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

    def fit(self, lesson: Lesson) -> Learned:
        sample, work = lesson.sample, lesson.work
        blank, dense, picked = self._unfitted(lesson)
        codes = sample.codes.astype(np.int64)
        weights = np.ones(len(codes)) if lesson.weights is None else lesson.weights
        importance = (weights / weights.mean()).astype(np.float32)

        def fitted(rows: NDArray, steps: NDArray) -> LinearMapper:
            visits = _visits(np.flatnonzero(rows), lesson.recipe.seed)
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
        final, *by_fold = work.map(lambda rows: fitted(rows, steps), subsets, lesson.task)
        held_out = np.zeros((blank.n_classes, len(codes)), np.float32)
        for fold, mapper in enumerate(by_fold):
            own = sample.owner == fold
            held_out[:, own] = mapper.of_rows(dense[own], picked[own])
        return Learned(final, by_fold, held_out, lesson.choices)

    def _unfitted(self, lesson: Lesson) -> tuple[LinearMapper, NDArray, NDArray]:
        """Return a mapper without weights, and the sample as its `LinearMapper.rows`."""
        inputs, n_classes = lesson.inputs, len(lesson.taught.classes)
        scenes, planes = [given.scene for given in inputs], list(newest(_offered(inputs[0])))
        taps = read_at(scenes, lesson.sample, lambda i: _taps(inputs[i], planes), lesson.work)
        keys = read_at(
            scenes, lesson.sample, lambda i: _keys(inputs[i], self.patterns), lesson.work
        )
        present = np.ma.masked_invalid(taps.astype(float))
        center, spread = present.mean(axis=1).filled(0), present.std(axis=1).filled(0)
        if maps := sum(p.n_taps for p in _offered(inputs[0]).values() if p.kind == "probability"):
            center[-maps:], spread[-maps:] = 0, 1  # so that a rare class's map stays quiet
        known, counts = np.unique(keys, return_counts=True)
        known = np.sort(known[np.argsort(-counts, kind="stable")[: _MOST_WEIGHTS // n_classes]])
        zeros = np.zeros((1 + len(taps) + len(known), n_classes), np.float32)
        spread[spread == 0] = np.inf
        mapper = LinearMapper(planes, center, spread, self.patterns, known, zeros)
        return mapper, *mapper.rows(taps, keys)

    def _steps(self, mapper: LinearMapper, picked: NDArray) -> list[NDArray]:
        """Return the step sizes to try, with the patterns of several tokens and without."""
        is_joint = np.zeros(len(mapper.weights) + 1, bool)
        is_joint[picked[:, [len(each) > 1 for each in self.patterns]]] = True
        sizes = _SPARSE_STEPS if self.patterns else _SPARSE_STEPS[:1]
        options = []
        for size, joint in product(sizes, [1, 0] if is_joint.any() else [1]):
            options.append(np.where(is_joint[:-1], size * joint, size).astype(np.float32))
            options[-1][: 1 + len(mapper.center)] = _DENSE_STEP
        return options


def _visits(rows: NDArray, seed: int) -> NDArray:
    rng, count = np.random.default_rng(seed), max(len(rows), 1)
    passes = -(-int(np.clip(_PASSES * count, _FEWEST_VISITS, _MOST_VISITS)) // count)
    return rng.permuted(np.tile(rows, (passes, 1)), axis=1).ravel()


def _offered(given: StageInput) -> dict[str, Planes]:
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
    offered = _offered(given)
    layout = [offered[key] for key in keys]
    make = partial(Taps, layout, np.arange(sum(planes.n_taps for planes in layout)))
    taps = given.work.once((_Tapped, given.shared, given.zoom, *keys), make) if keys else None
    return _Tapped(layout, taps, given.scene.shape)


def _keys(given: StageInput, patterns: Sequence[Pattern]) -> Field:
    levels = given.scene.view(given.work).levels
    return pattern_keys(levels or Given(np.empty((0, *given.scene.shape), np.int32)), patterns)


class _Tapped(Field):
    """Every tap of a ``layout``, as a plane."""

    def __init__(self, layout: Sequence[Planes], taps: Taps | None, shape: Shape) -> None:
        super().__init__(sum(p.n_taps for p in layout), shape, [p.field for p in layout])
        self.layout, self.taps = layout, taps

    def read(self, box: Box) -> NDArray:
        if self.taps is None:
            return np.empty((0, *extent(box)), np.float32)
        tile = self.taps.read(self.layout, self.shape, box)
        return tile.at(np.argwhere(np.ones(tile.shape, bool))).reshape(-1, *tile.shape)
