"""The stage for strokes and polygons, which takes care not to learn what they share by accident.

1. Folds choose how far around a pixel the features must look, and whether one channel is enough.
2. A first forest learns from the strokes, without those that only correct a detail.
3. It labels the painted images, and its sure pixels join the strokes as examples.
4. The final forest learns from both, under the widest change of exposure that costs little.

Where a pixel's spectrum tells its class, there are no surroundings to mislead, and the final forest
learns from the strokes alone.

Strokes are few, so their out-of-fold errors are noisy. Errors are compared stroke by stroke, and a
tie goes to the choice that depends on less.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.lattice.planes import Exposure, Planes, per_tap
from vicinal.learners.ensembles import ExtraTrees
from vicinal.learners.forest import Forest
from vicinal.learners.learner import FittedClassifier
from vicinal.stack.augmentation import at_random_exposures, channels_of, crowded
from vicinal.stack.scene import Scene
from vicinal.stack.stages.self_training import (
    Patch,
    Refinement,
    first_that_keeps_strokes,
    patches_of,
    sure_pixels,
)
from vicinal.stack.stages.taps import TapTable
from vicinal.stack.training import StageData, StageFit, StageLearner

QUICK_TREES = 8
_NEAR = 2.9  # painted pixels of one class that are this near belong to one stroke
_REACHES = (0, 2, np.inf)
_FLAWLESS = 0.02  # of the painted pixels are wrong
# A difference of this many standard errors takes about three strokes.
_TIE = 1.5
_BESIDE = 4  # how far from a stroke its surroundings are looked at
# The share of a stroke's surroundings that is of other classes, if it runs close to them, and if
# its class is a line.
_CLOSE, _THIN = 0.1, 0.6
_CONTRADICTED = 0.15  # of a correction's pixels
_MOST_CORRECTIONS = 0.6  # of a class's pixels
_ROUNDS = 3
_TREES, _ROWS, _SURE_PIXELS = 24, 30_000, 8000
_FOLD_SHARE = 3  # a fold gets this many times fewer rows
_SURE_WEIGHT = 2  # of all sure pixels, against all painted ones
_CORRECTION_WEIGHT, _STRAY_WEIGHT = 0.25, 0.01
_OVERRULED = 0.85  # the probability at which a forest that knows the corrections prevails
_SAY_OF_RELATIVE = 4  # trees pick columns at random, and get those that ignore exposure this often
_FINE = 1  # the reach of filters that only steady a noisy pixel
_UNCHANGED_SHARE = 0.3
_CROWDED_SHARE, _CROWDED_GAIN = 0.3, 1.3
# How much of its probability a class may lose to the mildest exposure, to one with an offset, and
# to a wide gain alone. Such a gain is worth less, since the mildest bears part of it.
_MILD_LOSS, _OFFSET_LOSS, _GAIN_LOSS = 0.2, 0.12, 0.04


@dataclass(frozen=True, eq=False)
class PixelExamples:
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

    def forest(self, trees: ExtraTrees, offered: NDArray, n_classes: int) -> FittedClassifier:
        """Fit to the columns, each as many times as ``offered`` says."""
        seen = np.bincount(self.codes, minlength=n_classes) > 0
        if seen.sum() == 1:
            return FittedClassifier(Forest.constant(1, boosted=False), seen)
        codes = (np.cumsum(seen) - 1)[self.codes]
        picked = np.repeat(np.arange(len(offered)), offered)
        return FittedClassifier(trees.grown(self.columns, picked, codes, self.weights), seen)

    def probabilities(self, forest: FittedClassifier) -> NDArray:
        return forest.probabilities_of(self.columns, np.arange(len(self)))

    def are_wrong(self, forest: FittedClassifier) -> NDArray:
        return self.probabilities(forest).argmax(axis=0) != self.codes


def is_tied(errors: NDArray, best: NDArray) -> bool:
    """Tell whether `Strokes.errors` exceed the ``best`` ones by no more than noise."""
    more = errors - best
    return bool(more.sum() <= _TIE * more.std() * np.sqrt(len(more)) + _FLAWLESS / 10)


class Strokes:
    """The data's painted ``pixels``, whose ``columns`` count through the taps of ``layout``.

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

    def __init__(self, table: TapTable, seed: int) -> None:
        data, layout, sample = table.data, table.layout, table.data.sample
        self.data, self.seed = data, seed
        weights = np.ones(len(sample.codes)) if data.weights is None else data.weights
        self.pixels = PixelExamples(table.columns, sample.codes, weights)
        self.n_classes = len(data.taught.classes)

        self.n_channels = data.inputs[0].channels.count
        self.channel = channels_of(layout, self.n_channels)
        self.reach = per_tap(layout, lambda planes: planes.reach)
        self.is_ratio = per_tap(layout, lambda planes: planes.brightens == "ratio")
        self.plain = ~per_tap(layout, lambda planes: planes.is_relative)

        sizes = [sum(map(len, pieces)) for pieces in sample.pieces]
        self.scene = np.repeat([holdout.scene for holdout in data.holdouts], sizes)
        points = np.vstack([piece for pieces in sample.pieces for piece in pieces])
        self._near = _neighbors(np.column_stack([points, 9 * self.scene, 9.0 * sample.codes]))
        self._stroke = scipy.sparse.csgraph.connected_components(self._near, directed=False)[1]

        beside = replace(self.pixels, columns=_taps_beside(table, seed))
        self.is_correction = np.zeros(len(self.pixels), bool)
        self._find_corrections(beside)
        is_beside_others = beside.are_wrong(
            self.forest(self.pixels[~self.is_correction], self.plain)
        )
        self.thin = tuple(np.flatnonzero(self._share_by_class(is_beside_others) > _THIN).tolist())

    def forest(
        self, pixels: PixelExamples, offered: NDArray, trees: int = QUICK_TREES
    ) -> FittedClassifier:
        return pixels.forest(ExtraTrees(self.seed, trees), offered, self.n_classes)

    def errors(
        self, offered: NDArray, vary: Callable[[PixelExamples], PixelExamples] | None = None
    ) -> NDArray:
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
        self, offered: NDArray, vary: Callable[[PixelExamples], PixelExamples] | None = None
    ) -> NDArray:
        """Return each pixel's probabilities (n, n_classes), by the fold that didn't see it."""
        sample = self.data.sample
        held_out = np.zeros((len(self.pixels), self.n_classes), np.float32)

        def of_fold(fold: int) -> None:
            taught = self.pixels[sample.trainable[fold] & ~self.is_correction]
            own = sample.owner == fold
            if len(taught) and own.any():
                forest = self.forest(vary(taught) if vary else taught, offered)
                held_out[own] = self.pixels[own].probabilities(forest).T

        self.data.work.map(of_fold, range(self.data.n_folds))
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
        will_do = [is_tied(each, best) and each.sum() <= most for each in found]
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

    def _find_corrections(self, beside: PixelExamples) -> None:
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


