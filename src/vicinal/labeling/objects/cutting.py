"""Learns how to cut the stages' zones into objects: from masks, from strokes or from points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod
from typing import TypeVar

import numpy as np
import skimage
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from vicinal.labeling.objects.candidates import (
    BACKGROUND,
    CORE,
    STROKE_ROUTES,
    Candidates,
    ZoneMaps,
    radii,
)
from vicinal.labeling.objects.labels import MarkedImage
from vicinal.labeling.objects.predictor import CandidateRater, ObjectCutter
from vicinal.lattice.fields import Cached
from vicinal.lattice.geometry import Box, extent, starts, tiles, whole
from vicinal.lattice.numbering import windows
from vicinal.lattice.planes import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners.classifiers import ClassifierLearner
from vicinal.learners.learner import Examples
from vicinal.stack.scene import UNLABELED, Scene, each_scene
from vicinal.stack.stack import Stack
from vicinal.stack.training import FittedStages

R = TypeVar("R")
# A window of a painted image, the numbers of its marks, and whether those are whole objects.
_View = tuple[ZoneMaps, NDArray, bool]

_MOST_SAMPLES = 2**24
_MOST_CANDIDATES = 40_000
_FEWEST_OBJECTS = 30  # to learn a rater from
_LEAST_MERITS = (0.3, 0.2, 0.4, 0.1)  # the usual one first, since it wins a tie
_LEAST_SHARES = (0.1, 0.03, 0.2, 0.35)
# The best of forty ways has had some luck, so a single route must win by this much, and by the
# score's standard error.
_LUCK = 0.02
# Between these IoUs with a true object, a candidate's merit runs from 0 to 1.
_WORTHLESS, _PERFECT = 0.35, 0.9
_SPECK = 0.1  # of a typical object's size
_ELLIPTIC = 0.98  # of the size of the ellipse with its moments; such a piece is one object
# The share of single objects, and of strokes, that a route may cut in two.
_MOST_CUT_SINGLES, _MOST_CUT_STROKES = 0.1, 0.34
_LEAST_SIZE = 0.7  # of the typical one, which a route must leave the touched objects
_ROUNDS = 3
_BACKGROUND_WEIGHT = 0.82
_WIDEST = 64  # the radius by which windows overlap, until the objects' own is known


def with_true_share(stack: Stack, stages: FittedStages) -> Stack:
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


def cutter_from_masks(
    stack: Stack, stages: FittedStages, radius: float, seed: int, work: Workspace
) -> ObjectCutter:
    """Let trees pick among all routes' candidates, unless a single route scores better."""
    plain = ObjectCutter(radius)
    trials = _held_out(partial(_candidates, plain), plain, stack, stages, work)
    alone = []
    for index, name in enumerate(plain.routes):
        merits = [each.shares * (each.candidates.routes == index) for each in trials]
        for least in _LEAST_SHARES:
            score = _score(trials, merits, least)
            alone.append((score, replace(plain, routes=(name,), least=least, score=score)))
    best_score, best = max(alone, key=lambda each: each[0])
    folds = sorted({each.fold for each in trials if each.own.any()})
    n_true = sum(each.n_true for each in trials)
    if n_true < _FEWEST_OBJECTS or len(folds) < 2:
        return best
    final, *by_fold = _fit_raters(trials, folds, seed, work)
    judges = dict(zip(folds, by_fold, strict=True))
    merits = [judges.get(each.fold, final).merits(each.traits) for each in trials]
    scores = {least: _score(trials, merits, least) for least in _LEAST_MERITS}
    least = max(scores, key=scores.__getitem__)
    if best_score > scores[least] + max(_LUCK, np.sqrt(best_score * (1 - best_score) / n_true)):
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


@dataclass(frozen=True, eq=False)
class _HeldOutWindow:
    """The ``zones`` in a window of an image that the ``fold`` didn't see, and its true ``numbers``.

    ``counts`` tells which objects belong to the window's block and the fold, by their centers.
    """

    fold: int
    zones: ZoneMaps
    numbers: NDArray
    counts: Callable[[Candidates], NDArray]

    @property
    def n_true(self) -> int:
        inside = np.flatnonzero(self.numbers)
        owners = np.unique(self.numbers[inside], return_inverse=True)[1]
        return int(self.counts(Candidates(self.zones.brightness.shape, inside, owners[None])).sum())


