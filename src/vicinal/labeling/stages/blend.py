"""A stage of several learners, whose shares of the answer are chosen out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.probabilities import reweigh
from vicinal.labeling.stack.stage import Mapper
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.training.lesson import Learned, Lesson, StageLearner
from vicinal.lattice.fields import Field, Local

_PARTS = 5  # shares are coarse, since a few sequences can't tell fine ones apart
_NOISE = 0.01  # costs that differ by a smaller share are level


@saved_as("blend")
@dataclass(frozen=True, eq=False)
class Blend(Mapper):
    """The mean of the ``members``' probabilities, by their ``shares``."""

    members: list[Mapper]
    shares: list[float]

    def __post_init__(self) -> None:
        if not (
            len(self.members) == len(self.shares)
            and len({each.n_classes for each in self.members}) == 1
            and all(0 < each <= 1 for each in self.shares)
        ):
            raise ValueError("a blend's members are inconsistent")

    @property
    def n_classes(self) -> int:
        return self.members[0].n_classes

    @property
    def starts_threads(self) -> bool:
        return any(each.starts_threads for each in self.members)

    def probabilities(self, given: StageInput) -> Field:
        fields = [each.probabilities(given) for each in self.members]
        return Local(lambda *maps: _mixed(self.shares, maps), fields, self.n_classes)


def _mixed(shares: Sequence[float], maps: Sequence[NDArray]) -> NDArray:
    total = np.zeros_like(maps[0])
    for share, each in zip(shares, maps, strict=True):
        total += np.float32(share) * each
    return total


class BlendLearner(StageLearner):
    """Fits all ``members``. The first one's choices of planes hold for the others."""

    def __init__(self, *members: StageLearner) -> None:
        self.members, self.name = members, members[0].name
        self.reads_bytes = any(each.reads_bytes for each in members)
        self.favors_rare = all(each.favors_rare for each in members)
        self.favors_mistakes = all(each.favors_mistakes for each in members)

    def fit(self, lesson: Lesson) -> Learned:
        first = self.members[0].fit(lesson)
        lesson = replace(lesson, choices=first.choices)
        found = [first, *(each.fit(lesson) for each in self.members[1:])]
        shares = _best_shares([each.held_out for each in found], lesson)
        kept = [index for index in np.argsort(-shares, kind="stable") if shares[index]]
        name = " + ".join(self.members[index].name for index in kept)
        if len(kept) == 1:
            return replace(found[kept[0]], name=name)
        own, parts = [found[index] for index in kept], shares[kept].tolist()
        by_fold = zip(*(each.by_fold for each in own), strict=True)
        return Learned(
            Blend([each.final for each in own], parts),
            [Blend(list(members), parts) for members in by_fold],
            _mixed(parts, [each.held_out for each in own]),
            first.choices,
            name,
        )


def _best_shares(held_out: Sequence[NDArray], lesson: Lesson) -> NDArray:
    """Judge by the error and the squared error alike: one is noisy, the other likes timidity."""
    sample = lesson.sample
    weights, truth = sample.weights / sample.chance, (sample.codes, np.arange(len(sample.codes)))
    if lesson.recipe.class_weights is not None:
        weights = weights * lesson.recipe.class_weights[sample.truth]

    def cost(shares: NDArray) -> float:
        mixed = reweigh(_mixed(shares.tolist(), held_out), lesson.decision)
        wrong = mixed.argmax(axis=0) != sample.codes
        mixed[truth] -= 1
        return float(np.average(wrong + np.square(mixed).sum(axis=0) / 2, weights=weights))

    splits = product(range(_PARTS, -1, -1), repeat=len(held_out))
    options = np.array([each for each in splits if sum(each) == _PARTS]) / _PARTS
    costs = np.array([cost(each) for each in options])
    # Of those that are level, the most even one varies least on new data.
    level = options[costs <= costs.min() * (1 + _NOISE)]
    return level[np.square(level).sum(axis=1).argmin()]
