"""Scores a model of objects, or compares it with others."""

from typing import Any

import pandas as pd
from sklearn.base import clone

from vicinal.baselines.images import Watershed
from vicinal.errors import InputError
from vicinal.evaluation.scorer import (
    BASE,
    Case,
    ExtremeCases,
    FoldModels,
    Scores,
    Stopwatch,
    first_classifier,
    for_data_of,
)
from vicinal.labeling import ObjectLabeler, PixelLabeler
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.objects.labels import object_masks
from vicinal.labeling.objects.matching import (
    Found,
    ImageCounts,
    by_kind,
    compared,
    f1_of,
    total_score,
)
from vicinal.labeling.pixels.scoring import ImageScorer, as_bytes
from vicinal.lattice.raster import ObjectMask
from vicinal.metrics.objects import THRESHOLDS, scores_of

_OUTCOMES = ["found", "invented", "missed", "score"]


class ObjectScorer(ImageScorer):
    """Only the final objects are scored, since the way to cut them suits only the last stage."""

    _labeler = ObjectLabeler
    _scores_every_stage = False
    _within: float | None = None

    def __init__(self, model: Any, X: Any, y: Any, groups: Any, names: Any) -> None:
        super().__init__(model, X, object_masks(X, y, None, model.axes), groups, names)

    @classmethod
    def evaluate(
        cls, model: Any, X: Any, y: Any, names: Any = None, within: float | None = None
    ) -> tuple[Scores, dict[str, Any]]:
        """Score a fitted labeler. An object that lies mostly on unlabeled pixels doesn't count."""
        scorer = cls(model, X, y, None, names)
        scorer._within = within
        scores = scorer._score_own_model()
        return scores, scores.summary(
            files=len(scores.by_image),
            true_objects=int(scores.by_image["true"].sum()),
            predicted_objects=int(scores.by_image["predicted"].sum()),
            scores=scores.scores,
            by_iou=scores.by_class.to_dict("index"),
            by_kind={} if scores.by_kind is None else scores.by_kind.to_dict("index"),
            by_image=scores.by_image.reset_index().to_dict("records"),
            training_share=model._training_share(X, scorer._masks),
        )

    def rivals(self) -> dict[str, Any]:
        model = self.model
        if model.background is not None or ObjectMask.of(self._masks[0]).holds_points:
            raise InputError(
                "Comparing methods takes masks in which every object is outlined. With strokes or "
                "points, fit a model, and evaluate it on other images."
            )
        first = {"classifier": first_classifier(model), "stages": 1}
        pixels = PixelLabeler(**first, features=model.features, max_samples=model.max_samples)
        pixels = for_data_of(model, pixels).set_params(ignore_label=None)
        return {
            BASE: clone(model).set_params(**first),
            "pixels + watershed": for_data_of(model, Watershed(pixels)),
            "threshold + watershed": for_data_of(model, Watershed()),
        }

    def score(
        self, models: FoldModels, stopwatch: Stopwatch, explain: bool
    ) -> tuple[Scores, list[Any]]:
        counts, names = [], []
        # Of equal scores, an empty image shows the least.
        extremes = ExtremeCases(key=lambda case: (case.score, bool(case.truth.any())))
        for model, cases in models:
            for case in cases:
                with self._predicted(model, case, stopwatch) as (image, mask, axes, answer):
                    found, ours = Found(answer.labels, axes), self.model
                    if model is ours:
                        (scene,) = predictor_of(ours).scenes(image)
                        found = ours._found(scene, answer, self._within)
                    truth = ObjectMask.of(mask)
                    own, part, shown = compared(truth, found, ours.ignore_label, ours.background)
                    picture = as_bytes(axes.read(image.read(), part)[:3, 0])
                counts.append(own)
                names.append(self.names[case])
                extremes.add(Case(names[-1], total_score([own]), *shown, picture, own.mistakes))
        return _scores(names, counts, extremes), counts

    def pooled_score(self, counts: list[ImageCounts]) -> float:
        return total_score(counts)


def _scores(names: list[str], counts: list[ImageCounts], extremes: ExtremeCases) -> Scores:
    total, kinds = scores_of(each.matches for each in counts), by_kind(counts)
    if counts[0].by_place:
        scores = {"F1": total_score(counts)}
        if kinds is not None:
            scores["F1 without kinds"] = f1_of(counts)
        rows = {"all": (*total.outcomes(), f1_of(counts))}
    else:
        scores = {
            "score at IoU 0.5": total.score(),
            "score over IoU 0.5 to 0.9": total.mean_score(),
        }
        rows = {str(iou): (*total.outcomes(iou), total.score(iou)) for iou in THRESHOLDS}
    scores["count error"] = total.count_error()
    outcomes = pd.DataFrame.from_dict(rows, "index", columns=_OUTCOMES)
    by_image = pd.DataFrame(total.counts, pd.Index(names, name="name"), ["true", "predicted"])
    by_image["score"] = [total_score([each]) for each in counts]
    metric, (best, worst) = next(iter(scores)), extremes.best_and_worst()
    main, tables = [scores[metric]], {"by_image": by_image, "by_kind": kinds}
    return Scores(
        "objects", metric, main, scores, outcomes, by_image["score"], best, worst, **tables
    )
