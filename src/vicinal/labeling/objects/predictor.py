"""The predictor for objects: the stack's zones, cut into numbered objects block by block."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from vicinal.labeling.objects.cutter import Cutter
from vicinal.labeling.objects.zones import ZONES
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.labeling.stack.scene import Scene
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.numbering import numbered, renumbered
from vicinal.lattice.workspace import Workspace


@dataclass(frozen=True, eq=False)
class ObjectPredictor(ImagePredictor):
    """Its ``classes`` are the zones that training had."""

    cutter: Cutter

    zones = ZONES

    def label_type(self, may_have_gaps: bool) -> np.dtype[Any]:
        return np.dtype(np.uint32)

    def _labels(self, maps: Field, scene: Scene, work: Workspace, name: str, task: str) -> Field:
        if not isinstance(maps, Cached):
            maps = Cached(maps, name=f"zones of {name}")
            maps.prepare(work, task)
        cutter, brightness = self.cutter, self.stack.shared.inputs(scene, work).components
        brightness.prepare(work)
        read = partial(cutter.window, maps, self.classes, brightness, scene.geometry)
        margin, task = cutter.margin(scene.geometry), task and "Cutting objects"
        found = numbered(
            lambda box: cutter.objects(read(box)), scene.shape, margin, work, task=task
        )
        return renumbered(scene.restored(found, 0), work) if scene.is_resampled else found
