"""The settings that "auto" stands for, as rules on the shape of the data."""

from collections.abc import Sequence

from vicinal.context import MultiScale
from vicinal.features import Features, FilterBank
from vicinal.labeling.labeler import Defaults
from vicinal.labeling.scene import Scene
from vicinal.labeling.targets import Targets
from vicinal.learners._boosting import Boosting


def default_features(scenes: Sequence[Scene], targets: Targets) -> list[Features]:
    return [FilterBank()]


def pixel_defaults(scenes: Sequence[Scene], targets: Targets) -> Defaults:
    return Defaults([MultiScale()], Boosting, 3, 100_000, tuned=True)


def sequence_defaults(scenes: Sequence[Scene], targets: Targets) -> Defaults:
    return Defaults([MultiScale()], Boosting, 3, 100_000)
