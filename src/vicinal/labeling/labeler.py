"""What the labelers of pixels, objects and sequences share as scikit-learn estimators."""

from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from vicinal.archive import codec
from vicinal.context import Context
from vicinal.conventions import Conventions
from vicinal.familiarity import Fingerprints, Ranges, check_channels
from vicinal.labeling.fitted import (
    STATE,
    check_classes,
    check_stack,
    stack_settings,
    stack_summary,
    stack_to_run,
)
from vicinal.stack.fit import Fit
from vicinal.stack.scene import Targets

P = TypeVar("P")


class Labeler(BaseEstimator, Generic[P]):
    """An estimator that fits a stack.

    A subclass names its ``_kind``, and adds to ``_STATE`` what else a model file must hold. It
    defines ``_predictor``, ``_summary`` and ``_check_loaded``, with the help of `labeling.fitted`.
    """

    _kind: ClassVar[str] = "sequences"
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

    def _adopt(self, fit: Fit, targets: Targets, conventions: Conventions) -> None:
        """Keep the result of a fit."""
        self.classes_, self.class_counts_ = targets.classes, targets.totals
        self._stack, self.stage_scores_, self._folds_used = fit.stack, fit.scores, fit.folds
        self._conventions = conventions

    _settings = stack_settings
    _stack_to_run = stack_to_run

    def _summary(self) -> dict[str, Any]:
        table, given = self._schema.table, set(map(str, self._table_columns))
        return {
            "kind": "sequences",
            "metric": "accuracy",
            **stack_summary(self),
            # The others are attributes of the text.
            "columns": {name: kind for name, kind in table.kinds().items() if name in given},
            "sequence": self.sequence,
            "order": self.order,
            "text": self.text,
            "words": self.words,
            "epoch": self.epoch_,
            "lookahead": None if self.lookahead is None else str(self.lookahead),
            "label": self._conventions.columns.get("label"),
            "missing": list(self._conventions.missing),
        }

    def _check_loaded(self, version: int) -> None:
        check_classes(self)
        predictor = self._predictor()
        check_channels(self._ranges, int(predictor.is_checked.sum()))
        blank = pd.DataFrame(0, [0], predictor.columns)
        check_stack(self, replace(predictor, ranges=None).sorted(blank).scenes[0], version)
