"""`PixelLabeler`, and the base that it shares with `ObjectLabeler`."""

import atexit
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import joblib
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from sklearn.utils import Tags

from vicinal.archive.names import saved_as
from vicinal.atomic import replacing
from vicinal.conventions import Conventions
from vicinal.errors import InputError, import_extra
from vicinal.familiarity import Fingerprints, one_warning
from vicinal.features import Features
from vicinal.labeling.fitted import (
    PIXEL_STATE,
    check_image_model,
    image_predictor,
    image_summary,
    predictor_of,
    stack_settings,
)
from vicinal.labeling.labeler import Labeler
from vicinal.labeling.pixels.familiarity import image_ranges, labeled_hashes
from vicinal.labeling.pixels.fitting import fit_images, takes_as_strokes
from vicinal.labeling.pixels.masks import check_painted, mask_targets, nodata_value
from vicinal.labeling.pixels.memory import plan_fit, plan_reading
from vicinal.labeling.pixels.predictor import ImagePredictor, SceneCache
from vicinal.labeling.pixels.scenes import (
    ImageScene,
    add_maps,
    fold_units,
    one_each,
    one_per_image,
    rasters,
    scenes_to_label,
    training_scenes,
)
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice.axes import InImageOrder, Source, is_dask
from vicinal.lattice.cluster import cluster_of_task
from vicinal.lattice.geometry import extent, tiles
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.metrics import Confusion
from vicinal.metrics.confusion import chance_mean_iou, warn_if_at_chance
from vicinal.settings import as_list, threads_of
from vicinal.stack.predict import EVERY_STAGE, LABELS, PROBABILITIES, Outputs
from vicinal.stack.scene import is_labeled


class ImageLabeler(Labeler):
    """A labeler of 2-D and 3-D images."""

    _schema: ImageSchema
    _cache: SceneCache | None = None
    channels: Any = None  # A labeler within an older file's own object lacks it.

    _predictor = image_predictor
    _summary = image_summary
    _check_loaded = check_image_model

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
        return self._schema.scaling_name

    def _training_scenes(
        self, X: Any, y: Any, axes: str | None, spacing: Any
    ) -> tuple[list[ImageScene], list[Raster]]:
        if not isinstance(self.ignore_label, int | float | np.number | None):
            raise InputError(f"ignore_label must be a number, not {self.ignore_label!r}.")
        images = rasters(X, "image")
        masks, spacing = one_per_image(images, y), self.spacing if spacing is None else spacing
        scenes = training_scenes(images, masks, axes or self.axes, spacing, channels=self.channels)
        for scene in scenes:  # only crops of a large one are read more than once or twice
            scene.source.is_copied = not scene.is_large
        return scenes, masks

    def _training_workspace(self, scenes: list[ImageScene]) -> AbstractContextManager[Workspace]:
        threads, channels = threads_of(self.n_jobs), scenes[0].schema.channels
        return workspace(*plan_reading(self.memory, threads, channels, self.deep))

    def _remember(self, scenes: list[ImageScene], masks: list[Raster], work: Workspace) -> None:
        """Keep the schema, and what tells unfamiliar images and the training images from others."""
        self._schema, self._ranges = scenes[0].schema, image_ranges(scenes, work)
        hashes = labeled_hashes(scenes, masks, self.ignore_label, work)
        self._fingerprints = Fingerprints.learn(hashes)

    def _training_share(self, X: Any, y: Any) -> float:
        """Estimate the share of these labeled pixels that the model learned from."""
        if self._fingerprints is None:
            return 0
        images, predictor = rasters(X, "image"), predictor_of(self)
        scenes = scenes_to_label(images, predictor.schema, None, None)
        for scene in scenes:
            scene.source.is_copied = False
        with predictor.workspace() as work:
            hashes = labeled_hashes(scenes, one_per_image(images, y), self.ignore_label, work)
            return self._fingerprints.overlap(hashes)

    def _predict(self, X: Any, axes: str | None, spacing: Any, maps: Any, wanted: Outputs) -> Any:
        """Return the labels or else the probabilities, of one image or of each of a list."""
        predictor = predictor_of(self)
        scenes = predictor.scenes(X, axes, spacing, maps)
        if all(map(is_dask, as_list(X))):
            return _like(X, [_dask_array(predictor, each, spacing, wanted) for each in scenes])
        answers = predictor.predict(scenes, wanted)
        return _like(X, [each.labels if wanted.labels else each.probabilities for each in answers])


