"""The default stage: boosted trees, with trials of the features that help only on some data.

A pixel's position is such a feature. It misleads in crops, tiles and mosaics, so a stage that keeps
it has a second set of trees for those. Most of them have another shape than the training images.
In the rest, the classes aren't where they used to be, which shows even in the first set's maps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box, whole
from vicinal.lattice.planes import Planes, count_taps, per_tap, with_columns
from vicinal.lattice.scales import interpolated
from vicinal.lattice.workspace import Workspace
from vicinal.learners.boosting import Boosting, with_shortcut
from vicinal.learners.learner import Examples, FittedClassifier, InitialMargins
from vicinal.settings import number
from vicinal.stack.augmentation import can_turn, crowded, crowding_weights, jittered, symmetries
from vicinal.stack.sampling import thinned
from vicinal.stack.scene import Scene, each_scene
from vicinal.stack.stack import Stack
from vicinal.stack.stage import StageInput, StageModel
from vicinal.stack.stages.taps import ClassifierField, TapModel, TapTable
from vicinal.stack.training import StageData, StageFit, StageLearner, TrialChoices

_TRIAL_ROWS = 25_000
_SHORTCUT_ROWS = 20_000
_EASY = 0.95  # a trial's score
_LEAST_ERROR = 0.25  # a share of a smaller error would be lost in the noise of a trial
# Planes are decisive if they leave at most this share of the error, with at most so many taps.
_DECISIVE, _FEW_TAPS = 0.8, 3

_ALIKE = 1.2  # the ratio of two images' sides
_CELLS = 8  # along each axis of an atlas
_MOST_IMAGES = 48  # to make one from
# A whole image's correlation with it may lie this far below the training images' median.
_DEVIATIONS, _LEAST_MARGIN = 7, 0.1  # median absolute deviations; and at the least
_BLIND = 0.99  # Maps that correlate this well follow position alone, and look usual for any image.


@dataclass(eq=False)
class BoostedLearner(StageLearner):
    """Fits boosted ``trees`` to the sample's taps.

    ``trials`` holds the share of the error that each of the planes on trial must remove, or is None
    to keep them all. If ``crowded``, some rows get even surroundings. With ``shortcuts``, samples
    that the first trees are sure of skip the others.
    """

    trees: Boosting
    trials: Mapping[str, float] | None = None
    crowded: bool = False
    shortcuts: bool = False

    name = Boosting.name
    reads_bytes = favors_rare = favors_mistakes = True

    def __post_init__(self) -> None:
        self.corrects = self.trees.corrects

    def fit(self, data: StageData) -> StageFit:
        table = TapTable(data, as_bytes=True)
        classifiers, without, choices = self._classifiers(table)
        fit = table.stage_fit(classifiers, choices)
        if without is None:
            return fit
        framing, is_blind = _learn_atlas(data, fit.by_fold)
        if is_blind and data.inputs[0].is_first:
            unplaced = TapModel(without, table.keys, table.quantizers)
            framing, _ = _learn_atlas(data, [unplaced] * data.n_folds)
            framing = replace(framing, is_of_unplaced=True)
        final = PositionFallbackModel(
            classifiers[0], table.keys, table.quantizers, without, framing
        )
        return replace(fit, final=final)

    def _classifiers(
        self, table: TapTable
    ) -> tuple[list[FittedClassifier], FittedClassifier | None, TrialChoices]:
        """Return the trees of all rows and of each fold, and any that do without the position."""
        data = table.data
        columns, layout, choices = table.augmented(), table.layout, data.choices
        codes, weights = data.sample.codes, data.weights
        if self.trials is not None and not choices.were_tried:
            choices = self._choose(table, columns, self.trials)
        table.set_aside()  # The trees need two more copies of it.
        if self.crowded:
            columns = crowded(columns, codes, layout)
            factors = crowding_weights(codes, data.taught.totals, choices.score)
            weights = factors if weights is None else weights * factors
        if self.trials is not None:
            columns = choices.training_columns(columns, layout)
        if data.stack.stages:
            columns = jittered(columns, layout, data.training.seed)
        start, decisive = _initial_margins(data.stack, layout), choices.decisive_taps(layout)
        examples = Examples(columns, codes, weights, data.taught.classes, None, start, decisive)
        subsets = data.subsets()
        trees = self.trees
        if choices.score > _EASY:
            # With classes that are nearly separable, a full penalty would keep the trees from the
            # few hard rows, such as those at another exposure. Loose thresholds would blur them.
            trees = replace(trees, caution=1 / 3)
            if trees.thresholds == "global":
                trees = replace(trees, thresholds="exact")
        classifiers = self._fit_trees(trees, examples, subsets, data, "classifiers")
        if self.trials is None or "position" not in choices.kept:
            return classifiers, None, choices

        # One set of trees could be taught to bear a wrong position, but would then do worse both
        # on whole images and on crops.
        is_kept = per_tap(layout, lambda planes: planes.trial != "position")
        columns[~is_kept] = 0  # `training_columns` has made it a copy.
        blanked = replace(examples, decisive=[tap for tap in decisive if is_kept[tap]])
        (without,) = self._fit_trees(trees, blanked, subsets[:1], data, "for crops")
        return classifiers, without, choices

    def _fit_trees(
        self,
        trees: Boosting,
        examples: Examples,
        subsets: list[NDArray],
        data: StageData,
        task: str,
    ) -> list[FittedClassifier]:
        fitted = trees.fit(examples, subsets, data.work, f"{data.task}: {task}")
        if not self.shortcuts:
            return fitted
        rows = thinned(len(examples.codes), _SHORTCUT_ROWS)
        columns, weights = examples.columns[:, rows].copy(), 1 / data.sample.chance[rows]
        decision = data.decision if data.wholes is None else data.wholes.sum(axis=0)
        return data.work.map(lambda each: with_shortcut(each, columns, weights, decision), fitted)

    def _choose(
        self, table: TapTable, columns: NDArray, margins: Mapping[str, float]
    ) -> TrialChoices:
        """Add one thing at a time, and keep it if it removes its margin's share of the error."""
        data, sample, layout = table.data, table.data.sample, table.layout
        rows = thinned(len(sample.codes), _TRIAL_ROWS)
        count = min(data.n_folds, 3)  # Trials merge the folds into three, to save time.
        subsets = [
            np.flatnonzero(sample.trainable[i::count, rows].all(axis=0)) for i in range(count)
        ]
        if not all(map(len, subsets)):
            return TrialChoices(were_tried=True)
        quick = replace(self.trees, rounds=150, ample_rows=80_000, fold_effort=0.5)
        few = Examples(
            np.ascontiguousarray(columns[:, rows]),
            sample.codes[rows],
            None if data.weights is None else data.weights[rows],
            data.taught.classes,
            None,
            _initial_margins(data.stack, layout),
        )

        def scored(choices: TrialChoices) -> TrialChoices:
            own = choices.training_columns(few.columns, layout)
            examples = replace(few, columns=own, decisive=choices.decisive_taps(layout))
            by_fold = quick.fit(examples, subsets, data.work, "Trying features")
            score, _ = data.judge(table.held_out(by_fold, sample.owner % count))
            return replace(choices, score=score)

        names = list(dict.fromkeys(planes.trial for planes in layout if planes.trial))
        geometries = [scene.geometry for scene in data.scenes]
        turns = symmetries(geometries) if geometries[0].ndim > 1 else {}
        best = scored(TrialChoices(were_tried=True))
        for name in [*names, *(name for name in turns if can_turn(layout, turns[name]))]:
            if name in turns:
                found = scored(replace(best, symmetry=name, turns=turns[name]))
            else:
                found = scored(replace(best, kept=(*best.kept, name)))
            error = 1 - best.score
            if found.score > best.score + margins.get(name, 0) * max(error, _LEAST_ERROR):
                n_taps = count_taps(planes for planes in layout if planes.trial == name)
                if 1 - found.score < _DECISIVE * error and 0 < n_taps <= _FEW_TAPS:
                    found = scored(replace(found, decisive=(*found.decisive, name)))
                best = found
        # Planes that won narrowly may have kept out a symmetry, with which a model depends on less.
        if best.kept and not best.decisive and not best.symmetry and turns:
            name = list(turns)[-1]
            if can_turn(layout, turns[name]):
                plain = scored(replace(best, kept=(), symmetry=name, turns=turns[name]))
                margin = sum(margins.get(each, 0) for each in best.kept)
                if best.score <= plain.score + margin * max(1 - plain.score, _LEAST_ERROR):
                    return plain
        return best


