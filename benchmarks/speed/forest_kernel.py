"""Vicinal's forest kernel against LightGBM's `predict`, on the same trees."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from scipy import ndimage

from benchmarks.measuring import best_timed, in_fresh_process
from benchmarks.speed.mosaics import mosaic
from benchmarks.speed.timing import Timing

_SHAPE = (1000, 1000)
_TRAINING_PIXELS = 100_000
_SCALES = (1, 2, 4, 8, 16, 32)


def compare_kernels(jobs: int) -> list[Timing]:
    return in_fresh_process(_measure, jobs, jobs=jobs)


def _measure(jobs: int) -> list[Timing]:
    # Imported here, because the other cases' processes import this module too.
    from lightgbm import LGBMClassifier

    from vicinal.learners.lightgbm import forest_from_booster

    image, mask = mosaic(_SHAPE, n_classes=2, seed=0)
    sample = np.random.default_rng(0).choice(mask.size, _TRAINING_PIXELS, replace=False)
    classifier = LGBMClassifier(
        n_estimators=100, num_leaves=31, max_bin=256, n_jobs=jobs, random_state=0, verbose=-1
    )
    classifier.fit(_as_matrix(_columns(image)[:, sample]), mask.ravel()[sample])
    forest = forest_from_booster(classifier.booster_)

    columns = _columns(mosaic(_SHAPE, n_classes=2, seed=1)[0])
    matrix = _as_matrix(columns)
    expected, peer_seconds = best_timed(lambda: classifier.booster_.predict(matrix, raw_score=True))

    parts = np.array_split(columns, jobs, axis=1)
    with ThreadPoolExecutor(jobs) as pool:
        forest.scores(parts[0])  # Compile.
        scores, seconds = best_timed(lambda: np.hstack(list(pool.map(forest.scores, parts))))

    trees = classifier.booster_.dump_model()["tree_info"]
    size = {"trees": len(trees), "leaves": sum(tree["num_leaves"] for tree in trees)}
    difference = {"largest_difference": float(np.abs(scores[0] - expected).max())}
    return [
        Timing("lightgbm", peer_seconds, len(matrix), details=size, is_reference=True),
        Timing("vicinal", seconds, len(matrix), details=difference),
    ]


def _columns(image: np.ndarray) -> np.ndarray:
    """Return a multi-scale context's 54 byte columns: six blurs, each at nine displacements."""
    blurs = {scale: ndimage.gaussian_filter(image, scale / 2) for scale in _SCALES}
    return np.stack(
        [
            np.roll(blurs[scale], (scale * down, scale * right), axis=(0, 1)).ravel()
            for scale, down, right in product(_SCALES, (-1, 0, 1), (-1, 0, 1))
        ]
    )


def _as_matrix(columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(columns.T, dtype=np.float32)
