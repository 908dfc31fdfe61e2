"""Prediction of one large image, features and every stage included."""

import pickle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.datasets.pixels import LabeledImages, mean_iou
from benchmarks.measuring import best_timed, in_fresh_process, peak_memory_mb
from benchmarks.methods.registry import REFERENCE_PEER, Method, method_named, vicinal_variant
from benchmarks.speed.mosaics import mosaic
from benchmarks.speed.timing import Timing

_TRAINING_IMAGES = 4


def compare_on_mosaic(
    jobs: int, *, shape: tuple[int, ...], training_shape: tuple[int, ...], n_classes: int
) -> list[Timing]:
    """Fit each method in one process, then time it in another that only loads and predicts."""
    pairs = [mosaic(training_shape, n_classes, seed) for seed in range(_TRAINING_IMAGES)]
    training = LabeledImages([image for image, _ in pairs], [mask for _, mask in pairs])
    image, truth = mosaic(shape, n_classes, seed=_TRAINING_IMAGES)

    timings = []
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for method in _methods():
            details = in_fresh_process(
                _fit_and_save, method, training, image, path, jobs, jobs=jobs
            )
            labels, seconds, peak = in_fresh_process(
                _load_and_predict, method, image, path, jobs, jobs=jobs
            )
            details["mean_iou"] = mean_iou([truth], [labels])
            timings.append(Timing(method.name, seconds, truth.size, peak, details))
    return timings


def _methods() -> list[Method]:
    # Fixed stages too, so that the figure doesn't rest on an easy task stopping early.
    fixed = [m for m in vicinal_variant("vicinal stages=3", "stages=3") if m.kind == "pixels"]
    return [method_named(REFERENCE_PEER, "pixels"), method_named("vicinal", "pixels"), *fixed]


def _fit_and_save(
    method: Method, training: LabeledImages, image: np.ndarray, path: Path, jobs: int
) -> dict[str, Any]:
    model: Any = method.build(jobs, method.candidates[0]).fit(training)
    if method.is_peer:
        path.write_bytes(pickle.dumps(model))
        return {}
    model.labeler.save(path)
    # Fills the kernels' disk cache, so that the next process's peak is not the compiler's.
    model.predict([image])
    return {"stages": model.details()["stages"]}


def _load_and_predict(
    method: Method, image: np.ndarray, path: Path, jobs: int
) -> tuple[np.ndarray, float, float]:
    if method.is_peer:
        with path.open("rb") as file:
            model = pickle.load(file)
    else:
        from vicinal import load

        model = load(path).set_params(n_jobs=jobs)
    if method.compiles:
        model.predict([image])
    (labels,), seconds = best_timed(model.predict, [image])
    return labels, seconds, peak_memory_mb()
