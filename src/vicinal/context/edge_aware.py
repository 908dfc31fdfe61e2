"""Class maps that are smoothed within the input's regions, and not across its edges."""

from collections.abc import Sequence
from functools import partial

from vicinal.archive.names import saved_as
from vicinal.context.base import BuiltInContext
from vicinal.context.guide import Inputs
from vicinal.kernels import guidance
from vicinal.lattice.fields import Cached, Field, pointwise
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace
from vicinal.settings import number, numbers


@saved_as("EdgeAware")
class EdgeAware(BuiltInContext):
    """The class maps through a guided filter, with the input as the guide.

    In a Gaussian window around each sample, a map is fitted as a linear function of the input, and
    that function's value is the feature. So evidence spreads to neighbors that look alike. An
    input with several channels guides by its three leading principal components.

    Parameters
    ----------
    sigmas : sequence of float, default=(4, 8, 16)
        The windows' standard deviations, in samples.
    contrast : float, default=0.1
        Differences well below this, in standard deviations of the input, don't count as edges.
    """

    def __init__(self, sigmas: Sequence[float] = (4, 8, 16), *, contrast: float = 0.1) -> None:
        self.sigmas = sigmas
        self.contrast = contrast

    def reach(self) -> float:
        """Return two of the widest window's standard deviations."""
        return 2 * max(numbers("sigmas", self.sigmas, 0.5, 1024), default=0)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        guide, geometry = inputs.components, maps.geometry
        ridge = number("contrast", self.contrast, 0.01, 100) ** 2

        def with_products(planes: Field) -> ScaleSpace:
            count = planes.count * (1 + guide.count)
            return ScaleSpace(pointwise(guidance.with_products, [planes, guide], count), geometry)

        own = inputs.shared("guide moments", partial(with_products, guide))
        joint = with_products(maps.field)

        def inverse_at(sigma: float) -> Field:
            invert = partial(guidance.precisions, ridge=ridge)
            return Cached(pointwise(invert, [own.at(sigma)[0]], own.field.count), optional=True)

        layout = []
        for sigma in numbers("sigmas", self.sigmas, 0.5, 1024):
            moments, grid = joint.at(sigma)
            inverse = inputs.shared(("guide inverse", sigma, ridge), partial(inverse_at, sigma))
            lines = pointwise(guidance.regress, [moments, inverse], moments.count)
            spread = [Expanded(lines, grid, guide.shape), guide]
            filtered = pointwise(guidance.evaluate, spread, maps.field.count)
            layout.append(Planes(f"edge-aware, sigma {sigma:g}", filtered, kind="probability"))
        return layout
