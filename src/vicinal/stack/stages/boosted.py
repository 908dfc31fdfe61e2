"""The default stage: boosted trees, on rows that are altered to cover what the training lacks.

Most of those have another shape than the training images. In the rest, the classes aren't where
they used to be, which shows even in a map that was made with the wrong position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box, whole
from vicinal.lattice.planes import Planes, Taps
from vicinal.lattice.resampling import interpolated
from vicinal.lattice.workspace import Workspace
from vicinal.learners.boosting import Boosting, with_shortcut
from vicinal.learners.learner import Examples, Fitted, HeadStart
from vicinal.settings import number
from vicinal.stack.augmentation import (
    Choices,
    choose,
    crowded,
    crowding_weights,
    jittered,
    symmetries,
)
from vicinal.stack.scene import Scene, each_scene
from vicinal.stack.stack import Stack
from vicinal.stack.stage import StageInput
from vicinal.stack.stages.taps import Classified, TapLearner, TapModel, TapTable, held_out_rows
from vicinal.stack.training import StageData, StageFit

_ALIKE = 1.2  # the ratio of two images' sides
_CELLS = 8  # along each axis of an atlas
_MOST_IMAGES = 48  # to make one from
# A whole image's correlation with it may lie this far below the training images' median.
_DEVIATIONS, _LEAST_MARGIN = 7, 0.1  # median absolute deviations; and at the least
_TRIAL_ROWS = 25_000
_SHORTCUT_ROWS = 20_000


@saved_as("framing")
@dataclass(frozen=True, eq=False)
class Framing:
    """The training images' ``shapes`` (n, 3), and the mean of their thumbnail class maps.

    A whole image's thumbnail has a correlation of at ``least`` this with that ``atlas``, if any.
    """

    shapes: NDArray
    atlas: NDArray | None = None
    least: float = -1

    def __post_init__(self) -> None:
        number("least", self.least, -1, 1)
        is_sound = self.shapes.shape[1:] == (3,) and (self.shapes > 0).all()
        if not is_sound or (self.atlas is not None and self.atlas.ndim != 2):
            raise ValueError("a stage's framing is inconsistent")

    def has_shape_of(self, scene: Scene) -> bool:
        ratios = (self.shapes / scene.frame)[:, scene.geometry.axes]
        return bool((np.maximum(ratios, 1 / ratios) <= _ALIKE).all(axis=1).any())

    def fits(self, maps: Field, ndim: int) -> NDArray:
        """Tell, for each slice of prepared ``maps``, whether its image is laid out as usual."""
        assert self.atlas is not None
        found = [_correlation(each, self.atlas) >= self.least for each in _thumbnails(maps, ndim)]
        return np.resize(found, maps.shape[0])


@saved_as("framed taps")
@dataclass(frozen=True, eq=False)
class FramedModel(TapModel):
    """An image that doesn't fit the ``framing`` gets a classifier ``without`` position."""

    without: Fitted
    framing: Framing

    def __post_init__(self) -> None:
        super().__post_init__()
        is_alike = self.without.model.reads_bytes == self.classifier.model.reads_bytes
        if not is_alike or len(self.without.seen) != self.n_classes:
            raise ValueError("a stage's classifiers are inconsistent")

    def probabilities(self, given: StageInput) -> Classified:
        scene, placed = given.scene, super().probabilities(given)
        make = partial(Taps, placed.layout, self.without.model.columns)
        taps = given.work.once((self, "without", scene.geometry, given.zoom), make)
        unplaced = Classified(self.without, placed.layout, taps, scene.shape)
        # Made for any scene, so that opening a model file checks all of its parts.
        either = _Either(placed, unplaced, self.framing, given)
        if not self.framing.has_shape_of(scene):
            return unplaced
        return placed if self.framing.atlas is None else either


