"""Stages whose log-odds are averaged: a new one's with the last one's, or two learners'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Placement
from vicinal.kernels.probabilities import softmax
from vicinal.labeling.stack.scene import every_class
from vicinal.labeling.stack.stage import Mapper, changed
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.training.lesson import Learned, Lesson, StageLearner
from vicinal.labeling.training.sampling import read_at
from vicinal.lattice.fields import Field, pointwise

_SHARES = (0.25, 0.5, 0.75, 1.0)
_FLOOR = np.float32(1e-3)
_FLOOR_OF_A_PARTNER = np.float32(0.02)  # a few trees are sure of much that is wrong


@saved_as("tempered")
@dataclass(frozen=True, eq=False)
class Tempered(Mapper):
    """A ``mapper`` has this ``share`` of the say, and a ``partner`` or the last stage the rest."""

    mapper: Mapper
    share: float
    partner: Mapper | None = None

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1 or (self.partner or self.mapper).n_classes != self.n_classes:
            raise ValueError("a tempered stage is inconsistent")

    @property
    def n_classes(self) -> int:
        return self.mapper.n_classes

    @property
    def backbone_name(self) -> str | None:
        return self.mapper.backbone_name

    def placed(self, where: Placement) -> "Tempered":
        partner = self.partner and self.partner.placed(where)
        return changed(self, mapper=self.mapper.placed(where), partner=partner)

    def probabilities(self, given: StageInput) -> Field:
        other = self.partner.probabilities(given) if self.partner else given.maps
        if other is None:
            raise ValueError("a first stage has nothing to correct")
        return pointwise(self.mixed, [self.mapper.probabilities(given), other], self.n_classes)

    def mixed(self, own: NDArray, other: NDArray) -> NDArray:
        floor, share = _FLOOR_OF_A_PARTNER if self.partner else _FLOOR, np.float32(self.share)
        other = np.nan_to_num(every_class(other))
        return softmax(share * np.log(own + floor) + (1 - share) * np.log(other + floor))


class Correcting(StageLearner):
    """Takes as much of what a ``learner`` changes as wins out of fold.

    The final mapper gets ``credit`` times that share, if it learns far more than the folds' do.
    """

    def __init__(self, learner: StageLearner, credit: float = 1) -> None:
        self.learner, self.name, self.credit = learner, learner.name, credit
        self.reads_bytes, self.favors_rare = learner.reads_bytes, learner.favors_rare
        self.favors_mistakes = learner.favors_mistakes

    def fit(self, lesson: Lesson) -> Learned:
        learned, maps = self.learner.fit(lesson), [g.maps for g in lesson.inputs if g.maps]
        scenes = [given.scene for given in lesson.inputs]
        before = read_at(scenes, lesson.sample, maps.__getitem__, lesson.work)
        options = [Tempered(learned.final, share) for share in _SHARES]
        best = max(options, key=lambda each: lesson.judge(each.mixed(learned.held_out, before))[0])
        by_fold = [Tempered(each, best.share) for each in learned.by_fold]
        final = replace(best, share=min(self.credit * best.share, 1))
        return Learned(final, by_fold, best.mixed(learned.held_out, before), learned.choices)


class Paired(StageLearner):
    """Gives a ``learner`` the best of some ``shares`` beside a ``partner``."""

    def __init__(
        self, learner: StageLearner, partner: StageLearner, shares: Sequence[float]
    ) -> None:
        self.learner, self.partner, self.shares = learner, partner, shares
        self.name = f"{learner.name} + {partner.name}"
        self.reads_bytes = learner.reads_bytes or partner.reads_bytes
        self.favors_rare = learner.favors_rare and partner.favors_rare

    def fit(self, lesson: Lesson) -> Learned:
        own, other = self.learner.fit(lesson), self.partner.fit(lesson)
        options = [Tempered(own.final, share, other.final) for share in self.shares]
        best = max(options, key=lambda t: lesson.judge(t.mixed(own.held_out, other.held_out))[0])
        pairs = zip(own.by_fold, other.by_fold, strict=True)
        by_fold = [Tempered(first, best.share, second) for first, second in pairs]
        return Learned(best, by_fold, best.mixed(own.held_out, other.held_out), other.choices)
