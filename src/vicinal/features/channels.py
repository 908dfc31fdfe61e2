"""A pixel's own values."""

from vicinal.archive.names import saved_as
from vicinal.features.base import BuiltInFeatures
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace


@saved_as("Channels")
class Channels(BuiltInFeatures):
    """A pixel's scaled channels, or its Lab color, and nothing of its surroundings."""

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        return [Planes("channels", image.field, brightens="level")]
