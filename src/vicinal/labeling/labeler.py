"""What the labelers of pixels, objects and sequences share as scikit-learn estimators."""

from os import PathLike
from typing import ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from vicinal.archive import codec
from vicinal.context import Context
from vicinal.conventions import Conventions
from vicinal.familiarity import Fingerprints, Ranges
from vicinal.labeling.fitted import STATE
from vicinal.stack.fit import StackFit
from vicinal.stack.scene import Targets


class Labeler(BaseEstimator):
    """An estimator that fits a stack.

    A subclass names its ``_kind``, and adds to ``_STATE`` what else a model file must hold. It
    defines ``_predictor``, ``_summary`` and ``_check_loaded``, with the help of `labeling.fitted`.
    """

    _kind: ClassVar[str]
    _STATE = STATE
    # Older model files lack these.
    _ranges: Ranges | None = None
    _fingerprints: Fingerprints | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stack")

    @property
    def n_stages_(self) -> int:
        """The number of stages that were kept."""
        return len(self._stack.stages)

    @property
    def context_(self) -> list[Context]:
        """The contexts in use, with every setting resolved."""
        return self._stack.shared.contexts

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `vicinal.load` opens."""
        check_is_fitted(self)
        codec.write(path, self)

    def _adopt(self, fit: StackFit, targets: Targets, conventions: Conventions) -> None:
        """Keep the result of a fit."""
        self.classes_, self.class_counts_ = targets.classes, targets.totals
        self._stack, self.stage_scores_, self._folds_used = fit.stack, fit.scores, fit.folds
        self._conventions = conventions