def _taps_beside(table: TapTable, seed: int) -> NDArray:
    """Return the taps a few steps away from each painted pixel, in a random direction."""
    rng, data = np.random.default_rng(seed), table.data

    def moved(points: NDArray, scene: Scene) -> NDArray:
        steps = rng.normal(size=points.shape) * scene.geometry.samples(1)
        steps *= _BESIDE / np.linalg.norm(steps * scene.geometry.aspect, axis=1, keepdims=True)
        return (points + np.rint(steps).astype(int)).clip(0, np.subtract(scene.shape, 1))

    pairs = zip(data.sample.pieces, data.scenes, strict=True)
    sample = replace(data.sample, pieces=[[moved(p, s) for p in pieces] for pieces, s in pairs])
    return table.gather(data.inputs, sample)


@dataclass(eq=False)
class StrokeLearner(StageLearner):
    """Extra trees that bear one of ``exposures``, which come widest first.

    The first forest's answer gets the first of ``refinements`` that suits the strokes. With
    ``on_trial``, folds choose among the features. ``is_spectral`` says that the channels are bands
    or stains, and not a color or a single gray.
    """

    seed: int
    exposures: Sequence[Exposure]
    refinements: Sequence[Refinement]
    on_trial: bool
    is_spectral: bool

    name = ExtraTrees.name
    reads_bytes = favors_rare = True

    def fit(self, data: StageData) -> StageFit:
        table = TapTable(data, as_bytes=True)
        strokes = Strokes(table, self.seed)
        fit = _Forests(self, strokes, table.layout, patches_of(table))
        forests = data.work.map(fit.forest, [None, *range(data.n_folds)], data.task)
        choices = replace(
            data.choices,
            exposure=fit.exposure,
            thin=strokes.thin,
            needs_smoothing=not fit.is_self_trained,
        )
        return table.stage_fit(forests, choices)


