"""Scores the objects of images of any size, a tile at a time."""

import warnings
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from skimage.measure import label

from vicinal.errors import InputError
from vicinal.evaluation.assessment import SHOWN_CASES, Case, Scores
from vicinal.evaluation.pixel_assessment import LONGEST_SIDE, as_bytes, check_size, whole_numbers
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import Box, Shape, tiles
from vicinal.lattice.numbering import numbered
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.metrics.objects import THRESHOLDS, ObjectScores, Overlaps
from vicinal.stack.scene import is_labeled

METRIC = "score at IoU 0.5"
_MEMORY = 2**25  # for a mask's pieces; the rest goes to disk


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectCase(Case):
    """The part of an image with the most errors. The numbers of the wrong objects are listed."""

    missed: NDArray
    invented: NDArray


@dataclass(frozen=True, eq=False)
class ObjectAssessment(Scores):
    """``by_class`` has a row for each threshold of IoU, and ``by_image`` has the counts."""

    by_image: pd.DataFrame


class ObjectAssessor:
    """Counts images, and keeps a part of those to show."""

    def __init__(self, ignore_label: Any = None) -> None:
        self._ignore_label, self._scores = ignore_label, ObjectScores()
        self._rows: list[tuple[str, int, int, float]] = []
        self._extremes: list[ObjectCase] = []

    def add(self, name: str, image: Raster, mask: Raster, axes: Axes, found: Any) -> Overlaps:
        """Count the sliceable objects that were ``found``."""
        check_size(image, mask, found.shape)
        read, stored, overlaps = axes.of_mask().read, mask.read(), Overlaps()

        def annotated(box: Box) -> tuple[NDArray, NDArray]:
            values = read(stored, box)[0]
            scored = is_labeled(values, self._ignore_label)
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

            slices = []
            for box in tiles(axes.lattice):
                truth, predicted, scored = compared(box)
                overlaps.add(truth, predicted, scored)
                wrong = (scored & ((truth > 0) != (predicted > 0))).sum(axis=(1, 2))
                slices.append((wrong.max(), box[0].start + int(wrong.argmax()), box))
            part = _around(*max(slices, key=lambda each: each[0])[1:], axes.lattice)
            truth, predicted, scored = (each[0] for each in compared(part))

        own = ObjectScores()._add(overlaps)
        self._scores._add(overlaps)
        self._rows.append((name, *own.counts[0], own.score()))
        picture = as_bytes(axes.read(image.read(), part)[:3, 0])
        missed, invented = overlaps.mistakes()
        case = ObjectCase(
            name, own.score(), truth, predicted, scored, picture, missed=missed, invented=invented
        )
        # Of equal scores, an empty image shows the least.
        insort(self._extremes, case, key=lambda each: (each.score, bool(each.truth.any())))
        del self._extremes[SHOWN_CASES:-SHOWN_CASES]
        return overlaps

    def result(self) -> ObjectAssessment:
        scores, n_worst = self._scores, -(-len(self._extremes) // 2)
        by_image = pd.DataFrame(self._rows, columns=["name", "true", "predicted", "score"])
        by_image = by_image.set_index("name")
        by_iou = pd.DataFrame(
            [(*scores.outcomes(iou), scores.score(iou)) for iou in THRESHOLDS],
            list(map(str, THRESHOLDS)),
            ["found", "invented", "missed", "score"],
        )
        return ObjectAssessment(
            "objects",
            METRIC,
            [scores.score()],
            {
                METRIC: scores.score(),
                "score over IoU 0.5 to 0.9": scores.mean_score(),
                "count error": scores.count_error(),
            },
            by_iou,
            by_image["score"],
            best=self._extremes[n_worst:][::-1],
            worst=self._extremes[:n_worst],
            by_image=by_image,
        )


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
