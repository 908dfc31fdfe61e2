"""Choosing each plane's mapping to bytes, and the guide, from a few tiles and no labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Appearance, EdgeAware
from vicinal.context.guide import GUIDE_SAMPLES, Guide
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.stage_input import SharedPlanes
from vicinal.lattice.fields import flat
from vicinal.lattice.geometry import tiles
from vicinal.lattice.planes import Planes, newest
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


def learn_shared(
    shared: SharedPlanes, scenes: Sequence[Scene], as_bytes: bool, work: Workspace
) -> SharedPlanes:
    """Add the guide and, if a stage reads planes ``as_bytes``, the features' quantizers."""
    first = scenes[0]
    if as_bytes:
        quantizers = first.quantizers or fit_quantizers(
            scenes, lambda index: scenes[index].view(work).keyed, work
        )
        shared = replace(shared, quantizers=quantizers)
    # A wide table's guide is slow to learn, and seldom needed.
    is_guided = any(isinstance(each, Appearance | EdgeAware) for each in shared.contexts)
    if is_guided or first.geometry.ndim > 1:
        shared = replace(shared, guide=first.guide or _learn_guide(scenes, work))
    if first.lasting:
        first.quantizers, first.guide = shared.quantizers, shared.guide
    return shared


def fit_quantizers(
    scenes: Sequence[Scene], planes_of: Callable[[int], dict[str, Planes]], work: Workspace
) -> dict[str, Quantizer]:
    """Return a quantizer for each key of the planes that ``planes_of(scene index)`` gives."""
    layout = newest(planes_of(0))
    scenes[0].release()
    measured = [key for key, planes in layout.items() if planes.kind not in FIXED_CURVES]
    mean_size = sum(prod(scene.shape) for scene in scenes) // len(scenes)
    chosen = _spread(range(len(scenes)), max(_SAMPLES_READ // mean_size, _FEWEST_SCENES))

    def values_of(planes: Planes) -> NDArray:
        boxes = _spread(tiles(planes.field.shape, _TILE), _SAMPLES_READ // _TILE // len(chosen))
        values = np.concatenate([flat(planes.field.read(box)) for box in boxes], axis=1)
        # An odd stride doesn't fall in step with rows whose length is a power of two.
        return values[:, :: values.shape[1] * len(chosen) // _VALUES_KEPT[planes.kind] | 1].copy()

    def from_scene(rank: int) -> list[NDArray]:
        planes = planes_of(chosen[rank])
        for key in measured:
            planes[key].field.prepare(work)
        return work.map(values_of, [planes[key] for key in measured])

    found = each_scene(from_scene, [scenes[index] for index in chosen], work) if measured else []
    values = dict(zip(measured, zip(*found, strict=True), strict=True))
    return {
        key: Quantizer.fit(np.concatenate(values[key], axis=1), tabular=planes.kind == "column")
        if key in values
        else Quantizer.fixed(planes.kind, planes.field.count)
        for key, planes in layout.items()
    }


def _learn_guide(scenes: Sequence[Scene], work: Workspace) -> Guide:
    chosen = _spread(scenes, _GUIDING_SCENES)

    def from_scene(index: int) -> NDArray:
        channels = chosen[index].view(work).inputs.field
        channels.prepare(work)
        return sampled(channels, work, GUIDE_SAMPLES // len(chosen), paired=True)

    pairs = np.hstack(each_scene(from_scene, chosen, work))
    return Guide.learn(pairs.reshape(2, -1, pairs.shape[1]), scenes[0].geometry)
