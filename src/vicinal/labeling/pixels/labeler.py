"""`PixelLabeler`: brings images and volumes to the stack."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from vicinal._errors import InputError
from vicinal._runtime import threads_of
from vicinal._settings import as_list, choice, is_auto
from vicinal.features import Features, Position
from vicinal.labeling.defaults import (
    Defaults,
    are_scribbles,
    dense_defaults,
    paper_defaults,
    scribble_defaults,
    trial_defaults,
)
from vicinal.labeling.labeler import Labeler, resolved, typical_size
from vicinal.labeling.pixels.budget import shared_out
from vicinal.labeling.pixels.canvas import Canvas
from vicinal.labeling.pixels.drift import range_of_sizes, warn_of_drift
from vicinal.labeling.pixels.image_sets import (
    add_maps,
    fold_units,
    one_each,
    one_per_image,
    rasters,
    scenes_to_label,
    training_scenes,
)
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.masks import mask_targets, nodata_value
from vicinal.labeling.pixels.scaling import SCALINGS, ImageScaling
from vicinal.labeling.pixels.scaling_choice import learned_scaling
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.pixels.streaming import dask_answer
from vicinal.labeling.stack.shifting import Shifted
from vicinal.labeling.stack.targets import Targets, is_labeled
from vicinal.lattice.fields import Field
from vicinal.lattice.staging import is_dask
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.metrics import Confusion
from vicinal.metrics._chance import chance_mean_iou, warn_if_at_chance
from vicinal.metrics._confusion import mean_iou_of

_USUAL_CLASSES = 4  # to plan memory with, before the masks are read


class PixelLabeler(Labeler):
    """Label every pixel of 2-D or 3-D images, in stages that each see the last one's result.

    Parameters
    ----------
    classifier : scikit-learn classifier or list of them, optional
        What learns each stage, or one per stage. By default, boosted trees, or extra trees for
        scribbles.
        LightGBM and scikit-learn's forests run on the fast path.
    preset : {"default", "scribbles", "masks", "paper"}, default="default"
        What "auto" and no classifier stand for. "scribbles" is one quick stage that is smoothed,
        and "masks" learns its context; the default picks one of these by how much is labeled.
        "paper" is the thesis's method: `vicinal.learners.AdaBoost`, five folds, two stages and the
        exact multi-resolution context.
    context : "auto", Context or list of them, default="auto"
        How class maps become features; see `vicinal.context`.
    stages : "auto" or int, default="auto"
        The number of stages. "auto" adds up to four while they win out of fold; scribbles get one,
        smoothed along the image.
    features : "auto", Features or list of them, default="auto"
        The image's own planes; see `vicinal.features`. With "auto" and the default
        trees, quick out-of-fold trials decide on position, wide filters and mirroring.
    folds : "auto" or int, default="auto"
        The number of inner folds, which give each stage unseen class maps to learn from.
        "auto" is six, or three for scribbles.
    pass_on : {"likelihoods", "labels"}, default="likelihoods"
        What a stage's class maps hold.
    compression : {"binary", "ternary"}, optional
        Give the contexts ⌈log₂ N⌉ mixtures of the N class maps, in place of all of them.
    graph_cut : float, optional
        The cost of a border between alike neighbors, in nats; try 1 to 8. `predict` then returns
        the cheapest labeling. This and the shifts take effect without a new fit.
    shifts : sequence of float, optional
        Predict at these scales. Shift k suits things ``gamma ** k`` times their size in training.
    shift_pooling : {"max", "mean"}, default="max"
        How the shifts' likelihoods are joined. Of two classes, "max" keeps the rarer one's largest.
    shift_features : "auto" or bool, default="auto"
        Whether a shift scales the features too, or only the contexts, as with the paper's preset.
    max_samples : "auto" or int, default="auto"
        About how many labeled pixels each stage learns from.
    class_weight : dict or "balanced", optional
        Weights of the classes in the learner's loss. Without any weights, the final decision is
        set to maximize the out-of-fold mean IoU.
    ignore_label : int, optional
        The mask value that means unlabeled, as do NaN, None and masked elements.
    nodata_label : int, optional
        The label for pixels without data (NaN, infinite or masked). By default ``ignore_label``,
        or else the largest value of the label type that is no class.
    axes : str, optional
        One letter of "ZYXC" per axis of an image. Needed only where the shapes leave a doubt.
    spacing : sequence of float, optional
        The distance between pixels along each spatial axis. Only the ratios matter.
    memory : int or str, optional
        A bound on the process's peak, such as "2GB", beside the arrays that you pass and get back.
        What doesn't fit goes to scratch files. It doesn't change the result.
    n_jobs : int, optional
        The number of threads; by default, all cores. It doesn't change the result.
    random_state : int, RandomState or None, default=0
    scaling : {"auto", "fixed", "image"}, default="auto"
        "fixed" keeps the training images' intensity levels, and learns to bear about 0.7 to 1.4
        times their exposure. "image" brings each image to those levels by its own. "auto" is
        "fixed", unless the training images disagree and "image" wins out of fold. It can also be
        set on a fitted model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_counts_ : ndarray of shape (n_classes,)
        The number of labeled training pixels of each class.
    stage_scores_ : ndarray of shape (n_stages_tried,)
        Each stage's out-of-fold mean IoU. It chose the stages, so it is not a test score.
    n_stages_ : int
    context_, features_ : list
        The contexts and features in use, with every setting resolved.
    nodata_label_ : int
    scaling_ : {"fixed", "image"}
        The scaling that the fit used.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> mask = np.kron(rng.integers(2, size=(4, 4)), np.ones((16, 16), int))
    >>> image = mask + rng.normal(size=mask.shape)
    >>> PixelLabeler(stages=2).fit(image, mask).predict(image).shape
    (64, 64)
    """

    _metric = mean_iou_of
    _presets = ("default", "scribbles", "masks", "paper")
    _canvas: Canvas | None = None

    def __init__(
        self,
        classifier: Any = None,
        *,
        preset: str = "default",
        context: Any = "auto",
        stages: int | str = "auto",
        features: Any = "auto",
        folds: int | str = "auto",
        pass_on: str = "likelihoods",
        compression: str | None = None,
        graph_cut: float | None = None,
        shifts: Sequence[float] | None = None,
        shift_pooling: str = "max",
        shift_features: bool | str = "auto",
        max_samples: int | str = "auto",
        class_weight: Any = None,
        ignore_label: int | None = None,
        nodata_label: int | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        scaling: str = "auto",
    ) -> None:
        self.classifier = classifier
        self.preset = preset
        self.context = context
        self.stages = stages
        self.features = features
        self.folds = folds
        self.pass_on = pass_on
        self.compression = compression
        self.graph_cut = graph_cut
        self.shifts = shifts
        self.shift_pooling = shift_pooling
        self.shift_features = shift_features
        self.max_samples = max_samples
        self.class_weight = class_weight
        self.ignore_label = ignore_label
        self.nodata_label = nodata_label
        self.axes = axes
        self.spacing = spacing
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.scaling = scaling

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags

    @property
    def features_(self) -> list[Features]:
        """The features in use, with every setting resolved."""
        return self._schema.features

    @property
    def scaling_(self) -> str:
        """The scaling that the fit used."""
        return "fixed" if self._schema.scaling and self._schema.scaling.fixed else "image"

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Sequence[Any] | None = None,
        sample_weight: Any = None,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        parts: Any = None,
        maps: Any = None,
    ) -> Self:
        """Learn from images and their masks.

        After a fit to scribbles on one image of up to 4 million values, the estimator keeps that
        image's planes, so that fitting it again with more strokes is quick.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            One image, or a collection of any sizes.
        y : array of shape (*spatial,), or a list of them
            Dense masks or scribbles.
        groups : sequence of length n_images, or like ``y``, optional
            Images of one group, such as one patient's, stay in one fold. So do the pixels of one
            group, such as a polygon's.
        sample_weight : like ``y``, optional
            A weight per pixel, or one number per image.
        axes, spacing : optional
            In place of the constructor's.
        parts : like ``y``, optional
            Finer masks, such as of body parts and background. The first stage learns these, and
            later ones learn ``y`` from their maps. ``ignore_label`` holds for them too.
        maps : array of shape (*spatial[, n_maps]), or a list of them, optional
            Another detector's likelihoods, from 0 to 1 or as 8 or 16 bits. The first stage sees
            their contexts, and predicting needs them too. The detector must not have learned from
            these images, or the stages will trust it too much.
        """
        images = rasters(X, "image")
        masks = one_per_image(images, y)
        weights = None if sample_weight is None else one_each("sample_weight", sample_weight, X)
        units = fold_units(X, groups)
        if not isinstance(self.ignore_label, int | float | np.number | None):
            raise InputError(f"ignore_label must be a number, not {self.ignore_label!r}.")
        spacing = self.spacing if spacing is None else spacing
        scenes = training_scenes(images, masks, axes or self.axes, spacing)
        add_maps(scenes, maps)
        schema = scenes[0].schema
        for scene in scenes:  # only crops of a large one are read more than once or twice
            scene.source.is_staged = not scene.is_large
        with self._workspace(schema) as work:
            targets = mask_targets(scenes, masks, weights, self.ignore_label, work)
            if parts is not None:
                finer = one_per_image(images, parts, "part mask")
                targets = replace(
                    targets, parts=mask_targets(scenes, finer, None, self.ignore_label, work)
                )
            nodata_label = nodata_value(targets.classes, self.nodata_label, self.ignore_label)
            self._fit_images(scenes, targets, units, work)
        self._schema, self.nodata_label_ = schema, nodata_label
        self._legend: dict[str, Any] = {}  # the classes' colors and names, from files
        warn_if_at_chance(
            "mean IoU",
            self.stage_scores_[self.n_stages_ - 1],
            chance_mean_iou(self.class_counts_),
            "each mask belongs to its image and lies on it",
            are_strokes=self._are_scribbles(targets),
        )
        return self

    def _workspace(self, fitting: ImageSchema | None = None, **places: Any) -> Any:
        return workspace(*self._allowance(fitting), **places)

    def _allowance(self, fitting: ImageSchema | None = None) -> tuple[int, int | None]:
        n_classes = _USUAL_CLASSES if fitting else len(self.classes_)
        channels = (fitting or self._schema).channels
        return shared_out(self.memory, threads_of(self.n_jobs), n_classes, channels, bool(fitting))

    def _are_scribbles(self, targets: Targets) -> bool:
        return self.preset == "scribbles" or (self.preset != "masks" and are_scribbles(targets))

    def _defaults(self, schema: ImageSchema, targets: Targets, n_images: int) -> Defaults:
        own_trees = self.classifier is None
        if self._as_published():
            return paper_defaults()
        if not self._are_scribbles(targets):
            return dense_defaults(schema.ndim, own_trees and is_auto(self.features), n_images)
        left_open = is_auto(self.stages) and is_auto(self.context) and targets.parts is None
        return scribble_defaults(schema.ndim, schema.channels, own_trees and left_open)

    def _fit_images(
        self, scenes: list[ImageScene], targets: Targets, units: dict[str, Any], work: Workspace
    ) -> None:
        schema = scenes[0].schema
        defaults = self._defaults(schema, targets, len(scenes))
        wanted = defaults.features if is_auto(self.features) else self.features
        schema.features = resolved("features", wanted, Features, schema.ndim, typical_size(scenes))
        is_painted = len(scenes) == 1 and self._are_scribbles(targets)
        canvas = (is_painted and self._canvas) or Canvas()
        with canvas.reusing(scenes[0], work, hold=is_painted) as scenes[0]:
            scenes[0].schema = schema
            setting = choice("scaling", self.scaling, SCALINGS)
            trial = partial(self._try_scaling, scenes, targets, units, work)
            schema.scaling = learned_scaling(setting, scenes, trial, work)
            if not self._as_published():
                defaults = replace(defaults, exposure=schema.scaling.exposure(schema.color))
            self._fit(scenes, targets, units, defaults, work)
        is_left_out = defaults.trials is not None and "position" not in self._stack.chosen
        if not is_left_out and any(isinstance(part, Position) for part in schema.features):
            schema.frames = range_of_sizes(scenes)
        self._canvas = canvas if is_painted else None

    def _try_scaling(
        self,
        scenes: list[ImageScene],
        targets: Targets,
        units: dict[str, Any],
        work: Workspace,
        scaling: ImageScaling,
    ) -> float:
        schema = scenes[0].schema
        defaults = replace(trial_defaults(schema.ndim), exposure=scaling.exposure(schema.color))
        schema = replace(schema, scaling=scaling, features=list(defaults.features))
        twins = [scene.rescaled(schema) for scene in scenes]
        trial = PixelLabeler(random_state=self.random_state)
        trial._fit(twins, replace(targets, parts=None), units, defaults, work)
        return float(trial.stage_scores_[0])

    def predict(
        self,
        X: Any,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        maps: Any = None,
    ) -> Any:
        """Label an image, or each of a list.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            A Dask array gives a Dask array. It is labeled at once, on the current
            ``distributed.Client`` if there is one, and the answer waits in scratch files.
        axes, spacing : optional
            Where they differ from the training images'.
        maps : array of shape (*spatial[, n_maps]), or a list of them, optional
            If `fit` had them.

        Returns
        -------
        ndarray of shape (*spatial,), or a list of them
            The masks' own values, and ``nodata_label_`` where there is no data.
        """
        return self._predict(X, axes, spacing, maps, labels=True)[-1]

    def predict_proba(
        self,
        X: Any,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        maps: Any = None,
    ) -> Any:
        """Return class probabilities. Without a graph cut, the largest is `predict`'s label.

        Returns
        -------
        ndarray of shape (*spatial, n_classes), or a list of them
            float32, in the order of ``classes_``; NaN where there is no data.
        """
        return self._predict(X, axes, spacing, maps, labels=False)[-1]

    def staged_predict(
        self,
        X: Any,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        maps: Any = None,
    ) -> Iterator[Any]:
        """Iterate over what `predict` would return if the model ended at each stage."""
        return iter(self._predict(X, axes, spacing, maps, labels=True, staged=True))

    def score(self, X: Any, y: Any, *, maps: Any = None) -> float:
        """Return the IoU of each class, pooled over the labeled pixels, averaged over classes."""
        confusion, images = Confusion(), rasters(X, "image")
        given = [None] * len(images) if maps is None else one_per_image(images, maps, "map array")
        for image, mask, its_maps in zip(images, one_per_image(images, y), given, strict=True):
            predicted, truth = self.predict(image, maps=its_maps), mask.read()[...]
            if predicted.shape != mask.shape:
                raise InputError(
                    f"{mask.name} has shape {mask.shape}, but {image.name} has {predicted.shape}."
                )
            scored = is_labeled(truth, self.ignore_label) & (predicted != self.nodata_label_)
            confusion.add(np.asarray(truth)[scored], predicted[scored])
        return confusion.mean_iou()

    def _schema_in_force(self) -> ImageSchema:
        """Return the schema, with the scaling that is asked for now."""
        wanted, learned = choice("scaling", self.scaling, SCALINGS), self._schema.scaling
        if wanted in ("auto", self.scaling_):
            return self._schema
        if learned is None:
            raise InputError("This model was saved without fixed levels. Fit it again to get them.")
        return replace(self._schema, scaling=replace(learned, fixed=wanted == "fixed"))

    def _scenes(
        self, X: Any, axes: str | None = None, spacing: Any = None, maps: Any = None
    ) -> list[ImageScene]:
        scenes = scenes_to_label(rasters(X, "image"), self._schema_in_force(), axes, spacing)
        add_maps(scenes, maps, self._stack.given_maps)
        return scenes

    def _predict(
        self, X: Any, axes: str | None, spacing: Any, maps: Any, labels: bool, staged: bool = False
    ) -> list[Any]:
        check_is_fitted(self)
        scenes, several = self._scenes(X, axes, spacing, maps), isinstance(X, list | tuple)
        if not staged and all(map(is_dask, as_list(X))):
            lazy = [dask_answer(self, scene, labels) for scene in scenes]
            return [lazy if several else lazy[0]]
        values = self._label_values(has_gaps=True) if labels else None
        canvas = self._canvas or Canvas()
        with self._workspace() as work, canvas.reusing(scenes[0], work, hold=False) as scenes[0]:
            answers = self._answers(scenes, values, staged, work)
        results = []
        for scene, stages in zip(scenes, answers, strict=True):
            restored = [scene.axes.restore(answer) for answer in stages]
            if labels:
                # Only an image with gaps needs a type that also holds the label for no data.
                dtype = None if scene.has_gaps else self.classes_.dtype
                restored = [np.ascontiguousarray(each[..., 0], dtype) for each in restored]
            results.append(restored)
        return [list(stage) if several else stage[0] for stage in zip(*results, strict=True)]

    def _label_values(self, has_gaps: bool) -> NDArray:
        """Return the classes and, where it may be needed, the label for no data after them."""
        if not has_gaps:
            return self.classes_
        nodata = np.array([self.nodata_label_], np.min_scalar_type(self.nodata_label_))
        own = self.classes_.dtype
        fits = own.kind != "b" and np.iinfo(own).min <= nodata[0] <= np.iinfo(own).max
        return np.concatenate([self.classes_, nodata.astype(own) if fits else nodata])

    def _stages(self, shifted: Shifted, scene: Any, work: Workspace, task: str) -> Iterator[Field]:
        scene.view(work)
        warn_of_drift(scene, self.shifts is not None)
        return super()._stages(shifted, scene, work, task)