class _Forests:
    """Makes the choices with all strokes. Then it gives the final `forest`, and each fold's."""

    def __init__(
        self, learner: StrokeLearner, strokes: Strokes, layout: list[Planes], patches: list[Patch]
    ) -> None:
        self.strokes, self.layout, self.patches = strokes, layout, patches
        self.seed, self.work = learner.seed, strokes.data.work
        self.first_columns = self.columns = np.ones_like(strokes.plain)
        if learner.on_trial:
            self.first_columns, self.columns = strokes.needed_columns(learner.is_spectral)
        factors = np.where(strokes.is_correction, _CORRECTION_WEIGHT, 1)
        if not strokes.reach[self.first_columns].any():
            factors[strokes.strays(self.first_columns)] = _STRAY_WEIGHT
        self.painted = replace(strokes.pixels, weights=strokes.pixels.weights * factors)

        first = strokes.forest(self.painted[~strokes.is_correction], self.first_columns, _TREES)
        refinements = [each.sparing(strokes.thin) for each in learner.refinements]
        self.refinement, labels = first_that_keeps_strokes(refinements, first, patches, self.work)
        self.sure = self._sure(np.ones(len(self.painted), bool), patches, labels, _SURE_PIXELS)

        # Tolerating an offset takes features of the surroundings. Tolerating a gain doesn't.
        is_bare = learner.is_spectral and not strokes.reach[self.first_columns].any()
        by_gain = [each for each in learner.exposures if is_bare and not each.offset.any()]
        mildest = learner.exposures[-1] if learner.exposures else None
        others = [each for each in learner.exposures if each not in by_gain]
        self.exposure = self._tolerated_by_sure_pixels(others, mildest)
        self.is_self_trained = not is_bare or self.exposure is not None
        if self.exposure in (None, mildest):  # the other columns only help to bear more
            is_fine = self.columns & strokes.plain & (strokes.reach <= _FINE)
            self.columns = self.first_columns | (is_fine & self.is_self_trained)
        if not self.is_self_trained:
            self.exposure = self._tolerated_by_strokes(by_gain, mildest)

    def forest(self, fold: int | None) -> FittedClassifier:
        strokes, sure = self.strokes, None
        if fold is None and not self.is_self_trained:  # on few columns, trees are cheap
            return self._trained(self.painted, None, self.exposure, 2 * _TREES, _ROWS)
        if fold is None:
            return self._trained(self.painted, self.sure, self.exposure, _TREES, _ROWS)
        rows = strokes.data.sample.trainable[fold]
        usual = self.painted[rows & ~strokes.is_correction]
        patches = [each for each in self.patches if each.scene in strokes.scene[rows]]
        if self.is_self_trained and patches and len(usual):
            first = strokes.forest(usual, self.first_columns)
            labels = [self.refinement.labels(first, each, self.work) for each in patches]
            sure = self._sure(rows, patches, labels, _SURE_PIXELS // _FOLD_SHARE)
        return self._trained(
            self.painted[rows], sure, self.exposure, QUICK_TREES, _ROWS // _FOLD_SHARE
        )

    def _sure(
        self, rows: NDArray, patches: list[Patch], labels: list[tuple[NDArray, NDArray]], count: int
    ) -> PixelExamples:
        """Draw sure pixels, but none that the corrections among ``rows`` clearly overrule."""
        strokes, factors = self.strokes, self.strokes.data.training.class_weights
        columns, codes = sure_pixels(patches, labels, count, self.seed)
        sure = PixelExamples(
            columns, codes, np.ones(len(codes)) if factors is None else factors[codes]
        )
        if not (len(sure) and strokes.is_correction[rows].any()):
            return sure
        corrected = sure.probabilities(
            strokes.forest(strokes.pixels[rows], strokes.plain & self.columns, _TREES)
        )
        return sure[corrected[codes, np.arange(len(codes))] > 1 - _OVERRULED]

    def _trained(
        self,
        painted: PixelExamples,
        sure: PixelExamples | None,
        exposure: Exposure | None,
        trees: int,
        size: int,
    ) -> FittedClassifier:
        pixels, offered = painted, self.columns
        if sure:
            factor = _SURE_WEIGHT * painted.weights.sum() / sure.weights.sum()
            pixels += replace(sure, weights=sure.weights * factor)
        if exposure is not None:
            pixels = self._varied(pixels, exposure, size)
            offered = offered & ~(self.strokes.is_ratio & exposure.offset.any())
            offered = offered * np.where(self.strokes.plain, 1, _SAY_OF_RELATIVE)
        learner = ExtraTrees(self.seed, trees, breadth=3 if sure else 1)
        return pixels.forest(learner, offered, self.strokes.n_classes)

    def _varied(self, pixels: PixelExamples, exposure: Exposure, size: int) -> PixelExamples:
        """Repeat the pixels up to ``size`` rows, each at an exposure of its own."""
        rng = np.random.default_rng(self.seed)
        pixels = pixels[rng.permutation(max(size, len(pixels))) % len(pixels)]
        columns = at_random_exposures(
            pixels.columns, self.layout, exposure, self.seed, self.columns
        )
        if not exposure.offset.any():
            # These decide between classes that differ in little but brightness.
            unchanged = round(len(pixels) * _UNCHANGED_SHARE)
            columns[:, :unchanged] = pixels.columns[:, :unchanged]
            return replace(pixels, columns=columns)
        # Trees that bear an offset would take any even region for background, even a full well.
        some = self._distinct(pixels[np.arange(round(len(pixels) * _CROWDED_SHARE))])
        mild = replace(exposure, gain=_CROWDED_GAIN, channel_gain=1, offset=0 * exposure.offset)
        even = crowded(some.columns, some.codes, self.layout, everywhere=True)
        even = at_random_exposures(even, self.layout, mild, self.seed, self.columns)
        return replace(pixels, columns=columns) + replace(some, columns=even)

    def _distinct(self, pixels: PixelExamples) -> PixelExamples:
        """Return the half of each class whose channels differ most from the commonest class's."""
        codes, values = pixels.codes, pixels.columns[: self.strokes.n_channels].astype(np.float32)
        usual = np.median(values[:, codes == np.bincount(codes).argmax()], axis=1, keepdims=True)
        away, middle = np.abs(values - usual).sum(axis=0), np.zeros(self.strokes.n_classes)
        for code in np.unique(codes):
            middle[code] = np.median(away[codes == code])
        return pixels[away >= middle[codes]]

    def _tolerated_by_sure_pixels(
        self, exposures: Sequence[Exposure], mildest: Exposure | None
    ) -> Exposure | None:
        """Return the first under which no class of unseen sure pixels loses much probability."""
        is_held = np.arange(len(self.sure)) % 3 == 0
        held, taught = self.sure[is_held], self.sure[~is_held]
        if not (exposures and held):
            return None

        def by_class(exposure: Exposure | None) -> NDArray:
            forest = self._trained(self.painted, taught, exposure, QUICK_TREES, 0)
            right = held.probabilities(forest)[held.codes, np.arange(len(held))]
            return np.bincount(held.codes, right) / np.maximum(np.bincount(held.codes), 1)

        unchanged, *found = self.work.map(by_class, [None, *exposures])
        for exposure, own in zip(exposures, found, strict=True):
            most = _OFFSET_LOSS if exposure.offset.any() else _GAIN_LOSS
            if (unchanged - own).max() <= (_MILD_LOSS if exposure is mildest else most):
                return exposure
        return None

    def _tolerated_by_strokes(
        self, exposures: Sequence[Exposure], mildest: Exposure | None
    ) -> Exposure | None:
        """Return the first under which the held-out strokes do as well."""
        unchanged = self.strokes.errors(self.columns)
        for exposure in exposures:
            vary = partial(self._varied, exposure=exposure, size=_ROWS // _FOLD_SHARE)
            errors = self.strokes.errors(self.columns, vary)
            loss = errors.sum() - unchanged.sum()
            if is_tied(errors, unchanged) or (exposure is mildest and loss <= _MILD_LOSS):
                return exposure
        return None
