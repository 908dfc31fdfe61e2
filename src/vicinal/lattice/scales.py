"""Fields at other scales: Gaussian blurs on coarser grids, their derivatives, and resampling.

A sample's sources and weights depend only on its index, and are summed in one order, so tiled
equals whole.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from math import ceil, floor, log2, prod, sqrt
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels import filters
from vicinal.kernels.filters import interpolate
from vicinal.lattice import geometry
from vicinal.lattice.fields import ALL, Cached, Field, Filtered, Local, flat
from vicinal.lattice.geometry import (
    Box,
    Geometry,
    Shape,
    clipped,
    extent,
    grown,
    moved,
    starts,
    tiles,
)
from vicinal.lattice.workspace import Workspace

T = TypeVar("T")

_KEEP = np.ones(1, np.float32)
_HALVE = np.array([1, 3, 3, 1], np.float32) / 8
# Cells that a halved axis has beyond each end. Past two, a lattice with repeated edges is constant
# at every level, so repeating a coarse grid's edge equals repeating the lattice's.
_MARGIN = 2
_UNIT = (1, 1, 1)
_MANY_TILES = 64
_SPARSE_STEP = 8
Directions = tuple[tuple[int, ...], ...]

_TENSOR = {
    2: [(0, 0), (1, 1), (0, 1)],
    3: [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)],
}
_EIGENVALUES = {2: filters.eigenvalues_2d, 3: filters.eigenvalues_3d}
Read = Callable[[Box], NDArray]
# Along one axis: each new sample's sources (k, n), and their weights.
_Sources = tuple[NDArray, NDArray]


@dataclass(frozen=True)
class Grid:
    """Where a field's cells lie on the lattice: cell j is at sample ``origin + j·stride``.

    Between cells, values are interpolated linearly, or held if the grid is ``blocky``.
    """

    stride: Shape = _UNIT
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    blocky: bool = False

    def expand(self, field: Field, picks: NDArray, box: Box, out: NDArray) -> None:
        """Write the planes ``picks`` of ``field``, at the lattice's samples in ``box``, to out."""
        if self.stride == _UNIT:
            values = field.read(box)
            for plane, pick in zip(out, picks, strict=True):
                plane[...] = values[pick]
            return
        around = clipped(
            [floor((box[a].start - self.origin[a]) / self.stride[a]) for a in range(3)],
            [floor((box[a].stop - 1 - self.origin[a]) / self.stride[a]) + 1 for a in range(3)],
            field.shape,
        )
        cells = np.ascontiguousarray(field.read(around))
        interpolate(
            cells, picks, starts(around), self.stride, self.origin, self.blocky, starts(box), out
        )


FULL = Grid()


class Expanded(Field):
    """A field on a coarse grid, brought to the lattice's ``shape``."""

    def __init__(self, field: Field, grid: Grid, shape: Shape) -> None:
        super().__init__(field.count, shape, [field], field.dtype)
        self.grid = grid

    def read(self, box: Box) -> NDArray:
        out = np.empty((self.count, *extent(box)), self.dtype)
        self.grid.expand(self.inputs[0], np.arange(self.count), box, out)
        return out


