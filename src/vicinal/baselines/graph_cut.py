"""A one-stage labeler, smoothed by a graph cut."""

from collections.abc import Iterator
from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from vicinal.baselines.pilot import pixel_pilot, sequence_pilot
from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler, SequenceLabeler
from vicinal.labeling.stack.graph_cut import LARGEST_WEIGHT
from vicinal.settings import as_list, is_auto, number

_WEIGHTS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_PILOTS = {PixelLabeler: pixel_pilot, SequenceLabeler: sequence_pilot}


class GraphCut(BaseEstimator):
    """A random field on a classifier's probabilities, decoded by a graph cut.

    Parameters
    ----------
    labeler : PixelLabeler or SequenceLabeler, optional
        Gives the classifier, the features and the data settings; by default, ``PixelLabeler()``.
        A copy of it is fitted, with one stage.
    weight : "auto" or float, default="auto"
        The cost of different labels on neighbors. With "auto", a pilot model learns from part of
        the training data, and the weight doubles from 0.5 to at most 16, until the score on
        another part falls.

    Attributes
    ----------
    weight_ : float
    labeler_ : PixelLabeler or SequenceLabeler
        The fitted copy, whose ``graph_cut`` is ``weight_``.
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(self, labeler: Any = None, *, weight: float | str = "auto") -> None:
        self.labeler = labeler
        self.weight = weight

    @property
    def classes_(self) -> NDArray:
        """The labels that were seen in training."""
        return self.labeler_.classes_

    def fit(self, X: Any, y: Any, groups: Any = None, **options: Any) -> Self:
        """Learn from what the labeler's own ``fit`` takes, with any of its keywords."""
        given = PixelLabeler() if self.labeler is None else self.labeler
        if not isinstance(given, tuple(_PILOTS)):
            raise InputError(f"labeler must be a PixelLabeler or a SequenceLabeler, not {given!r}.")
        weight = None if is_auto(self.weight) else number("weight", self.weight, 0, LARGEST_WEIGHT)
        labeler = clone(given)
        labeler.set_params(stages=1, classifier=as_list(labeler.classifier)[0])
        labeler.fit(X, y, groups, **options)
        if weight is None:
            weight = best_weight(labeler, X, y, groups, options)
        self.weight_, self.labeler_ = weight, labeler.set_params(graph_cut=weight)
        return self

    def predict(self, X: Any, **options: Any) -> Any:
        """Return the labels after the cut, as the labeler's own ``predict`` arranges them."""
        return self._fitted().predict(X, **options)

    def predict_proba(self, X: Any, **options: Any) -> Any:
        """Return the class probabilities from before the cut."""
        return self._fitted().predict_proba(X, **options)

    def staged_predict(self, X: Any, **options: Any) -> Iterator[Any]:
        """Iterate over the one stage's answer, which is `predict`'s."""
        return iter([self.predict(X, **options)])

    def score(self, X: Any, y: Any, **options: Any) -> float:
        """Return the labeler's own score: mean IoU for pixels, and accuracy for sequences."""
        return self._fitted().score(X, y, **options)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.labeler_


def best_weight(labeler: Any, X: Any, y: Any, groups: Any, options: dict[str, Any]) -> float:
    pilot = clone(labeler).set_params(folds=2)
    fit_pilot = next(fit for kind, fit in _PILOTS.items() if isinstance(pilot, kind))
    held_out_score = fit_pilot(pilot, X, y, groups, options)
    scores: dict[float, float] = {}
    for weight in _WEIGHTS:
        pilot.set_params(graph_cut=weight)
        scores[weight] = held_out_score()
        if scores[weight] < max(scores.values()):
            break
    return max(scores, key=scores.__getitem__)
