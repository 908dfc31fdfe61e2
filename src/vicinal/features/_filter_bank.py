"""Smoothing, gradients, and Hessian and structure-tensor eigenvalues at several scales."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from vicinal._settings import number
from vicinal.features._base import BuiltInFeatures
from vicinal.kernels import derivatives
from vicinal.lattice.fields import Field, Local, flat, selected
from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import CENTER, Planes
from vicinal.lattice.scales import Grid, ScaleSpace, blurred

_FINE = 4
_TENSOR = {2: [(0, 0), (1, 1), (0, 1)], 3: [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]}
_EIGENVALUES = {2: derivatives.eigenvalues_2d, 3: derivatives.eigenvalues_3d}


class FilterBank(BuiltInFeatures):
    """The channels, and Gaussian filters of them at several scales.

    At each scale, every channel gives its smoothed value, its gradient's magnitude, and the
    eigenvalues of its Hessian and of its structure tensor. Of a color image, only the lightness
    gives the last two.

    Parameters
    ----------
    sigmas : sequence of float, optional
        The scales, in steps of the most finely spaced axis. By default they double from 1, as far
        as the images' size allows.
    oriented : bool, default=True
        Also give the components of the gradient and the Hessian, which tell directions apart.
    displaced : bool, default=True
        Also read the smoothed channels two sigmas away in each direction.
    every_stage : bool, default=False
        Give later stages all of this too. By default they get only the derivatives up to sigma 4:
        brightness, color and coarse structure let them tell the training images apart, and
        memorize each one's errors.
    """

    def __init__(
        self,
        sigmas: Sequence[float] | None = None,
        *,
        oriented: bool = True,
        displaced: bool = True,
        every_stage: bool = False,
    ) -> None:
        self.sigmas = sigmas
        self.oriented = oriented
        self.displaced = displaced
        self.every_stage = every_stage

    def _resolved(self, ndim: int, size: float) -> Self:
        if self.sigmas is not None:
            return clone(self).set_params(sigmas=tuple(np.atleast_1d(self.sigmas).tolist()))
        sigmas = (1, 2, 4, 8, 16) if ndim == 2 else (1, 2, 4, 8)
        return clone(self).set_params(sigmas=tuple(s for s in sigmas if s <= max(size / 6, 2)))

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        assert self.sigmas is not None
        geometry, brief = image.geometry, not self.every_stage
        layout = [Planes("channels", image.field, first_stage_only=brief)]
        for sigma in self.sigmas:
            smooth, grid = image.at(number("A sigma", sigma, 0.1, 1024), cells_per_sigma=2)
            detailed = selected(smooth, slice(1)) if color else smooth
            offsets = geometry.offsets(_around(geometry.ndim), 2 * sigma)
            filters = _Derivatives(geometry, grid, sigma, self.oriented)
            scale = f"sigma {sigma:g}"
            coarse = partial(Planes, grid=grid, first_stage_only=brief and sigma > _FINE)
            layout += [
                Planes(
                    f"smoothed, {scale}",
                    smooth,
                    grid,
                    offsets if self.displaced else CENTER,
                    first_stage_only=brief,
                ),
                coarse(f"gradient, {scale}", filters.gradient(smooth)),
                coarse(f"Hessian, {scale}", filters.hessian(detailed)),
                coarse(f"structure tensor, {scale}", filters.structure(detailed)),
            ]
        return layout


def _around(ndim: int) -> NDArray:
    if ndim == 2:
        return np.argwhere(np.ones((3, 3))) - 1
    return np.concatenate([np.zeros((1, 3), int), np.eye(3, dtype=int), -np.eye(3, dtype=int)])


class _Derivatives:
    """Fields of scale-normalized derivatives, for channels that are smoothed on ``grid``."""

    def __init__(self, geometry: Geometry, grid: Grid, sigma: float, oriented: bool) -> None:
        self.ndim, self.oriented = geometry.ndim, oriented
        # A sigma in cells also takes a difference per cell to one per sigma.
        self.unit = tuple(
            s / by for s, by in zip(geometry.samples(sigma), grid.stride, strict=True)
        )
        self.halo = tuple(int(axis in geometry.axes) for axis in range(3))

    def gradient(self, smooth: Field) -> Field:
        count = 1 + self.ndim * self.oriented
        return Local(partial(self._gradient, count), [smooth], smooth.count * count, self.halo)

    def hessian(self, smooth: Field) -> Field:
        count = self.ndim + len(_TENSOR[self.ndim]) * self.oriented
        return Local(partial(self._hessian, count), [smooth], smooth.count * count, self.halo)

    def structure(self, smooth: Field) -> Field:
        products = Local(
            self._products, [smooth], smooth.count * len(_TENSOR[self.ndim]), self.halo
        )
        tensors = blurred(products, self.unit, truncate=2.5)
        return Local(self._root_eigenvalues, [tensors], smooth.count * self.ndim)

    def _gradient(self, count: int, channels: NDArray) -> NDArray:
        out = np.empty((len(channels), 1 + self.ndim, *channels.shape[1:]), np.float32)
        for channel, planes in zip(channels, out, strict=True):
            derivatives.gradient(channel, self.unit, planes[1:])
            derivatives.magnitude(flat(planes[1:]), planes[0].reshape(-1))
        return out[:, :count].reshape(-1, *channels.shape[1:])

    def _hessian(self, count: int, channels: NDArray) -> NDArray:
        n = self.ndim
        out = np.empty((len(channels), n + len(_TENSOR[n]), *channels.shape[1:]), np.float32)
        for channel, planes in zip(channels, out, strict=True):
            derivatives.hessian(channel, self.unit, planes[n:])
            _EIGENVALUES[n](flat(planes[n:]), flat(planes[:n]))
        return out[:, :count].reshape(-1, *channels.shape[1:])

    def _products(self, channels: NDArray) -> NDArray:
        pairs = _TENSOR[self.ndim]
        out = np.empty((len(channels), len(pairs), *channels.shape[1:]), np.float32)
        slopes = np.empty((self.ndim, *channels.shape[1:]), np.float32)
        for channel, planes in zip(channels, out, strict=True):
            derivatives.gradient(channel, self.unit, slopes)
            for (i, j), plane in zip(pairs, planes, strict=True):
                np.multiply(slopes[i], slopes[j], out=plane)
        return out.reshape(-1, *channels.shape[1:])

    def _root_eigenvalues(self, tensors: NDArray) -> NDArray:
        """Roots have the gradient's units, and spread better over a byte."""
        by_channel = tensors.reshape(-1, len(_TENSOR[self.ndim]), tensors[0].size)
        out = np.empty((len(by_channel), self.ndim, by_channel.shape[2]), np.float32)
        for tensor, planes in zip(by_channel, out, strict=True):
            _EIGENVALUES[self.ndim](tensor, planes)
        return np.sqrt(np.abs(out, out=out), out=out).reshape(-1, *tensors.shape[1:])