class _Either(Classified):
    """``placed`` for the images that fit the ``framing``, and ``unplaced`` for the others.

    The first stage tells by its own maps, and a later one by those that it is ``given``.
    """

    def __init__(
        self, placed: Classified, unplaced: Classified, framing: Framing, given: StageInput
    ) -> None:
        super().__init__(placed.classifier, placed.layout, placed.taps, placed.shape)
        self.placed = Cached(placed) if given.is_first else placed
        self.judged = self.placed if given.is_first or given.maps is None else given.maps
        self.unplaced, self.framing, self.ndim = unplaced, framing, given.scene.geometry.ndim
        self.fits: NDArray | None = None
        atlas = framing.atlas
        if atlas is not None and atlas.shape != (self.judged.count, _CELLS**self.ndim):
            raise ValueError("a stage's atlas is inconsistent")

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.fits is None:
            self.judged.prepare(work)
            self.fits = self.framing.fits(self.judged, self.ndim)
        if not self.fits.all():
            self.unplaced.prepare(work)

    def read(self, box: Box) -> NDArray:
        assert self.fits is not None
        fits = self.fits[box[0], None, None]
        if fits.all() or not fits.any():
            return (self.placed if fits.all() else self.unplaced).read(box)
        return np.where(fits, self.placed.read(box), self.unplaced.read(box))


def learn_framing(data: StageData, learned: StageFit) -> Framing:
    """Go by the maps that the stage will judge, as they are out of fold."""
    inputs, work = data.inputs, data.work
    shapes = np.unique([given.scene.frame for given in inputs], axis=0)
    by_scene = {g.scene: i for i, g in enumerate(inputs) if g.scene.shape == g.scene.frame}
    if len(by_scene) < 2:  # Large images are seen only in crops.
        return Framing(shapes)
    scenes = list(by_scene)[:: -(-len(by_scene) // _MOST_IMAGES)]

    def thumbnail(rank: int) -> NDArray:
        index = by_scene[scenes[rank]]
        given, maps = inputs[index], inputs[index].maps
        if given.is_first or maps is None:
            maps = Cached(learned.by_fold[data.holdouts[index].fold].probabilities(given))
        maps.prepare(work)
        return _thumbnails(maps, given.scene.geometry.ndim)[0]

    found = np.array(each_scene(thumbnail, scenes, work))
    total = found.sum(axis=0)
    scores = np.array([_correlation(each, total - each) for each in found])
    usual = np.median(scores)
    least = max(usual - max(_DEVIATIONS * np.median(np.abs(scores - usual)), _LEAST_MARGIN), -1)
    return Framing(shapes, total / len(found), float(least))


def _thumbnails(maps: Field, ndim: int) -> NDArray:
    """Return (n_images, n_maps, n_cells), less each map's mean. In 2-D, each slice is an image."""
    n_images = 1 if ndim == 3 else maps.shape[0]
    shape = (_CELLS if ndim == 3 else n_images, _CELLS, _CELLS)
    cells = interpolated(maps.read, maps.shape, shape, whole(shape))
    cells = np.ascontiguousarray(cells.reshape(maps.count, n_images, -1).swapaxes(0, 1), float)
    known = np.maximum((~np.isnan(cells)).sum(axis=2, keepdims=True), 1)
    return np.nan_to_num(cells - np.nansum(cells, axis=2, keepdims=True) / known)


def _correlation(first: NDArray, second: NDArray) -> float:
    return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-12))