def _held_out(
    trial: Callable[[_HeldOutWindow], R],
    cutter: ObjectCutter,
    stack: Stack,
    stages: FittedStages,
    work: Workspace,
) -> list[R]:
    """Try something on the windows of the out-of-fold maps."""
    scenes, targets = [given.scene for given in stages.data.inputs], stages.data.taught
    every = ceil(sum(prod(scene.shape) for scene in scenes) / _MOST_SAMPLES)

    def of_scene(index: int) -> list[R]:
        scene, holdout = scenes[index], stages.data.holdouts[index]
        boxes = windows(scene.shape, cutter.margin(scene.geometry))[index % every :: every]
        if not boxes:
            return []
        maps = Cached(stack.stages[-1].decided(stages.class_maps(index)), optional=every == 1)
        read = cutter.reader(maps, targets.classes, stack, scene, work)

        def of_window(boxes: tuple[Box, Box]) -> R:
            block, around = boxes
            is_labeled = targets.codes[holdout.scene].read(around).ravel() != UNLABELED

            def counts(objects: Candidates) -> NDArray:
                places = np.unravel_index(objects.places, objects.shape)
                centers = np.array([objects.means(each) for each in places])
                points = np.rint(centers.T).astype(int) + starts(around)
                offsets = points - starts(block)
                in_block = ((offsets >= 0) & (offsets < extent(block))).all(axis=1)
                is_seen = objects.means(is_labeled[objects.places]) >= 0.5
                return in_block & holdout.at(points)[0] & is_seen

            assert targets.objects is not None
            numbers = targets.objects[holdout.scene].read(around).ravel()
            return trial(_HeldOutWindow(holdout.fold, read(around), numbers, counts))

        return work.map(of_window, boxes)

    found = each_scene(of_scene, scenes, work, "Cutting objects")
    return [each for results in found for each in results]


def _candidates(cutter: ObjectCutter, window: _HeldOutWindow) -> _HeldOutCandidates:
    candidates = Candidates.of(window.zones, cutter.routes)
    present, sizes = np.unique(window.numbers[window.numbers > 0], return_counts=True)
    # The background is an object of endless size, which matches nothing.
    others = np.searchsorted(np.append(0, present), window.numbers[candidates.places])
    return _HeldOutCandidates(
        window.fold,
        candidates,
        candidates.traits(window.zones),
        window.zones.shares(candidates.sizes),
        candidates.best_ious(others, np.append(np.inf, sizes)),
        window.counts(candidates),
        window.n_true,
    )


def cutter_from_points(
    stack: Stack, stages: FittedStages, radius: float, work: Workspace
) -> ObjectCutter:
    """Find the height above which peaks give the best F1 out of fold."""

    def peaks(window: _HeldOutWindow) -> tuple[NDArray, NDArray, int]:
        places, heights = window.zones.peaks()
        order = np.argsort(-heights, kind="stable")
        places, heights = places[order], heights[order]
        disks, firsts = np.unique(window.numbers[places], return_index=True)
        is_hit = np.isin(np.arange(len(places)), firsts[disks > 0])
        shape = window.zones.brightness.shape
        own = window.counts(Candidates(shape, places, np.arange(len(places))[None]))
        return heights[own], is_hit[own], window.n_true

    plain = ObjectCutter(radius, learned_from="points")
    by_window = zip(*_held_out(peaks, plain, stack, stages, work), strict=True)
    heights, is_hit, n_true = (np.hstack(each) for each in by_window)
    levels = np.linspace(0.03, 0.95, 93)
    is_taken = heights > levels[:, None]
    scores = 2 * (is_taken & is_hit).sum(axis=1) / (is_taken.sum(axis=1) + max(n_true.sum(), 1))
    # The middle of a flat top is safer than its highest bump.
    least = float(np.median(levels[scores >= scores.max() - _LUCK / 4]))
    return replace(plain, least=least, score=min(float(np.interp(least, levels, scores)), 1))


