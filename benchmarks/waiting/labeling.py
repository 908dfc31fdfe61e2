"""Labeling a set's test images, laid side by side as one large image or cut into small ones."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import cycle
from typing import Any

import numpy as np
from numba import njit

from benchmarks.datasets.pixels import DenseSet
from benchmarks.measuring import timed
from benchmarks.methods.registry import installed, method_named
from benchmarks.thesis.findings import Findings

_SIDE, _SMALL, _GRID = 2048, (96, 160), (20, 10)
_ROUNDS = 7


def side_by_side(images: list[np.ndarray], side: int = _SIDE) -> np.ndarray:
    each = cycle(images)
    down, across = (-(-side // length) for length in images[0].shape[:2])
    rows = [np.hstack([next(each) for _ in range(across)]) for _ in range(down)]
    return np.vstack(rows)[:side, :side]


@cache
def fitted(name: str, dataset: DenseSet, jobs: int) -> Any:
    """A U-Net's speed doesn't depend on its weights, so it hardly trains."""
    settings = {"steps": 5} if name == "unet" else {}
    training = dataset.read(for_peer=name != "vicinal")[0].training
    return method_named(name, "pixels").build(jobs, settings).fit(training)


def best_of_rounds(runs: dict[str, Callable[[], Any]], rounds: int = _ROUNDS) -> dict[str, float]:
    """Time the ``runs`` in turn, so that a busy spell of the machine meets them all."""
    times = [{name: timed(run)[1] for name, run in runs.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in runs}


def _image(dataset: DenseSet) -> np.ndarray:
    return side_by_side(dataset.read(for_peer=False)[0].inputs)


def _with_unet(dataset: DenseSet, jobs: int, inputs: list[np.ndarray]) -> dict[str, Any]:
    methods = installed([method_named("unet", "pixels")])
    return {
        each.name: partial(fitted(each.name, dataset, jobs).predict, inputs) for each in methods
    }


def _findings(title: str, pixels: int, seconds: dict[str, float], own: str) -> Findings:
    rows = {
        name: {"Mpx/s": pixels / each / 1e6, f"{own}: times as fast": each / seconds[own]}
        for name, each in seconds.items()
    }
    return Findings(title, rows, [])


def large_image(jobs: int, dataset: DenseSet) -> Findings:
    inputs = [_image(dataset)]
    ours, forest = (fitted(name, dataset, jobs) for name in ("vicinal", "forest"))
    runs = {"vicinal": partial(ours.predict, inputs), **_with_unet(dataset, jobs, inputs)}
    seconds = best_of_rounds(runs) | best_of_rounds({"forest": partial(forest.predict, inputs)}, 2)
    return _findings(f"{_SIDE}² of {dataset.name}", inputs[0].size, seconds, "vicinal")


def small_images(jobs: int, dataset: DenseSet) -> Findings:
    one = _image(dataset)[: _SMALL[0] * _GRID[0], : _SMALL[1] * _GRID[1]].copy()
    small = [each.copy() for row in np.vsplit(one, _GRID[0]) for each in np.hsplit(row, _GRID[1])]
    predict = fitted("vicinal", dataset, jobs).predict
    runs = {"vicinal": partial(predict, small), "vicinal, as one image": partial(predict, [one])}
    seconds = best_of_rounds(runs | _with_unet(dataset, jobs, small), 5)
    return _findings(f"{len(small)} images of {_SMALL}", one.size, seconds, "vicinal")


def threads(jobs: int, dataset: DenseSet) -> Findings:
    """Beside them, the most that the machine gives: the tree kernel on tiles that are ready."""
    labeler, image, several = (
        fitted("vicinal", dataset, jobs).labeler,
        _image(dataset),
        max(jobs, 2),
    )
    forest, tile = _first_stage(labeler, image)
    runs: dict[Any, Callable[[], Any]] = {}
    with ThreadPoolExecutor(several) as pool:
        for count, apply in (1, map), (several, pool.map):
            runs["labeling", count] = partial(copy(labeler).set_params(n_jobs=count).predict, image)
            runs["the kernel alone", count] = lambda apply=apply: list(
                apply(forest.probabilities, [tile] * 8 * several)
            )
        seconds = best_of_rounds(runs)
    rows = {
        name: {"times one thread": seconds[name, 1] / seconds[name, several]} for name, _ in runs
    }
    return Findings(f"{several} threads", rows, [])


def kernel(jobs: int, dataset: DenseSet) -> Findings:
    forest, tile = _first_stage(fitted("vicinal", dataset, jobs).labeler, _image(dataset))
    whole = replace(forest, shortcut=replace(forest.shortcut, rounds=forest.n_rounds))
    steps = 10**8
    seconds = best_of_rounds(
        {
            "every tree": partial(whole.probabilities, tile),
            "with its shortcut": partial(forest.probabilities, tile),
            "clock": partial(_two_cycles_each, steps),
        }
    )
    hertz, trees = 2 * steps / seconds.pop("clock"), len(forest.starts) - 1
    cycles = {name: each * hertz / tile.size / trees for name, each in seconds.items()}
    rows = {name: {"cycles a pixel and tree": each} for name, each in cycles.items()}
    return Findings(
        "The first stage's kernel", rows, [], [f"The clock ran at {hertz / 1e9:.2f} GHz."]
    )


@njit
def _two_cycles_each(steps: int) -> int:
    value = 0
    for step in range(steps):
        value = (value ^ step) + value
    return value


def _first_stage(labeler: Any, image: np.ndarray) -> tuple[Any, Any]:
    predictor = labeler._predictor()
    with predictor.workspace() as work:
        step = next(predictor.stack.steps(predictor.scenes(image)[0], work))
        field = predictor.stack.stages[0].model.probabilities(step.given)
        field.prepare(work)
        return field.classifier.model, field.tile(field.tiles()[0])
