"""`ObjectLabeler`, and how it learns from out-of-fold maps to cut its zones into objects."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from vicinal.archive.names import saved_as
from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.familiarity import one_warning
from vicinal.labeling.fitted import OBJECT_STATE, stack_settings
from vicinal.labeling.objects.candidates import (
    BACKGROUND,
    Candidates,
    numbers_and_zones,
    object_numbers,
    radii,
)
from vicinal.labeling.objects.predictor import CandidateRater, ObjectCutter
from vicinal.labeling.pixels.fitting import fit_images
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.masks import mask_targets
from vicinal.labeling.pixels.memory import plan_fit
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.labeling.pixels.scenes import fold_units, one_per_image, rasters
from vicinal.lattice.axes import as_raster
from vicinal.lattice.fields import ArrayField, Cached
from vicinal.lattice.geometry import Box, extent, starts, whole
from vicinal.lattice.numbering import windows
from vicinal.lattice.planes import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners.classifiers import ClassifierLearner
from vicinal.learners.learner import Examples
from vicinal.metrics import ObjectScores
from vicinal.settings import seed_of
from vicinal.stack.predict import LABELS, PROBABILITIES
from vicinal.stack.scene import UNLABELED, each_scene
from vicinal.stack.stack import Stack
from vicinal.stack.training import FittedStages

_POOR_SCORE = 0.15
_MOST_SAMPLES = 2**24
_MOST_CANDIDATES = 40_000
_FEWEST_OBJECTS = 30  # to learn a rater from
_LEAST_MERITS = (0.3, 0.2, 0.4, 0.1)  # the usual one first, since it wins a tie
_LEAST_SHARES = (0.1, 0.03, 0.2, 0.35)
# The best of forty ways has had some luck, so a single route must win by this much.
_LUCK = 0.02
# Between these IoUs with a true object, a candidate's merit runs from 0 to 1.
_WORTHLESS, _PERFECT = 0.35, 0.9


@saved_as("ObjectLabeler")
class ObjectLabeler(ImageLabeler):
    """Find objects such as nuclei in 2-D or 3-D images, also where they touch, and number them.

    The stages learn where the objects' cores, edges and contacts are. Ten routes then cut the
    foreground into candidates, and trees that learned from out-of-fold candidates pick among them.
    The objects' size is learned from the masks, which must fit in memory.

    Parameters
    ----------
    classifier, context, stages, features, folds, max_samples
        As for `vicinal.PixelLabeler` on dense masks.
    ignore_label : int, optional
        The mask value for regions that nobody annotated, as are NaN and masked elements. It can't
        be 0, which is the background.
    axes, spacing, scaling, memory, n_jobs, random_state, deep, backbone, device, allow_unfamiliar
        As in `vicinal.PixelLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_zones,)
        The zones that the masks had, of 0 for background, 1 for contact, 2 for edge and 3 for core.
    cv_score_ : float
        TP / (TP + FP + FN) at an IoU of 0.5, out of fold. It chose settings: it is no test score.
    radius_ : float
        That of a disk or ball of the median object's size, in pixels along the finest axis.
    n_objects_ : int
        The number of training objects.
    stage_scores_, n_stages_, context_, features_, scaling_
        As for `vicinal.PixelLabeler`, on the zones.

    Examples
    --------
    >>> rows, columns = np.indices((64, 64))
    >>> disks = np.hypot(rows % 16 - 8, columns % 16 - 8) < 6
    >>> mask = disks * (1 + rows // 16 * 4 + columns // 16)
    >>> image = disks + np.random.default_rng(0).normal(0, 0.2, mask.shape)
    >>> int(ObjectLabeler(stages=1).fit(image, mask).predict(image).max())
    16
    """

    _kind = "objects"
    _STATE = OBJECT_STATE

    def __init__(
        self,
        classifier: Any = None,
        *,
        context: Any = "auto",
        stages: int | str = "auto",
        features: Any = "auto",
        folds: int | str = "auto",
        max_samples: int | str = "auto",
        ignore_label: int | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        scaling: str = "auto",
        memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        deep: bool = False,
        backbone: Any = "auto",
        device: str = "auto",
        allow_unfamiliar: bool = False,
        channels: Any = None,
        background: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.context = context
        self.stages = stages
        self.features = features
        self.folds = folds
        self.max_samples = max_samples
        self.ignore_label = ignore_label
        self.axes = axes
        self.spacing = spacing
        self.scaling = scaling
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.deep = deep
        self.backbone = backbone
        self.device = device
        self.allow_unfamiliar = allow_unfamiliar
        self.channels = channels
        self.background = background

    @property
    def cv_score_(self) -> float:
        """The object score out of fold."""
        return self._cutter.score

    @property
    def radius_(self) -> float:
        """A typical training object's radius."""
        return self._cutter.radius

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Sequence[Any] | None = None,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
    ) -> Self:
        """Learn from images and their numbered objects.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            One image, or a collection of any sizes.
        y : array of shape (*spatial,), or a list of them
            0 for the background, and a number for each object. Pieces that don't touch are
            separate objects. Every object outside of the ignored regions must be annotated.
        groups : sequence of length n_images, optional
            Images of one group, such as one plate's, stay in one fold.
        axes, spacing : optional
            In place of the constructor's.
        """
        if self.ignore_label == 0:
            raise InputError(
                "ignore_label can't be 0, which is the background. Give the regions that nobody "
                "annotated another value. For strokes, fit pixels, and measure with --split."
            )
        scenes, masks = self._training_scenes(X, y, axes, spacing)
        objects, zones, sizes = [], [], []
        for scene, mask in zip(scenes, masks, strict=True):
            values = scene.axes.of_mask().read(mask.read(), whole(scene.shape))[0]
            numbers, labeled = object_numbers(values, self.ignore_label, mask.name)
            numbers, its_zones = numbers_and_zones(numbers, labeled, scene.geometry)
            objects.append(numbers[None])
            zones.append(as_raster(its_zones, mask.name))
            sizes += radii(numbers, scene.geometry).tolist()
        if not sizes:
            raise InputError(f"{masks[0].name}: there is no object. Number each one from 1.")
        with self._training_workspace(scenes) as work:
            targets = mask_targets(scenes, zones, None, UNLABELED, work, on_lattice=True)
            targets = replace(targets, objects=[ArrayField(each) for each in objects])
            plan_fit(self.memory, scenes, len(targets.classes), self.deep, work)
            settings, units = replace(stack_settings(self), preset="masks"), fold_units(X, groups)
            fit = fit_images(scenes, targets, units, settings, SceneCache(), work)
            stack, seed = _with_true_share(fit.stack, fit.stages), seed_of(self.random_state)
            cutter = _learn_cutter(stack, fit.stages, float(np.median(sizes)), seed, work)
            self._remember(scenes, masks, work)
        self._adopt(fit._replace(stack=stack), targets, Conventions())
        self._cutter, self.n_objects_ = cutter, len(sizes)
        if cutter.score < _POOR_SCORE:
            warnings.warn(
                f"The model finds few objects: it scores only {cutter.score:.2f}. Check "
                "that each mask belongs to its image and numbers all of its objects, or add more.",
                stacklevel=2,
            )
        return self

    def predict(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Any:
        """Number the objects of an image, or of each of a list.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            A Dask array gives a lazy one of uint32.
        axes, spacing : optional
            Where they differ from the training images'.

        Returns
        -------
        ndarray of shape (*spatial,), or a list of them
            Numbers from 1 without gaps, as uint16 or, if there are more, uint32. The background
            is 0, as is what has no data.
        """
        return self._predict(X, axes, spacing, None, LABELS)

    def predict_proba(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Any:
        """Return the zones' probabilities (*spatial, n_zones), in the order of ``classes_``."""
        return self._predict(X, axes, spacing, None, PROBABILITIES)

    @one_warning(scoring=True)
    def score(self, X: Any, y: Any) -> float:
        """Return TP / (TP + FP + FN) over all images, at an IoU above a half."""
        scores, images = ObjectScores(), rasters(X, "image")
        for image, mask in zip(images, one_per_image(images, y), strict=True):
            truth, labeled = object_numbers(mask.read()[...], self.ignore_label, mask.name)
            scores.add(truth, self.predict(image), labeled)
        return scores.score()


def _with_true_share(stack: Stack, stages: FittedStages) -> Stack:
    """Weigh the background so that the foreground gets its true area, and the rest as learned.

    Weights that suit the zones' IoU would fatten every object.
    """
    stage, sample = stack.stages[-1], stages.data.sample
    decision = np.ones(len(stage.decision))
    if stages.data.taught.classes[0] == BACKGROUND:
        found, weights = stages.fit.held_out, sample.weights / sample.chance
        odds = (found[1:].sum(axis=0) + 1e-9) / (found[0] + 1e-9)
        share = np.average(sample.truth == 0, weights=weights)
        threshold = np.quantile(odds, share, weights=weights, method="inverted_cdf")
        decision[0] = threshold.clip(0.1, 100)
    last = replace(stage, decision=decision / decision.max())
    return replace(stack, stages=(*stack.stages[:-1], last))


def _learn_cutter(
    stack: Stack, stages: FittedStages, radius: float, seed: int, work: Workspace
) -> ObjectCutter:
    """Let trees pick among all routes' candidates, unless a single route scores better."""
    plain = ObjectCutter(radius)
    trials = _trials(plain, stack, stages, work)
    alone = []
    for index, name in enumerate(plain.routes):
        merits = [each.shares * (each.candidates.routes == index) for each in trials]
        for least in _LEAST_SHARES:
            score = _score(trials, merits, least)
            alone.append(replace(plain, routes=(name,), least=least, score=score))
    best = max(alone, key=lambda each: each.score)
    folds = sorted({each.fold for each in trials if each.own.any()})
    if sum(each.n_true for each in trials) < _FEWEST_OBJECTS or len(folds) < 2:
        return best
    final, *by_fold = _fit_raters(trials, folds, seed, work)
    judges = dict(zip(folds, by_fold, strict=True))
    merits = [judges.get(each.fold, final).merits(each.traits) for each in trials]
    scores = {least: _score(trials, merits, least) for least in _LEAST_MERITS}
    least = max(scores, key=scores.__getitem__)
    if best.score > scores[least] + _LUCK:
        return best
    return replace(plain, judge=final, least=least, score=scores[least])


@dataclass(frozen=True, eq=False)
class _HeldOutCandidates:
    """The candidates in one window of a held-out image, and their best ``ious`` with true objects.

    Windows overlap, so only a window's ``own`` candidates are scored, against its ``n_true``.
    """

    fold: int
    candidates: Candidates
    traits: NDArray
    shares: NDArray
    ious: NDArray
    own: NDArray
    n_true: int


def _score(trials: Sequence[_HeldOutCandidates], merits: Sequence[NDArray], least: float) -> float:
    """Return TP / (TP + FP + FN) for the candidates that these merits choose."""
    found = total = 0
    for trial, its in zip(trials, merits, strict=True):
        taken = trial.candidates.chosen(its, least)[0]
        taken = taken[trial.own[taken]]
        found += int((trial.ious[taken] > 0.5).sum())
        total += trial.n_true + len(taken)
    return min(found / max(total - found, 1), 1)


def _fit_raters(
    trials: Sequence[_HeldOutCandidates], folds: list[int], seed: int, work: Workspace
) -> list[CandidateRater]:
    """Learn from all trials, and then without each of the ``folds``."""
    traits = np.hstack([each.traits[:, each.own] for each in trials])
    ious = np.concatenate([each.ious[each.own] for each in trials])
    owner = np.concatenate([np.full(each.own.sum(), each.fold) for each in trials])
    some = np.arange(0, len(ious), ceil(len(ious) / _MOST_CANDIDATES))
    quantizer = Quantizer.fit(traits[:, some], tabular=True)
    merit = ((ious[some] - _WORTHLESS) / (_PERFECT - _WORTHLESS)).clip(0.001, 0.999)
    # A row for each answer, weighted by its share, makes a classifier give the mean merit.
    twice = np.tile(some, 2)
    columns, weights = quantizer.codes(traits.take(twice, axis=1)), np.append(1 - merit, merit)
    examples = Examples(columns, np.repeat([0, 1], len(some)), weights, np.arange(2), None)
    forest = ExtraTreesClassifier(60, max_features=0.35, min_samples_leaf=30, max_leaf_nodes=256)
    subsets = [np.flatnonzero(owner[twice] != fold) for fold in (None, *folds)]
    subsets = [rows if len(rows) else subsets[0] for rows in subsets]
    fitted = ClassifierLearner(forest, seed).fit(examples, subsets, work, "Judging objects")
    return [CandidateRater(quantizer, each) for each in fitted]


def _trials(
    cutter: ObjectCutter, stack: Stack, stages: FittedStages, work: Workspace
) -> list[_HeldOutCandidates]:
    scenes = [given.scene for given in stages.data.inputs]
    every = ceil(sum(prod(scene.shape) for scene in scenes) / _MOST_SAMPLES)

    def of_scene(index: int) -> list[_HeldOutCandidates]:
        scene = scenes[index]
        boxes = windows(scene.shape, cutter.margin(scene.geometry))[index % every :: every]
        if not boxes:
            return []
        maps = Cached(stack.stages[-1].decided(stages.class_maps(index)), optional=every == 1)
        brightness = stack.shared.inputs(scene, work).components
        for field in maps, brightness:
            field.prepare(work)
        read = partial(cutter.window, maps, stages.data.taught.classes, brightness, scene.geometry)

        def trial(boxes: tuple[Box, Box]) -> _HeldOutCandidates:
            window = read(boxes[1])
            candidates = Candidates.of(window, cutter.routes)
            traits = candidates.traits(window)
            shares = cutter.shares(candidates, scene.geometry)
            fold = stages.data.holdouts[index].fold
            ious, own, n_true = _truth(candidates, stages, index, *boxes)
            return _HeldOutCandidates(fold, candidates, traits, shares, ious, own, n_true)

        return work.map(trial, boxes)

    found = each_scene(of_scene, scenes, work, "Cutting objects")
    return [trial for trials in found for trial in trials]


def _truth(
    candidates: Candidates, stages: FittedStages, index: int, block: Box, around: Box
) -> tuple[NDArray, NDArray, int]:
    """Return the candidates' IoUs, which of them count here, and how many true objects do.

    An object counts in the block and the holdout that have its center.
    """
    holdout, targets = stages.data.holdouts[index], stages.data.taught
    assert targets.objects is not None
    numbers = targets.objects[holdout.scene].read(around).ravel()
    is_labeled = targets.codes[holdout.scene].read(around).ravel() != UNLABELED

    def counts_here(centers: NDArray) -> NDArray:
        points = np.rint(centers.T).astype(int) + starts(around)
        in_block = (points >= starts(block)) & (points < np.add(starts(block), extent(block)))
        return in_block.all(axis=1) & holdout.at(points)[0]

    inside = np.flatnonzero(numbers)
    present, owner, sizes = np.unique(numbers[inside], return_inverse=True, return_counts=True)
    true = Candidates(candidates.shape, inside, owner[None])
    counted = []
    for objects in candidates, true:
        points = np.unravel_index(objects.places, objects.shape)
        centers = np.array([objects.means(each) for each in points])
        counted.append(counts_here(centers) & (objects.means(is_labeled[objects.places]) >= 0.5))
    # The background is an object of endless size, which matches nothing.
    others = np.searchsorted(np.append(0, present), numbers[candidates.places])
    return candidates.best_ious(others, np.append(np.inf, sizes)), counted[0], int(counted[1].sum())
