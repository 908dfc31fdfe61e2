"""The default features of a pixel: its values, its position, and filters at several scales."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.features.base import BuiltInFeatures
from vicinal.lattice.fields import Cached, Field, Local, selected
from vicinal.lattice.geometry import Box, compass, extent
from vicinal.lattice.planes import CENTER, Planes
from vicinal.lattice.scales import Derivatives, Expanded, ScaleSpace
from vicinal.settings import numbers

_FINE = 4
_TEXTURE_SIGMA = 0.7
_TINY = np.float32(1e-5)  # of the scaled channels, whose usual contrast is a third
_NOISE_RADIUS = 12


@saved_as("FilterBank")
@dataclass(eq=False, repr=False)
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

    sigmas: Sequence[float] | None = None
    _: KW_ONLY
    derivatives: bool = True
    texture: bool = True
    oriented: bool = True
    displaced: bool = True
    every_stage: bool = False
    oversampled: bool = False

    def _resolved(self, ndim: int, size: float) -> Self:
        if self.sigmas is not None:
            return self._copy()
        sigmas = (1, 2, 4, 8, 16) if ndim == 2 else (1, 2, 4, 8)
        return self._copy().set_params(sigmas=tuple(s for s in sigmas if s <= max(size / 6, 2)))

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        sigmas, geometry = numbers("sigmas", self.sigmas, 0.1, 1024), image.geometry
        early = not self.every_stage

        def means(name: str, space: ScaleSpace, sigma: float, directions: Any) -> Planes:
            around = geometry.offsets(compass(geometry.ndim), 2 * sigma)
            return Planes(
                f"{name}, sigma {sigma:g}",
                *space.at(sigma, self.oversampled),
                offsets=around if self.displaced else CENTER,
                first_stage_only=early,
                trial=_trial(sigma),
                directions=directions,
                brightens="level" if name == "smoothed" else "contrast",
                pools=name,
                reach=sigma,
            )

        layout = [Planes("channels", image.field, first_stage_only=early, brightens="level")]
        for sigma in sigmas:
            layout.append(means("smoothed", image, sigma, ((),)))
            if self.derivatives:
                layout += self._derivatives(image, sigma, color)
        if self.derivatives and self.texture:
            detail, grid = image.at(_TEXTURE_SIGMA)
            steepness, directions = Derivatives(geometry, grid, 1).steepness(
                selected(detail, slice(1)) if color else detail, self.oriented
            )
            texture = ScaleSpace(steepness, geometry)
            layout += [means("texture", texture, each, directions) for each in sigmas if each >= 2]
        return layout

    def _derivatives(self, image: ScaleSpace, sigma: float, color: bool) -> Iterator[Planes]:
        smooth, grid = image.at(sigma, self.oversampled)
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
    """Name the out-of-fold trial that a default fit puts this scale to, if any."""
    return "wide filters" if sigma > _FINE else "medium filters" if sigma > 2 else ""


@saved_as("Channels")
class Channels(BuiltInFeatures):
    """A pixel's scaled channels, or its Lab color, and nothing of its surroundings."""

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        return [Planes("channels", image.field, brightens="level")]


@saved_as("Position")
class Position(BuiltInFeatures):
    """A pixel's coordinates, from −1 to 1 across the image.

    They help where all images are framed alike, and mislead elsewhere. A labeler that chooses them
    by itself does without them on crops and tiles; one that is given them always uses them.
    """

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        directions = tuple((axis,) for axis in image.geometry.axes)
        return [Planes("position", _Coordinates(image), directions=directions, trial="position")]


