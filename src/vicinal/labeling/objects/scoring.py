"""Scores numbered objects, a tile at a time, so that images may be of any size."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from skimage.measure import label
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
from vicinal.labeling.pixels.scoring import LONGEST_SIDE, ImageScorer, as_bytes, whole_numbers
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import Box, Shape, tiles
from vicinal.lattice.numbering import numbered
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.metrics.objects import THRESHOLDS, Matches, Overlaps, scores_of
from vicinal.stack.scene import is_labeled

_METRIC = "score at IoU 0.5"
_MEMORY = 2**25  # bytes for a mask's connected pieces; the rest goes to disk


class ObjectScorer(ImageScorer):
    """Only the final objects are scored, since the way to cut them suits only the last stage."""

    _labeler = ObjectLabeler
    _scores_every_stage = False

    @classmethod
    def evaluate(
        cls, model: Any, X: Any, y: Any, names: Any = None
    ) -> tuple[Scores, dict[str, Any]]:
        """Score a fitted labeler. An object that lies mostly on unlabeled pixels doesn't count."""
        scores = cls(model, X, y, None, names)._score_own_model()
        return scores, scores.summary(
            files=len(scores.by_image),
            true_objects=int(scores.by_image["true"].sum()),
            predicted_objects=int(scores.by_image["predicted"].sum()),
            scores=scores.scores,
            by_iou=scores.by_class.to_dict("index"),
            by_image=scores.by_image.reset_index().to_dict("records"),
            training_share=model._training_share(X, y),
        )

    def rivals(self) -> dict[str, Any]:
        model = self.model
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
                with self._predicted(model, case, stopwatch) as (image, mask, axes, (found,)):
                    own, shown = _count_objects(image, mask, axes, found, self.model.ignore_label)
                counts.append(own)
                names.append(self.names[case])
                extremes.add(Case(names[-1], self.pooled_score([own]), *shown))
        return _scores(names, counts, extremes), counts

    def pooled_score(self, counts: list[Matches]) -> float:
        return scores_of(counts).score()


def _scores(names: list[str], counts: list[Matches], extremes: ExtremeCases) -> Scores:
    total = scores_of(counts)
    scores = {
        _METRIC: total.score(),
        "score over IoU 0.5 to 0.9": total.mean_score(),
        "count error": total.count_error(),
    }
    rows = {str(iou): (*total.outcomes(iou), total.score(iou)) for iou in THRESHOLDS}
    by_iou = pd.DataFrame.from_dict(rows, "index", columns=["found", "invented", "missed", "score"])
    by_image = pd.DataFrame(total.counts, pd.Index(names, name="name"), ["true", "predicted"])
    by_image["score"] = [scores_of([each]).score() for each in counts]
    best, worst = extremes.best_and_worst()
    own = by_image["score"]
    return Scores(
        "objects", _METRIC, [total.score()], scores, by_iou, own, best, worst, by_image=by_image
    )


def _count_objects(
    image: Raster, mask: Raster, axes: Axes, found: Any, ignore_label: Any
) -> tuple[Matches, list[Any]]:
    """Match the ``found`` objects, and return the arrays of a `Case` for the worst part."""
    read, stored, overlaps = axes.of_mask().read, mask.read(), Overlaps()

    def annotated(box: Box) -> tuple[NDArray, NDArray]:
        values = read(stored, box)[0]
        scored = is_labeled(values, ignore_label)
        numbers = whole_numbers(np.asarray(values), scored, mask.name).astype(np.int64) * scored
        if numbers.min() < 0:
            raise InputError(
                f"{mask.name} holds the value {numbers.min()}. Number the objects from 1, and "
                "mark what nobody annotated with the model's label to ignore."
            )
        return numbers, scored

    with workspace(1, _MEMORY) as work:
        pieces = _pieces(lambda box: annotated(box)[0], axes.lattice, mask.name, work)

        def compared(box: Box) -> tuple[NDArray, NDArray, NDArray]:
            numbers, scored = annotated(box)
            truth = numbers if pieces is None else pieces.read(box)[0]
            return truth, np.asarray(read(found, box)[0]), scored

        most_wrong = -1
        for box in tiles(axes.lattice):
            truth, predicted, scored = compared(box)
            overlaps.add(truth, predicted, scored)
            wrong = (scored & ((truth > 0) != (predicted > 0))).sum(axis=(1, 2))
            if wrong.max() > most_wrong:
                most_wrong = wrong.max()
                part = _around(box[0].start + int(wrong.argmax()), box, axes.lattice)
        shown = [each[0] for each in compared(part)]
    picture, matches = as_bytes(axes.read(image.read(), part)[:3, 0]), overlaps.matches()
    return matches, [*shown, picture, (matches.missed, matches.invented)]


def _pieces(read: Callable[[Box], NDArray], shape: Shape, name: str, work: Workspace) -> Any:
    """Number the mask's connected pieces if its own values are too few to be the objects'."""
    values = np.unique(np.concatenate([pd.unique(read(box).ravel()) for box in tiles(shape)]))
    pieces = numbered(lambda box: label(read(box)), shape, (1, 1, 1), work, agreement=0)
    if not 0 < 2 * np.count_nonzero(values) <= pieces.n_objects:
        return None
    warnings.warn(
        f"{name} gives many objects one value, so each connected piece counts as one.", stacklevel=2
    )
    return pieces


def _around(z: int, tile: Box, shape: Shape) -> Box:
    """Return as much of a slice around the tile as a page shows without shrinking it."""
    sides = []
    for side, length in zip(tile[1:], shape[1:], strict=True):
        start = max(min((side.start + side.stop - LONGEST_SIDE) // 2, length - LONGEST_SIDE), 0)
        sides.append(slice(start, min(start + LONGEST_SIDE, length)))
    return slice(z, z + 1), *sides