class BoostedLearner(TapLearner):
    """``trials`` holds the margins for the planes on trial, or is None to keep them all.

    If ``crowded``, some rows get even surroundings. With ``shortcuts``, sure samples stop early.
    """

    favors_mistakes = True

    def __init__(
        self,
        trees: Boosting,
        trials: Mapping[str, float] | None = None,
        crowded: bool = False,
        shortcuts: bool = False,
    ) -> None:
        super().__init__(trees)
        self.trees, self.trials, self.crowded = trees, trials, crowded
        self.corrects, self.shortcuts = trees.corrects, shortcuts

    def _examples(self, table: TapTable, data: StageData) -> tuple[Examples, Choices]:
        layout, rows, choices = table.layout, table.varied, data.choices
        codes, weights, is_first = data.sample.codes, data.weights, not data.stack.stages
        if self.trials is not None and not choices.were_tried:
            choices = self._choose(table, data, self.trials)
        if self.crowded:
            rows = crowded(rows, codes, layout)
            factors = crowding_weights(codes, data.taught.totals, choices.score)
            weights = factors if weights is None else weights * factors
        if self.trials is not None:
            rows = choices.training_columns(rows, layout)
        head_start = None
        if not is_first:
            rows = jittered(rows, layout, data.recipe.seed)
            head_start = _head_start(data.stack, layout)
        classes, decisive = data.taught.classes, choices.decisive_taps(layout)
        return Examples(rows, codes, weights, classes, None, head_start, decisive), choices

    def _fitted(
        self, examples: Examples, subsets: list[NDArray], data: StageData, task: str
    ) -> list[Fitted]:
        fitted = super()._fitted(examples, subsets, data, task)
        if not self.shortcuts:
            return fitted
        rows = slice(None, None, -(-len(examples.codes) // _SHORTCUT_ROWS))
        columns, weights = examples.columns[:, rows].copy(), 1 / data.sample.chance[rows]
        decision = data.decision if data.wholes is None else data.wholes.sum(axis=0)
        return data.work.map(lambda each: with_shortcut(each, columns, weights, decision), fitted)

    def _completed(
        self, learned: StageFit, examples: Examples, layout: list[Planes], data: StageData
    ) -> StageFit:
        """If position won its trial, also learn from the same rows without it.

        One set of trees could be taught to bear a wrong position, but would then do worse both
        on whole images and on crops.
        """
        final = learned.final
        if "position" not in learned.choices.kept or not isinstance(final, TapModel):
            return learned
        is_kept = np.repeat([p.trial != "position" for p in layout], [p.n_taps for p in layout])
        decisive = [tap for tap in examples.decisive if is_kept[tap]]
        blanked = replace(examples, columns=examples.columns * is_kept[:, None], decisive=decisive)
        everything, task = np.arange(len(examples.codes)), f"{data.task}: for crops"
        (without,) = self._fitted(blanked, [everything], data, task)
        own = final.classifier, final.planes, final.quantizers
        return replace(learned, final=FramedModel(*own, without, learn_framing(data, learned)))

    def _choose(self, table: TapTable, data: StageData, margins: Mapping[str, float]) -> Choices:
        sample, layout, work = data.sample, table.layout, data.work
        rows = slice(None, None, -(-len(sample.codes) // _TRIAL_ROWS))
        few = np.ascontiguousarray(table.varied[:, rows])
        # Trials merge the folds into three, to save time.
        count = min(len(sample.trainable), 3)
        subsets = [
            np.flatnonzero(sample.trainable[i::count, rows].all(axis=0)) for i in range(count)
        ]
        quick = replace(self.trees, rounds=150, ample_rows=80_000, fold_effort=0.5)
        if not all(map(len, subsets)):
            return Choices(were_tried=True)

        head_start = _head_start(data.stack, layout) if data.stack.stages else None

        def score(choices: Choices) -> float:
            examples = Examples(
                choices.training_columns(few, layout),
                sample.codes[rows],
                None if data.weights is None else data.weights[rows],
                data.taught.classes,
                None,
                head_start,
                decisive=choices.decisive_taps(layout),
            )
            by_fold = quick.fit(examples, subsets, work, "Trying features")
            return data.judge(held_out_rows(by_fold, table.found, sample.owner % count, work))[0]

        geometries = [given.scene.geometry for given in data.inputs]
        turns = symmetries(geometries) if geometries[0].ndim > 1 else {}
        return choose(layout, turns, score, margins)


def _head_start(stack: Stack, layout: Sequence[Planes]) -> HeadStart | None:
    """Find the taps with the last stage's probabilities of the classes at a row itself."""
    if stack.hard_labels or stack.shared.compression or stack.stages[-1].wholes is not None:
        return None
    start = 0
    for planes in layout:
        center = np.flatnonzero(~planes.offsets.any(axis=1))
        if planes.kind == "probability" and planes.quantizer is not None and len(center):
            taps = start + center[0] + len(planes.offsets) * np.arange(planes.field.count)
            return HeadStart(taps, planes.quantizer.levels(0))
        start += planes.n_taps
    return None
