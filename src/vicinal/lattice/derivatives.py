"""Fields of scale-normalized derivatives."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels import derivatives
from vicinal.lattice.fields import Field, Local, flat
from vicinal.lattice.geometry import Geometry
from vicinal.lattice.scales import Grid, blurred

Directions = tuple[tuple[int, ...], ...]

_TENSOR = {
    2: [(0, 0), (1, 1), (0, 1)],
    3: [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)],
}
_EIGENVALUES = {2: derivatives.eigenvalues_2d, 3: derivatives.eigenvalues_3d}


def _by_channel(fill: Callable[..., None], made: int, kept: int, channels: NDArray) -> NDArray:
    out = np.empty((len(channels), made, *channels.shape[1:]), np.float32)
    for channel, planes in zip(channels, out, strict=True):
        fill(channel, planes)
    return out[:, :kept].reshape(-1, *channels.shape[1:])


class Derivatives:
    """Derivatives, in 2-D or 3-D, of each channel of a field that is smoothed on ``grid``.

    Each comes with its planes' directions, as `Planes` takes them.
    """

    def __init__(self, geometry: Geometry, grid: Grid, sigma: float) -> None:
        self.axes, self.ndim = geometry.axes, geometry.ndim
        # A sigma in cells also takes a difference per cell to one per sigma.
        self.unit = tuple(
            s / by for s, by in zip(geometry.samples(sigma), grid.stride, strict=True)
        )
        self.halo = tuple(int(axis in geometry.axes) for axis in range(3))
        self.pairs = _TENSOR[self.ndim]

    def _field(self, fill: Callable[..., None], smooth: Field, made: int, kept: int) -> Field:
        compute = partial(_by_channel, fill, made, kept)
        return Local(compute, [smooth], smooth.count * kept, self.halo)

    def gradient(self, smooth: Field, oriented: bool) -> tuple[Field, Directions]:
        """Return the magnitude and, if ``oriented``, the components."""
        directions = ((), *((axis,) for axis in self.axes if oriented))
        return self._field(self._gradient, smooth, 1 + self.ndim, len(directions)), directions

    def steepness(self, smooth: Field, oriented: bool) -> tuple[Field, Directions]:
        """Return the absolute values of `gradient`."""
        field, directions = self.gradient(smooth, oriented)
        return Local(np.abs, [field], field.count), tuple(2 * along for along in directions)

    def hessian(self, smooth: Field, oriented: bool) -> tuple[Field, Directions]:
        """Return the eigenvalues and, if ``oriented``, the components."""
        components = [(self.axes[i], self.axes[j]) for i, j in self.pairs]
        directions = (*[()] * self.ndim, *(components if oriented else []))
        made = self.ndim + len(components)
        return self._field(self._hessian, smooth, made, len(directions)), directions

    def structure(self, smooth: Field) -> tuple[Field, Directions]:
        """Return the roots of the structure tensor's eigenvalues, which suit a byte better."""
        products = self._field(self._products, smooth, len(self.pairs), len(self.pairs))
        tensors = blurred(products, self.unit, truncate=2.5)
        return Local(self._root_eigenvalues, [tensors], smooth.count * self.ndim), ((),)

    def _gradient(self, channel: NDArray, out: NDArray) -> None:
        derivatives.gradient(channel, self.unit, out[1:])
        derivatives.magnitude(flat(out[1:]), out[0].reshape(-1))

    def _hessian(self, channel: NDArray, out: NDArray) -> None:
        derivatives.hessian(channel, self.unit, out[self.ndim :])
        _EIGENVALUES[self.ndim](flat(out[self.ndim :]), flat(out[: self.ndim]))

    def _products(self, channel: NDArray, out: NDArray) -> None:
        slopes = np.empty((self.ndim, *channel.shape), np.float32)
        derivatives.gradient(channel, self.unit, slopes)
        for (i, j), plane in zip(self.pairs, out, strict=True):
            np.multiply(slopes[i], slopes[j], out=plane)

    def _root_eigenvalues(self, tensors: NDArray) -> NDArray:
        by_channel = tensors.reshape(-1, len(self.pairs), tensors[0].size)
        out = np.empty((len(by_channel), self.ndim, by_channel.shape[2]), np.float32)
        for tensor, planes in zip(by_channel, out, strict=True):
            _EIGENVALUES[self.ndim](tensor, planes)
        return np.sqrt(np.abs(out, out=out), out=out).reshape(-1, *tensors.shape[1:])
