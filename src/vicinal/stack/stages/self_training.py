"""Self-training: a first forest labels the painted images, and its sure pixels become examples.

Strokes keep away from borders, and cover few of an image's looks. These examples fill that in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.context.base import Inputs
from vicinal.lattice.fields import ArrayField, Cached, Field, Local
from vicinal.lattice.geometry import Box, extent, tiles, whole
from vicinal.lattice.planes import Taps, Tile
from vicinal.lattice.scales import Derivatives
from vicinal.lattice.workspace import Workspace
from vicinal.learners.learner import FittedClassifier
from vicinal.stack.scene import UNLABELED, Scene, each_scene, every_class
from vicinal.stack.stack import Smoothing, Stack
from vicinal.stack.stages.taps import TapTable
from vicinal.stack.training import FittedStages

# The shares of the painted pixels that may lose their label.
_OF_EACH_CLASS, _OF_ALL = 0.05, 0.02
_MOST_PIXELS, _MOST_BYTES = 2**19, 2**26
_FEWEST_PATCHES = 8  # where they can't hold everything
_SURE = 0.55
_BORDER = 3  # how far from the forest's border an edge is looked for
_CANDIDATES = 4  # for each pixel that is drawn


def keeps_strokes(after: NDArray, before: NDArray, totals: NDArray) -> bool:
    """Compare the counts, by class, of painted pixels that get their own label."""
    lost = before - after
    return bool((lost <= _OF_EACH_CLASS * totals).all() and lost.sum() <= _OF_ALL * totals.sum())


def with_smoothing(stages: FittedStages, candidates: Sequence[Smoothing]) -> tuple[Stack, float]:
    """End a stack of one stage with the first candidate that leaves its strokes nearly intact.

    A stronger one may erase a thin class. Also return the out-of-fold score with it.
    """
    data, stack, (stage,) = stages.data, stages.stack, stages.stack.stages
    work, totals = data.work, data.taught.totals
    pairs = zip(data.inputs, data.holdouts, strict=True)
    strokes = {given.scene: data.taught.codes[holdout.scene] for given, holdout in pairs}
    scenes = list(strokes)
    maps: dict[Scene, Cached] = {}
    answers: dict[Scene, Field] = {}

    def evidence(index: int) -> NDArray:
        scene = scenes[index]
        maps[scene] = next(stack.steps(scene, work)).maps
        maps[scene].prepare(work)
        return Smoothing.evidence(maps[scene], stack.shared.inputs(scene, work), work)

    def kept_strokes(smoothed: Stack, index: int) -> NDArray:
        scene = scenes[index]
        answer = stage.decided(smoothed.smoothed(scene, maps[scene], work))
        if scene.lasting:
            answer = answers[scene] = Cached(answer)
        answer.prepare(work)
        return _agreeing(answer, strokes[scene], work)

    def unsmoothed(index: int) -> NDArray:
        classes = Local(every_class, [maps[scenes[index]]], len(totals))
        return _agreeing(stage.decided(classes), strokes[scenes[index]], work)

    found = np.sum(each_scene(evidence, scenes, work, "Labeling the painted images"), axis=0)
    before = np.sum(each_scene(unsmoothed, scenes, work), axis=0)
    choices = stages.fit.choices
    for candidate in (replace(each, spared=choices.thin) for each in candidates):
        smoothed = replace(stack, smoothing=candidate.learned(found))
        check = partial(kept_strokes, smoothed)
        kept = np.sum(each_scene(check, scenes, work, "Checking the strokes"), axis=0)
        if choices.needs_smoothing or keeps_strokes(kept, before, totals):
            for scene, answer in answers.items():
                scene.answers = {smoothed: answer}
            # What it has learned comes from all strokes, so the folds use the candidate as it was.
            return smoothed, _score(replace(stack, smoothing=candidate), stages)
    return stack, stages.scores[-1]


def _score(stack: Stack, stages: FittedStages) -> float:
    data, scenes = stages.data, stages.data.scenes

    def answer(index: int) -> Field:
        maps = stack.passed_on(stages.class_maps(index))
        return stack.smoothed(scenes[index], maps, data.work)

    return data.judge(data.read(answer))[0]


def _agreeing(answer: Field, truth: Field, work: Workspace) -> NDArray:
    """Count, by class, the labeled pixels that get their own label."""

    def of_tile(box: Box) -> NDArray:
        codes = truth.read(box)[0]
        labeled = codes != UNLABELED
        if not labeled.any():
            return np.zeros(answer.count, int)
        right = answer.read(box)[:, labeled].argmax(axis=0) == codes[labeled]
        return np.bincount(codes[labeled][right], minlength=answer.count)

    return np.sum(work.map(of_tile, truth.tiles()), axis=0)


@dataclass(frozen=True, eq=False)
class Patch:
    """A part of the painted ``scene`` with this index: its taps, its channels and its strokes."""

    scene: int
    tile: Tile
    inputs: Inputs
    codes: NDArray
    has_data: NDArray

    def probabilities(self, forest: FittedClassifier) -> NDArray:
        """Return (n_classes, z, y, x)."""
        own = Tile(self.tile.buffer, self.tile.taps[forest.model.columns], self.tile.shape)
        return forest.probabilities(own).reshape(-1, *own.shape)

    def columns(self, pixels: NDArray) -> NDArray:
        return self.tile.at(np.stack(np.unravel_index(pixels, self.tile.shape), axis=1))


def patches_of(table: TapTable) -> list[Patch]:
    """Return the painted scenes whole or, if they are large, some tiles that hold strokes."""
    data, sample, work = table.data, table.data.sample, table.data.work
    given = {each.scene: data.inputs[index] for index, each in enumerate(data.holdouts)}
    budget = min(_MOST_PIXELS, _MOST_BYTES // len(table.columns))
    boxes = [(index, whole(each.scene.shape)) for index, each in given.items()]
    if sum(prod(extent(box)) for _, box in boxes) > budget:
        boxes = []
        for index, each in given.items():
            own = [sample.pieces[i] for i, h in enumerate(data.holdouts) if h.scene == index]
            points = np.vstack([np.empty((0, 3), int), *(each for found in own for each in found)])
            small = tiles(each.scene.shape, budget // _FEWEST_PATCHES)
            boxes += [(index, box) for box in small if _holds_any(box, points)]
        boxes = [
            boxes[i] for i in np.random.default_rng(data.training.seed).permutation(len(boxes))
        ]
        sizes = np.cumsum([prod(extent(box)) for _, box in boxes])
        boxes = boxes[: np.searchsorted(sizes, budget, "right")]
    indices = sorted({index for index, _ in boxes})

    def of_scene(rank: int) -> list[Patch]:
        index = indices[rank]
        scene, layout = given[index].scene, table.layout_of(given[index])
        taps, nodata = Taps(layout), scene.view(work).nodata
        taps.prepare(layout, work)
        for field in filter(None, [given[index].channels, nodata]):
            field.prepare(work)

        def of_box(box: Box) -> Patch:
            channels = ArrayField(np.array(given[index].channels.read(box)))
            inputs = Inputs(channels, scene.geometry, data.stack.shared.guide)
            has_data = ~nodata.read(box)[0] if nodata else np.ones(extent(box), bool)
            codes = data.taught.codes[index].read(box)[0]
            return Patch(index, taps.read(layout, scene.shape, box), inputs, codes, has_data)

        return [of_box(box) for owner, box in boxes if owner == index]

    found = each_scene(of_scene, [given[index].scene for index in indices], work)
    return [patch for patches in found for patch in patches]


def _holds_any(box: Box, points: NDArray) -> bool:
    low, high = np.array([(side.start, side.stop) for side in box]).T
    return bool(((points >= low) & (points < high)).all(axis=1).any())


@dataclass(frozen=True)
class Refinement:
    """How a forest's answer is improved: by a ``smoothing``, and by moving borders to edges."""

    smoothing: Smoothing | None = None
    follows_edges: bool = False

    def sparing(self, classes: tuple[int, ...]) -> "Refinement":
        return replace(self, smoothing=self.smoothing and replace(self.smoothing, spared=classes))

    def labels(
        self, forest: FittedClassifier, patch: Patch, work: Workspace
    ) -> tuple[NDArray, NDArray]:
        """Return the class codes (z, y, x), and where they are sure."""
        maps = patch.probabilities(forest)
        if self.smoothing:
            given = ArrayField(maps[1:] if len(maps) == 2 else maps)
            smoothed = self.smoothing.apply(given, patch.inputs, has_gaps=False)
            smoothed.prepare(work)
            maps = smoothed.read(whole(smoothed.shape))
        codes, is_sure = maps.argmax(axis=0), maps.max(axis=0) > _SURE * maps.sum(axis=0)
        if self.follows_edges:
            codes, is_sure = _moved_to_edges(codes, is_sure, patch, work)
        return codes.astype(np.uint8), is_sure & patch.has_data


