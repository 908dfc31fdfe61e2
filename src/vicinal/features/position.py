"""Where in its image a pixel lies."""

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.features.base import BuiltInFeatures
from vicinal.lattice.fields import Cropped, Field
from vicinal.lattice.geometry import Box, Geometry, Shape, extent
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace


@saved_as("Position")
class Position(BuiltInFeatures):
    """A pixel's coordinates, from −1 to 1 across the image.

    They help where all images are framed alike, and mislead elsewhere. A labeler that chooses them
    by itself does without them on crops and tiles; one that is given them always uses them.
    """

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        corner, shape = image.frame
        box = tuple(slice(at, at + n) for at, n in zip(corner, image.field.shape, strict=True))
        coordinates = Cropped(_Coordinates(shape, image.geometry), box)
        directions = tuple((axis,) for axis in image.geometry.axes)
        return [Planes("position", coordinates, directions=directions, trial="position")]


class _Coordinates(Field):
    def __init__(self, shape: Shape, geometry: Geometry) -> None:
        super().__init__(geometry.ndim, shape)
        self.axes = geometry.axes

    def read(self, box: Box) -> NDArray:
        out = np.empty((self.count, *extent(box)), np.float32)
        for plane, axis in zip(out, self.axes, strict=True):
            along = (2 * np.arange(box[axis].start, box[axis].stop) + 1) / self.shape[axis] - 1
            plane[...] = along.reshape(-1, *[1] * (2 - axis))
        return out
