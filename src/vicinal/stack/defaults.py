"""The settings that "auto" stands for, as rules on the shape of the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from vicinal.context import Appearance, Context, EdgeAware, MultiScale, Ridges
from vicinal.features import (
    BandRatios,
    Channels,
    Features,
    FilterBank,
    Haar,
    LocalContrast,
    Position,
)
from vicinal.lattice.geometry import compass
from vicinal.lattice.planes import Exposure
from vicinal.learners.boosting import Boosting
from vicinal.learners.classifiers import AdaBoost, learner_for
from vicinal.learners.ensembles import ExtraTrees
from vicinal.stack.scene import STROKES_SHARE, Targets
from vicinal.stack.stack import Smoothing
from vicinal.stack.stages.boosted import BoostedLearner
from vicinal.stack.stages.self_training import Refinement
from vicinal.stack.stages.strokes import StrokeLearner
from vicinal.stack.stages.taps import TapLearner
from vicinal.stack.training import StageLearner

# This uses the classes' means in each bin of appearance. Those hold only at the training's
# exposure, so it suits the first forest of self-training.
BY_APPEARANCE = Smoothing((2, 6), contrast=0.2, likeness=0.3, prior=0.25)
_FAR = Smoothing((2, 6), contrast=0.2, likeness=0, prior=0)
_OF_BANDS = Smoothing((2,), contrast=0.5, likeness=0, prior=0)
_MILD = Smoothing((2,), contrast=0.2, likeness=0, prior=0)
_MOST_PAINTED = 30_000
_FEWEST_FRAMES = 6  # in fewer images, position tells where things happened to be
# The share of the error that these must remove in their trial. They tie a model to the framing,
# the levels or the crowding of its training data, so a narrow win isn't enough.
_MARGINS = {"position": 0.04, "medium filters": 0.008, "wide filters": 0.008}


@dataclass(frozen=True)
class Defaults:
    """What a labeler chooses for the settings that are "auto".

    ``learner`` takes a seed and a stage's index; it may put some planes ``on_trial``. ``reach`` is
    in samples; without it, context follows the scenes. A ``selective`` fit drops the stages that
    don't win. With an ``exposure``, some of the training rows are made brighter or dimmer.
    If the number of stages is open, a ``rival``'s may replace them, and ``closing`` follows.
    """

    contexts: Sequence[Context]
    learner: Callable[[int, int], StageLearner]
    features: Sequence[Features] = ()
    most_stages: int = 4
    selective: bool = True
    folds: int = 6
    max_samples: int = 100_000
    tuned: bool = False
    on_trial: bool = False
    smoothings: Sequence[Smoothing] = ()
    reach: float | None = None
    exposure: Exposure | None = None
    rival: "Defaults | None" = None
    closing: StageLearner | None = None


def paper_defaults(reach: float | None = None) -> Defaults:
    """The method as the thesis has it."""
    return Defaults(
        [MultiScale(blur=1, exact=True)],
        lambda seed, stage: TapLearner(learner_for(AdaBoost(), seed)),
        [Channels(), Haar()],
        most_stages=2,
        selective=False,
        folds=5,
        max_samples=40_000,
        reach=reach,
    )


def are_strokes(targets: Targets) -> bool:
    return targets.labeled_share < STROKES_SHARE and targets.totals.sum() <= _MOST_PAINTED


def pixel_contexts(ndim: int) -> list[Context]:
    displacements = compass(ndim).tolist() if ndim == 3 else None
    return [MultiScale(displacements=displacements), EdgeAware(), Appearance(), Ridges()]


def dense_defaults(ndim: int, on_trial: bool, n_images: int, are_zones: bool = False) -> Defaults:
    """For masks. Features can be ``on_trial`` only with the default trees, which are quick.

    Objects are cut by the fine shades of their zones' probabilities, so those take no shortcuts.
    """
    features = (
        [FilterBank(), Position()] if on_trial and n_images >= _FEWEST_FRAMES else [FilterBank()]
    )

    def learner(seed: int, stage: int) -> StageLearner:
        # A later stage starts from a good answer, and needs fewer trees.
        trees = Boosting(seed, rounds=75, pace=13, corrects=True) if stage else Boosting(seed)
        return dense_trees(replace(trees, by_level=True), on_trial, shortcuts=not are_zones)

    return Defaults(pixel_contexts(ndim), learner, features, tuned=True, on_trial=on_trial)


def dense_trees(trees: Boosting, on_trial: bool, shortcuts: bool = False) -> StageLearner:
    return BoostedLearner(trees, _MARGINS if on_trial else None, crowded=True, shortcuts=shortcuts)


def trial_defaults(ndim: int) -> Defaults:
    """One quick stage, to compare two ways of scaling by."""
    return Defaults(
        pixel_contexts(ndim),
        lambda seed, stage: BoostedLearner(Boosting(seed, fold_effort=1)),
        [FilterBank((1, 2, 4), oriented=False, displaced=False)],
        most_stages=1,
        folds=3,
        max_samples=15_000,
        tuned=True,
    )


def stroke_defaults(
    ndim: int,
    channels: int,
    color: bool,
    exposures: Sequence[Exposure],
    on_trial: bool,
    smoothed: bool,
) -> Defaults:
    """For strokes, which oriented and displaced taps would overfit. Smoothing replaces stages."""
    is_spectral = channels > 1 and not color
    features: list[Features] = [
        FilterBank((1, 2, 4, 8), oriented=False, displaced=False, oversampled=True),
        # Trees pick their columns at random, so giving color twice gives it more say.
        FilterBank((0.5, 1, 2), derivatives=False, displaced=False),
    ]
    if on_trial:
        features.append(LocalContrast())
    if on_trial and is_spectral and exposures:
        features.append(BandRatios(tuple(exposures[0].black.tolist())))
    # One channel is a poor guide: far-reaching smoothing by it blurs textures and thin classes.
    refinements, smoothings = [Refinement(_MILD)], [_MILD]
    if channels > 1:
        refinements[:0] = [Refinement(BY_APPEARANCE, follows_edges=True), Refinement(BY_APPEARANCE)]
        smoothings[:0] = [_OF_BANDS if is_spectral else _FAR]

    def learner(seed: int, stage: int) -> StageLearner:
        if stage:
            return TapLearner(ExtraTrees(seed))
        return StrokeLearner(
            seed, exposures, refinements if smoothed else [], on_trial, is_spectral
        )

    return Defaults(
        pixel_contexts(ndim),
        learner,
        features,
        most_stages=1 if smoothed else 3,
        folds=3,
        smoothings=smoothings if smoothed else (),
    )
