"""The wait after a few new strokes: refit, then predict the whole image."""

from dataclasses import replace
from statistics import median
from time import perf_counter

import numpy as np

from benchmarks.datasets.pixels import LabeledImages, mean_iou
from benchmarks.measuring import in_fresh_process
from benchmarks.methods.registry import REFERENCE_PEER, Method, method_named
from benchmarks.speed.mosaics import mosaic
from benchmarks.speed.strokes import UNSTROKED, with_new_strokes
from benchmarks.speed.timing import Timing

_CLASSES = 3
_FIRST_STROKES_PER_CLASS = 4
_TIMED_ROUNDS = 3
_FOREST = replace(method_named(REFERENCE_PEER, "pixels"), target="pixel_forest:InteractiveForest")


def compare_refits(jobs: int, *, shape: tuple[int, int]) -> list[Timing]:
    image, mask = mosaic(shape, _CLASSES, seed=0)
    truth = mask + 1  # Zero is for pixels without a stroke.
    rng = np.random.default_rng(0)
    strokes = np.full_like(truth, UNSTROKED)
    same_image, new_images = [], []
    for per_class in [_FIRST_STROKES_PER_CLASS] + [1] * _TIMED_ROUNDS:
        strokes = with_new_strokes(strokes, truth, per_class, rng)
        same_image.append(LabeledImages([image], [strokes], UNSTROKED))
        new_images.append(LabeledImages([image.copy()], [strokes], UNSTROKED))
    runs = [
        (_FOREST, same_image),
        (replace(_FOREST, name=f"{_FOREST.name}, new features"), new_images),
        (method_named("vicinal", "pixels"), same_image),
    ]
    return [in_fresh_process(_measure, *run, truth, jobs, jobs=jobs) for run in runs]


def _measure(method: Method, rounds: list[LabeledImages], truth: np.ndarray, jobs: int) -> Timing:
    model = method.build(jobs, method.candidates[0])
    times = []
    for training in rounds:
        start = perf_counter()
        predicted = model.fit(training).predict(training.images)
        times.append(perf_counter() - start)
    details = {"stages": model.details()["stages"]} if hasattr(model, "details") else {}
    details |= {"refits": times[1:], "mean_iou": mean_iou([truth], predicted)}
    # The median, since rounds differ in their work and the best would be the easiest.
    return Timing(method.name, median(times[1:]), truth.size, None, details, method.is_peer)
