"""Each kind's options and printed results. They stand apart so that help imports no library."""

from collections.abc import Callable
from typing import Any, Protocol

from vicinal.labeling.objects import commands as objects
from vicinal.labeling.pixels import commands as pixels
from vicinal.labeling.sequences import commands as sequences
from vicinal.tagging import commands as tags


class KindModule(Protocol):
    """The two commands that read labeled files, and what ``info`` and ``evaluate`` print."""

    @property
    def fit(self) -> Callable[..., None]: ...
    @property
    def compare(self) -> Callable[..., None]: ...
    def show_model(self, summary: dict[str, Any]) -> None: ...
    def show_scores(self, scores: dict[str, Any]) -> None: ...


MODULES: dict[str, KindModule] = {
    "pixels": pixels,
    "objects": objects,
    "sequences": sequences,
    "tags": tags,
}
