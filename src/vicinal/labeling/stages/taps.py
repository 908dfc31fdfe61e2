"""A stage that is a classifier of rows, whose columns are taps of the features and the context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.labeling.stack.stage import Mapper
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.training.exposure import exposed
from vicinal.labeling.training.forgetting import forgetful
from vicinal.labeling.training.lesson import Learned, Lesson, StageLearner
from vicinal.labeling.training.quantizing import fit_quantizers
from vicinal.labeling.training.sampling import gather
from vicinal.labeling.training.trials import Choices
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, Shape, extent
from vicinal.lattice.planes import Planes, Taps, Tile, newest
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners.fitted import Fitted
from vicinal.learners.learner import Examples, Learner


@saved_as("taps")
@dataclass(frozen=True, eq=False)
class TapMapper(Mapper):
    """A classifier, whose columns count through the taps of the ``planes`` with these keys.

    Its context's planes have ``quantizers``, unless it reads floats.
    """

    classifier: Fitted
    planes: list[str]
    quantizers: dict[str, Quantizer] | None

    def __post_init__(self) -> None:
        if self.classifier.model.reads_bytes and self.quantizers is None:
            raise ValueError("a stage's trees have no quantizers")

    @property
    def n_classes(self) -> int:
        return len(self.classifier.seen)

    @property
    def starts_threads(self) -> bool:
        return self.quantizers is None

    def probabilities(self, given: StageInput) -> "Classified":
        layout = layout_of(given, self.planes, self.quantizers)
        make = partial(Taps, layout, self.classifier.model.columns)
        taps = given.work.once((self, given.scene.geometry, given.zoom), make)
        return Classified(self.classifier, layout, taps, given.scene.shape)


def layout_of(
    given: StageInput, keys: Sequence[str], quantizers: dict[str, Quantizer] | None
) -> list[Planes]:
    offered = given.planes(quantizers)
    return [offered[key] for key in keys]


class Classified(Field):
    """A classifier's probabilities, from its ``taps`` of the planes in ``layout``."""

    def __init__(self, classifier: Fitted, layout: list[Planes], taps: Taps, shape: Shape) -> None:
        super().__init__(len(classifier.seen), shape)
        self.classifier, self.layout, self.taps = classifier, layout, taps

    def prepare(self, work: Workspace) -> None:
        self.taps.prepare(self.layout, work)

    def tile(self, box: Box) -> Tile:
        return self.taps.read(self.layout, self.shape, box)

    def read(self, box: Box) -> NDArray:
        return self.classifier.probabilities(self.tile(box)).reshape(-1, *extent(box))


@dataclass(frozen=True, eq=False)
class TapTable:
    """The sample's taps (n_columns, n): as they are ``found``, and ``varied`` as new data may."""

    layout: list[Planes]
    found: NDArray
    varied: NDArray


class TapLearner(StageLearner):
    """Fits a ``learner`` of rows to the sample's taps."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.name = learner, learner.name
        self.reads_bytes, self.favors_rare = learner.quantized, learner.bears_favor

    def fit(self, lesson: Lesson) -> Learned:
        sample, work = lesson.sample, lesson.work
        keys, quantizers, table = self._tabulated(lesson)
        examples, choices = self._examples(table, lesson)
        subsets = [np.flatnonzero(rows) for rows in sample.trainable]
        if lesson.only_reports and (most := self.learner.rows_for_a_score):
            subsets = [rows[:: -(-len(rows) // most)] for rows in subsets]
        everything, task = np.arange(len(sample.codes)), f"{lesson.task}: classifiers"
        fitted = self._fitted(examples, [everything, *subsets], lesson, task)
        final, *by_fold = (TapMapper(each, keys, quantizers) for each in fitted)
        held_out = held_out_rows(fitted[1:], table.found, sample.owner, work)
        learned = Learned(final, by_fold, held_out, choices)
        return self._completed(learned, examples, table.layout, lesson)

    def _tabulated(self, lesson: Lesson) -> tuple[list[str], dict[str, Quantizer] | None, TapTable]:
        """Return the keys of the planes, the context's quantizers, and the sample's taps."""
        inputs, work, quantizers = lesson.inputs, lesson.work, None
        if self.reads_bytes:
            scenes = [given.scene for given in inputs]
            quantizers = fit_quantizers(scenes, lambda index: inputs[index].context_planes(), work)
        keys = list(newest(inputs[0].planes(quantizers)))
        table = _table(lesson, partial(layout_of, keys=keys, quantizers=quantizers))
        return keys, quantizers, table

    def _fitted(
        self, examples: Examples, subsets: list[NDArray], lesson: Lesson, task: str
    ) -> list[Fitted]:
        return self.learner.fit(examples, subsets, lesson.work, task)

    def _completed(
        self, learned: Learned, examples: Examples, layout: list[Planes], lesson: Lesson
    ) -> Learned:
        """Add what only the mapper that is saved needs, and the folds' don't."""
        return learned

    def _examples(self, table: TapTable, lesson: Lesson) -> tuple[Examples, Choices]:
        labels = lesson.sample.codes, lesson.weights, lesson.taught.classes
        return Examples(table.varied, *labels, lesson.recipe.presenter), lesson.choices


def _table(lesson: Lesson, planes_of: Callable[[StageInput], list[Planes]]) -> TapTable:
    def gathered(inputs: Sequence[StageInput]) -> NDArray:
        return gather(
            [given.scene for given in inputs],
            lesson.sample,
            lambda index: planes_of(inputs[index]),
            lesson.work,
            f"{lesson.task}: features",
        )

    inputs, recipe = lesson.inputs, lesson.recipe
    found = taught = gathered(inputs)
    if any(given.scene.reminded for given in inputs):
        # A category that only one fold has must be scored as unseen, and yet be learned.
        told = np.random.default_rng(recipe.seed).random(len(lesson.sample.codes)) < 0.5
        reminded = [replace(given, scene=given.scene.reminded or given.scene) for given in inputs]
        taught = np.where(told, gathered(reminded), found)
    layout = planes_of(inputs[0])
    varied = exposed(taught, lesson.sample.codes, layout, recipe.exposure)
    return TapTable(layout, found, forgetful(varied, layout, recipe.seed))


def held_out_rows(
    by_fold: Sequence[Fitted], columns: NDArray, owner: NDArray, work: Workspace
) -> NDArray:
    """Return the probabilities (n_classes, n) of each row, by the classifier of its ``owner``."""
    held_out = np.zeros((len(by_fold[0].seen), len(owner)), np.float32)

    def predict_fold(fold: int) -> None:
        rows = np.flatnonzero(owner == fold)
        held_out[:, rows] = by_fold[fold].probabilities_of(columns, rows)

    work.map(predict_fold, np.unique(owner).tolist())
    return held_out