def _reader(
    cutter: ObjectCutter, stack: Stack, scene: Scene, work: Workspace
) -> Callable[[Box], ZoneMaps]:
    """Return what reads the windows of a training image, as a stack of two zones labels it."""
    *_, last = stack.steps(scene, work)
    return cutter.reader(Cached(last.answer), np.array([BACKGROUND, CORE]), stack, scene, work)


def with_wider_objects(stack: Stack) -> Stack:
    """Strokes stay off an object's dim rim, so the background gets a little less weight."""
    last = replace(stack.stages[-1], decision=stack.stages[-1].decision * [_BACKGROUND_WEIGHT, 1])
    return replace(stack, stages=(*stack.stages[:-1], last))


def cutter_from_strokes(
    stack: Stack,
    scenes: Sequence[Scene],
    marked: Sequence[MarkedImage],
    work: Workspace,
) -> ObjectCutter:
    """Take the size from the objects that were touched, and the route that leaves them whole."""
    wide = ObjectCutter(_WIDEST, score=None, learned_from="strokes")
    wide = replace(wide, channel=_clearest_channel(scenes, marked, work))
    most = ceil(_MOST_SAMPLES / 4 / sum(bool(each.kinds) for each in marked))

    def of_scene(index: int) -> list[_View]:
        scene, marks = scenes[index], marked[index]
        blocks = windows(scene.shape, wide.margin(scene.geometry))
        boxes = [around for block, around in blocks if marks.numbers[block].any()]
        if not boxes:
            return []
        read = _reader(wide, stack, scene, work)
        boxes = boxes[:: ceil(len(boxes) * prod(extent(boxes[0])) / most)]
        return [(read(box), marks.numbers[box], marks.are_outlined) for box in boxes]

    views = [view for own in each_scene(of_scene, scenes, work, "Cutting objects") for view in own]
    radius, ndim = float(_WIDEST / 2), scenes[0].geometry.ndim
    for _ in range(_ROUNDS):  # A cut that expects small objects finds them, so start from above.
        views = [(replace(each, radius=radius), marks, is_whole) for each, marks, is_whole in views]
        cuts = work.map(lambda view: view[0].cut_at_necks(0.9), views)
        sizes = _touched_radii(views, cuts)
        radius = max(float(np.median(sizes)), 1)
    least = min(_SPECK, (np.quantile(sizes, 0.1) / radius) ** ndim / 2)
    views = [(replace(each, radius=radius), marks, is_whole) for each, marks, is_whole in views]
    cutters = [
        replace(wide, radius=radius, routes=(route,), least=float(least)) for route in STROKE_ROUTES
    ]
    singles = work.map(lambda view: _singles(view[0]), views)
    for cutter in cutters[:-1]:
        cuts = work.map(cutter.objects, [window for window, _, _ in views])
        of_singles, of_marks = [], []
        for (_, marks, _), single, cut in zip(views, singles, cuts, strict=True):
            of_singles += _are_cut(single, cut)
            of_marks += _are_cut(marks, cut)
        if (
            sum(of_singles) <= _MOST_CUT_SINGLES * len(of_singles) + 1
            and sum(of_marks) <= _MOST_CUT_STROKES * len(of_marks)
            and np.median(_touched_radii(views, cuts)) ** ndim >= _LEAST_SIZE * radius**ndim
        ):
            return cutter
    return cutters[-1]


def _clearest_channel(
    scenes: Sequence[Scene], marked: Sequence[MarkedImage], work: Workspace
) -> int:
    """Return the channel that shows all objects best, as a nuclear stain does and no marker."""

    def painted(index: int) -> list[NDArray]:
        zones, channels = marked[index].zones, scenes[index].view(work).inputs.field
        channels.prepare(work)
        parts = [(box, zones[box] != UNLABELED) for box in tiles(zones.shape)]
        return [
            np.vstack([zones[b][own], channels.read(b)[:, own]]) for b, own in parts if own.any()
        ]

    table = np.hstack([part for parts in each_scene(painted, scenes, work) for part in parts])
    inside, outside = (table[1:, table[0] == zone] for zone in (CORE, BACKGROUND))
    contrasts = np.abs(inside.mean(axis=1) - outside.mean(axis=1))
    return int(np.argmax(contrasts / (inside.std(axis=1) + outside.std(axis=1) + 1e-9)))


