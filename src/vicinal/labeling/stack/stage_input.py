"""What a stage may read of a scene: its channels, its features, and the context of class maps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from vicinal.archive.names import saved_as
from vicinal.context import Context
from vicinal.context.guide import Guide, Inputs
from vicinal.labeling.stack.compression import COMPRESSIONS, compressed
from vicinal.labeling.stack.scene import Scene, quantized
from vicinal.lattice.fields import Field
from vicinal.lattice.planes import Planes, by_key
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.scales import Filled, ScaleSpace
from vicinal.lattice.workspace import Workspace
from vicinal.settings import choice


@saved_as("shared planes")
@dataclass(frozen=True, eq=False)
class SharedPlanes:
    """How all stages of a stack get their planes.

    The features' planes have ``quantizers`` by key. Without a ``guide``, each scene makes its own.
    """

    contexts: list[Context]
    compression: str | None = None
    quantizers: dict[str, Quantizer] = field(default_factory=dict)
    guide: Guide | None = None

    def __post_init__(self) -> None:
        if self.compression is not None:
            choice("compression", self.compression, COMPRESSIONS)

    def inputs(self, scene: Scene, work: Workspace, zoom: float = 1) -> Inputs:
        """Return what guides the contexts."""
        channels, geometry = scene.view(work).inputs, scene.geometry.zoomed(zoom)
        make = partial(Inputs, channels.field, geometry, self.guide)
        return channels.shared(("inputs", self.guide, zoom), make)


@dataclass(frozen=True, eq=False)
class StageInput:
    """A ``scene``, and the class ``maps`` of the stage before or of an outside detector.

    Two classes have only the second one's map. Contexts are ``zoom`` times as wide as in training.
    """

    scene: Scene
    maps: Field | None
    shared: SharedPlanes
    work: Workspace
    zoom: float = 1

    @property
    def is_first(self) -> bool:
        return self.maps is self.scene.maps

    @property
    def channels(self) -> Field:
        """An image's scaled channels, with any gaps filled; or a sequence's columns."""
        return self.scene.view(self.work).inputs.field

    def context_planes(self) -> dict[str, Planes]:
        if self.maps is None:
            return {}
        scene, maps = self.scene, compressed(self.maps, self.shared.compression)
        if scene.view(self.work).nodata:
            maps = Filled(maps, scene.geometry)
        space = ScaleSpace(maps, scene.geometry.zoomed(self.zoom))
        inputs = self.shared.inputs(scene, self.work, self.zoom)
        layout = [planes for each in self.shared.contexts for planes in each._planes(space, inputs)]
        return {f"maps: {key}": planes for key, planes in by_key(layout).items()}

    def planes(self, quantizers: Mapping[str, Quantizer] | None) -> dict[str, Planes]:
        """Return all by key: as bytes, given the context's ``quantizers``, and else as floats."""
        context = self.context_planes()
        if quantizers is None:
            own = {
                key: p for key, p in self.scene.view(self.work).keyed.items() if not p.trees_only
            }
        else:
            coded = self.scene.byte_planes(self.shared.quantizers, self.work)
            own = {key: p for key, p in coded.items() if not p.recoded}
            context = quantized(context, quantizers)
        return {
            key: p for key, p in own.items() if self.is_first or not p.first_stage_only
        } | context
