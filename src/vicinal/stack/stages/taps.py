"""A stage that is a classifier of rows, whose columns are taps of the features and the context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, Shape, extent
from vicinal.lattice.planes import Planes, Quantizer, Taps, Tile
from vicinal.lattice.workspace import Workspace
from vicinal.learners.ensembles import Bagging
from vicinal.learners.learner import Examples, FittedClassifier, Learner
from vicinal.stack.augmentation import with_category_dropout, with_exposure_changes
from vicinal.stack.sampling import Sample, fit_quantizers, gather
from vicinal.stack.stage import StageInput, StageModel
from vicinal.stack.training import StageData, StageFit, StageLearner, TrialChoices


@saved_as("taps")
@dataclass(frozen=True, eq=False)
class TapModel(StageModel):
    """A classifier, whose columns count through the taps of the ``planes`` with these keys.

    Its context's planes have ``quantizers``, unless it reads floats.
    """

    classifier: FittedClassifier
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

    def probabilities(self, given: StageInput) -> "ClassifierField":
        return self._classified(self.classifier, given)

    def _classified(self, classifier: FittedClassifier, given: StageInput) -> "ClassifierField":
        layout = _layout(given, self.planes, self.quantizers)
        make = partial(Taps, layout, classifier.model.columns)
        taps = given.work.once((self, classifier, given.scene.geometry, given.zoom), make)
        return ClassifierField(classifier, layout, taps, given.scene.shape)


def _layout(
    given: StageInput, keys: Sequence[str], quantizers: dict[str, Quantizer] | None
) -> list[Planes]:
    offered = given.planes(quantizers)
    return [offered[key] for key in keys]


class ClassifierField(Field):
    """A classifier's probabilities, from its ``taps`` of the planes in ``layout``."""

    def __init__(
        self, classifier: FittedClassifier, layout: list[Planes], taps: Taps, shape: Shape
    ) -> None:
        super().__init__(len(classifier.seen), shape)
        self.classifier, self.layout, self.taps = classifier, layout, taps

    def prepare(self, work: Workspace) -> None:
        self.taps.prepare(self.layout, work)

    def tile(self, box: Box) -> Tile:
        return self.taps.read(self.layout, self.shape, box)

    def read(self, box: Box) -> NDArray:
        return self.classifier.probabilities(self.tile(box)).reshape(-1, *extent(box))


class TapTable:
    """The taps of a stage's sample as ``columns`` (n_columns, n), ``as_bytes`` or as floats."""

    def __init__(self, data: StageData, as_bytes: bool) -> None:
        self.data, self.quantizers = data, None
        if as_bytes:
            self.quantizers = fit_quantizers(
                data.scenes, lambda index: data.inputs[index].context_planes(), data.work
            )
        self.keys = list(data.inputs[0].planes(self.quantizers))
        self._columns: NDArray | Callable[[], NDArray]
        self._columns = self.gather(data.inputs, data.sample, f"{data.task}: features")
        self.layout = self.layout_of(data.inputs[0])

    @property
    def columns(self) -> NDArray:
        if callable(self._columns):
            self._columns = self._columns()
        return self._columns

    def set_aside(self) -> None:
        """Free the memory of the columns until they are read again."""
        self._columns = self.data.work.set_aside(self.columns)

    def layout_of(self, given: StageInput) -> list[Planes]:
        return _layout(given, self.keys, self.quantizers)

    def gather(self, inputs: Sequence[StageInput], sample: Sample, task: str = "") -> NDArray:
        scenes = [given.scene for given in inputs]
        return gather(scenes, sample, lambda i: self.layout_of(inputs[i]), self.data.work, task)

    def augmented(self) -> NDArray:
        """Return the columns to learn from: some rows have another exposure, or lack a category."""
        data, columns, seed = self.data, self.columns, self.data.training.seed
        if any(scene.with_own_categories for scene in data.scenes):
            # A category that only one fold has must be scored as unseen, and yet be learned.
            inputs = [replace(g, scene=g.scene.with_own_categories or g.scene) for g in data.inputs]
            known = self.gather(inputs, data.sample, f"{data.task}: features")
            is_known = np.random.default_rng(seed).random(columns.shape[1]) < 0.5
            columns = np.where(is_known, known, columns)
        columns = with_exposure_changes(
            columns, data.sample.codes, self.layout, data.training.exposure
        )
        return with_category_dropout(columns, self.layout, seed)

    def held_out(self, by_fold: Sequence[FittedClassifier], owner: NDArray) -> NDArray:
        """Return each row's probabilities (n_classes, n), by the classifier of its ``owner``."""
        held_out = np.zeros((len(by_fold[0].seen), len(owner)), np.float32)
        columns = self.columns

        def predict_fold(fold: int) -> None:
            rows = np.flatnonzero(owner == fold)
            held_out[:, rows] = by_fold[fold].probabilities_of(columns, rows)

        self.data.work.map(predict_fold, np.unique(owner).tolist())
        return held_out

    def stage_fit(self, classifiers: Sequence[FittedClassifier], choices: TrialChoices) -> StageFit:
        """Make a stage of the ``classifiers``: the one of all rows, and then each fold's."""
        final, *by_fold = (TapModel(each, self.keys, self.quantizers) for each in classifiers)
        held_out = self.held_out(classifiers[1:], self.data.sample.owner)
        return StageFit(final, by_fold, held_out, choices)


class TapLearner(StageLearner):
    """Fits a ``learner`` of rows to the sample's taps."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.name = learner, learner.name
        self.reads_bytes, self.favors_rare = learner.quantized, learner.can_undo_favor

    def fit(self, data: StageData) -> StageFit:
        table = TapTable(data, self.reads_bytes)
        columns, presenter = self._training_columns(table), data.training.presenter
        examples = Examples(
            columns, data.sample.codes, data.weights, data.taught.classes, presenter
        )
        subsets = data.subsets(self.learner.rows_for_a_score)
        classifiers = self.learner.fit(examples, subsets, data.work, f"{data.task}: classifiers")
        return table.stage_fit(classifiers, data.choices)

    def _training_columns(self, table: TapTable) -> NDArray:
        return table.augmented()


class BaggedLearner(TapLearner):
    """A random forest. Of the planes on trial, it takes those that another learner has kept."""

    favors_mistakes = True

    def __init__(self, seed: int) -> None:
        super().__init__(Bagging(seed))

    def _training_columns(self, table: TapTable) -> NDArray:
        return table.data.choices.training_columns(table.augmented(), table.layout)