def _moved_to_edges(
    codes: NDArray, is_sure: NDArray, patch: Patch, work: Workspace
) -> tuple[NDArray, NDArray]:
    """Flood the image's gradient from the sure middles of the regions, up to their borders."""
    ndim, shape = patch.inputs.geometry.ndim, codes.shape
    codes, is_sure = codes.reshape(shape[-ndim:]), is_sure.reshape(shape[-ndim:])
    inner = ~skimage.segmentation.find_boundaries(codes.astype(np.uint8))
    depth = scipy.ndimage.distance_transform_cdt(inner)
    is_near = (depth >= 0) & (depth < _BORDER)
    is_middle = ~is_near | (inner & (depth >= scipy.ndimage.maximum_filter(depth, 5)))
    steepness = patch.inputs.shared("steepness", lambda: _steepness(patch.inputs, work))
    seeds = (codes + 1) * (is_middle & is_sure)
    flooded = skimage.segmentation.watershed(steepness, seeds, mask=depth <= _BORDER)
    is_moved = is_near & (flooded > 0)
    moved = np.where(is_moved, flooded - 1, codes)
    return moved.reshape(shape), (is_sure | is_moved).reshape(shape)


def _steepness(inputs: Inputs, work: Workspace) -> NDArray:
    smooth, grid = inputs.at(1)
    field, _ = Derivatives(inputs.geometry, grid, 1).gradient(smooth, oriented=False)
    field.prepare(work)
    squares = np.square(field.read(whole(field.shape))).sum(axis=0)
    return squares.reshape(field.shape[-inputs.geometry.ndim :])


