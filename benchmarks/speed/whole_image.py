"""Prediction of one large image or volume, features and every stage included."""

from dataclasses import replace

import numpy as np

from benchmarks.datasets.pixels import mean_iou
from benchmarks.measuring import best_timed_on_each, in_fresh_process, peak_memory_mb
from benchmarks.methods.registry import (
    REFERENCE_PEER,
    Method,
    installed,
    method_named,
    vicinal_variant,
)
from benchmarks.speed.mosaics import MosaicTask, shifted
from benchmarks.speed.saved_models import SavedModel, saved_model
from benchmarks.speed.timing import Timing

_REPEATS = 3
_VICINAL = method_named("vicinal", "pixels")
# Fixed stages too, so that the figure doesn't rest on an easy task stopping early.
_FIXED_STAGES = next(
    method for method in vicinal_variant("vicinal stages=4", "stages=4") if method.kind == "pixels"
)
# Its speed doesn't depend on its weights.
_BRIEF_UNET = replace(method_named("unet", "pixels"), candidates=({"steps": 5},), compiles=True)


def compare_on_mosaic(jobs: int, *, task: MosaicTask, with_unet: bool = False) -> list[Timing]:
    peers = [method_named(REFERENCE_PEER, "pixels"), *([_BRIEF_UNET] if with_unet else [])]
    return [
        _timing(saved_model(method, task, jobs), task, jobs)
        for method in installed([*peers, _VICINAL, _FIXED_STAGES])
    ]


def compare_threads(jobs: int, *, task: MosaicTask) -> list[Timing]:
    saved, several = saved_model(_VICINAL, task, jobs), max(jobs, 2)
    return [
        replace(_timing(saved, task, 1), method="1 thread", is_reference=True),
        replace(_timing(saved, task, several), method=f"{several} threads"),
    ]


def _timing(saved: SavedModel, task: MosaicTask, jobs: int) -> Timing:
    """Time the model in a process that only loads and predicts."""
    image, truth = task.test
    labels, seconds, peak = in_fresh_process(_load_and_predict, saved, image, jobs, jobs=jobs)
    details = saved.details | _accuracy(saved.method, truth, labels)
    return Timing(saved.method.name, seconds, truth.size, peak, details, saved.method.is_peer)


def _accuracy(method: Method, truth: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {} if method == _BRIEF_UNET else {"mean_iou": mean_iou([truth], [labels])}


def _load_and_predict(
    saved: SavedModel, image: np.ndarray, jobs: int
) -> tuple[np.ndarray, float, float]:
    model = saved.load(jobs)
    if saved.method.compiles:
        model.predict([shifted(image, -1)])
    inputs = ([shifted(image, repeat)] for repeat in range(_REPEATS))
    (labels,), seconds = best_timed_on_each(model.predict, inputs)
    return labels, seconds, peak_memory_mb()
