"""Small images of one shape, labeled as the slices of one lattice.

On a small image, laying out the work takes longer than doing it. No plane of a 2-D geometry reads
along z, so each slice of a pile gets exactly the answer that it would get alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

import numpy as np

from vicinal.context.base import BuiltInContext
from vicinal.features.base import BuiltInFeatures
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.stack.scene import Scene, View
from vicinal.labeling.stack.stack import Stack
from vicinal.labeling.stages.taps import TapMapper
from vicinal.lattice import geometry
from vicinal.lattice.fields import Given
from vicinal.lattice.scales import ScaleSpace
from vicinal.lattice.workspace import Workspace


def can_pile(stack: Stack, schema: ImageSchema) -> bool:
    """A user's own parts take one image, and a model without a guide goes by the whole scene."""
    return (
        schema.ndim == 2
        and schema.scaling is not None
        and stack.shared.guide is not None
        and not stack.given_maps
        and all(isinstance(stage.mapper, TapMapper) for stage in stack.stages)
        and all(isinstance(each, BuiltInContext) for each in stack.shared.contexts)
        and all(isinstance(each, BuiltInFeatures) for each in schema.features)
    )


def piles(scenes: Sequence[ImageScene], threads: int) -> list[list[ImageScene]]:
    """Group the small scenes that are alike, into up to a tile each, and evenly for the threads."""
    alike = defaultdict(list)
    for scene in scenes:
        if not scene.lasting:
            alike[scene.shape, scene.geometry].append(scene)
    found = []
    for (shape, _), members in alike.items():
        if (most := geometry.TILE_SAMPLES // prod(shape)) > 1:
            count = -(-len(members) // (most * threads)) * threads
            found += [members[start::count] for start in range(count)]
    return [members for members in found if len(members) > 1]


class Pile(Scene):
    """The ``members``, none of which lacks data anywhere."""

    def __init__(self, members: Sequence[ImageScene]) -> None:
        first = members[0]
        super().__init__(first.name, (len(members), *first.shape[1:]), first.geometry)
        self.members = members

    def _build(self, work: Workspace) -> View:
        box, schema = geometry.whole(self.members[0].shape), self.members[0].schema
        scaled = [each.view(work).inputs.field.read(box) for each in self.members]
        inputs = ScaleSpace(Given(np.concatenate(scaled, axis=1)), self.geometry)
        return View(inputs, lambda: schema.planes(inputs))
