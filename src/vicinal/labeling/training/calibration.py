"""Choosing each plane's mapping to bytes, and the guide, from a few tiles and no labels."""

from collections.abc import Callable, Sequence
from math import prod
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.context._guide import GUIDE_SAMPLES, Guide
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.lattice.fields import flat
from vicinal.lattice.geometry import tiles
from vicinal.lattice.planes import Planes
from vicinal.lattice.quantizers import FIXED_CURVES, Quantizer
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import Workspace

T = TypeVar("T")

_SAMPLES_READ = 2**19
_FEWEST_SCENES = 8
_GUIDING_SCENES = 32
_TILE = 2**16
_VALUES_KEPT = {"signal": 2**13, "column": 2**17}


def _spread(items: Sequence[T], count: int) -> list[T]:
    count = min(max(count, 1), len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def calibrate(
    scenes: Sequence[Scene], planes_of: Callable[[int], list[Planes]], work: Workspace
) -> list[Quantizer]:
    """Return a quantizer for each set of planes that ``planes_of(scene index)`` gives."""
    layout = planes_of(0)
    scenes[0].release()
    measured = [i for i, planes in enumerate(layout) if planes.kind not in FIXED_CURVES]
    mean_size = sum(prod(scene.shape) for scene in scenes) // len(scenes)
    chosen = _spread(range(len(scenes)), max(_SAMPLES_READ // mean_size, _FEWEST_SCENES))

    def values_of(planes: Planes) -> NDArray:
        boxes = _spread(tiles(planes.field.shape, _TILE), _SAMPLES_READ // _TILE // len(chosen))
        values = np.concatenate([flat(planes.field.read(box)) for box in boxes], axis=1)
        # An odd stride doesn't fall in step with rows whose length is a power of two.
        return values[:, :: values.shape[1] * len(chosen) // _VALUES_KEPT[planes.kind] | 1].copy()

    def from_scene(rank: int) -> list[NDArray]:
        planes = planes_of(chosen[rank])
        for index in measured:
            planes[index].field.prepare(work)
        return work.map(values_of, [planes[index] for index in measured])

    found = each_scene(from_scene, [scenes[index] for index in chosen], work) if measured else []
    values = dict(zip(measured, zip(*found, strict=True), strict=True))
    return [
        Quantizer.fit(np.concatenate(values[index], axis=1), tabular=planes.kind == "column")
        if index in values
        else Quantizer.fixed(planes.kind, planes.field.count)
        for index, planes in enumerate(layout)
    ]


def learn_guide(scenes: Sequence[Scene], work: Workspace) -> Guide:
    chosen = _spread(scenes, _GUIDING_SCENES)

    def from_scene(index: int) -> NDArray:
        channels = chosen[index].view(work).inputs.field
        channels.prepare(work)
        return sampled(channels, work, GUIDE_SAMPLES // len(chosen), paired=True)

    pairs = np.hstack(each_scene(from_scene, chosen, work))
    return Guide.learn(pairs.reshape(2, -1, pairs.shape[1]), scenes[0].geometry)
