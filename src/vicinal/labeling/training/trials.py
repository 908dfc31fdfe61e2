"""Quick out-of-fold trials of what helps on some data and harms on other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.training.turning import Turn, can_turn, turned
from vicinal.lattice.planes import Exposure, Planes

_LEAST_ERROR = 0.25  # a share of a smaller error would be lost in the noise of a trial
_DECISIVE = 0.8  # of the error is left
_FEW_TAPS = 3


@dataclass(frozen=True)
class Choices:
    """The names of the planes on trial that are ``kept``, and the ``turns`` to train with.

    ``score`` is what they got in their trial. The ``decisive`` ones are few, and won by far.
    Strokes also choose the ``exposure`` that they bear, and find the ``thin`` classes. A forest
    that sees single pixels ``needs_smoothing``, even where that overrules some painted ones.
    """

    kept: tuple[str, ...] = ()
    symmetry: str = ""
    turns: Sequence[Turn] = (Turn(),)
    score: float = 0
    decisive: tuple[str, ...] = ()
    were_tried: bool = False
    exposure: Exposure | None = None
    thin: tuple[int, ...] = ()
    needs_smoothing: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.kept, self.symmetry] if self.symmetry else [*self.kept]

    def decisive_taps(self, layout: Sequence[Planes]) -> list[int]:
        return _taps(layout, self.decisive)

    def training_columns(self, columns: NDArray, layout: Sequence[Planes]) -> NDArray:
        """Turn the rows, and blank the taps that aren't kept, so that no tree splits on them."""
        wanted = [not planes.trial or planes.trial in self.kept for planes in layout]
        if can_turn(layout, self.turns):
            columns = turned(columns, layout, self.turns)
        if all(wanted):
            return columns
        return columns * np.repeat(wanted, [planes.n_taps for planes in layout])[:, None]


def choose(
    layout: Sequence[Planes],
    symmetries: Mapping[str, Sequence[Turn]],
    score: Callable[[Choices], float],
    margins: Mapping[str, float],
) -> Choices:
    """Add one thing at a time, and keep it if it removes its margin's share of the error."""
    best = Choices()
    best_score = score(best)

    def attempt(name: str, candidate: Choices) -> None:
        nonlocal best, best_score
        result = score(candidate)
        if result > best_score + margins.get(name, 0) * max(1 - best_score, _LEAST_ERROR):
            if 1 - result < _DECISIVE * (1 - best_score) and _is_few(layout, name):
                candidate = replace(candidate, decisive=(*candidate.decisive, name))
                result = score(candidate)
            best, best_score = candidate, result

    for name in dict.fromkeys(planes.trial for planes in layout if planes.trial):
        attempt(name, replace(best, kept=(*best.kept, name)))
    for name, turns in symmetries.items():
        if can_turn(layout, turns):
            attempt(name, replace(best, symmetry=name, turns=turns))
    return replace(best, score=best_score, were_tried=True)


def _is_few(layout: Sequence[Planes], name: str) -> bool:
    return 0 < len(_taps(layout, [name])) <= _FEW_TAPS


def _taps(layout: Sequence[Planes], trials: Sequence[str]) -> list[int]:
    wanted = [planes.trial in trials for planes in layout]
    return np.flatnonzero(np.repeat(wanted, [planes.n_taps for planes in layout])).tolist()
