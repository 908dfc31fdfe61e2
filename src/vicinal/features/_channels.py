"""A pixel's own values."""

from vicinal.features._base import BuiltInFeatures
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace


class Channels(BuiltInFeatures):
    """A pixel's scaled channels, or its Lab color, and nothing of its surroundings."""

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        return [Planes("channels", image.field, brightens="level")]
