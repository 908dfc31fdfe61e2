"""The stage for strokes and polygons, which takes care not to learn what they share by accident.

1. Folds choose how far around a pixel the features must look, and whether one channel is enough.
2. A first forest learns from the strokes, without those that only correct a detail.
3. It labels the painted images, and its sure pixels join the strokes as examples.
4. The final forest learns from both, under the widest change of exposure that costs little.

Where a pixel's spectrum tells its class, there are no surroundings to mislead, and the final forest
learns from the strokes alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stages.taps import TapLearner, TapMapper, held_out_rows, layout_of
from vicinal.labeling.training.crowding import crowded
from vicinal.labeling.training.exposure import at_random_exposures
from vicinal.labeling.training.lesson import Learned, Lesson
from vicinal.labeling.training.self_training import (
    Patch,
    Refinement,
    first_that_keeps_strokes,
    patches_of,
    sure_pixels,
)
from vicinal.labeling.training.strokes import QUICK_TREES, Pixels, Strokes, is_level
from vicinal.lattice.planes import Exposure, Planes
from vicinal.learners.extra_trees import ExtraTrees
from vicinal.learners.fitted import Fitted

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


class StrokeLearner(TapLearner):
    """Extra trees that bear one of ``exposures``, which come widest first.

    The first forest's answer gets the first of ``refinements`` that suits the strokes. With
    ``on_trial``, folds choose among the features. ``is_spectral`` says that the channels are bands
    or stains, and not a color or a single gray.
    """

    def __init__(
        self,
        seed: int,
        exposures: Sequence[Exposure],
        refinements: Sequence[Refinement],
        on_trial: bool,
        is_spectral: bool,
    ) -> None:
        super().__init__(ExtraTrees(seed))
        self.seed, self.exposures, self.refinements = seed, exposures, refinements
        self.on_trial, self.is_spectral = on_trial, is_spectral

    def fit(self, lesson: Lesson) -> Learned:
        lesson = replace(lesson, recipe=replace(lesson.recipe, exposure=None))  # it varies its own
        keys, quantizers, table = self._tabulated(lesson)
        planes_of = partial(layout_of, keys=keys, quantizers=quantizers)
        strokes = Strokes(lesson, table.layout, planes_of, table.found, self.seed)
        fit = _Fit(self, strokes, table.layout, patches_of(lesson, planes_of))
        forests = lesson.work.map(fit.forest, [None, *range(lesson.n_folds)], lesson.task)
        final, *by_fold = (TapMapper(each, keys, quantizers) for each in forests)
        held_out = held_out_rows(forests[1:], table.found, lesson.sample.owner, lesson.work)
        choices = replace(
            lesson.choices,
            exposure=fit.exposure,
            thin=strokes.thin,
            needs_smoothing=not fit.is_self_trained,
        )
        return Learned(final, by_fold, held_out, choices)


class _Fit:
    """Makes the choices with all strokes. Then it gives the final `forest`, and each fold's."""

    def __init__(
        self, learner: StrokeLearner, strokes: Strokes, layout: list[Planes], patches: list[Patch]
    ) -> None:
        self.strokes, self.layout, self.patches = strokes, layout, patches
        self.seed, self.work = learner.seed, strokes.lesson.work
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

        # An offset can only be borne with the help of the surroundings; a gain also without.
        is_bare = learner.is_spectral and not strokes.reach[self.first_columns].any()
        by_gain = [each for each in learner.exposures if is_bare and not each.offset.any()]
        mildest = learner.exposures[-1] if learner.exposures else None
        others = [each for each in learner.exposures if each not in by_gain]
        self.exposure = self._borne_by_sure_pixels(others, mildest)
        self.is_self_trained = not is_bare or self.exposure is not None
        if self.exposure in (None, mildest):  # the other columns only help to bear more
            is_fine = self.columns & strokes.plain & (strokes.reach <= _FINE)
            self.columns = self.first_columns | (is_fine & self.is_self_trained)
        if not self.is_self_trained:
            self.exposure = self._borne_by_strokes(by_gain, mildest)

    def forest(self, fold: int | None) -> Fitted:
        strokes, sure = self.strokes, None
        if fold is None and not self.is_self_trained:  # on few columns, trees are cheap
            return self._trained(self.painted, None, self.exposure, 2 * _TREES, _ROWS)
        if fold is None:
            return self._trained(self.painted, self.sure, self.exposure, _TREES, _ROWS)
        rows = strokes.lesson.sample.trainable[fold]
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
    ) -> Pixels:
        """Draw sure pixels, but none that the corrections among ``rows`` clearly overrule."""
        strokes, factors = self.strokes, self.strokes.lesson.recipe.class_weights
        columns, codes = sure_pixels(patches, labels, count, self.seed)
        sure = Pixels(columns, codes, np.ones(len(codes)) if factors is None else factors[codes])
        if not (len(sure) and strokes.is_correction[rows].any()):
            return sure
        corrected = sure.probabilities(
            strokes.forest(strokes.pixels[rows], strokes.plain & self.columns, _TREES)
        )
        return sure[corrected[codes, np.arange(len(codes))] > 1 - _OVERRULED]

    def _trained(
        self, painted: Pixels, sure: Pixels | None, exposure: Exposure | None, trees: int, size: int
    ) -> Fitted:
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

    def _varied(self, pixels: Pixels, exposure: Exposure, size: int) -> Pixels:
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

    def _distinct(self, pixels: Pixels) -> Pixels:
        """Return the half of each class whose channels differ most from the commonest class's."""
        codes, values = pixels.codes, pixels.columns[: self.strokes.n_channels].astype(np.float32)
        usual = np.median(values[:, codes == np.bincount(codes).argmax()], axis=1, keepdims=True)
        away, middle = np.abs(values - usual).sum(axis=0), np.zeros(self.strokes.n_classes)
        for code in np.unique(codes):
            middle[code] = np.median(away[codes == code])
        return pixels[away >= middle[codes]]

    def _borne_by_sure_pixels(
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

    def _borne_by_strokes(
        self, exposures: Sequence[Exposure], mildest: Exposure | None
    ) -> Exposure | None:
        """Return the first under which the held-out strokes do as well."""
        unchanged = self.strokes.errors(self.columns)
        for exposure in exposures:
            vary = partial(self._varied, exposure=exposure, size=_ROWS // _FOLD_SHARE)
            errors = self.strokes.errors(self.columns, vary)
            loss = errors.sum() - unchanged.sum()
            if is_level(errors, unchanged) or (exposure is mildest and loss <= _MILD_LOSS):
                return exposure
        return None
