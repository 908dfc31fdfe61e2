"""Fitted models of images, without the means to fit them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from vicinal.errors import InputError
from vicinal.familiarity import refuses
from vicinal.features import Features
from vicinal.labeling.model import Model
from vicinal.labeling.pixels.predictor import ImagePredictor, SceneCache, shared_out
from vicinal.labeling.pixels.scaling import SCALINGS
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.settings import choice, threads_of

P = TypeVar("P", bound=ImagePredictor)


class ImageModel(Model[P]):
    """What the models of pixels and of objects share."""

    ignore_label: int | None
    axes: str | None
    spacing: Sequence[float] | None
    scaling: str
    deep: bool
    memory: int | str | None
    n_jobs: int | None

    _schema: ImageSchema
    _cache: SceneCache | None = None

    @property
    def features_(self) -> list[Features]:
        """The features in use, with every setting resolved."""
        return self._schema.features

    @property
    def scaling_(self) -> str:
        """The scaling that the fit used."""
        return "fixed" if self._schema.scaling and self._schema.scaling.fixed else "image"

    def _image_predictor(self, nodata_label: int) -> ImagePredictor:
        schema, wanted = self._schema, choice("scaling", self.scaling, SCALINGS)
        if wanted not in ("auto", self.scaling_):
            if schema.scaling is None:
                raise InputError(
                    "This model was saved without fixed levels. Fit it again to get them."
                )
            schema = replace(schema, scaling=replace(schema.scaling, fixed=wanted == "fixed"))
        sizes = len(self.classes_), schema.channels
        return ImagePredictor(
            *self._stack_to_run(),
            *shared_out(
                self.memory, threads_of(self.n_jobs), *sizes, fitting=False, deep=self.deep
            ),
            schema,
            nodata_label,
            self._cache or SceneCache(),
            ranges=self._ranges,
            refuses=refuses(self.allow_unfamiliar),
        )


class PixelModel(ImageModel[ImagePredictor]):
    """All of a `vicinal.PixelLabeler` that labeling files needs."""

    nodata_label_: int

    _presets = ("default", "scribbles", "masks", "paper")
    _STATE = Model._STATE | {"nodata_label": "nodata_label_"}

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
        self.deep = deep
        self.backbone = backbone
        self.device = device
        self.allow_unfamiliar = allow_unfamiliar
        self.scaling = scaling

    def _predictor(self) -> ImagePredictor:
        return self._image_predictor(self.nodata_label_)
