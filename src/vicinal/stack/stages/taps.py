"""A stage that is a classifier of rows, whose columns are taps of the features and the context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, Shape, extent
from vicinal.lattice.planes import Planes, Quantizer, Taps, Tile, newest
from vicinal.lattice.workspace import Workspace
from vicinal.learners.ensembles import Bagging
from vicinal.learners.learner import Examples, Fitted, Learner
from vicinal.stack.augmentation import Choices, exposed, forgetful
from vicinal.stack.sampling import fit_quantizers, gather
from vicinal.stack.stage import StageInput, StageModel
from vicinal.stack.training import StageData, StageFit, StageLearner


@saved_as("taps")
@dataclass(frozen=True, eq=False)
class TapModel(StageModel):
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

    def fit(self, data: StageData) -> StageFit:
        sample, work = data.sample, data.work
        keys, quantizers, table = self._tabulated(data)
        examples, choices = self._examples(table, data)
        subsets = [np.flatnonzero(rows) for rows in sample.trainable]
        if data.only_reports and (most := self.learner.rows_for_a_score):
            subsets = [rows[:: -(-len(rows) // most)] for rows in subsets]
        everything, task = np.arange(len(sample.codes)), f"{data.task}: classifiers"
        fitted = self._fitted(examples, [everything, *subsets], data, task)
        final, *by_fold = (TapModel(each, keys, quantizers) for each in fitted)
        held_out = held_out_rows(fitted[1:], table.found, sample.owner, work)
        learned = StageFit(final, by_fold, held_out, choices)
        return self._completed(learned, examples, table.layout, data)

    def _tabulated(
        self, data: StageData
    ) -> tuple[list[str], dict[str, Quantizer] | None, TapTable]:
        """Return the keys of the planes, the context's quantizers, and the sample's taps."""
        inputs, work, quantizers = data.inputs, data.work, None
        if self.reads_bytes:
            scenes = [given.scene for given in inputs]
            quantizers = fit_quantizers(scenes, lambda index: inputs[index].context_planes(), work)
        keys = list(newest(inputs[0].planes(quantizers)))
        table = _table(data, partial(layout_of, keys=keys, quantizers=quantizers))
        return keys, quantizers, table

    def _fitted(
        self, examples: Examples, subsets: list[NDArray], data: StageData, task: str
    ) -> list[Fitted]:
        return self.learner.fit(examples, subsets, data.work, task)

    def _completed(
        self, learned: StageFit, examples: Examples, layout: list[Planes], data: StageData
    ) -> StageFit:
        """Add what only the model that is saved needs, and the folds' don't."""
        return learned

    def _examples(self, table: TapTable, data: StageData) -> tuple[Examples, Choices]:
        labels = data.sample.codes, data.weights, data.taught.classes
        return Examples(table.varied, *labels, data.recipe.presenter), data.choices


def _table(data: StageData, planes_of: Callable[[StageInput], list[Planes]]) -> TapTable:
    def gathered(inputs: Sequence[StageInput]) -> NDArray:
        return gather(
            [given.scene for given in inputs],
            data.sample,
            lambda index: planes_of(inputs[index]),
            data.work,
            f"{data.task}: features",
        )

    inputs, recipe = data.inputs, data.recipe
    found = taught = gathered(inputs)
    if any(given.scene.reminded for given in inputs):
        # A category that only one fold has must be scored as unseen, and yet be learned.
        told = np.random.default_rng(recipe.seed).random(len(data.sample.codes)) < 0.5
        reminded = [replace(given, scene=given.scene.reminded or given.scene) for given in inputs]
        taught = np.where(told, gathered(reminded), found)
    layout = planes_of(inputs[0])
    varied = exposed(taught, data.sample.codes, layout, recipe.exposure)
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


class BaggedLearner(TapLearner):
    """Of the planes on trial, it takes those that the data has chosen."""

    favors_mistakes = True

    def __init__(self, seed: int) -> None:
        super().__init__(Bagging(seed))

    def _examples(self, table: TapTable, data: StageData) -> tuple[Examples, Choices]:
        rows = data.choices.training_columns(table.varied, table.layout)
        return super()._examples(replace(table, varied=rows), data)
