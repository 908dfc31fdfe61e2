"""Features that stay the same when the exposure changes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.features.base import BuiltInFeatures
from vicinal.lattice.fields import Cached, Field, Local, selected
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace
from vicinal.settings import numbers

_TINY = np.float32(1e-5)  # of the scaled channels, whose usual contrast is a third
_NOISE_RADIUS = 12


@saved_as("LocalContrast")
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

    def __init__(self, radii: Sequence[float] = (6, 24)) -> None:
        self.radii = radii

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
class BandRatios(BuiltInFeatures):
    """Each band's share of the sum of all bands, which is the same in a darker or brighter scene.

    Parameters
    ----------
    black : sequence of float
        What a value of 0 becomes in each scaled channel. A fit fills this in.
    """

    def __init__(self, black: Sequence[float] = ()) -> None:
        self.black = black

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        count = image.field.count
        black = np.array(self.black or [0] * count, np.float32).reshape(count, 1, 1, 1)
        shares = Local(partial(_shares, black), [image.field], count)
        return [Planes("band ratios", shares, brightens="ratio")]


def _shares(black: NDArray, channels: NDArray) -> NDArray:
    # Each band counts in multiples of its usual value, so that none outweighs the others.
    bands = np.maximum(channels - black, _TINY) / np.maximum(np.abs(black), np.float32(0.1))
    return bands / sum(bands)  # plane by plane, in the same order for a tile of any size
