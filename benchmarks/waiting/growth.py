"""How time and memory grow with ten times the images, the classes and the objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measuring import in_fresh_process, peak_memory_mb, timed
from benchmarks.speed.mosaics import mosaic
from benchmarks.thesis.findings import Findings

_Figures = dict[str, float]


def run(jobs: int) -> Findings:
    tasks: dict[str, tuple[Callable[[int, int], _Figures], int]] = {
        "images": (_of_images, 20),
        "classes": (_of_classes, 2),
        "objects": (_of_objects, 400),
    }
    rows = {}
    for name, (measure, few) in tasks.items():
        small, large = (in_fresh_process(measure, n, jobs, jobs=jobs) for n in (few, 10 * few))
        rows[f"{few} {name}"], rows[f"{10 * few} {name}"] = small, large
        rows[f"ratio for {name}"] = {key: large[key] / small[key] for key in small}
    return Findings("Ten times the work", rows, [])


def _figures(
    model: Any, images: list[np.ndarray], masks: list[np.ndarray], inputs: Any
) -> _Figures:
    fit = timed(model.fit, images, masks)[1]
    predict = min(timed(model.predict, inputs)[1] for _ in range(2))
    return {"fit, s": fit, "predict, s": predict, "peak MB": peak_memory_mb()}


def _of_mosaics(count: int, side: int, n_classes: int, jobs: int) -> _Figures:
    from vicinal import PixelLabeler

    images, masks = zip(*map(partial(mosaic, (side, side), n_classes), range(count)), strict=True)
    return _figures(PixelLabeler(stages=2, n_jobs=jobs), list(images), list(masks), list(images))


def _of_images(count: int, jobs: int) -> _Figures:
    return _of_mosaics(count, 192, 2, jobs)


def _of_classes(count: int, jobs: int) -> _Figures:
    return _of_mosaics(6, 512, count, jobs)


def _of_objects(count: int, jobs: int) -> _Figures:
    """The image stays the same size, and gets crowded."""
    from vicinal import ObjectLabeler

    pairs = [_disks(256, count // 16, seed) for seed in range(4)]
    images, masks = map(list, zip(*pairs, strict=True))
    return _figures(ObjectLabeler(stages=2, n_jobs=jobs), images, masks, _disks(1024, count, 4)[0])


def _disks(side: int, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from skimage.segmentation import expand_labels

    rng, centers = np.random.default_rng(seed), np.zeros((side, side), np.int32)
    centers.flat[rng.choice(centers.size, count, replace=False)] = np.arange(1, count + 1)
    mask = expand_labels(centers, 6)
    return ((mask > 0) + rng.normal(0, 0.3, mask.shape)).astype(np.float32), mask