def _initial_margins(stack: Stack, layout: Sequence[Planes]) -> InitialMargins | None:
    """Find the taps with the last stage's probabilities of the classes at a row itself."""
    is_plain = not (stack.hard_labels or stack.shared.compression)
    if not (stack.stages and is_plain and stack.stages[-1].wholes is None):
        return None
    for planes, taps in with_columns(layout):
        center = np.flatnonzero(~planes.offsets.any(axis=1))
        if planes.kind == "probability" and planes.quantizer is not None and len(center):
            columns = taps.start + center[0] + len(planes.offsets) * np.arange(planes.field.count)
            return InitialMargins(columns, planes.quantizer.levels(0))
    return None


@saved_as("framing")
@dataclass(frozen=True, eq=False)
class PositionAtlas:
    """The training images' ``shapes`` (n, 3), and the mean of their thumbnail class maps.

    A whole image's thumbnail has a correlation of at ``least`` this with that ``atlas``, if any.
    If it ``is_of_unplaced``, the maps are those of the trees that don't know the position.
    """

    shapes: NDArray
    atlas: NDArray | None = None
    least: float = -1
    is_of_unplaced: bool = False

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
class PositionFallbackModel(TapModel):
    """An image that doesn't fit the ``framing`` gets a classifier ``without`` position."""

    without: FittedClassifier
    framing: PositionAtlas

    def __post_init__(self) -> None:
        super().__post_init__()
        is_alike = self.without.model.reads_bytes == self.classifier.model.reads_bytes
        if not is_alike or len(self.without.seen) != self.n_classes:
            raise ValueError("a stage's classifiers are inconsistent")

    def probabilities(self, given: StageInput) -> ClassifierField:
        scene = given.scene
        placed, unplaced = (self._classified(c, given) for c in (self.classifier, self.without))
        # Made for any scene, so that opening a model file checks all of its parts.
        either = _EitherClassifier(placed, unplaced, self.framing, given)
        if not self.framing.has_shape_of(scene):
            return unplaced
        return placed if self.framing.atlas is None else either


