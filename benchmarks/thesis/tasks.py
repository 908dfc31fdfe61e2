"""A set, ready to fit the thesis's method on and to score it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from benchmarks.datasets.pixels import DenseSet, LabeledImages
from benchmarks.datasets.protocol import Dataset
from benchmarks.datasets.sequences import SEQUENCE_COLUMN, LabeledTable
from benchmarks.thesis.scores import Scores, scores_of
from vicinal import PixelLabeler, SequenceLabeler


@dataclass(frozen=True)
class Task(ABC):
    """A training split, and the inputs and truth of a test split."""

    name: str
    dataset: Any
    training: Any
    inputs: Any
    truth: Any
    jobs: int

    @abstractmethod
    def labeler(self, **settings: Any) -> Any:
        """Return an unfitted labeler: the thesis's method, unless the settings differ."""

    @abstractmethod
    def fit(self, model: Any, **options: Any) -> Any: ...

    @abstractmethod
    def _cases(self, labels: Any) -> list[np.ndarray]:
        """Split test labels by image or sequence, keeping those that have a truth."""

    def scores(self, predicted: Any) -> Scores:
        return scores_of(self._cases(self.truth), self._cases(predicted))

    def test(self, model: Any) -> Scores:
        return self.scores(model.predict(self.inputs))

    def stages(self, **settings: Any) -> list[Scores]:
        """Fit a labeler and score each of its stages. Equal settings are fitted once."""
        key = repr(sorted(settings.items()))
        if key not in self._known:
            model = self.fit(self.labeler(**settings))
            self._known[key] = [self.scores(each) for each in model.staged_predict(self.inputs)]
        return self._known[key]

    @cached_property
    def _known(self) -> dict[str, list[Scores]]:
        return {}


class PixelTask(Task):
    """Images."""

    dataset: DenseSet
    training: LabeledImages

    def labeler(self, **settings: Any) -> PixelLabeler:
        model = PixelLabeler(preset="paper", ignore_label=self.training.ignore_label)
        return model.set_params(n_jobs=self.jobs, **settings)

    def fit(self, model: Any, **options: Any) -> Any:
        return model.fit(self.training.images, self.training.masks, self.training.groups, **options)

    def with_masks(self, folder: str, name: str) -> Self:
        training = replace(self.training, masks=self.dataset.read_masks("train", folder))
        truth = self.dataset.read_masks("test", folder)
        return replace(self, name=name, training=training, truth=truth)

    def _cases(self, labels: list[np.ndarray]) -> list[np.ndarray]:
        ignored = [] if self.training.ignore_label is None else [self.training.ignore_label]
        pairs = zip(labels, self.truth, strict=True)
        return [each[np.isin(truth, ignored, invert=True)] for each, truth in pairs]


class SequenceTask(Task):
    """A table."""

    training: LabeledTable

    @property
    def layout(self) -> dict[str, Any]:
        """The settings that the labelers and the baselines share."""
        order = self.training.order_column
        return {"sequence": SEQUENCE_COLUMN, "order": order, "n_jobs": self.jobs}

    def labeler(self, **settings: Any) -> SequenceLabeler:
        return SequenceLabeler(preset="paper", **self.layout, **settings)

    def fit(self, model: Any, **options: Any) -> Any:
        return model.fit(self.training.table, self.training.labels, self.training.groups, **options)

    def _cases(self, labels: Any) -> list[np.ndarray]:
        labeled = self.truth.notna().to_numpy()
        values = np.asarray(labels)[labeled]
        return [
            values[rows] for rows in self.inputs[labeled].groupby(SEQUENCE_COLUMN).indices.values()
        ]


def read_task(dataset: Dataset, jobs: int) -> Task:
    (trial,) = dataset.read(for_peer=False)
    kind = PixelTask if dataset.kind == "pixels" else SequenceTask
    return kind(dataset.name, dataset, trial.training, trial.inputs, trial.truth, jobs)
