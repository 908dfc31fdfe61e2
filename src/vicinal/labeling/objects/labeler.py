"""`ObjectLabeler`, which learns to number objects from masks, strokes or points."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from vicinal.archive.names import saved_as
from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.familiarity import one_warning
from vicinal.labeling.fitted import OBJECT_STATE, predictor_of, stack_settings
from vicinal.labeling.objects import cutting, labels
from vicinal.labeling.objects.candidates import radii
from vicinal.labeling.objects.fitting import Learned, fit_kinds, from_strokes, has_kinds
from vicinal.labeling.objects.kinds import KindClassifier
from vicinal.labeling.objects.labels import MarkedImage
from vicinal.labeling.objects.matching import Found, compared, total_score
from vicinal.labeling.pixels.fitting import fit_images
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.masks import mask_targets
from vicinal.labeling.pixels.memory import plan_fit
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.labeling.pixels.scenes import ImageScene, fold_units, rasters
from vicinal.lattice.axes import as_raster
from vicinal.lattice.fields import ArrayField
from vicinal.lattice.raster import ObjectMask, Raster
from vicinal.lattice.workspace import Workspace
from vicinal.measuring.objects import measure, with_kinds
from vicinal.metrics.confusion import chance_mean_iou, warn_if_at_chance
from vicinal.settings import as_list, number, seed_of, whole_number
from vicinal.stack.predict import LABELS, PROBABILITIES, Prediction
from vicinal.stack.scene import UNLABELED

_POOR_SCORE = 0.15
_NEAR = 1.5  # radii


@saved_as("ObjectLabeler")
class ObjectLabeler(ImageLabeler):
    """Find objects such as nuclei in 2-D or 3-D images, number them, and tell their kinds.

    It learns from any of three kinds of labels, which must fit in memory:

    - From masks, the stages learn the objects' cores, edges and contacts. Ten routes cut the
      foreground into candidates, and trees that learned out of fold pick among them.
    - From strokes, one stage learns the foreground. Clumps are cut at their necks, and specks are
      dropped, by the size of the objects that the strokes touch.
    - From a point on each object, the stages learn where the centers are. An object is then a disk
      around its center, and has no size of its own.

    Parameters
    ----------
    classifier, context, stages, features, folds, max_samples
        As for `vicinal.PixelLabeler` on dense masks.
    ignore_label : int, optional
        The mask value for regions that nobody annotated, as are NaN and masked elements. It can't
        be 0, which is a mask's background.
    background : int, optional
        The value of the strokes on the background. If it is given, ``y`` holds strokes.
    axes, spacing, scaling, memory, n_jobs, random_state, deep, backbone, device, allow_unfamiliar
        As in `vicinal.PixelLabeler`.
    channels : int, str or list of them, optional
        Look only at these channels, for the objects and for their kinds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_zones,)
        The zones that the masks had, of 0 for background, 1 for contact, 2 for edge and 3 for core.
        Strokes and points teach only 0 and 3.
    kinds_ : list of str
        The kinds that it tells apart, if the labels had any.
    cv_score_ : float or None
        What `score` gives out of fold, without regard to kinds. It chose settings, so it is no test
        score. Strokes can't tell it.
    radius_ : float
        That of a disk or ball of the median object's size, in pixels along the finest axis.
    n_objects_ : int
        The number of training objects.
    stage_scores_, n_stages_, context_, features_, scaling_
        As for `vicinal.PixelLabeler`, on the zones.

    Examples
    --------
    >>> rows, columns = np.indices((64, 64))
    >>> disks = np.hypot(rows % 16 - 8, columns % 16 - 8) < 6
    >>> mask = disks * (1 + rows // 16 * 4 + columns // 16)
    >>> image = disks + np.random.default_rng(0).normal(0, 0.2, mask.shape)
    >>> int(ObjectLabeler(stages=1).fit(image, mask).predict(image).max())
    16
    """

    _kind = "objects"
    _STATE = OBJECT_STATE
    # Older model files lack these.
    _kinds: KindClassifier | None = None
    background: int | None = None

    def __init__(
        self,
        classifier: Any = None,
        *,
        context: Any = "auto",
        stages: int | str = "auto",
        features: Any = "auto",
        folds: int | str = "auto",
        max_samples: int | str = "auto",
        ignore_label: int | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        scaling: str = "auto",
        memory: int | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        deep: bool = False,
        backbone: Any = "auto",
        device: str = "auto",
        allow_unfamiliar: bool = False,
        channels: Any = None,
        background: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.context = context
        self.stages = stages
        self.features = features
        self.folds = folds
        self.max_samples = max_samples
        self.ignore_label = ignore_label
        self.axes = axes
        self.spacing = spacing
        self.scaling = scaling
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.deep = deep
        self.backbone = backbone
        self.device = device
        self.allow_unfamiliar = allow_unfamiliar
        self.channels = channels
        self.background = background

    @property
    def cv_score_(self) -> float | None:
        """The object score out of fold."""
        return self._cutter.score

    @property
    def radius_(self) -> float:
        """A typical training object's radius."""
        return self._cutter.radius

    @property
    def kinds_(self) -> list[str]:
        """The names of the kinds."""
        return list(self._kinds.names) if self._kinds else []

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Sequence[Any] | None = None,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        kinds: Any = None,
    ) -> Self:
        """Learn from images and their masks, strokes or points.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            One image, or a collection of any sizes.
        y : array of shape (*spatial,) or DataFrame, or a list of them
            A mask has 0 for the background, and a number for each object. Pieces that don't touch
            are separate objects. Every object outside of the ignored regions must be annotated.

            Strokes have 0 where nothing is painted, and ``background`` on the background. Any other
            value touches objects, and is their kind. A closed outline counts as filled. Masks may
            be among the strokes, such as a prediction that you have corrected.

            A table has a row for every object, with ``x``, ``y`` and for volumes ``z`` in pixels,
            and optionally its kind as ``label``.
        groups : sequence of length n_images, optional
            Images of one group, such as one plate's, stay in one fold.
        axes, spacing : optional
            In place of the constructor's.
        kinds : dict from int to str, or a list with one for each image, optional
            The kind of each value of the mask or the strokes.
        """
        given = labels.object_masks(X, y, kinds, axes or self.axes)
        scenes, masks = self._training_scenes(X, given, axes, spacing)
        with self._training_workspace(scenes) as work:
            style, marked, radius = self._marked(scenes, given, work)
            has_masks = any(each.are_outlined for each in marked)
            learn = partial(self._learn, scenes, masks, fold_units(X, groups), work)
            if style == "strokes":
                (fit, targets, cutter), marked = from_strokes(learn, scenes, marked, radius, work)
            else:
                fit, targets, cutter = learn(style, marked, radius)
            n_objects = sum(kind is not None for each in marked for kind in each.kinds)
            if style == "points" and has_kinds(marked):  # Found centers lie unlike clicked ones.
                marked = cutting.touched_objects(cutter, fit.stack, scenes, marked, work)
            seed, is_painted = seed_of(self.random_state), self.background is not None
            classifier = fit_kinds(scenes, marked, cutter.radius, is_painted, seed, work)
            is_all = cutter.learned_from == style  # else masks took over from strokes
            used = np.flatnonzero(targets.counts.any(axis=1) | is_all)
            self._remember([scenes[i] for i in used], [masks[i] for i in used], work)
        self._adopt(fit, targets, Conventions())
        self._cutter, self._kinds = cutter, classifier
        self.n_objects_ = n_objects
        if classifier and classifier.accuracy is not None:
            shares = np.ones(len(self.kinds_)) if is_painted else np.array(classifier.counts)
            remedy = "the kinds differ in the channels that it looks at"
            warn_if_at_chance(
                "accuracy on kinds", classifier.accuracy, shares.max() / shares.sum(), remedy
            )
        # Corrections go against the strokes, so their folds' score says nothing.
        if self.cv_score_ is not None or not has_masks:
            self._warn_if_poor()
        return self

    def _learn(
        self,
        scenes: list[ImageScene],
        masks: Sequence[Raster],
        units: dict[str, Any],
        work: Workspace,
        style: str,
        marked: Sequence[MarkedImage],
        radius: float,
    ) -> Learned:
        """Fit the stages to the zones, and then the way to cut those."""
        # An earlier attempt has left planes that were made for its own stack.
        scenes[:] = [scene.with_schema(scene.schema) for scene in scenes]
        zones = [as_raster(each.zones, mask.name) for each, mask in zip(marked, masks, strict=True)]
        targets = mask_targets(scenes, zones, None, UNLABELED, work, on_lattice=True)
        plan_fit(self.memory, scenes, len(targets.classes), self.deep, work)
        settings = replace(stack_settings(self), preset="scribbles")
        if style == "strokes":
            self._cache = (self._cache if len(scenes) == 1 else None) or SceneCache()
            fit = fit_images(scenes, targets, units, settings, self._cache, work)
            fit = fit._replace(stack=cutting.with_wider_objects(fit.stack))
            cutter = cutting.cutter_from_strokes(fit.stack, scenes, marked, work)
            return fit, targets, cutter
        self._cache, settings = None, replace(settings, preset="masks")
        targets = replace(targets, objects=[ArrayField(each.numbers[None]) for each in marked])
        fit = fit_images(scenes, targets, units, settings, SceneCache(), work)
        if style == "points":
            return fit, targets, cutting.cutter_from_points(fit.stack, fit.stages, radius, work)
        stack, seed = cutting.with_true_share(fit.stack, fit.stages), seed_of(self.random_state)
        cutter = cutting.cutter_from_masks(stack, fit.stages, radius, seed, work)
        return fit._replace(stack=stack), targets, cutter

    def _marked(
        self, scenes: list[ImageScene], masks: list[ObjectMask], work: Workspace
    ) -> tuple[str, list[MarkedImage], float]:
        """Return what the labels are, their marks, and the objects' radius if they tell it."""
        if len({mask.holds_points for mask in masks}) > 1:
            raise InputError("Some images have points and others masks. Give all the same kind.")
        if masks[0].holds_points:
            if self.background is not None:
                raise InputError("Points need no background. Leave that setting out.")
            return "points", *labels.clicked(scenes, masks, None, work)
        style, marked = "strokes", []
        if self.background is not None:
            background = whole_number("background", self.background, 1)
            marked = labels.painted(scenes, masks, background, self.ignore_label, work)
        elif self.ignore_label == 0:
            raise InputError(
                "ignore_label can't be 0, which is a mask's background. For strokes, say which "
                "value marks the background, as in --background 1 (in Python, background=1)."
            )
        if all(each.are_outlined for each in marked):
            style, marked = "masks", labels.outlined(scenes, masks, self.ignore_label, work)
        sizes = [radii(m.numbers, scene.geometry) for m, scene in zip(marked, scenes, strict=True)]
        if not any(map(len, sizes)):
            how = "Paint strokes on some" if style == "strokes" else "Number each one from 1"
            raise InputError(f"{masks[0].name}: there is no object. {how}.")
        outlined = [own for own, each in zip(sizes, marked, strict=True) if each.are_outlined]
        return style, marked, float(np.median(np.concatenate(outlined or sizes)))

    def _warn_if_poor(self) -> None:
        if self.cv_score_ is None:
            score, chance = self.stage_scores_[0], chance_mean_iou(self.class_counts_)
            remedy = "the strokes belong to their images and lie on them"
            warn_if_at_chance("mean IoU", score, chance, remedy, are_strokes=True)
        elif self.cv_score_ < _POOR_SCORE:
            warnings.warn(
                f"The model finds few objects: it scores only {self.cv_score_:.2f}. Check that "
                "the labels belong to their images and mark all of the objects, or add more.",
                stacklevel=3,
            )

    def predict(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Any:
        """Number the objects of an image, or of each of a list.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            A Dask array gives a lazy one of uint32.
        axes, spacing : optional
            Where they differ from the training images'.

        Returns
        -------
        ndarray of shape (*spatial,), or a list of them
            Numbers from 1 without gaps, as uint16 or, if there are more, uint32. The background
            is 0, as is what has no data.
        """
        return self._predict(X, axes, spacing, None, LABELS)

    def predict_proba(
        self, X: Any, *, axes: str | None = None, spacing: Sequence[float] | None = None
    ) -> Any:
        """Return the zones' probabilities (*spatial, n_zones), in the order of ``classes_``."""
        return self._predict(X, axes, spacing, None, PROBABILITIES)

    def measure(
        self,
        X: Any,
        *,
        ring: float = 0,
        channels: Sequence[str] | None = None,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Find the objects, and measure them in all channels.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
        ring, channels : optional
            As for `vicinal.measure`.
        axes, spacing : optional
            As for `predict`. Lengths are in the unit of ``spacing``, and else in pixels.

        Returns
        -------
        pandas.DataFrame
            The table of `vicinal.measure`, with each object's kind as ``class`` and that kind's
            ``probability``. ``object`` is its number in `predict`'s answer. For a list, the first
            column ``image`` has the index. A model that learned from points gives no sizes.
        """
        predictor, tables = predictor_of(self), []
        for image in as_list(X):
            (scene,) = predictor.scenes(image, axes, spacing)
            (found,) = predictor.predict([scene], LABELS)
            named = replace(as_raster(image, "The image"), axes=scene.axes.letters)
            table = measure(
                found.labels,
                named,
                spacing=spacing,
                channels=channels,
                n_jobs=self.n_jobs,
                ring=ring,
            )
            tables.append(with_kinds(table, found.kinds, predictor.finds_points))
        if not isinstance(X, list | tuple):
            return tables[0]
        joined = pd.concat(tables, keys=range(len(tables)), names=["image"])
        return joined.reset_index("image").reset_index(drop=True)

    @one_warning(scoring=True)
    def score(self, X: Any, y: Any, *, within: float | None = None) -> float:
        """Score the objects of all images together.

        Parameters
        ----------
        X, y
            As for `fit`, with masks or points but not strokes.
        within : float, optional
            How many pixels from a point an object's center may be. By default, 1.5 ``radius_``.

        Returns
        -------
        float
            TP / (TP + FP + FN), where an object is found at an IoU above a half. If ``y`` or the
            model has only points, it is the F1, and an object must also be of the point's kind.
        """
        predictor, counts = predictor_of(self), []
        masks = labels.object_masks(X, y, None, self.axes)
        for image, mask in zip(rasters(X, "image"), masks, strict=True):
            (scene,) = predictor.scenes(image)
            (found,) = predictor.predict([scene], LABELS)
            if mask.shape != found.labels.shape:
                raise InputError(
                    f"{mask.name} has shape {mask.shape}, but {image.name} {found.labels.shape}."
                )
            own = self._found(scene, found, within)
            counts.append(compared(mask, own, self.ignore_label, self.background)[0])
        return total_score(counts)

    def _found(self, scene: ImageScene, answer: Prediction[Any], within: float | None) -> Found:
        """Describe an answer for matching, on the image's own grid."""
        axes = scene.axes.native
        steps = np.multiply(scene.geometry.aspect, np.divide(scene.shape, axes.lattice))
        finest = steps[list(scene.geometry.axes)].min()
        reach = (
            _NEAR * self.radius_ / finest if within is None else number("within", within, 0, 1e4)
        )
        are_points = self._cutter.learned_from == "points"
        return Found(answer.labels, axes, answer.kinds, are_points, reach, steps / finest)
