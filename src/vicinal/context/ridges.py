"""The shape of the class maps: lines, gaps in them, and blobs."""

from collections.abc import Sequence

from vicinal.archive.names import saved_as
from vicinal.context.base import BuiltInContext
from vicinal.context.guide import Inputs
from vicinal.errors import InputError
from vicinal.lattice.derivatives import Derivatives
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace
from vicinal.settings import numbers


@saved_as("Ridges")
class Ridges(BuiltInContext):
    """The eigenvalues of each class map's Hessian, for images and volumes.

    They tell a line or sheet from a blob, whatever its direction, which helps thin classes.

    Parameters
    ----------
    sigmas : sequence of float, default=(2, 4)
        The scales, in samples.
    """

    def __init__(self, sigmas: Sequence[float] = (2, 4)) -> None:
        self.sigmas = sigmas

    def reach(self) -> float:
        """Return two of the widest scale's standard deviations."""
        return 2 * max(numbers("sigmas", self.sigmas, 0.5, 1024), default=0)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        if maps.geometry.ndim == 1:
            raise InputError("The context Ridges is for images and volumes. Leave it out.")
        layout = []
        for sigma in numbers("sigmas", self.sigmas, 0.5, 1024):
            smooth, grid = maps.at(sigma)
            field, _ = Derivatives(maps.geometry, grid, sigma).hessian(smooth, oriented=False)
            name = f"ridges, sigma {sigma:g}"
            layout.append(Planes(name, field, grid, kind="curvature", pools="contrast"))
        return layout
