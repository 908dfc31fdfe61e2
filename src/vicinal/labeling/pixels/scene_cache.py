"""Keeps the planes of the image that is being painted, from one fit or prediction to the next."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from hashlib import sha1
from math import prod
from typing import Any

import numpy as np

from vicinal.labeling.pixels.images import ImageScene
from vicinal.lattice.workspace import Workspace

_MOST_VALUES = 2**22


def _fingerprint(scene: ImageScene) -> Hashable | None:
    """Identify everything that the scene's planes depend on, if it is small enough to keep."""
    raster, schema = scene.source.raster, scene.schema
    built_in = all(type(each).__module__.startswith("vicinal.") for each in schema.features)
    if prod(raster.shape) > _MOST_VALUES or not built_in or scene.maps is not None:
        return None
    array = raster.read()
    if type(array) is not np.ndarray:
        return None
    pixels = sha1(array.tobytes(), usedforsecurity=False).digest()
    features = repr([(type(each), each.get_params()) for each in schema.features])
    return (
        pixels,
        array.dtype,
        scene.source.selection,
        scene.axes,
        scene.geometry,
        schema.color,
        features,
    )


class SceneCache:
    """Holds at most one scene. It is lent to one caller at a time, and is never copied along."""

    def __init__(self) -> None:
        self._held: dict[Hashable, ImageScene] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SceneCache, ()

    @contextmanager
    def reusing(self, scene: ImageScene, work: Workspace, hold: bool) -> Iterator[ImageScene]:
        """Yield the held scene if it equals ``scene``; else ``scene``, which it may ``hold``."""
        key = _fingerprint(scene) if hold or self._held else None
        held = self._held.pop(key, None)
        if held is not None:
            held.source.raster = scene.source.raster  # the old array may have been changed since
            held.name, held.spacing = scene.name, scene.spacing
            scene = held
        scene.lasting = key is not None and (hold or held is not None)
        yield scene
        if scene.lasting and not work.spilled:
            self._held = {key: scene}
