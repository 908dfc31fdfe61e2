"""A fitted model of objects, without the means to fit it."""

from collections.abc import Sequence
from typing import Any

from vicinal.labeling.model import Model
from vicinal.labeling.objects.predictor import Cutter, ObjectPredictor
from vicinal.labeling.pixels.model import ImageModel


class ObjectModel(ImageModel[ObjectPredictor]):
    """All of a `vicinal.ObjectLabeler` that labeling files needs."""

    n_objects_: int
    _cutter: Cutter

    _STATE = Model._STATE | {"cutter": "_cutter", "n_objects": "n_objects_"}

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

    def _predictor(self) -> ObjectPredictor:
        plain = self._image_predictor(nodata_label=0)
        return ObjectPredictor(**vars(plain), cutter=self._cutter)
