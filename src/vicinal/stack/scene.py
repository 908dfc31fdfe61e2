"""One image, volume or sequence as the stack sees it, and its training labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.context.base import Guide
from vicinal.errors import InputError
from vicinal.lattice import geometry as lattice_geometry
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box, Geometry, Shape
from vicinal.lattice.planes import Planes, Quantizer, by_key
from vicinal.lattice.scales import ScaleSpace
from vicinal.lattice.workspace import Workspace
from vicinal.settings import number

R = TypeVar("R")
UNLABELED = 255
MOST_CLASSES = 255
STROKES_SHARE = 0.1  # labels on less of an image than this are taken to be strokes


@dataclass(frozen=True, eq=False)
class ScenePlanes:
    """A scene's ``inputs``, what makes its feature ``planes``, and where it has no data.

    A sequence also has the ``levels`` of its categorical columns.
    """

    inputs: ScaleSpace
    planes: Callable[[], list[Planes]]
    nodata: Field | None = None
    levels: Field | None = None

    @cached_property
    def keyed(self) -> dict[str, Planes]:
        return by_key(self.planes())


class Scene:
    """A lattice with inputs. Context never crosses from one scene to another."""

    def __init__(self, name: str, shape: Shape, geometry: Geometry) -> None:
        self.name, self.shape, self.geometry = name, shape, geometry
        self.maps: Field | None = None  # from an outside detector, for the first stage
        self.lasting = False  # whether later fits and predictions will use its planes too
        self.quantizers: dict[str, Quantizer] | None = None  # made from this scene alone
        self.guide: Guide | None = None  # likewise
        self.answers: dict[object, Field] = {}  # by stack, where they are computed already
        self.with_own_categories: Scene | None = None  # with the held-out rows' categories
        self.is_scored = True  # whether its labels count in the score that is reported
        self._view: ScenePlanes | None = None
        self._bytes: dict[str, Planes] | None = None

    def _build(self, work: Workspace) -> ScenePlanes:
        raise NotImplementedError

    @property
    def is_large(self) -> bool:
        """Whether a fit should work on crops of it."""
        return False

    @property
    def frame(self) -> Shape:
        """The shape of the whole, of which a fit may have cropped this."""
        return self.shape

    @property
    def is_resampled(self) -> bool:
        """Whether its lattice differs from the grid that the user gave, and wants answers on."""
        return False

    def restored(self, answer: Field, nodata_value: float = np.nan) -> Field:
        """Return probabilities or labels on the user's grid."""
        return answer

    def cropped(self, box: Box, work: Workspace) -> "Scene":
        raise NotImplementedError

    def release(self) -> None:
        """Let go of whatever can be read again."""

    def forget(self) -> None:
        """Let go of all planes too, unless they are to last."""
        if not self.lasting:
            self._view = self._bytes = None

    def in_fold(self, fold: int) -> Self:
        """Return the scene with planes that have learned nothing from this fold's labels."""
        return self

    def zoomed(self, zoom: float) -> Self:
        """Return the scene with planes for objects ``zoom`` times the size."""
        if zoom == 1:
            return self
        twin = copy(self)
        twin.geometry, twin.lasting, twin.answers = self.geometry.zoomed(zoom), False, {}
        twin.forget()
        return twin

    def view(self, work: Workspace) -> ScenePlanes:
        if self._view is None:
            self._view = self._build(work)
        return self._view

    def byte_planes(
        self, quantizers: Mapping[str, Quantizer], work: Workspace
    ) -> dict[str, Planes]:
        """Return the quantized feature planes, which all stages share while memory allows."""
        if self._bytes is None:
            self._bytes = {
                key: p
                if p.first_stage_only and not self.lasting
                else replace(p, field=Cached(p.field, optional=True))
                for key, p in quantized(self.view(work).keyed, quantizers).items()
            }
        return self._bytes


def quantized(keyed: Mapping[str, Planes], by: Mapping[str, Quantizer]) -> dict[str, Planes]:
    return {key: keyed[key].quantized(quantizer) for key, quantizer in by.items()}