@lru_cache(maxsize=512)
def _gaussian(sigma: float, truncate: float) -> NDArray:
    radius = int(truncate * sigma + 0.5)
    if radius == 0:
        return _KEEP
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def blurred(
    field: Field, sigmas: tuple[float, ...], step: Shape = _UNIT, truncate: float = 4.0
) -> Field:
    """Blur by ``sigmas`` cells along each axis, and take every ``step``-th cell."""
    weights = tuple(_gaussian(sigma, truncate) for sigma in sigmas)
    if step == _UNIT and all(len(along) == 1 for along in weights):
        return field
    shape = tuple(-(-length // by) for length, by in zip(field.shape, step, strict=True))
    return Filtered(field, weights, tuple(-(len(along) // 2) for along in weights), step, shape)


def _halved(field: Field, stride: Shape, target: Shape) -> Field:
    """Take a field from the grid with ``stride`` to ``target``, at most twice as coarse."""
    weights, start, step, shape = [], [], [], []
    for length, now, then in zip(field.shape, stride, target, strict=True):
        margin = _MARGIN if now > 1 else 0
        halve = then > now
        weights.append(_HALVE if halve else _KEEP)
        start.append(margin - 2 * _MARGIN - 1 if halve else 0)
        step.append(2 if halve else 1)
        shape.append((length - 2 * margin + 1) // 2 + 2 * _MARGIN if halve else length)
    return Filtered(field, tuple(weights), tuple(start), tuple(step), tuple(shape))


@lru_cache(maxsize=512)
def _halving_grid(stride: Shape) -> Grid:
    return Grid(stride, tuple((0.5 - _MARGIN) * s - 0.5 if s > 1 else 0.0 for s in stride))


class ScaleSpace:
    """A field and its repeated halvings, on grids fixed to the lattice's origin.

    For a crop, ``frame`` is its corner and the shape of the whole.
    """

    def __init__(
        self, field: Field, geometry: Geometry, frame: tuple[Shape, Shape] | None = None
    ) -> None:
        self.field, self.geometry = field, geometry
        self.frame = frame or ((0, 0, 0), field.shape)
        self._levels: dict[Shape, Field] = {_UNIT: field}
        self._shared: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what ``make`` derives from this field, which it does only once for a ``key``."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def _level(self, stride: Shape) -> Field:
        if stride not in self._levels:
            finer = tuple(max(each // 2, 1) for each in stride)
            self._levels[stride] = Cached(_halved(self._level(finer), finer, stride))
        return self._levels[stride]

    def at(self, sigma: float, oversampled: bool = False) -> tuple[Field, Grid]:
        """Return the blur by ``sigma``, on a grid whose stride is at most that, or half of it."""
        stride, remaining = _plan(self.geometry.samples(sigma), 2 if oversampled else 1)
        return blurred(self._level(stride), remaining, truncate=3.0), _halving_grid(stride)


@lru_cache(maxsize=512)
def _plan(sigmas: tuple[float, ...], cells_a_sigma: int) -> tuple[Shape, tuple[float, ...]]:
    stride = tuple(2 ** floor(log2(max(sigma / cells_a_sigma, 1))) for sigma in sigmas)
    # Halving blurs by a variance of (s² − 1) / 4, and interpolating back by about (s² − 1) / 6.
    remaining = tuple(
        sqrt(max(sigma**2 - (s**2 - 1) * 5 / 12, 0)) / s
        for sigma, s in zip(sigmas, stride, strict=True)
    )
    return stride, remaining


class Filled(Field):
    """A field whose NaNs take the mean of the nearest valid samples, so that filters can run.

    What lies under no data then can't reach a result, and its border makes no false edge.
    A plane without any valid sample stays NaN.
    """

    _SIGMAS = (2, 8, 32, 128)

    def __init__(self, field: Field, geometry: Geometry) -> None:
        self.weighted = Local(with_weights, [field], 2 * field.count)
        space = ScaleSpace(self.weighted, geometry)
        means = [Expanded(*space.at(sigma), field.shape) for sigma in self._SIGMAS]
        super().__init__(field.count, field.shape, [field, *means])
        self.overall: NDArray | None = None

    def prepare(self, work: Workspace) -> None:
        if self.overall is None:
            super().prepare(work)
            sums = sampled(self.weighted, work).sum(axis=1, dtype=np.float64)
            with np.errstate(invalid="ignore"):
                self.overall = (sums[: self.count] / sums[self.count :]).astype(np.float32)

    def read(self, box: Box) -> NDArray:
        assert self.overall is not None
        values = self.inputs[0].read(box)
        missing = np.isnan(values)
        if not missing.any():
            return values
        guess = np.broadcast_to(self.overall[:, None, None, None], values.shape)
        # From coarse to fine, each scale takes over where it has seen valid samples.
        for mean in reversed(self.inputs[1:]):
            total, weight = np.split(mean.read(box), 2)
            guess = (total + np.float32(1e-3) * guess) / (weight + np.float32(1e-3))
        return np.where(missing, guess, values)


def with_weights(values: NDArray) -> NDArray:
    """Return the planes with 0 for NaN, followed by where each is valid."""
    valid = ~np.isnan(values)
    return np.concatenate([np.where(valid, values, 0), valid], dtype=np.float32)


def sampled(field: Field, work: Workspace, limit: int = 2**16, paired: bool = False) -> NDArray:
    """Return about ``limit`` values (count, n) of a prepared field, from a regular grid.

    If ``paired``, as many planes follow with the values one step further along x.
    """
    step = [1, 1, 1]
    while np.prod(counts := -(-np.array(field.shape) // step)) > limit:
        step[int(np.argmax(counts))] += 1
    out = np.empty((field.count * (1 + paired), *counts), field.dtype)

    def take(box: Box) -> NDArray:
        picked = [slice(-box[a].start % step[a], None, step[a]) for a in range(3)]
        if not paired:
            return field.read(box)[:, *picked].copy()
        rows = field.read(grown(box, (0, 0, 0), (0, 0, 1), field.shape))[:, *picked[:2]]
        x = np.arange(extent(box)[2])[picked[2]]
        return np.concatenate([rows[..., x], rows[..., np.minimum(x + 1, rows.shape[3] - 1)]])

    def places(box: Box) -> list[slice]:
        return [slice(-(-box[a].start // step[a]), -(-box[a].stop // step[a])) for a in range(3)]

    boxes = field.tiles()
    if len(boxes) > _MANY_TILES and max(step[:2]) >= _SPARSE_STEP:
        # Whole tiles would be computed for a few values, so only the rows or slices are read.
        axis = 0 if field.shape[0] > 1 else 1
        sides = [slice(at, at + 1) for at in range(0, field.shape[axis], step[axis])]
        flat_tiles = tiles((*[1] * (axis + 1), *field.shape[axis + 1 :]))
        boxes = [(*box[:axis], side, *box[axis + 1 :]) for side in sides for box in flat_tiles]
    boxes = [box for box in boxes if out[:, *places(box)].size]
    for box, values in zip(boxes, work.map(take, boxes, remote=True), strict=True):
        out[:, *places(box)] = values
    return out.reshape(len(out), -1)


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

    def _field(self, fill: Callable[..., None], smooth: Field, made: int, kept: int) -> Local:
        compute = partial(_by_channel, fill, made, kept)
        return Local(compute, [smooth], smooth.count * kept, self.halo)

    def gradient(self, smooth: Field, oriented: bool) -> tuple[Local, Directions]:
        """Return the magnitude and, if ``oriented``, the components."""
        directions = ((), *((axis,) for axis in self.axes if oriented))
        return self._field(self._gradient, smooth, 1 + self.ndim, len(directions)), directions

    def steepness(self, smooth: Field, oriented: bool) -> tuple[Field, Directions]:
        """Return the absolute values of `gradient`."""
        field, directions = self.gradient(smooth, oriented)
        return field.then(np.abs, np.float32), tuple(2 * along for along in directions)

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
        filters.gradient(channel, self.unit, out[1:])
        filters.magnitude(flat(out[1:]), out[0].reshape(-1))

    def _hessian(self, channel: NDArray, out: NDArray) -> None:
        filters.hessian(channel, self.unit, out[self.ndim :])
        _EIGENVALUES[self.ndim](flat(out[self.ndim :]), flat(out[: self.ndim]))

    def _products(self, channel: NDArray, out: NDArray) -> None:
        slopes = np.empty((self.ndim, *channel.shape), np.float32)
        filters.gradient(channel, self.unit, slopes)
        for (i, j), plane in zip(self.pairs, out, strict=True):
            np.multiply(slopes[i], slopes[j], out=plane)

    def _root_eigenvalues(self, tensors: NDArray) -> NDArray:
        by_channel = tensors.reshape(-1, len(self.pairs), tensors[0].size)
        out = np.empty((len(by_channel), self.ndim, by_channel.shape[2]), np.float32)
        for tensor, planes in zip(by_channel, out, strict=True):
            _EIGENVALUES[self.ndim](tensor, planes)
        return np.sqrt(np.abs(out, out=out), out=out).reshape(-1, *tensors.shape[1:])


def _linear(side: slice, old: int, new: int) -> _Sources:
    centers = (np.arange(side.start, side.stop) + 0.5) * old / new - 0.5
    below = np.floor(centers)
    if old == new:
        return below[None].astype(np.intp), np.ones((1, len(below)), np.float32)
    indices = np.clip([below, below + 1], 0, old - 1).astype(np.intp)
    return indices, np.array([1 - (centers - below), centers - below], np.float32)


def _by_area(side: slice, old: int, new: int) -> _Sources:
    """Average all that a new sample covers, as a camera's larger pixel would."""
    if old <= new:
        return _linear(side, old, new)
    # In units of which an old sample has `new` and a new one `old`, all borders are whole numbers.
    begins = np.arange(side.start, side.stop, dtype=np.int64) * old
    indices = begins // new + np.arange(ceil(old / new) + (old % new > 0))[:, None]
    shared = np.minimum(begins + old, (indices + 1) * new) - np.maximum(begins, indices * new)
    return np.minimum(indices, old - 1), (np.maximum(shared, 0) / old).astype(np.float32)


def _nearest(side: slice, old: int, new: int) -> _Sources:
    indices = (2 * np.arange(side.start, side.stop, dtype=np.int64)[None] + 1) * old // (2 * new)
    return indices, np.ones(indices.shape, np.float32)


def _resampled(
    sources_of: Callable[[slice, int, int], _Sources],
    combine: Callable[[NDArray, list[_Sources]], NDArray],
    read: Read,
    old: Shape,
    new: Shape,
    box: Box,
) -> NDArray:
    """Work in pieces, since a box may cover hundreds of times as many old samples."""
    shrinking = prod(max(before / after, 1) for before, after in zip(old, new, strict=True))
    out = None
    for piece in tiles(extent(box), ceil(2 * geometry.TILE_SAMPLES / shrinking)):
        sources = list(map(sources_of, moved(piece, starts(box)), old, new))
        around = tuple(slice(int(at.min()), int(at.max()) + 1) for at, _ in sources)
        values = combine(read(around), [(at - at.min(), weights) for at, weights in sources])
        if values.shape[1:] == extent(box):
            return values
        if out is None:
            empty = np.ma.empty if np.ma.isMA(values) else np.empty
            out = empty((len(values), *extent(box)), values.dtype)
        out[ALL, *piece] = values
    assert out is not None
    return out


def _weighted(values: NDArray, sources: list[_Sources]) -> NDArray:
    for axis, (indices, weights) in enumerate(sources, 1):
        if len(indices) > 1:
            along = weights.reshape(*weights.shape, *[1] * (3 - axis))
            total = values.take(indices[0], axis) * along[0]
            for at, weight in zip(indices[1:], along[1:], strict=True):
                total += values.take(at, axis) * weight
            values = total
    return values


def _mean_of_known(values: NDArray, sources: list[_Sources]) -> NDArray:
    missing = np.isnan(values)
    if not missing.any():
        return _weighted(values, sources)
    total, known, unknown = (
        _weighted(each.astype(np.float32, copy=False), sources)
        for each in (np.where(missing, 0, values), ~missing, missing)
    )
    with np.errstate(invalid="ignore"):
        return np.where(unknown > 0, total / known, total)


def _picked(values: NDArray, sources: list[_Sources]) -> NDArray:
    return values[ALL, *np.ix_(*(indices[0] for indices, _ in sources))]


def _commonest(values: NDArray, sources: list[_Sources]) -> NDArray:
    corners = []
    for (z, a), (y, b), (x, c) in product(*(zip(*each, strict=True) for each in sources)):
        labels = values[:, z[:, None, None], y[:, None], x]
        corners.append((labels, a[:, None, None] * b[:, None] * c * (labels >= 0)))
    best, most = corners[0][0], np.zeros(corners[0][0].shape, np.float32)
    for labels, _ in corners:
        votes = sum(weights * (others == labels) for others, weights in corners)
        best, most = np.where(votes > most, labels, best), np.maximum(votes, most)
    return best


def interpolated(read: Read, old: Shape, new: Shape, box: Box) -> NDArray:
    """Return floats in a ``box`` of the ``new`` lattice. NaN is left out, unless all is NaN."""
    return _resampled(_by_area, _mean_of_known, read, old, new, box)


def nearest(read: Read, old: Shape, new: Shape, box: Box) -> NDArray:
    """Like `interpolated`, for values of any type. A masked array stays masked."""
    return _resampled(_nearest, _picked, read, old, new, box)


def voted(read: Read, old: Shape, new: Shape, box: Box) -> NDArray:
    """Like `nearest`, for labels, but with smooth outlines. Negative ones have no vote."""
    return _resampled(_linear, _commonest, read, old, new, box)


class Resampled(Field):
    """A field on a lattice of another ``shape``, by one of the functions above."""

    def __init__(
        self, field: Field, shape: Shape, method: Callable[[Read, Shape, Shape, Box], NDArray]
    ) -> None:
        super().__init__(field.count, shape, [field], field.dtype)
        self.method = method

    def read(self, box: Box) -> NDArray:
        (field,) = self.inputs
        return self.method(field.read, field.shape, self.shape, box)
