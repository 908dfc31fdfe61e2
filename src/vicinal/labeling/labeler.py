"""What the two labelers share: their settings, and the way from scenes to answers."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from vicinal._errors import InputError
from vicinal._runtime import seed_of, threads_of
from vicinal._settings import as_list, choice, is_auto, number, whole_number
from vicinal.context import Context
from vicinal.context._base import default_reach
from vicinal.labeling.defaults import Defaults
from vicinal.labeling.stack.graph_cut import LARGEST_WEIGHT, CutCodes
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.shifting import POOLINGS, Shifted, zooms_of
from vicinal.labeling.stack.stages import Stack, likeliest_classes
from vicinal.labeling.stack.targets import Targets, class_weights
from vicinal.labeling.training.crops import around_labels
from vicinal.labeling.training.decision import Metric
from vicinal.labeling.training.folds import Folds, make_folds
from vicinal.labeling.training.stagewise import Recipe, Training
from vicinal.lattice.fields import Field, Kept, Local, fill
from vicinal.lattice.workspace import Workspace, single_threaded_libraries, workspace
from vicinal.learners._classifiers import learner_for
from vicinal.learners._fitted import Presenter
from vicinal.learners._learner import Learner

MOST_STAGES = 100
# These take effect on a fitted model.
PREDICTION_SETTINGS = ("graph_cut", "shifts", "shift_pooling", "shift_features", "scaling")


def typical_size(scenes: Sequence[Scene]) -> float:
    """Return the longest side of the scene that a typical sample lies in."""
    sides = np.array([max(np.multiply(s.shape, s.geometry.aspect)) for s in scenes])
    weights = [np.prod(scene.shape) for scene in scenes]
    return float(np.quantile(sides, 0.5, weights=weights, method="inverted_cdf"))


def resolved(name: str, parts: Any, base: type, ndim: int, size: float) -> list[Any]:
    """Return copies of contexts or features, with their open settings chosen for such scenes."""
    parts = as_list(parts)
    if not parts or not all(isinstance(part, base) for part in parts):
        raise InputError(
            f"{name} must be 'auto', an instance of vicinal.{name}.{base.__name__} or a list of "
            f"them, not {parts!r}."
        )
    return [part._resolved(ndim, size) for part in parts]


class Labeler(BaseEstimator):
    """The part of a labeler that doesn't depend on its kind of input."""

    _metric: ClassVar[Metric]
    _presets: ClassVar[tuple[str, ...]] = ("default", "paper")

    classifier: Any
    preset: str
    context: Any
    stages: int | str
    folds: int | str
    pass_on: str
    compression: str | None
    graph_cut: float | None
    shifts: Sequence[float] | None
    shift_pooling: str
    shift_features: bool | str
    max_samples: int | str
    class_weight: Any
    n_jobs: int | None
    random_state: Any

    classes_: NDArray
    class_counts_: NDArray
    stage_scores_: NDArray
    _folds_used: str
    _stack: Stack

    @property
    def n_stages_(self) -> int:
        """The number of stages that were kept."""
        return len(self._stack.stages)

    @property
    def context_(self) -> list[Context]:
        """The contexts in use, with every setting resolved."""
        return self._stack.contexts

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stack")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `vicinal.load` opens."""
        from vicinal.labeling.persistence import save_labeler  # it imports the subclasses

        check_is_fitted(self)
        save_labeler(self, path)

    def _as_published(self) -> bool:
        return choice("preset", self.preset, self._presets) == "paper"

    def _cut_weight(self) -> float:
        weight = 0 if self.graph_cut is None else self.graph_cut
        return number("graph_cut", weight, 0, LARGEST_WEIGHT)

    def _shifted(self, stack: Stack, class_counts: NDArray) -> Shifted:
        features = not self._as_published() if is_auto(self.shift_features) else self.shift_features
        if not isinstance(features, bool | np.bool_):
            raise InputError(f"shift_features must be 'auto', True or False, not {features!r}.")
        pooling = choice("shift_pooling", self.shift_pooling, POOLINGS)
        rarest = int(class_counts.argmin())
        return Shifted(stack, zooms_of(self.shifts, stack), bool(features), pooling, rarest)

    def _workspace(self) -> Any:
        return workspace(threads_of(self.n_jobs))

    def _fit(
        self,
        scenes: Sequence[Scene],
        targets: Targets,
        units: Mapping[str, Any],
        defaults: Defaults,
        work: Workspace,
        presenter: Presenter | None = None,
    ) -> None:
        seed = seed_of(self.random_state)
        wanted = defaults.contexts if is_auto(self.context) else self.context
        hard = choice("pass_on", self.pass_on, ["likelihoods", "labels"]) == "labels"
        ndim = scenes[0].geometry.ndim
        reach = defaults.reach or default_reach(ndim, typical_size(scenes))
        stack = Stack(
            resolved("context", wanted, Context, ndim, reach),
            hard,
            compression=self.compression,
            parts=targets.parts.classes.tolist() if targets.parts else [],
            given_maps=0 if scenes[0].maps is None else scenes[0].maps.count,
        )
        # A mistake in a prediction setting shouldn't show only after the fit.
        self._cut_weight()
        self._shifted(stack, targets.totals)
        weighted = self.class_weight is not None or targets.weights is not None
        budget = defaults.max_samples if is_auto(self.max_samples) else self.max_samples
        recipe = Recipe(
            self._learners(defaults, seed),
            selective=is_auto(self.stages) and defaults.selective,
            metric=type(self)._metric,
            tuned=defaults.tuned and not weighted,
            max_samples=whole_number("max_samples", budget, 10),
            class_weights=class_weights(self.class_weight, targets),
            presenter=presenter,
            seed=seed,
            smoothings=defaults.smoothings,
            trials=defaults.trials,
            exposure=defaults.exposure,
            crowded=defaults.crowded,
        )
        # A user's context may have a setting called `reach`, which hides the method.
        reach = max(each.reach() if callable(each.reach) else each.halo for each in stack.contexts)
        count = whole_number("folds", defaults.folds if is_auto(self.folds) else self.folds, 2, 100)
        rng = np.random.default_rng(seed)
        folds = make_folds(scenes, targets, units, count, reach, rng)
        self._learn_by_fold(scenes, targets, folds)
        lessons = around_labels(scenes, targets, folds.holdouts, rng, work)
        scores = Training(stack, recipe, *lessons, work).run()
        self.classes_, self.class_counts_ = targets.classes, targets.totals
        self.stage_scores_ = np.array(scores)
        self._folds_used, self._stack = f"{folds.count} by {folds.by}", stack

    def _learn_by_fold(self, scenes: Any, targets: Targets, folds: Folds) -> None:
        """Learn any planes that depend on the labels."""

    def _learners(self, defaults: Defaults, seed: int) -> list[Learner]:
        several = isinstance(self.classifier, list | tuple)
        count = len(self.classifier) if several else defaults.most_stages
        count = whole_number(
            "stages", count if is_auto(self.stages) else self.stages, 1, MOST_STAGES
        )
        if several and len(self.classifier) != count:
            raise InputError(
                f"There are {len(self.classifier)} classifiers for {count} stages. "
                "Give one classifier, or one for each stage."
            )
        return [
            defaults.learner(seed + stage, stage)
            if each is None
            else learner_for(each, seed + stage)
            for stage, each in enumerate(self.classifier if several else [self.classifier] * count)
        ]

    def _answers(
        self, scenes: Sequence[Scene], values: NDArray | None, staged: bool, work: Workspace
    ) -> list[list[NDArray]]:
        """Return, per scene, the last or every stage's answer (z, y, x, n).

        That is ``values[class]`` with n = 1 or, without ``values``, the probabilities. No data
        takes the last of the values.
        """
        shifted = self._shifted_stack()
        task = "Labeling" if len(scenes) == 1 else ""

        def answer(field: Field, scene: Scene) -> NDArray:
            field = field if values is None else self._labels(field, scene, values, work)
            field.prepare(work)
            out = np.empty((*field.shape, field.count), field.dtype)
            fill(np.moveaxis(out, -1, 0), field, work, task)
            return out

        def of_scene(index: int) -> list[NDArray]:
            scene = scenes[index]
            stages = self._stages(shifted, scene, work, task)
            answers = [answer(each, scene) for each in (stages if staged else deque(stages, 1))]
            scene.forget()
            return answers

        with self._predicting():
            return each_scene(of_scene, scenes, work, "" if task else "Labeling")

    def _shifted_stack(self) -> Shifted:
        return self._shifted(self._stack, self.class_counts_)

    def _predicting(self) -> Any:
        foreign = any(stage.quantizers is None for stage in self._stack.stages)
        return single_threaded_libraries(foreign)

    def _stages(self, shifted: Shifted, scene: Any, work: Workspace, task: str) -> Iterator[Field]:
        return shifted.run(scene, work, task)

    def _labels(
        self, probabilities: Field, scene: Scene, values: NDArray, work: Workspace
    ) -> Field:
        """Return the field of ``values[class]``. No data takes the last of the values."""
        codes = likeliest_classes(probabilities)
        if weight := self._cut_weight():
            cut = CutCodes(probabilities, self._stack.inputs(scene, work), weight)
            codes = Kept(cut, name="cut")
        return Local(partial(np.take, values), [codes], 1, dtype=values.dtype)