def first_that_keeps_strokes(
    refinements: Sequence[Refinement],
    forest: FittedClassifier,
    patches: Sequence[Patch],
    work: Workspace,
) -> tuple[Refinement, list[tuple[NDArray, NDArray]]]:
    """Choose a refinement that erases no painted class. Also return its labels of each patch."""
    n_classes = len(forest.seen)

    def right(found: Sequence[NDArray]) -> NDArray:
        pairs = zip(found, patches, strict=True)
        kept = np.concatenate([patch.codes[patch.codes == codes] for codes, patch in pairs])
        return np.bincount(kept, minlength=n_classes)

    painted = [np.flatnonzero(patch.codes != UNLABELED) for patch in patches]
    truth = np.concatenate([p.codes.ravel()[at] for p, at in zip(patches, painted, strict=True)])
    columns = np.hstack([p.columns(at) for p, at in zip(patches, painted, strict=True)])
    plain = forest.probabilities_of(columns, np.arange(len(truth))).argmax(axis=0)
    before, totals = (np.bincount(t, minlength=n_classes) for t in (truth[plain == truth], truth))
    for refinement in [*refinements, Refinement()]:
        found = work.map(partial(refinement.labels, forest, work=work), patches)
        if keeps_strokes(right([codes for codes, _ in found]), before, totals):
            break
    return refinement, found


def sure_pixels(
    patches: Sequence[Patch], labels: Sequence[tuple[NDArray, NDArray]], count: int, seed: int
) -> tuple[NDArray, NDArray]:
    """Draw about ``count`` sure pixels, and return their columns (n_columns, n) and class codes.

    Rare classes and unusual pixels, such as rims and faint debris, are drawn more often.
    """
    rng = np.random.default_rng(seed)
    sure = [np.flatnonzero(is_sure) for _, is_sure in labels]
    codes = [found.ravel()[at] for (found, _), at in zip(labels, sure, strict=True)]
    sizes = np.sqrt(np.bincount(np.concatenate(codes), minlength=1))
    rates = _CANDIDATES * count / np.maximum(sizes * sizes.sum(), 1)
    drawn = [rng.random(len(each), np.float32) < rates[each] for each in codes]
    columns = np.hstack([p.columns(at[d]) for p, at, d in zip(patches, sure, drawn, strict=True)])
    truth = np.concatenate([each[d] for each, d in zip(codes, drawn, strict=True)])
    chance = np.zeros(len(truth))
    for code in np.unique(truth):
        own = columns.compress(truth == code, axis=1).astype(np.float32)
        away = np.abs(own - np.median(own[:, :: own.shape[1] // 500 + 1], axis=1, keepdims=True))
        unusual = (away / (away.mean(axis=1, keepdims=True) + 1)).mean(axis=0) + 1e-3
        chance[truth == code] = unusual / unusual.mean() * count / len(truth)
    kept = rng.random(len(truth)) < chance
    return columns.compress(kept, axis=1), truth[kept]
