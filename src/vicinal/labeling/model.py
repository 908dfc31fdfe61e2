"""What a fitted labeler holds, and how that becomes a predictor. It needs no scikit-learn."""

from dataclasses import fields
from typing import ClassVar, Generic, TypeVar

from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.conventions import Conventions
from vicinal.deep.backbone import Placement
from vicinal.familiarity import Fingerprints, Ranges
from vicinal.settings import Configured, choice
from vicinal.stack.predict import Predictor, Shifting
from vicinal.stack.settings import StackSettings
from vicinal.stack.stack import Stack

P = TypeVar("P", bound=Predictor)


class Model(Configured, Generic[P]):
    """Holds settings and what was learned. The predictor does the work."""

    classes_: NDArray
    class_counts_: NDArray
    stage_scores_: NDArray
    _folds_used: str
    _stack: Stack
    _conventions: Conventions
    _ranges: Ranges | None = None
    _fingerprints: Fingerprints | None = None
    allow_unfamiliar: bool

    _presets: ClassVar[tuple[str, ...]] = ("default", "paper")
    _STATE: ClassVar[dict[str, str]] = {  # the attributes, by their names in a model file
        "classes": "classes_",
        "class_counts": "class_counts_",
        "stage_scores": "stage_scores_",
        "folds": "_folds_used",
        "stack": "_stack",
        "schema": "_schema",
        "conventions": "_conventions",
        "ranges": "_ranges",
        "fingerprints": "_fingerprints",
    }

    @property
    def n_stages_(self) -> int:
        """The number of stages that were kept."""
        return len(self._stack.stages)

    @property
    def context_(self) -> list[Context]:
        """The contexts in use, with every setting resolved."""
        return self._stack.shared.contexts

    def _settings(self) -> StackSettings:
        names = [each.name for each in fields(StackSettings) if hasattr(self, each.name)]
        settings = StackSettings(**{name: getattr(self, name) for name in names})
        choice("preset", settings.preset, self._presets)
        return settings

    def _stack_to_run(self) -> tuple[Stack, NDArray, Shifting, float]:
        """Return the first of a `Predictor`'s fields."""
        settings = self._settings()
        shifting = settings.shifting(self.context_, self.class_counts_)
        stack = self._stack.placed(Placement(settings.backbone, settings.device))
        return stack, self.classes_, shifting, settings.cut_weight()

    def _predictor(self) -> P:
        raise NotImplementedError


def predictor_of(model: Model[P]) -> P:
    """Return a fitted model as its settings are now. Later changes to it don't affect that."""
    if not hasattr(model, "_stack"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    return model._predictor()
