"""laptrack's own tracker, which links by overlap."""

from typing import Any, Self

import numpy as np
from laptrack import OverLapTrack
from sklearn.model_selection import ParameterGrid

from benchmarks.datasets.tracks import Film, Links, divisions, f1, links_of

_GRID = {"cutoff": (0.8, 0.9, 0.99), "splitting_cutoff": (0.5, 0.7, 0.9)}
_BY_IOU, _BY_DAUGHTERS_SHARE = (1, 0, -1, 0, 0), (1, 0, 0, 0, -1)


class OverlapTracker:
    """Its cutoffs are those with the best sum of both scores on the training film."""

    def __init__(self, jobs: int) -> None:
        self._settings: dict[str, float] = {}

    def fit(self, training: Film) -> Self:
        def score(settings: dict[str, float]) -> float:
            found = _tracked(training.objects, settings)
            return f1(training.links, found) + f1(divisions(training.links), divisions(found))

        self._settings = max(ParameterGrid(_GRID), key=score)
        return self

    def predict(self, objects: np.ndarray) -> Links:
        return _tracked(objects, self._settings)

    def details(self) -> dict[str, Any]:
        return self._settings


def _tracked(objects: np.ndarray, settings: dict[str, float]) -> Links:
    tracker = OverLapTrack(
        metric_coefs=_BY_IOU,
        splitting_metric_coefs=_BY_DAUGHTERS_SHARE,
        gap_closing_cutoff=False,
        **settings,
    )
    tracks, splits, _ = tracker.predict_overlap_dataframe(objects)
    table = tracks.reset_index().rename(columns={"frame": "time", "label": "object"})
    parents = {row.child_track_id: row.parent_track_id for row in splits.itertuples()}
    mothers = table["track_id"].map(parents).fillna(-1)
    return links_of(table.assign(track=table["track_id"] + 1, parent=mothers + 1))
