"""Vicinal, through its public interface."""

from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd

from benchmarks.datasets.objects import BACKGROUND
from benchmarks.datasets.pixels import LabeledImages
from benchmarks.datasets.points import ClickedImages
from benchmarks.datasets.sequences import SEQUENCE_COLUMN, WORD_COLUMN, LabeledTable
from benchmarks.datasets.tracks import Film, Links, links_of
from vicinal import ObjectLabeler, PixelLabeler, SequenceLabeler, track

_LABELING_PACKAGES = ("context", "features", "learners")


class _Vicinal:
    labeler: PixelLabeler | ObjectLabeler | SequenceLabeler

    def __init__(self, jobs: int, arguments: str = "") -> None:
        self._settings = {"n_jobs": jobs} | evaluate(arguments)

    def predict(self, inputs: list[np.ndarray] | pd.DataFrame) -> list[np.ndarray] | np.ndarray:
        return self.labeler.predict(inputs)

    def details(self) -> dict[str, Any]:
        return {
            "stages": int(self.labeler.n_stages_),
            "stage_scores": [float(score) for score in self.labeler.stage_scores_],
        }


class VicinalPixels(_Vicinal):
    """`PixelLabeler`. A refit uses the same estimator, with whatever it has kept."""

    def __init__(self, jobs: int, arguments: str = "") -> None:
        super().__init__(jobs, arguments)
        self.labeler = PixelLabeler()

    def fit(self, training: LabeledImages) -> Self:
        settings = {"ignore_label": training.ignore_label} | self._settings
        self.labeler.set_params(**settings).fit(
            training.images, training.masks, groups=training.groups, spacing=training.spacing
        )
        return self


class VicinalObjects(VicinalPixels):
    """`ObjectLabeler`."""

    def __init__(self, jobs: int, arguments: str = "") -> None:
        super().__init__(jobs, arguments)
        self.labeler = ObjectLabeler()

    def details(self) -> dict[str, Any]:
        return {"stages": int(self.labeler.n_stages_), "out_of_fold": self.labeler.cv_score_}


class VicinalPainted(VicinalObjects):
    """`ObjectLabeler` on strokes."""

    def fit(self, training: LabeledImages) -> Self:
        self.labeler.set_params(background=BACKGROUND, **self._settings)
        self.labeler.fit(training.images, training.masks)
        return self


class VicinalPoints(_Vicinal):
    """`ObjectLabeler` on points."""

    def fit(self, training: ClickedImages) -> Self:
        self.labeler = ObjectLabeler(**self._settings).fit(training.images, training.points)
        return self

    def predict(self, inputs: list[np.ndarray]) -> list[pd.DataFrame]:
        return [self.labeler.measure(image).rename(columns={"class": "label"}) for image in inputs]


class VicinalTracks:
    """`vicinal.track`, which learns from the film itself, and has neither settings nor a seed."""

    def __init__(self, jobs: int, arguments: str = "") -> None:
        pass

    def fit(self, training: Film) -> Self:
        return self

    def predict(self, objects: np.ndarray) -> Links:
        return links_of(track(objects))


class VicinalSequences(_Vicinal):
    """`SequenceLabeler`."""

    def fit(self, training: LabeledTable) -> Self:
        words = WORD_COLUMN if WORD_COLUMN in training.table else None
        self.labeler = SequenceLabeler(
            sequence=SEQUENCE_COLUMN, order=training.order_column, words=words
        )
        self.labeler.set_params(**self._settings).fit(
            training.table, training.labels, groups=training.groups
        )
        return self


def evaluate(arguments: str, packages: tuple[str, ...] = _LABELING_PACKAGES) -> dict[str, Any]:
    """Run the user's own Python keyword arguments, with Vicinal's public parts in scope."""
    if not arguments:
        return {}
    modules = [import_module(f"vicinal.{name}") for name in packages]
    scope = {name: getattr(module, name) for module in modules for name in module.__all__}
    return eval(f"dict({arguments})", scope)