def every_class(maps: NDArray) -> NDArray:
    """Return a plane per class from class maps, of which two classes have only one."""
    return np.concatenate([1 - maps, maps]) if len(maps) == 1 else maps


@contextmanager
def visiting(scene: Scene) -> Iterator[None]:
    try:
        yield
    finally:
        scene.release()


def each_scene(
    function: Callable[[int], R],
    scenes: Sequence[Scene],
    work: Workspace,
    task: str = "",
    scoped: bool = False,
) -> list[R]:
    """Call ``function(index)`` for every scene: small ones side by side, large ones in turn.

    If ``scoped``, each one's named arrays have a place of their own in the workspace's folder.
    """
    scoped = scoped and work.folder is not None

    def visit(index: int) -> R:
        if scoped:
            work.scope = f"scene {index}"
        with visiting(scenes[index]):
            return function(index)

    return work.map(
        visit, range(len(scenes)), task, in_turn=scoped or must_run_serially(scenes, work)
    )


def must_run_serially(scenes: Sequence[Scene], work: Workspace) -> bool:
    """Tell whether scenes must go one at a time, each with all threads for its tiles."""
    largest = max(prod(scene.shape) for scene in scenes)
    repeated = len(set(scenes)) < len(scenes)  # two threads must not prepare the same planes
    return repeated or largest >= work.threads * lattice_geometry.TILE_SAMPLES


@dataclass(frozen=True, eq=False)
class Targets:
    """Per scene: a field of class ``codes``, their ``counts``, and the user's ``weights``.

    ``parts`` are finer labels, which the first stage learns in place of the classes. If the
    classes are zones of ``objects``, those fields number them.
    """

    classes: NDArray
    codes: list[Field]
    counts: NDArray
    weights: list[Field] | None = None
    parts: "Targets | None" = None
    objects: list[Field] | None = None

    @property
    def totals(self) -> NDArray:
        return self.counts.sum(axis=0)

    @property
    def labeled_share(self) -> float:
        return float(self.counts.sum() / sum(prod(field.shape) for field in self.codes))


def is_labeled(labels: Any, ignore_label: Any) -> NDArray:
    """Tell labels from `ignore_label`, masked elements, None, NaN and empty text."""
    import pandas as pd  # Predicting on images starts without it.

    values = np.asarray(labels)
    labeled = ~(pd.isna(values) | np.ma.getmaskarray(labels if np.ma.isMA(labels) else values))
    if values.dtype.kind in "OU":
        labeled[labeled] = values[labeled] != ""
    if ignore_label is not None:
        labeled[labeled] = values[labeled] != ignore_label
    return labeled


def check_classes(classes: NDArray, where: str) -> None:
    if len(classes) == 0:
        raise InputError(f"{where}: nothing is labeled. Label samples of at least two classes.")
    if len(classes) == 1:
        raise InputError(
            f"{where}: there is only one class, {classes.tolist()[0]!r}. Label samples of at least "
            "one more, and check that the label to ignore isn't one of the classes."
        )
    check_class_count(len(classes), where)


def check_class_count(count: int, where: str) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"{where}: there are more than {MOST_CLASSES} different labels, the most classes that "
            "Vicinal takes. Give one value per class, not measurements or instance numbers."
        )


def checked_weights(weights: Any) -> NDArray:
    values = np.asarray(weights, np.float32)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    return values


def class_weights(setting: Any, targets: Targets) -> NDArray | None:
    """Return the weight of each class, by scikit-learn's conventions for ``class_weight``."""
    if setting is None:
        return None
    if isinstance(setting, str) and setting == "balanced":
        return targets.totals.mean() / targets.totals
    if not isinstance(setting, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict by class, not {setting!r}.")
    classes = targets.classes.tolist()
    unknown = [label for label in setting if label not in classes]
    if unknown and not all(label in setting for label in classes):
        raise InputError(f"class_weight names {unknown}, but the classes are {classes}.")
    return np.array([number(f"The weight of {c!r}", setting.get(c, 1), 1e-12) for c in classes])
