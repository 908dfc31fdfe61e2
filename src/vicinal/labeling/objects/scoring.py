"""Images and their numbered objects, for scoring and cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from vicinal.baselines.images import Watershed
from vicinal.evaluation.object_assessment import ObjectAssessment, ObjectAssessor
from vicinal.evaluation.pixel_assessment import stored_stages
from vicinal.evaluation.problem import (
    BASE,
    Findings,
    Fits,
    Stopwatch,
    first_classifier,
    for_data_of,
)
from vicinal.labeling import ObjectLabeler, PixelLabeler
from vicinal.labeling.pixels.schema import axes_from_mask
from vicinal.labeling.pixels.scoring import ImageProblem, as_taken_by, named_images, opened
from vicinal.metrics import ObjectScores
from vicinal.progress import report
from vicinal.stack.predict import LABELS


class ObjectProblem(ImageProblem):
    """Only the final objects are scored, since the way to cut them suits only the last stage."""

    def __init__(
        self, model: ObjectLabeler, X: Any, y: Any, groups: Any, names: Sequence[Any] | None
    ) -> None:
        super().__init__(X, y, groups, names)
        self._model = model

    @staticmethod
    def assess(model: Any, X: Any, y: Any, names: Any, explained: bool) -> ObjectAssessment:
        images, masks, names = named_images(X, y, names)
        assessor = ObjectAssessor(model.ignore_label)
        for index, image in enumerate(map(opened, images)):
            report("Scoring images", index, len(images))
            with stored_stages(model, image, wanted=LABELS) as (axes, (found,)):
                assessor.add(names[index], image, masks[index], axes, found)
        report("Scoring images", len(images), len(images))
        return assessor.result()

    def methods(self) -> dict[str, Any]:
        model = self._model
        first = {"classifier": clone(first_classifier(model), safe=False), "stages": 1}
        pixels = PixelLabeler(**first, features=model.features, max_samples=model.max_samples)
        pixels = for_data_of(model, pixels).set_params(ignore_label=None)
        return {
            BASE: clone(model).set_params(**first),
            "pixels + watershed": for_data_of(model, Watershed(pixels)),
            "threshold + watershed": for_data_of(model, Watershed()),
        }

    def _score(self, fits: Fits, stopwatch: Stopwatch, explained: bool) -> Findings:
        assessor = ObjectAssessor(self._model.ignore_label)
        by_fold: dict[int, ObjectScores] = defaultdict(ObjectScores)
        by_unit: dict[int, ObjectScores] = defaultdict(ObjectScores)
        for fold, (model, cases) in enumerate(fits):
            for case in cases:
                image, mask = opened(self._images[case]), self._masks[case]
                with ExitStack() as stored:
                    with stopwatch.running():
                        if type(model) is ObjectLabeler:  # a subclass may predict in its own way
                            storing = stored_stages(model, image, wanted=LABELS)
                            axes, (found,) = stored.enter_context(storing)
                        else:
                            axes = axes_from_mask(image, mask, self._model.axes)
                            found = np.asarray(model.predict(as_taken_by(model, image)))
                    overlaps = assessor.add(self._names[case], image, mask, axes, found)
                by_fold[fold]._add(overlaps)
                by_unit[int(self.unit_of[case])]._add(overlaps)
        units = sorted(by_unit)
        return (
            assessor.result(),
            [scores.score() for scores in by_fold.values()],
            pd.Series([by_unit[u].score() for u in units], [self.unit_names[u] for u in units]),
        )
