"""Stages that average several models: their probabilities, or their log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Placement
from vicinal.kernels.pointwise import reweigh, softmax
from vicinal.lattice.fields import Field, Local, Pointwise
from vicinal.stack.scene import every_class
from vicinal.stack.stage import StageInput, StageModel, changed
from vicinal.stack.training import StageData, StageFit, StageLearner

_PARTS = 5  # shares are coarse, since a few sequences can't tell fine ones apart
_NOISE = 0.01  # costs that differ by a smaller share are a tie
_SHARES = (0.25, 0.5, 0.75, 1.0)
_FLOOR = np.float32(1e-3)
_FLOOR_OF_A_PARTNER = np.float32(0.02)  # a few trees are sure of much that is wrong


@saved_as("blend")
@dataclass(frozen=True, eq=False)
class Blend(StageModel):
    """The mean of the ``members``' probabilities, by their ``shares``."""

    members: list[StageModel]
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

    def fit(self, data: StageData) -> StageFit:
        first = self.members[0].fit(data)
        data = replace(data, choices=first.choices)
        found = [first, *(each.fit(data) for each in self.members[1:])]
        shares = _best_shares([each.held_out for each in found], data)
        kept = [index for index in np.argsort(-shares, kind="stable") if shares[index]]
        name = " + ".join(self.members[index].name for index in kept)
        if len(kept) == 1:
            return replace(found[kept[0]], name=name)
        own, parts = [found[index] for index in kept], shares[kept].tolist()
        by_fold = zip(*(each.by_fold for each in own), strict=True)
        return StageFit(
            Blend([each.final for each in own], parts),
            [Blend(list(members), parts) for members in by_fold],
            _mixed(parts, [each.held_out for each in own]),
            first.choices,
            name,
        )


def _best_shares(held_out: Sequence[NDArray], data: StageData) -> NDArray:
    """Return the weights that minimize the error rate plus half the Brier score.

    The first alone is noisy, and the second favors underconfident models.
    """
    sample = data.sample
    weights, truth = sample.weights / sample.chance, (sample.codes, np.arange(len(sample.codes)))
    if data.training.class_weights is not None:
        weights = weights * data.training.class_weights[sample.truth]

    def cost(shares: NDArray) -> float:
        mixed = reweigh(_mixed(shares.tolist(), held_out), data.decision)
        wrong = mixed.argmax(axis=0) != sample.codes
        mixed[truth] -= 1
        return float(np.average(wrong + np.square(mixed).sum(axis=0) / 2, weights=weights))

    splits = product(range(_PARTS, -1, -1), repeat=len(held_out))
    options = np.array([each for each in splits if sum(each) == _PARTS]) / _PARTS
    costs = np.array([cost(each) for each in options])
    # In a tie, the most even shares win, since they vary least on new data.
    level = options[costs <= costs.min() * (1 + _NOISE)]
    return level[np.square(level).sum(axis=1).argmin()]


@saved_as("tempered", mapper="model")
@dataclass(frozen=True, eq=False)
class LogOddsBlend(StageModel):
    """The log-odds of a ``model`` at this ``share``, plus a ``partner``'s or the last stage's."""

    model: StageModel
    share: float
    partner: StageModel | None = None

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1 or (self.partner or self.model).n_classes != self.n_classes:
            raise ValueError("a tempered stage is inconsistent")

    @property
    def n_classes(self) -> int:
        return self.model.n_classes

    @property
    def backbone_name(self) -> str | None:
        return self.model.backbone_name

    def placed(self, where: Placement) -> "LogOddsBlend":
        partner = self.partner and self.partner.placed(where)
        return changed(self, model=self.model.placed(where), partner=partner)

    def probabilities(self, given: StageInput) -> Field:
        other = self.partner.probabilities(given) if self.partner else given.maps
        if other is None:
            raise ValueError("a first stage has nothing to correct")
        return Pointwise(self.mixed, [self.model.probabilities(given), other], self.n_classes)

    def mixed(self, own: NDArray, other: NDArray) -> NDArray:
        floor, share = _FLOOR_OF_A_PARTNER if self.partner else _FLOOR, np.float32(self.share)
        other = np.nan_to_num(every_class(other))
        return softmax(share * np.log(own + floor) + (1 - share) * np.log(other + floor))


class CorrectingLearner(StageLearner):
    """Blends a ``learner``'s log-odds with the last stage's, at the best share out of fold.

    The final model gets ``credit`` times that share, if it learns far more than the folds' do.
    """

    def __init__(self, learner: StageLearner, credit: float = 1) -> None:
        self.learner, self.name, self.credit = learner, learner.name, credit
        self.reads_bytes, self.favors_rare = learner.reads_bytes, learner.favors_rare
        self.favors_mistakes = learner.favors_mistakes

    def fit(self, data: StageData) -> StageFit:
        learned, maps = self.learner.fit(data), [g.maps for g in data.inputs if g.maps]
        before = data.read(maps.__getitem__)
        options = [LogOddsBlend(learned.final, share) for share in _SHARES]
        best = max(options, key=lambda each: data.judge(each.mixed(learned.held_out, before))[0])
        by_fold = [LogOddsBlend(each, best.share) for each in learned.by_fold]
        final = replace(best, share=min(self.credit * best.share, 1))
        fit = StageFit(final, by_fold, best.mixed(learned.held_out, before), learned.choices)
        if finish := learned.finish:
            return replace(fit, finish=lambda: replace(final, model=finish()))
        return fit


class PairedLearner(StageLearner):
    """Gives a ``learner`` the best of some ``shares`` beside a ``partner``."""

    def __init__(
        self, learner: StageLearner, partner: StageLearner, shares: Sequence[float]
    ) -> None:
        self.learner, self.partner, self.shares = learner, partner, shares
        self.name = f"{learner.name} + {partner.name}"
        self.reads_bytes = learner.reads_bytes or partner.reads_bytes
        self.favors_rare = learner.favors_rare and partner.favors_rare

    def fit(self, data: StageData) -> StageFit:
        own, other = self.learner.fit(data), self.partner.fit(data)
        options = [LogOddsBlend(own.final, share, other.final) for share in self.shares]
        best = max(options, key=lambda t: data.judge(t.mixed(own.held_out, other.held_out))[0])
        pairs = zip(own.by_fold, other.by_fold, strict=True)
        by_fold = [LogOddsBlend(first, best.share, second) for first, second in pairs]
        return StageFit(best, by_fold, best.mixed(own.held_out, other.held_out), other.choices)
