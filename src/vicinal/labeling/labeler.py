"""What the two labelers share as scikit-learn estimators."""

from os import PathLike

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from vicinal.archive import codec
from vicinal.conventions import Conventions
from vicinal.labeling.model import Model, P
from vicinal.stack.fit import Fit
from vicinal.stack.scene import Targets


class Labeler(BaseEstimator, Model[P]):
    """A model that can be fitted and saved."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stack")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `vicinal.load` opens."""
        check_is_fitted(self)
        codec.write(path, self)

    def _adopt(self, fit: Fit, targets: Targets, conventions: Conventions) -> None:
        self.classes_, self.class_counts_ = targets.classes, targets.totals
        self._stack, self.stage_scores_, self._folds_used = fit.stack, fit.scores, fit.folds
        self._conventions = conventions
