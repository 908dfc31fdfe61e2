"""Choosing how the zones are cut into objects, from the stack's out-of-fold maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from vicinal.labeling.objects.candidates import BACKGROUND, Candidates
from vicinal.labeling.objects.predictor import Cutter, Judge
from vicinal.lattice.fields import Cached
from vicinal.lattice.geometry import Box, extent, starts
from vicinal.lattice.numbering import windows
from vicinal.lattice.planes import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners.classifiers import ClassifierLearner
from vicinal.learners.learner import Examples
from vicinal.stack.scene import UNLABELED, each_scene
from vicinal.stack.stack import Stack
from vicinal.stack.training import HeldOut

_MOST_SAMPLES = 2**24
_MOST_CANDIDATES = 40_000
_FEWEST_OBJECTS = 30  # to learn a judge from
_LEAST_MERITS = (0.3, 0.2, 0.4, 0.1)  # the usual one first, since it wins a tie
_LEAST_SHARES = (0.1, 0.03, 0.2, 0.35)
# The best of forty ways has had some luck, so a single route must win by this much.
_LUCK = 0.02
# Between these IoUs with a true object, a candidate's merit runs from 0 to 1.
_WORTHLESS, _PERFECT = 0.35, 0.9


@dataclass(frozen=True, eq=False)
class _Trial:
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


def with_true_share(stack: Stack, held_out: HeldOut) -> Stack:
    """Weigh the background so that the foreground gets its true area, and the rest as learned.

    Weights that suit the zones' IoU would fatten every object.
    """
    stage, sample = stack.stages[-1], held_out.data.sample
    decision = np.ones(len(stage.decision))
    if held_out.data.taught.classes[0] == BACKGROUND:
        found, weights = held_out.learned.held_out, sample.weights / sample.chance
        odds = (found[1:].sum(axis=0) + 1e-9) / (found[0] + 1e-9)
        share = np.average(sample.truth == 0, weights=weights)
        threshold = np.quantile(odds, share, weights=weights, method="inverted_cdf")
        decision[0] = threshold.clip(0.1, 100)
    last = replace(stage, decision=decision / decision.max())
    return replace(stack, stages=(*stack.stages[:-1], last))


def learn_cutter(
    stack: Stack, held_out: HeldOut, radius: float, seed: int, work: Workspace
) -> Cutter:
    """Let trees pick among all routes' candidates, unless a single route scores better."""
    plain = Cutter(radius)
    trials = _trials(plain, stack, held_out, work)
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
    final, *by_fold = _judges(trials, folds, seed, work)
    judges = dict(zip(folds, by_fold, strict=True))
    merits = [judges.get(each.fold, final).merits(each.traits) for each in trials]
    scores = {least: _score(trials, merits, least) for least in _LEAST_MERITS}
    least = max(scores, key=scores.__getitem__)
    if best.score > scores[least] + _LUCK:
        return best
    return replace(plain, judge=final, least=least, score=scores[least])


def _score(trials: Sequence[_Trial], merits: Sequence[NDArray], least: float) -> float:
    """Return TP / (TP + FP + FN) for the candidates that these merits choose."""
    found = total = 0
    for trial, its in zip(trials, merits, strict=True):
        taken = trial.candidates.chosen(its, least)[0]
        taken = taken[trial.own[taken]]
        found += int((trial.ious[taken] > 0.5).sum())
        total += trial.n_true + len(taken)
    return min(found / max(total - found, 1), 1)


def _judges(trials: Sequence[_Trial], folds: list[int], seed: int, work: Workspace) -> list[Judge]:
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
    return [Judge(quantizer, each) for each in fitted]


def _trials(cutter: Cutter, stack: Stack, held_out: HeldOut, work: Workspace) -> list[_Trial]:
    scenes = [given.scene for given in held_out.data.inputs]
    every = ceil(sum(prod(scene.shape) for scene in scenes) / _MOST_SAMPLES)

    def of_scene(index: int) -> list[_Trial]:
        scene = scenes[index]
        boxes = windows(scene.shape, cutter.margin(scene.geometry))[index % every :: every]
        if not boxes:
            return []
        maps = Cached(stack.stages[-1].decided(held_out.class_maps(index)), optional=every == 1)
        brightness = stack.shared.inputs(scene, work).components
        for field in maps, brightness:
            field.prepare(work)
        read = partial(
            cutter.window, maps, held_out.data.taught.classes, brightness, scene.geometry
        )

        def trial(boxes: tuple[Box, Box]) -> _Trial:
            window = read(boxes[1])
            candidates = Candidates.of(window, cutter.routes)
            traits = candidates.traits(window)
            shares = cutter.shares(candidates, scene.geometry)
            fold = held_out.data.holdouts[index].fold
            ious, own, n_true = _truth(candidates, held_out, index, *boxes)
            return _Trial(fold, candidates, traits, shares, ious, own, n_true)

        return work.map(trial, boxes)

    found = each_scene(of_scene, scenes, work, "Cutting objects")
    return [trial for trials in found for trial in trials]


def _truth(
    candidates: Candidates, held_out: HeldOut, index: int, block: Box, around: Box
) -> tuple[NDArray, NDArray, int]:
    """Return the candidates' IoUs, which of them count here, and how many true objects do.

    An object counts in the block and the holdout that have its center.
    """
    holdout, targets = held_out.data.holdouts[index], held_out.data.taught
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