@saved_as("PixelLabeler")
class PixelLabeler(ImageLabeler):
    """Label every pixel of 2-D or 3-D images, in stages that each see the last one's result.

    Parameters
    ----------
    classifier : scikit-learn classifier or list of them, optional
        What learns each stage, or one per stage. By default, boosted trees, or extra trees for
        strokes.
        LightGBM and scikit-learn's forests run on the fast path.
    preset : {"default", "scribbles", "masks", "paper"}, default="default"
        What "auto" and no classifier stand for. "scribbles" is one quick stage that is smoothed,
        and "masks" learns its context; the default picks one of these by how much is labeled.
        "paper" is the thesis's method: `vicinal.learners.AdaBoost`, five folds, two stages and the
        exact multi-resolution context.
    context : "auto", Context or list of them, default="auto"
        How class maps become features; see `vicinal.context`.
    stages : "auto" or int, default="auto"
        The number of stages. "auto" adds up to four while they win out of fold; strokes get one,
        smoothed along the image.
    features : "auto", Features or list of them, default="auto"
        The image's own planes; see `vicinal.features`. With "auto" and the default
        trees, quick out-of-fold trials decide on position, wide filters and mirroring, and for
        strokes on the reach and the channels.
    folds : "auto" or int, default="auto"
        The number of inner folds, which give each stage unseen class maps to learn from.
        "auto" is six, or three for strokes.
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
        How the shifts are joined. Of two classes, "max" keeps the rarer one's largest.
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
    deep : bool, default=False
        Also learn from a pretrained backbone and with a small network. It needs the extra "deep",
        downloads the backbone once, and takes minutes.
    backbone : "auto", str or path, default="auto"
        A model's name on the Hugging Face Hub, or its folder. "auto" is DINOv2, small, with
        registers. On a fitted model, a folder says where its weights are now.
    device : str, default="auto"
        Where PyTorch runs, such as "cpu". "auto" takes a GPU if it sees one.
    allow_unfamiliar : bool, default=False
        Label an image that is mostly unlike the training data, with a warning. Otherwise that
        raises a ValueError which names the channel. It takes effect without a new fit.
    channels : int, str or list of them, optional
        Look only at these channels, by their numbers from 1 or by the names in their files.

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

    _kind = "pixels"
    _STATE = PIXEL_STATE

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
        deep: bool = False,
        backbone: Any = "auto",
        device: str = "auto",
        allow_unfamiliar: bool = False,
        channels: Any = None,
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
        self.deep = deep
        self.backbone = backbone
        self.device = device
        self.allow_unfamiliar = allow_unfamiliar
        self.channels = channels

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

        After a fit to strokes on one image of up to 4 million values, the estimator keeps that
        image's planes, so that fitting it again with more strokes is quick.

        Parameters
        ----------
        X : array of shape (*spatial[, n_channels]), or a list of them
            One image, or a collection of any sizes.
        y : array of shape (*spatial,), or a list of them
            Dense masks or strokes.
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
            Another detector's probabilities, from 0 to 1 or as 8 or 16 bits. The first stage sees
            their contexts, and predicting needs them too. The detector must not have learned from
            these images, or the stages will trust it too much.
        """
        scenes, masks = self._training_scenes(X, y, axes, spacing)
        weights = None if sample_weight is None else one_each("sample_weight", sample_weight, X)
        units = fold_units(X, groups)
        add_maps(scenes, maps)
        with self._training_workspace(scenes) as work:
            targets = mask_targets(scenes, masks, weights, self.ignore_label, work)
            # Another preset overrules this, and the rivals in `compare` needn't repeat it.
            is_plain = self.preset in ("default", "scribbles") and self.classifier is None
            if is_plain and (self.ignore_label is None or targets.labeled_share == 1):
                check_painted(scenes, targets, masks[0].name, work)
            if parts is not None:
                finer = one_per_image(masks, parts, "part mask")
                targets = replace(
                    targets, parts=mask_targets(scenes, finer, None, self.ignore_label, work)
                )
            plan_fit(self.memory, scenes, len((targets.parts or targets).classes), self.deep, work)
            nodata_label = nodata_value(targets.classes, self.nodata_label, self.ignore_label)
            settings, strokes = stack_settings(self), takes_as_strokes(self.preset, targets)
            cache = self._cache if self._cache and strokes and len(scenes) == 1 else SceneCache()
            fit = fit_images(scenes, targets, units, settings, cache, work)
            self._remember(scenes, masks, work)
        self._adopt(fit, targets, Conventions())
        self.nodata_label_, self._cache = nodata_label, cache
        warn_if_at_chance(
            "mean IoU",
            self.stage_scores_[self.n_stages_ - 1],
            chance_mean_iou(self.class_counts_),
            "each mask belongs to its image and lies on it",
            are_strokes=strokes,
        )
        return self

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
            A Dask array gives a Dask array. Computing any of it labels the whole image, once, and
            keeps the answer in scratch files.
        axes, spacing : optional
            Where they differ from the training images'.
        maps : array of shape (*spatial[, n_maps]), or a list of them, optional
            If `fit` had them.

        Returns
        -------
        ndarray of shape (*spatial,), or a list of them
            The masks' own values, and ``nodata_label_`` where there is no data.
        """
        return self._predict(X, axes, spacing, maps, LABELS)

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
        return self._predict(X, axes, spacing, maps, PROBABILITIES)

    def staged_predict(
        self,
        X: Any,
        *,
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        maps: Any = None,
    ) -> Iterator[Any]:
        """Iterate over what `predict` would return if the model ended at each stage."""
        predictor = predictor_of(self)
        answers = predictor.predict(predictor.scenes(X, axes, spacing, maps), EVERY_STAGE)
        stages = zip(*(answer.by_stage for answer in answers), strict=True)
        return (_like(X, stage) for stage in stages)

    @one_warning(scoring=True)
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


def _like(X: Any, by_image: Sequence[Any]) -> Any:
    return list(by_image) if isinstance(X, list | tuple) else by_image[0]


def _dask_array(predictor: ImagePredictor, scene: ImageScene, spacing: Any, wanted: Outputs) -> Any:
    """Return the labels, or else the probabilities. Nothing is read until they are computed."""
    dask, arrays = (import_extra(name, "dask", "A Dask array") for name in ("dask", "dask.array"))
    folder = Path(mkdtemp(prefix="vicinal-", dir=dask.config.get("temporary-directory", None)))
    # Tasks on a cluster may read it after the last array here has gone.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    maps = scene.maps.raster if isinstance(scene.maps, Source) else None
    given = scene.source.raster, scene.axes.letters, spacing, maps
    run = partial(_label_once, predictor, given, wanted, folder.absolute())
    stored = dask.delayed(run, name=f"label-{folder.name}", pure=False, traverse=False)()

    planes = () if wanted.labels else (len(predictor.classes),)
    shape = (*scene.axes.spatial_shape, *planes)
    tile = (*scene.axes.in_image_order(extent(tiles(scene.axes.native.lattice)[0])), *planes)
    dtype = predictor.label_type(_may_have_gaps(scene)) if wanted.labels else np.float32
    meta = np.empty((0,) * len(shape), dtype)
    chunks = arrays.core.normalize_chunks(tile, shape)
    return arrays.map_blocks(_block, stored, meta.dtype, chunks=chunks, dtype=meta.dtype, meta=meta)


def _may_have_gaps(scene: ImageScene) -> bool:
    """Ask a copy, since the scene would take an array that it holds for its local copy."""
    source = copy(scene.source)
    source.array = scene.source.raster.read()
    return source.may_have_gaps()


def _label_once(
    predictor: ImagePredictor, given: tuple[Any, ...], wanted: Outputs, folder: Path
) -> InImageOrder:
    """Label the image that is ``given`` to `ImagePredictor.scenes`, unless ``folder`` has it."""
    finished = folder / "answer"
    # The task leaves its worker's pool first, or it might hold the only thread while it waits.
    with cluster_of_task() as cluster, FileLock(folder / "lock"):
        if not finished.exists():
            scenes = predictor.scenes(*given)
            with predictor.workspace(folder, cluster) as work:
                (answer,) = predictor.answers(scenes, work, wanted)
            with replacing(finished) as draft:
                joblib.dump(answer.labels if wanted.labels else answer.probabilities, draft)
            for spent in folder.glob("*/*"):
                if not spent.name.startswith("labels" if wanted.labels else "probabilities"):
                    shutil.rmtree(spent, ignore_errors=True)
    return joblib.load(finished, mmap_mode="r")


def _block(stored: InImageOrder, dtype: np.dtype[Any], block_info: Any = None) -> NDArray:
    values = stored[tuple(slice(*side) for side in block_info[None]["array-location"])]
    return np.array(values, dtype)
