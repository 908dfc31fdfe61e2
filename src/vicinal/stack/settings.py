"""The labelers' settings that a fit reads, and what they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.errors import InputError
from vicinal.settings import as_list, choice, is_auto, number
from vicinal.stack.graph_cut import LARGEST_WEIGHT
from vicinal.stack.predict import POOLINGS, Shifting, zooms_of

# These take effect on a fitted model.
PREDICTION_SETTINGS = (
    *("graph_cut", "shifts", "shift_pooling", "shift_features", "scaling"),
    *("backbone", "device", "allow_unfamiliar"),
)


@dataclass(frozen=True, eq=False)
class StackSettings:
    """The settings as the user gave them, with the names and defaults of `vicinal.PixelLabeler`."""

    classifier: Any = None
    preset: str = "default"
    context: Any = "auto"
    stages: int | str = "auto"
    folds: int | str = "auto"
    pass_on: str = "likelihoods"
    compression: str | None = None
    graph_cut: float | None = None
    shifts: Sequence[float] | None = None
    shift_pooling: str = "max"
    shift_features: bool | str = "auto"
    max_samples: int | str = "auto"
    class_weight: Any = None
    random_state: Any = 0
    features: Any = "auto"
    scaling: str = "auto"
    deep: bool = False
    backbone: Any = "auto"
    device: str = "auto"

    @property
    def as_published(self) -> bool:
        return self.preset == "paper"

    def cut_weight(self) -> float:
        weight = 0 if self.graph_cut is None else self.graph_cut
        return number("graph_cut", weight, 0, LARGEST_WEIGHT)

    def shifting(self, contexts: Sequence[Context], class_counts: NDArray) -> Shifting:
        features = not self.as_published if is_auto(self.shift_features) else self.shift_features
        if not isinstance(features, bool | np.bool_):
            raise InputError(f"shift_features must be 'auto', True or False, not {features!r}.")
        pooling = choice("shift_pooling", self.shift_pooling, POOLINGS)
        rarest = int(class_counts.argmin())
        return Shifting(zooms_of(self.shifts, contexts), bool(features), pooling, rarest)


def resolved(name: str, setting: Any, base: type, ndim: int, size: float) -> list[Any]:
    """Return copies of contexts or features, with their open settings chosen for such scenes."""
    given = as_list(setting)
    if not given or not all(isinstance(each, base) for each in given):
        raise InputError(
            f"{name} must be 'auto', an instance of vicinal.{name}.{base.__name__} or a list of "
            f"them, not {given!r}."
        )
    return [each._resolved(ndim, size) for each in given]