class _EitherClassifier(ClassifierField):
    """``placed`` for the images that fit the ``framing``, and ``unplaced`` for the others.

    The first stage tells by its own maps, and a later one by those that it is ``given``.
    """

    def __init__(
        self,
        placed: ClassifierField,
        unplaced: ClassifierField,
        framing: PositionAtlas,
        given: StageInput,
    ) -> None:
        super().__init__(placed.classifier, placed.layout, placed.taps, placed.shape)
        self.placed: Field = placed
        self.unplaced: Field = unplaced
        self.judged: Field
        if framing.is_of_unplaced:
            self.judged = self.unplaced = Cached(unplaced)
        elif given.is_first or given.maps is None:
            self.judged = self.placed = Cached(placed)
        else:
            self.judged = given.maps
        self.framing, self.ndim = framing, given.scene.geometry.ndim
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


def _learn_atlas(data: StageData, by_fold: Sequence[StageModel]) -> tuple[PositionAtlas, bool]:
    """Learn the images' shapes, their mean out-of-fold map, and how well they correlate with it.

    Also tell whether the maps are too much alike to show a wrong position.
    """
    inputs, work = data.inputs, data.work
    shapes = np.unique([given.scene.frame for given in inputs], axis=0)
    by_scene = {g.scene: i for i, g in enumerate(inputs) if g.scene.shape == g.scene.frame}
    if len(by_scene) < 2:  # Large images are seen only in crops.
        return PositionAtlas(shapes), False
    scenes = list(by_scene)[thinned(len(by_scene), _MOST_IMAGES)]

    def thumbnail(rank: int) -> NDArray:
        index = by_scene[scenes[rank]]
        given, maps = inputs[index], inputs[index].maps
        if given.is_first or maps is None:
            maps = Cached(by_fold[data.holdouts[index].fold].probabilities(given))
        maps.prepare(work)
        return _thumbnails(maps, given.scene.geometry.ndim)[0]

    found = np.array(each_scene(thumbnail, scenes, work))
    total = found.sum(axis=0)
    scores = np.array([_correlation(each, total - each) for each in found])
    usual = np.median(scores)
    least = max(usual - max(_DEVIATIONS * np.median(np.abs(scores - usual)), _LEAST_MARGIN), -1)
    return PositionAtlas(shapes, total / len(found), float(least)), bool(usual > _BLIND)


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
