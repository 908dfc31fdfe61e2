"""`ObjectLabeler`: finds and numbers the objects of images and volumes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from vicinal.archive.names import saved_as
from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.familiarity import one_warning
from vicinal.labeling.fitted import OBJECT_STATE, stack_settings
from vicinal.labeling.objects.candidates import numbers_and_zones, object_numbers, radii
from vicinal.labeling.objects.fitting import learn_cutter, with_true_share
from vicinal.labeling.pixels.fitting import fit_images
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.masks import mask_targets
from vicinal.labeling.pixels.memory import plan_fit
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.labeling.pixels.scenes import fold_units, one_per_image, rasters
from vicinal.lattice.axes import as_raster
from vicinal.lattice.fields import Given
from vicinal.lattice.geometry import whole
from vicinal.metrics import ObjectScores
from vicinal.settings import seed_of
from vicinal.stack.predict import LABELS, PROBABILITIES
from vicinal.stack.scene import UNLABELED

_POOR_SCORE = 0.15


@saved_as("ObjectLabeler")
class ObjectLabeler(ImageLabeler):
    """Find objects such as nuclei in 2-D or 3-D images, also where they touch, and number them.

    The stages learn where the objects' cores, edges and contacts are. Ten routes then cut the
    foreground into candidates, and trees that learned from out-of-fold candidates pick among them.
    The objects' size is learned from the masks, which must fit in memory.

    Parameters
    ----------
    classifier, context, stages, features, folds, max_samples
        As for `vicinal.PixelLabeler` on dense masks.
    ignore_label : int, optional
        The mask value for regions that nobody annotated, as are NaN and masked elements. It can't
        be 0, which is the background.
    axes, spacing, scaling, memory, n_jobs, random_state, deep, backbone, device, allow_unfamiliar
        As in `vicinal.PixelLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_zones,)
        The zones that the masks had, of 0 for background, 1 for contact, 2 for edge and 3 for core.
    cv_score_ : float
        TP / (TP + FP + FN) at an IoU of 0.5, out of fold. It chose settings: it is no test score.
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

    @property
    def cv_score_(self) -> float:
        """The object score out of fold."""
        return self._cutter.score

    @property
    def radius_(self) -> float:
        """A typical training object's radius."""
        return self._cutter.radius

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Sequence[Any] | None = None,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
    ) -> Self:
        """Learn from images and their numbered objects.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            One image, or a collection of any sizes.
        y : array of shape (*spatial,), or a list of them
            0 for the background, and a number for each object. Pieces that don't touch are
            separate objects. Every object outside of the ignored regions must be annotated.
        groups : sequence of length n_images, optional
            Images of one group, such as one plate's, stay in one fold.
        axes, spacing : optional
            In place of the constructor's.
        """
        if self.ignore_label == 0:
            raise InputError(
                "ignore_label can't be 0, which is the background. Give the regions that nobody "
                "annotated another value. For strokes, fit pixels, and measure with --split."
            )
        scenes, masks = self._training_scenes(X, y, axes, spacing)
        objects, zones, sizes = [], [], []
        for scene, mask in zip(scenes, masks, strict=True):
            values = scene.axes.of_mask().read(mask.read(), whole(scene.shape))[0]
            numbers, labeled = object_numbers(values, self.ignore_label, mask.name)
            numbers, its_zones = numbers_and_zones(numbers, labeled, scene.geometry)
            objects.append(numbers[None])
            zones.append(as_raster(its_zones, mask.name))
            sizes += radii(numbers, scene.geometry).tolist()
        if not sizes:
            raise InputError(f"{masks[0].name}: there is no object. Number each one from 1.")
        with self._training_workspace(scenes) as work:
            targets = mask_targets(scenes, zones, None, UNLABELED, work, on_lattice=True)
            targets = replace(targets, objects=[Given(each) for each in objects])
            plan_fit(self.memory, scenes, len(targets.classes), self.deep, work)
            settings, units = replace(stack_settings(self), preset="masks"), fold_units(X, groups)
            fit = fit_images(scenes, targets, units, settings, SceneCache(), work)
            stack, seed = with_true_share(fit.stack, fit.held_out), seed_of(self.random_state)
            cutter = learn_cutter(stack, fit.held_out, float(np.median(sizes)), seed, work)
            self._remember(scenes, masks, work)
        self._adopt(fit._replace(stack=stack), targets, Conventions())
        self._cutter, self.n_objects_ = cutter, len(sizes)
        if cutter.score < _POOR_SCORE:
            warnings.warn(
                f"The model finds few objects: it scores only {cutter.score:.2f}. Check "
                "that each mask belongs to its image and numbers all of its objects, or add more.",
                stacklevel=2,
            )
        return self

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

    @one_warning(scoring=True)
    def score(self, X: Any, y: Any) -> float:
        """Return TP / (TP + FP + FN) over all images, at an IoU above a half."""
        scores, images = ObjectScores(), rasters(X, "image")
        for image, mask in zip(images, one_per_image(images, y), strict=True):
            truth, labeled = object_numbers(mask.read()[...], self.ignore_label, mask.name)
            scores.add(truth, self.predict(image), labeled)
        return scores.score()
