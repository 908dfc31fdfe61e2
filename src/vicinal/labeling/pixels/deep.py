"""What `deep=True` adds to the defaults for images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vicinal.deep.backbone import Backbone
from vicinal.errors import InputError
from vicinal.features import FilterBank
from vicinal.labeling.defaults import BY_LOOKS, Defaults, dense_trees
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.settings import StackSettings
from vicinal.labeling.stages.network import NetworkLearner
from vicinal.labeling.stages.probe import ProbeLearner
from vicinal.labeling.stages.tempered import Correcting, Paired
from vicinal.labeling.training.lesson import StageLearner
from vicinal.learners.boosting import Boosting

_TOKENS = 32
_STAGES = 3  # before the network
_STROKE_SHARES = (0.5, 0.25)


def deepened(
    plain: Defaults,
    settings: StackSettings,
    scenes: Sequence[ImageScene],
    are_strokes: bool,
    has_parts: bool,
) -> Defaults:
    """Open with a backbone unless the ``plain`` stages win, and close with a network.

    Strokes show no borders for a network to learn, so there the backbone only joins the trees.
    """
    own_way = settings.classifier is not None or settings.pass_on != "likelihoods"
    if own_way or settings.as_published or has_parts or scenes[0].maps is not None:
        raise InputError(
            "deep=True brings its own stages. Leave out classifier, pass_on, parts, maps and the "
            "paper's preset."
        )
    backbone = Backbone.named(settings.backbone, settings.device)
    # The backbone sees an image twice as large, and a small one up to three times.
    side = np.median([max(scene.shape[1:]) for scene in scenes])
    cell = int(np.clip(-(-side // _TOKENS), -(-backbone.patch // 3), backbone.patch // 2))
    probe = ProbeLearner(backbone, scenes[0].schema.color, cell, parts=1 if are_strokes else 2)

    def of_strokes(seed: int, stage: int) -> StageLearner:
        trees = plain.learner(seed, stage)
        return trees if stage else Paired(probe, trees, _STROKE_SHARES)

    def of_masks(seed: int, stage: int) -> StageLearner:
        if not stage:
            return probe
        trees = Boosting(seed, rounds=150 if stage == 1 else 75, pace=13, corrects=True)
        return Correcting(dense_trees(trees, plain.on_trial))

    if are_strokes:
        # The probe knows only the strokes, so its answer needs what the first forest's does.
        smoothings = [*[BY_LOOKS] * (len(plain.smoothings) > 1), *plain.smoothings[-1:]]
        return replace(plain, learner=of_strokes, smoothings=smoothings)
    # The first trees are now the second stage, and need what the first one has.
    features = [FilterBank(every_stage=True), *plain.features[1:]]
    return replace(
        plain,
        learner=of_masks,
        features=features,
        most_stages=_STAGES,
        rival=plain,
        closing=Correcting(NetworkLearner(settings.device), credit=2),
    )