class _Coordinates(Field):
    """Where each sample lies in the whole image, of which the ``image`` may be a crop."""

    def __init__(self, image: ScaleSpace) -> None:
        super().__init__(image.geometry.ndim, image.field.shape)
        self.axes = image.geometry.axes
        self.corner, self.whole = image.frame

    def read(self, box: Box) -> NDArray:
        out = np.empty((self.count, *extent(box)), np.float32)
        for plane, axis in zip(out, self.axes, strict=True):
            places = self.corner[axis] + np.arange(box[axis].start, box[axis].stop)
            along = (2 * places + 1) / self.whole[axis] - 1
            plane[...] = along.reshape(-1, *[1] * (2 - axis))
        return out


@saved_as("LocalContrast")
@dataclass(eq=False, repr=False)
class LocalContrast(BuiltInFeatures):
    """A pixel's brightness, compared with the darkest and the brightest places around it.

    For each radius, it gives where the pixel lies between those two, from about 0 to 1. It also
    gives how far the pixel rises above the darkest place nearby, in multiples of the noise. Neither
    changes with the exposure or the background. Of a color image, it uses only the lightness.

    Parameters
    ----------
    radii : sequence of float, default=(6, 24)
        How far to look each way, in steps of the most finely spaced axis.
    """

    radii: Sequence[float] = (6, 24)

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        if color:
            image = ScaleSpace(selected(image.field, slice(1)), image.geometry)
        count, smooth = image.field.count, Expanded(*image.at(1), image.field.shape)
        planes, layout = partial(Planes, pools="contrast", is_relative=True), []
        for radius in numbers("radii", self.radii, 1, 1024):
            ends = [_extreme(image, 2, radius, largest) for largest in (False, True)]
            between = Local(_between, [smooth, *ends], count)
            layout.append(planes(f"local contrast, radius {radius:g}", between, reach=radius))
        detail = ScaleSpace(Local(_distance, [image.field, smooth], count), image.geometry)
        floors = [_extreme(*each, _NOISE_RADIUS, False) for each in ((image, 2), (detail, 4))]
        rise = Local(_rise, [smooth, *floors], count)
        over_noise = planes("signal to noise", rise, brightens="over noise", reach=_NOISE_RADIUS)
        return [*layout, over_noise]


def _extreme(image: ScaleSpace, sigma: float, radius: float, largest: bool) -> Field:
    """Return the least or the ``largest`` value of a blur within ``radius``."""
    field, grid = image.at(sigma)
    steps = zip(image.geometry.samples(radius), grid.stride, strict=True)
    halo = tuple(round(samples / stride) for samples, stride in steps)
    find = scipy.ndimage.maximum_filter if largest else scipy.ndimage.minimum_filter
    window = partial(find, size=(1, *(2 * each + 1 for each in halo)), mode="nearest")
    return Expanded(Cached(Local(window, [field], field.count, halo)), grid, image.field.shape)


def _between(value: NDArray, low: NDArray, high: NDArray) -> NDArray:
    return ((value - low) / (high - low + _TINY)).clip(-1, 2)


def _distance(first: NDArray, second: NDArray) -> NDArray:
    return np.abs(first - second)


def _rise(value: NDArray, low: NDArray, noise: NDArray) -> NDArray:
    return np.arcsinh((value - low) / (noise + _TINY))


@saved_as("BandRatios")
@dataclass(eq=False, repr=False)
class BandRatios(BuiltInFeatures):
    """Each band's share of the sum of all bands, which is the same in a darker or brighter scene.

    Parameters
    ----------
    black : sequence of float
        What a value of 0 becomes in each scaled channel. A fit fills this in.
    """

    black: Sequence[float] = ()

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        count = image.field.count
        black = np.array(self.black or [0] * count, np.float32).reshape(count, 1, 1, 1)
        shares = Local(partial(_shares, black), [image.field], count)
        return [Planes("band ratios", shares, brightens="ratio")]


def _shares(black: NDArray, channels: NDArray) -> NDArray:
    # Each band counts in multiples of its usual value, so that none outweighs the others.
    bands = np.maximum(channels - black, _TINY) / np.maximum(np.abs(black), np.float32(0.1))
    return bands / sum(bands)  # plane by plane, in the same order for a tile of any size
