"""The time that it takes to describe large color images."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import numpy as np
from joblib import Parallel, delayed
from skimage.feature import hog

from benchmarks.measuring import timed
from benchmarks.speed.mosaics import mosaic
from benchmarks.thesis.findings import Findings
from vicinal.tagging import KroneckerFeatures

_SHAPE = (500, 500)
_POOL_IMAGES = 8
_PEER_IMAGES = 16


def compare_features(jobs: int, n_images: int = 1000) -> list[Findings]:
    pool = [_color_image(seed) for seed in range(_POOL_IMAGES)]
    rows = {
        f"Kronecker, {method}": _measure(
            KroneckerFeatures(method, n_jobs=jobs).fit_transform, pool, n_images
        )
        for method in ("multiscale", "leading")
    }
    rows["HOG"] = _measure(partial(_hog_of_each, jobs=jobs), pool, _PEER_IMAGES)
    for row in rows.values():
        row["vs HOG"] = rows["HOG"]["ms an image"] / row["ms an image"]
    note = (
        f"Color images of {_SHAPE[0]} × {_SHAPE[1]}, drawn in turn from {_POOL_IMAGES} in memory. "
        "HOG is scikit-image's, at full size, with cells of 16 × 16."
    )
    return [Findings("features", rows, [], [note])]


def _measure(
    describe: Callable[[list[np.ndarray]], np.ndarray], pool: list[np.ndarray], n_images: int
) -> dict[str, float]:
    describe(pool[:2])
    features, seconds = timed(describe, list(islice(cycle(pool), n_images)))
    return {
        "images": len(features),
        "features": features.shape[1],
        "seconds": seconds,
        "ms an image": 1000 * seconds / len(features),
    }


def _hog_of_each(images: list[np.ndarray], jobs: int) -> np.ndarray:
    describe = partial(hog, pixels_per_cell=(16, 16), cells_per_block=(2, 2), channel_axis=-1)
    return np.array(Parallel(jobs, prefer="threads")(map(delayed(describe), images)))


def _color_image(seed: int) -> np.ndarray:
    return np.dstack([mosaic(_SHAPE, 4, 3 * seed + channel)[0] for channel in range(3)])
