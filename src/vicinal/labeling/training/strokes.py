"""What can be told from painted pixels alone: which features they need, and which are corrections.

Strokes are few, so their out-of-fold errors are noisy. Errors are compared stroke by stroke, and of
two choices that are level, the one that depends on less is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.labeling.stack.scene import Scene
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.training.exposure import channels_of
from vicinal.labeling.training.lesson import Lesson
from vicinal.labeling.training.sampling import gather
from vicinal.lattice.planes import Planes
from vicinal.learners.extra_trees import ExtraTrees
from vicinal.learners.fitted import Fitted
from vicinal.learners.forest import Forest

QUICK_TREES = 8
_NEAR = 2.9  # painted pixels of one class that are this near belong to one stroke
_REACHES = (0, 2, np.inf)
_FLAWLESS = 0.02  # of the painted pixels are wrong
# A difference of this many standard errors takes about three strokes.
_LEVEL = 1.5
_BESIDE = 4  # how far from a stroke its surroundings are looked at
# The share of a stroke's surroundings that is of other classes, if it runs close to them, and if
# its class is a line.
_CLOSE, _THIN = 0.1, 0.6
_CONTRADICTED = 0.15  # of a correction's pixels
_MOST_CORRECTIONS = 0.6  # of a class's pixels
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Pixels:
    """Examples: byte ``columns`` (n_columns, n), with their class ``codes`` and ``weights``."""

    columns: NDArray
    codes: NDArray
    weights: NDArray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, picked: NDArray) -> Self:
        picked = np.flatnonzero(picked) if picked.dtype == bool else picked
        columns = self.columns.take(picked, axis=1)
        return type(self)(columns, self.codes[picked], self.weights[picked])

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.concatenate(pair, axis=-1) for pair in pairs))

    def forest(self, trees: ExtraTrees, offered: NDArray, n_classes: int) -> Fitted:
        """Fit to the columns, each as many times as ``offered`` says."""
        seen = np.bincount(self.codes, minlength=n_classes) > 0
        if seen.sum() == 1:
            return Fitted(Forest.constant(1, boosted=False), seen)
        codes = (np.cumsum(seen) - 1)[self.codes]
        picked = np.repeat(np.arange(len(offered)), offered)
        return Fitted(trees.grown(self.columns, picked, codes, self.weights), seen)

    def probabilities(self, forest: Fitted) -> NDArray:
        return forest.probabilities_of(self.columns, np.arange(len(self)))

    def are_wrong(self, forest: Fitted) -> NDArray:
        return self.probabilities(forest).argmax(axis=0) != self.codes


def is_level(errors: NDArray, best: NDArray) -> bool:
    """Compare two of `Strokes.errors`."""
    more = errors - best
    return bool(more.sum() <= _LEVEL * more.std() * np.sqrt(len(more)) + _FLAWLESS / 10)


class Strokes:
    """The lesson's painted ``pixels``, whose ``columns`` count through the taps of ``layout``.

    Attributes
    ----------
    plain
        Flags the columns that a forest can use without having seen other exposures.
    is_correction
        Flags the pixels of strokes that go against the others in a narrow place, such as those on
        the background between two touching nuclei.
    thin
        The classes that are lines.
    """

    def __init__(
        self,
        lesson: Lesson,
        layout: list[Planes],
        layout_of: Callable[[StageInput], list[Planes]],
        columns: NDArray,
        seed: int,
    ) -> None:
        self.lesson, self.seed, sample = lesson, seed, lesson.sample
        weights = np.ones(len(sample.codes)) if lesson.weights is None else lesson.weights
        self.pixels = Pixels(columns, sample.codes, weights)
        self.n_classes = len(lesson.taught.classes)

        taps = [planes.n_taps for planes in layout]
        self.n_channels = lesson.inputs[0].channels.count
        self.channel = channels_of(layout, self.n_channels)
        self.reach = np.repeat([planes.reach for planes in layout], taps)
        self.is_ratio = np.repeat([planes.brightens == "ratio" for planes in layout], taps)
        self.plain = ~np.repeat([planes.is_relative for planes in layout], taps)

        sizes = [sum(map(len, pieces)) for pieces in sample.pieces]
        self.scene = np.repeat([holdout.scene for holdout in lesson.holdouts], sizes)
        points = np.vstack([piece for pieces in sample.pieces for piece in pieces])
        self._near = _neighbors(np.column_stack([points, 9 * self.scene, 9.0 * sample.codes]))
        self._stroke = scipy.sparse.csgraph.connected_components(self._near, directed=False)[1]

        beside = replace(self.pixels, columns=_taps_beside(lesson, layout_of, seed))
        self.is_correction = np.zeros(len(self.pixels), bool)
        self._find_corrections(beside)
        is_beside_others = beside.are_wrong(
            self.forest(self.pixels[~self.is_correction], self.plain)
        )
        self.thin = tuple(np.flatnonzero(self._share_by_class(is_beside_others) > _THIN).tolist())

    def forest(self, pixels: Pixels, offered: NDArray, trees: int = QUICK_TREES) -> Fitted:
        return pixels.forest(ExtraTrees(self.seed, trees), offered, self.n_classes)

    def errors(self, offered: NDArray, vary: Callable[[Pixels], Pixels] | None = None) -> NDArray:
        """Return each stroke's part of the out-of-fold error, leaving out the corrections.

        Neighbors pool their answers, as they will in the smoothing. The folds learn from what
        ``vary`` makes of their pixels.
        """
        is_wrong = self._are_wrong(self._near @ self._held_out(offered, vary))
        return np.bincount(self._stroke, is_wrong) / len(is_wrong)

    def strays(self, offered: NDArray) -> NDArray:
        """Flag the pixels that look like another class, where strokes as a whole are clear.

        Such is the shore in the corners of a lake's polygon.
        """
        held_out = self._held_out(offered)
        with_neighbors = self._are_wrong(self._near @ held_out)
        return self._are_wrong(held_out) & ~with_neighbors & (with_neighbors.mean() <= _FLAWLESS)

    def _are_wrong(self, probabilities: NDArray) -> NDArray:
        return (probabilities.argmax(axis=1) != self.pixels.codes) & ~self.is_correction

    def _held_out(
        self, offered: NDArray, vary: Callable[[Pixels], Pixels] | None = None
    ) -> NDArray:
        """Return each pixel's probabilities (n, n_classes), by the fold that didn't see it."""
        sample = self.lesson.sample
        held_out = np.zeros((len(self.pixels), self.n_classes), np.float32)

        def of_fold(fold: int) -> None:
            taught, own = (
                self.pixels[sample.trainable[fold] & ~self.is_correction],
                sample.owner == fold,
            )
            if len(taught) and own.any():
                forest = self.forest(vary(taught) if vary else taught, offered)
                held_out[own] = self.pixels[own].probabilities(forest).T

        self.lesson.work.map(of_fold, range(self.lesson.n_folds))
        return held_out

    def needed_columns(self, is_spectral: bool) -> tuple[NDArray, NDArray]:
        """Flag the columns of the shortest reach that will do, and all of the needed channels.

        A pixel's gray or color says less than its spectrum does, and folds of a few strokes often
        miss that. So unless the image ``is_spectral``, a short reach must be nearly flawless.
        """
        options = [self.plain & (self.reach <= each) for each in _REACHES]
        found = [self.errors(each) for each in options]
        best = min(found, key=np.sum)
        most = np.inf if is_spectral else np.clip(0.75 * found[-1].sum(), _FLAWLESS, 2 * _FLAWLESS)
        will_do = [is_level(each, best) and each.sum() <= most for each in found]
        choice = will_do.index(True) if any(will_do) else -1
        columns, errors = options[choice], found[choice]
        if is_spectral and errors.sum() <= _FLAWLESS:
            # Another stain may move in a treated well, so it shouldn't count where one is enough.
            alone = (self.channel == self._clearest_channel()) & ~self.is_ratio
            if self.errors(columns & alone).sum() <= errors.sum():
                return columns & alone, alone
        return columns, np.ones_like(columns)

    def _clearest_channel(self) -> int:
        """Return the channel of whose variance the classes explain the most."""
        values, codes = self.pixels.columns[: self.n_channels].astype(float), self.pixels.codes
        means = np.array([self._share_by_class(each)[codes] for each in values])
        return int((means.var(axis=1) / (values.var(axis=1) + 1)).argmax())

    def _find_corrections(self, beside: Pixels) -> None:
        """Flag the strokes that run close to another class, and that the rest would label wrongly.

        They shrink that class, so leaving out some brings others to light.
        """
        pixels, found = self.pixels, self.is_correction
        for _ in range(_ROUNDS):
            is_beside_others = beside.are_wrong(self.forest(pixels[~found], self.plain))
            is_close = self._share_by_stroke(is_beside_others) > _CLOSE
            is_close &= (self._share_by_class(is_close) < _MOST_CORRECTIONS)[pixels.codes]
            is_wrong = pixels.are_wrong(self.forest(pixels[~is_close], self.plain))
            last, found = found, is_close & (self._share_by_stroke(is_wrong) > _CONTRADICTED)
            if (found == last).all():
                break
        if not found.any():
            return
        # On hard data, any stroke may go against the others. Corrections explain most errors.
        before, self.is_correction = self.errors(self.plain).sum(), found
        if self.errors(self.plain).sum() > min(before / 2, max(before / 5, _FLAWLESS)):
            self.is_correction = np.zeros_like(found)

    def _share_by_stroke(self, flags: NDArray) -> NDArray:
        """Return, for each pixel, the share of its stroke that is flagged."""
        return (np.bincount(self._stroke, flags) / np.bincount(self._stroke))[self._stroke]

    def _share_by_class(self, flags: NDArray) -> NDArray:
        return np.bincount(self.pixels.codes, flags) / np.maximum(np.bincount(self.pixels.codes), 1)


def _neighbors(points: NDArray) -> "scipy.sparse.csr_array":
    """Return a matrix with a 1 for each pair of ``points`` (n, k) that are near, or the same."""
    tree = scipy.spatial.KDTree(points)
    pairs = tree.sparse_distance_matrix(tree, _NEAR, output_type="ndarray")
    return scipy.sparse.csr_array((np.ones(len(pairs), np.float32), (pairs["i"], pairs["j"])))


def _taps_beside(
    lesson: Lesson, layout_of: Callable[[StageInput], list[Planes]], seed: int
) -> NDArray:
    """Return the taps a few steps away from each painted pixel, in a random direction."""
    rng, scenes = np.random.default_rng(seed), [given.scene for given in lesson.inputs]

    def moved(points: NDArray, scene: Scene) -> NDArray:
        steps = rng.normal(size=points.shape) * scene.geometry.samples(1)
        steps *= _BESIDE / np.linalg.norm(steps * scene.geometry.aspect, axis=1, keepdims=True)
        return (points + np.rint(steps).astype(int)).clip(0, np.subtract(scene.shape, 1))

    pairs = zip(lesson.sample.pieces, scenes, strict=True)
    sample = replace(lesson.sample, pieces=[[moved(p, s) for p in pieces] for pieces, s in pairs])
    return gather(scenes, sample, lambda index: layout_of(lesson.inputs[index]), lesson.work, "")
