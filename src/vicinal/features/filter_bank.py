"""Smoothing, derivatives and texture at several scales."""

from collections.abc import Iterator, Sequence
from typing import Self

from vicinal.archive.names import saved_as
from vicinal.features.base import BuiltInFeatures
from vicinal.lattice.derivatives import Derivatives
from vicinal.lattice.fields import Field, selected
from vicinal.lattice.geometry import compass
from vicinal.lattice.planes import CENTER, Planes
from vicinal.lattice.scales import Grid, ScaleSpace
from vicinal.settings import numbers

_FINE = 4
_TEXTURE_SIGMA = 0.7


@saved_as("FilterBank")
class FilterBank(BuiltInFeatures):
    """The channels, and Gaussian filters of them at several scales.

    At each scale, every channel gives its smoothed value, its gradient's magnitude, and the
    eigenvalues of its Hessian and of its structure tensor. Of a color image, only the lightness
    gives the last two, and the texture.

    Parameters
    ----------
    sigmas : sequence of float, optional
        The scales, in steps of the most finely spaced axis. By default they double from 1 up to
        16, or 8 in 3-D, as far as the images' size allows.
    derivatives : bool, default=True
        Without them, there are only the channels and their smoothed values.
    texture : bool, default=True
        Also give the mean steepness of the finest detail, over each sigma from 2 up.
    oriented : bool, default=True
        Also give the components of the gradient, Hessian and texture, which tell directions apart.
    displaced : bool, default=True
        Also read the smoothed channels and the texture two sigmas away in each direction.
    every_stage : bool, default=False
        Give later stages all of this too. By default they get only the derivatives up to sigma 4:
        brightness, color and coarse structure let them tell the training images apart, and
        memorize each one's errors.
    oversampled : bool, default=False
        Compute the scales from sigma 2 up on grids twice as fine. That is slower, but the features
        then hardly depend on where an image was cut from a larger one.
    """

    def __init__(
        self,
        sigmas: Sequence[float] | None = None,
        *,
        derivatives: bool = True,
        texture: bool = True,
        oriented: bool = True,
        displaced: bool = True,
        every_stage: bool = False,
        oversampled: bool = False,
    ) -> None:
        self.sigmas = sigmas
        self.derivatives = derivatives
        self.texture = texture
        self.oriented = oriented
        self.displaced = displaced
        self.every_stage = every_stage
        self.oversampled = oversampled

    def _resolved(self, ndim: int, size: float) -> Self:
        if self.sigmas is not None:
            return self._copy()
        sigmas = (1, 2, 4, 8, 16) if ndim == 2 else (1, 2, 4, 8)
        return self._copy().set_params(sigmas=tuple(s for s in sigmas if s <= max(size / 6, 2)))

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        sigmas = numbers("sigmas", self.sigmas, 0.1, 1024)
        early = not self.every_stage
        layout = [Planes("channels", image.field, first_stage_only=early, brightens="level")]
        for sigma in sigmas:
            smooth, grid = image.at(sigma, self.oversampled)
            layout.append(self._means("smoothed", smooth, grid, ((),), image, sigma))
            if self.derivatives:
                layout += self._derivatives(smooth, grid, image, sigma, color)
        if self.derivatives and self.texture:
            detail, grid = image.at(_TEXTURE_SIGMA)
            steepness, directions = Derivatives(image.geometry, grid, 1).steepness(
                selected(detail, slice(1)) if color else detail, self.oriented
            )
            pooled = ScaleSpace(steepness, image.geometry)
            layout += [
                self._means(
                    "texture", *pooled.at(sigma, self.oversampled), directions, image, sigma
                )
                for sigma in sigmas
                if sigma >= 2
            ]
        return layout

    def _means(
        self,
        name: str,
        field: Field,
        grid: Grid,
        directions: tuple[tuple[int, ...], ...],
        image: ScaleSpace,
        sigma: float,
    ) -> Planes:
        around = image.geometry.offsets(compass(image.geometry.ndim), 2 * sigma)
        return Planes(
            f"{name}, sigma {sigma:g}",
            field,
            grid,
            around if self.displaced else CENTER,
            first_stage_only=not self.every_stage,
            trial=_trial(sigma),
            directions=directions,
            brightens="level" if name == "smoothed" else "contrast",
            pools=name,
            reach=sigma,
        )

    def _derivatives(
        self, smooth: Field, grid: Grid, image: ScaleSpace, sigma: float, color: bool
    ) -> Iterator[Planes]:
        detailed = selected(smooth, slice(1)) if color else smooth
        filters = Derivatives(image.geometry, grid, sigma)
        for name, (field, directions) in {
            "gradient": filters.gradient(smooth, self.oriented),
            "Hessian": filters.hessian(detailed, self.oriented),
            "structure tensor": filters.structure(detailed),
        }.items():
            yield Planes(
                f"{name}, sigma {sigma:g}",
                field,
                grid,
                first_stage_only=sigma > _FINE and not self.every_stage,
                trial=_trial(sigma),
                directions=directions,
                brightens="contrast",
                pools="contrast" if sigma > 1 else "",
                reach=sigma,
            )


def _trial(sigma: float) -> str:
    return "wide filters" if sigma > _FINE else "medium filters" if sigma > 2 else ""
