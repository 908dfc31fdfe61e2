"""How Vicinal's times grow with ten times the pixels or rows."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

from benchmarks.datasets.pixels import LabeledImages
from benchmarks.datasets.protocol import Kind, Training
from benchmarks.measuring import best_timed_on_each, in_fresh_process, timed
from benchmarks.methods.registry import method_named
from benchmarks.speed.mosaics import mosaic, shifted
from benchmarks.speed.regimes import regimes
from benchmarks.speed.timing import Growth

_FACTOR = 10
_REPEATS = 3
_WARM_UP_SHAPE = (256, 256)
_WARM_UP_SEQUENCES = 3


def compare_sizes(jobs: int, *, shape: tuple[int, int], n_sequences: int) -> list[Growth]:
    return [
        *in_fresh_process(_on_pixels, shape, jobs, jobs=jobs),
        *in_fresh_process(_on_rows, n_sequences, jobs, jobs=jobs),
    ]


def _on_pixels(shape: tuple[int, int], jobs: int) -> list[Growth]:
    shapes = shape, tuple(round(length * _FACTOR**0.5) for length in shape)
    warm_up, *trainings = (
        LabeledImages([image], [mask])
        for image, mask in (mosaic(each, n_classes=2, seed=0) for each in (_WARM_UP_SHAPE, *shapes))
    )
    inputs = [
        [[shifted(training.images[0], 1 + repeat)] for repeat in range(_REPEATS)]
        for training in trainings
    ]
    return _measure("pixels", (prod(shapes[0]), prod(shapes[1])), warm_up, trainings, inputs, jobs)


def _on_rows(n_sequences: int, jobs: int) -> list[Growth]:
    counts = n_sequences, n_sequences * _FACTOR
    warm_up, small, large = (regimes(count, seed=0) for count in (_WARM_UP_SEQUENCES, *counts))
    inputs = [[regimes(count, 1 + repeat).table for repeat in range(_REPEATS)] for count in counts]
    sizes = len(small.table), len(large.table)
    return _measure("sequences", sizes, warm_up, [small, large], inputs, jobs)


def _measure(
    kind: Kind,
    sizes: tuple[int, int],
    warm_up: Training,
    trainings: Sequence[Training],
    inputs: Sequence[Iterable[Any]],
    jobs: int,
) -> list[Growth]:
    method = method_named("vicinal", kind)
    method.build(jobs, {}).fit(warm_up)
    models, fit_seconds = zip(
        *(timed(method.build(jobs, {}).fit, training) for training in trainings), strict=True
    )
    stages = [model.details()["stages"] for model in models]
    # One model for both sizes, so that they go through the same stages and trees.
    small, large = (best_timed_on_each(models[0].predict, each)[1] for each in inputs)
    return [
        Growth(f"fit {kind}", sizes, fit_seconds, {"stages": stages}),
        Growth(f"predict {kind}", sizes, (small, large), {"stages": stages[0]}),
    ]
