"""`PixelLabeler`: brings images and volumes to the stack."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from vicinal._errors import InputError
from vicinal._settings import as_list, is_auto, whole_number
from vicinal.features import Features
from vicinal.labeling.canvas import Canvas
from vicinal.labeling.defaults import are_scribbles, dense_defaults, scribble_defaults
from vicinal.labeling.images import (
    MOST_CHANNELS,
    ImageScene,
    ImageSchema,
    axes_from_mask,
    is_color,
    spacing_of,
)
from vicinal.labeling.labeler import Labeler, resolved, typical_size
from vicinal.labeling.masks import mask_targets, nodata_value
from vicinal.labeling.targets import is_labeled
from vicinal.lattice.axes import as_raster
from vicinal.lattice.raster import Raster
from vicinal.metrics import Confusion
from vicinal.metrics._confusion import mean_iou_of


class PixelLabeler(Labeler):
    """Label every pixel of 2-D or 3-D images, in stages that each see the last one's result.

    Parameters
    ----------
    classifier : scikit-learn classifier or list of them, optional
        What learns each stage, or one per stage. By default, boosted trees, or extra trees for
        scribbles.
        LightGBM and scikit-learn's forests run on the fast path.
    context : "auto", Context or list of them, default="auto"
        How class maps become features; see `vicinal.context`.
    stages : "auto" or int, default="auto"
        The number of stages. "auto" adds up to four while they win out of fold; scribbles get one,
        smoothed along the image.
    features : "auto", Features or list of them, default="auto"
        The image's own planes; see `vicinal.features`. With "auto" and the default
        trees, quick out-of-fold trials decide on position, absolute intensity, wide filters and
        mirroring.
    folds : "auto" or int, default="auto"
        The number of inner folds, which give each stage unseen class maps to learn from.
        "auto" is six, or three for scribbles.
    pass_on : {"likelihoods", "labels"}, default="likelihoods"
        What a stage's class maps hold.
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
    n_jobs : int, optional
        The number of threads; by default, all cores. It doesn't change the result.
    random_state : int, RandomState or None, default=0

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

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> mask = np.kron(rng.integers(2, size=(4, 4)), np.ones((16, 16), int))
    >>> image = mask + rng.normal(size=mask.shape)
    >>> PixelLabeler(stages=2).fit(image, mask).predict(image).shape
    (64, 64)
    """

    _metric = mean_iou_of

    def __init__(
        self,
        classifier: Any = None,
        *,
        context: Any = "auto",
        stages: int | str = "auto",
        features: Any = "auto",
        folds: int | str = "auto",
        pass_on: str = "likelihoods",
        max_samples: int | str = "auto",
        class_weight: Any = None,
        ignore_label: int | None = None,
        nodata_label: int | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.classifier = classifier
        self.context = context
        self.stages = stages
        self.features = features
        self.folds = folds
        self.pass_on = pass_on
        self.max_samples = max_samples
        self.class_weight = class_weight
        self.ignore_label = ignore_label
        self.nodata_label = nodata_label
        self.axes = axes
        self.spacing = spacing
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags

    @property
    def features_(self) -> list[Features]:
        """The features in use, with every setting resolved."""
        return self._schema.features

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Sequence[Any] | None = None,
        sample_weight: Any = None,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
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
        groups : sequence of length n_images, optional
            Images of one group, such as one patient's, stay in one fold.
        sample_weight : like ``y``, optional
            A weight per pixel, or one number per image.
        axes, spacing : optional
            In place of the constructor's.
        """
        images, masks = _paired(X, y)
        weights = None if sample_weight is None else _one_each("sample_weight", sample_weight, X)
        groups = None if groups is None else _one_each("groups", groups, X)
        if groups is not None and pd.isna(pd.Series(groups)).any():
            raise InputError("Some images have no group. Give each one a group.")
        if not isinstance(self.ignore_label, int | float | np.number | None):
            raise InputError(f"ignore_label must be a number, not {self.ignore_label!r}.")
        spacing = self.spacing if spacing is None else spacing
        layouts = [
            axes_from_mask(*pair, axes or self.axes) for pair in zip(images, masks, strict=True)
        ]
        color = is_color(images, layouts)
        channels = 3 if color else layouts[0].channels
        whole_number(f"The number of channels of {images[0].name}", channels, 1, MOST_CHANNELS)
        spacings = [spacing_of(*pair, spacing) for pair in zip(images, layouts, strict=True)]
        schema = ImageSchema(layouts[0].letters, channels, color, spacings[0], [])
        scenes = []
        for image, its, steps in zip(images, layouts, spacings, strict=True):
            if len(its.spatial) != schema.ndim:
                raise InputError(
                    f"{image.name} is {len(its.spatial)}-D, but {images[0].name} is "
                    f"{schema.ndim}-D. Fit one model for each kind."
                )
            schema.check_channels(image, its, f"{images[0].name} has")
            scenes.append(ImageScene(image, its, schema, steps))

        with self._workspace() as work:
            targets = mask_targets(scenes, masks, weights, self.ignore_label, work)
            nodata_label = nodata_value(targets.classes, self.nodata_label, self.ignore_label)
            own_trees, scribbled = self.classifier is None, are_scribbles(targets)
            if scribbled:
                smoothed = own_trees and is_auto(self.stages) and is_auto(self.context)
                features, defaults = scribble_defaults(schema.ndim, channels, smoothed)
            else:
                features, defaults = dense_defaults(
                    schema.ndim, own_trees and is_auto(self.features)
                )
            schema.absolute = defaults.trials is not None and len(scenes) > 1
            wanted = features if is_auto(self.features) else self.features
            schema.features = resolved(
                "features", wanted, Features, schema.ndim, typical_size(scenes)
            )
            units: dict[str, Any] = {"image": range(len(scenes))}
            units = units if groups is None else {"group": groups, **units}
            canvas = getattr(self, "_canvas", None)
            if len(scenes) > 1 or not scribbled:
                canvas = None
                self._fit(scenes, targets, units, defaults, work)
            else:
                canvas = canvas or Canvas()
                with canvas.reusing(scenes[0], work, hold=True) as scene:
                    self._fit([scene], targets, units, defaults, work)
        self._canvas = canvas
        self._schema, self.nodata_label_ = schema, nodata_label
        return self

    def predict(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Any:
        """Label an image, or each of a list.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
        axes, spacing : optional
            Where they differ from the training images'.

        Returns
        -------
        ndarray of shape (*spatial,), or a list of them
            The masks' own values, and ``nodata_label_`` where there is no data.
        """
        return self._predict(X, axes, spacing, labels=True)[-1]

    def predict_proba(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Any:
        """Return class probabilities, whose largest is `predict`'s label.

        Returns
        -------
        ndarray of shape (*spatial, n_classes), or a list of them
            float32, in the order of ``classes_``; NaN where there is no data.
        """
        return self._predict(X, axes, spacing, labels=False)[-1]

    def staged_predict(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Iterator[Any]:
        """Iterate over what `predict` would return if the model ended at each stage."""
        return iter(self._predict(X, axes, spacing, labels=True, staged=True))

    def score(self, X: Any, y: Any) -> float:
        """Return the IoU of each class, pooled over the labeled pixels, averaged over classes."""
        confusion = Confusion()
        for image, mask in zip(*_paired(X, y), strict=True):
            predicted, truth = self.predict(image), mask.read()[...]
            if predicted.shape != mask.shape:
                raise InputError(
                    f"{mask.name} has shape {mask.shape}, but {image.name} has {predicted.shape}."
                )
            scored = is_labeled(truth, self.ignore_label) & (predicted != self.nodata_label_)
            confusion.add(np.asarray(truth)[scored], predicted[scored])
        return confusion.mean_iou()

    def _scenes(self, X: Any, axes: str | None, spacing: Any) -> list[ImageScene]:
        schema, scenes = self._schema, []
        for image in _rasters(X, "image"):
            its = schema.axes_of(image, axes)
            steps = spacing_of(image, its, spacing) or schema.spacing
            scenes.append(ImageScene(image, its, schema, steps))
        return scenes

    def _predict(
        self, X: Any, axes: str | None, spacing: Any, labels: bool, staged: bool = False
    ) -> list[Any]:
        check_is_fitted(self)
        scenes, values = self._scenes(X, axes, spacing), None
        if labels:
            nodata = np.array([self.nodata_label_], np.min_scalar_type(self.nodata_label_))
            own = self.classes_.dtype
            fits = own.kind != "b" and np.iinfo(own).min <= nodata[0] <= np.iinfo(own).max
            values = np.concatenate([self.classes_, nodata.astype(own) if fits else nodata])
        canvas = getattr(self, "_canvas", None) or Canvas()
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
        several = isinstance(X, list | tuple)
        return [list(stage) if several else stage[0] for stage in zip(*results, strict=True)]


def _rasters(arrays: Any, noun: str) -> list[Raster]:
    if not isinstance(arrays, list | tuple):
        return [as_raster(arrays, f"The {noun}")]
    if not arrays:
        raise InputError(f"The list of {noun}s is empty.")
    return [as_raster(array, f"{noun} {index}") for index, array in enumerate(arrays)]


def _paired(X: Any, y: Any) -> tuple[list[Raster], list[Raster]]:
    images, masks = _rasters(X, "image"), _rasters(y, "mask")
    if len(images) != len(masks):
        raise InputError(
            f"There are {len(images)} image(s) and {len(masks)} mask(s). Give one mask per image: "
            "a list is a collection, and an array is one image."
        )
    return images, masks


def _one_each(name: str, values: Any, X: Any) -> list[Any]:
    several = isinstance(X, list | tuple)
    each = list(values) if several and np.iterable(values) else as_list(values)
    if len(each) != len(as_list(X)):
        raise InputError(f"{name} has {len(each)} entries for {len(as_list(X))} image(s).")
    return each