def _touched_radii(views: Sequence[_View], cuts: Sequence[NDArray]) -> NDArray:
    """Return the radii of the marked objects, in these ``cuts``. None is smaller than its mark."""
    found = []
    for (window, marks, are_outlined), cut in zip(views, cuts, strict=True):
        own = radii(marks, window.geometry)
        if not are_outlined:
            own = np.maximum(own, np.append(0, radii(cut, window.geometry))[_touched(marks, cut)])
        found.append(own[np.bincount(marks.ravel())[1:] > 0])
    return np.concatenate(found)


def overlaps(marks: NDArray, objects: NDArray) -> NDArray:
    """Return the marks, objects and shared sizes (3, n) of all that overlap, the largest first."""
    both = (marks > 0) & (objects > 0)
    pairs, shared = np.unique(
        np.array([marks[both], objects[both]], int), return_counts=True, axis=1
    )
    return np.vstack([pairs, shared])[:, np.argsort(-shared, kind="stable")]


def _touched(marks: NDArray, objects: NDArray) -> NDArray:
    """Return the object that has most of each of the marks from 1, or 0."""
    found = np.zeros(int(marks.max()) + 1, int)
    own, others, _ = overlaps(marks, objects)
    present, firsts = np.unique(own, return_index=True)
    found[present] = others[firsts]
    return found[1:]


def touched_objects(
    cutter: ObjectCutter,
    stack: Stack,
    scenes: Sequence[Scene],
    marked: Sequence[MarkedImage],
    work: Workspace,
) -> list[MarkedImage]:
    """Cut the training images, and give each object the kind of the mark that it has most of."""

    def of_scene(index: int) -> MarkedImage:
        scene = scenes[index]
        found = cutter.numbered(_reader(cutter, stack, scene, work), scene, work)
        return _with_kinds(found.read(whole(scene.shape))[0].astype(np.uint32), marked[index])

    return each_scene(of_scene, scenes, work, "Cutting objects")


def _with_kinds(objects: NDArray, strokes: MarkedImage) -> MarkedImage:
    """If no object gets some kind, its strokes become objects themselves."""
    own, others, shared = overlaps(strokes.numbers, objects)
    # A stroke that only grazes a neighbor says nothing about that.
    is_meant = 4 * shared >= np.bincount(own, shared)[own]
    present, firsts = np.unique(others[is_meant], return_index=True)
    kinds = np.full(int(objects.max()) + 1, None, object)
    kinds[present] = [strokes.kinds[number - 1] for number in own[is_meant][firsts]]
    lost = [n for n, kind in enumerate(strokes.kinds, 1) if kind and kind not in kinds]
    for new, number in enumerate(lost, len(kinds)):
        objects[strokes.numbers == number] = new
    added = [strokes.kinds[number - 1] for number in lost]
    return MarkedImage(strokes.zones, objects, [*kinds[1:], *added])


def _are_cut(marks: NDArray, objects: NDArray) -> list[bool]:
    """Tell for each mark on an object whether a quarter of it lies on others that touch that."""
    clumps = skimage.measure.label(marks * (objects > 0))
    own, _, shared = overlaps(clumps, objects)
    _, firsts, inverse = np.unique(own, return_index=True, return_inverse=True)
    return (shared[firsts] < 0.75 * np.bincount(inverse, shared)).tolist()


def _singles(window: ZoneMaps) -> NDArray:
    """Number the pieces of the foreground that are as good as ellipses, and no specks."""
    geometry, pieces = window.geometry, skimage.measure.label(window.foreground, connectivity=1)
    is_single = np.append(False, radii(pieces, geometry) > window.radius / 2)
    for piece in skimage.measure.regionprops(pieces * is_single[pieces]):
        points = piece.coords[:, list(geometry.axes)]
        spreads = np.cov(points.T, bias=True) + np.eye(geometry.ndim) / 12
        ellipse = {2: 4 * np.pi, 3: 4 / 3 * np.pi * 5**1.5}[geometry.ndim]
        is_single[piece.label] = len(points) >= _ELLIPTIC * ellipse * np.linalg.det(spreads) ** 0.5
    return pieces * is_single[pieces]
