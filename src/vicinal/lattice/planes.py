"""Planes and taps. A classifier's column is a tap: one plane, read at one offset."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil, prod
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.kernels.pointwise import bucket, compand
from vicinal.kernels.trees import gather_points
from vicinal.kernels.vectors import CHUNK
from vicinal.lattice.fields import ArrayField, Field, Local, flat
from vicinal.lattice.geometry import Box, Geometry, Shape, extent, grown, starts, three_axes, whole
from vicinal.lattice.scales import FULL, Grid, ScaleSpace
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.settings import number

_CURVE = 4
_EDGES = 255
# The finest steps are near 0, where a rare class's blurred map lies. Codes never use their curve.
FIXED_CURVES = {
    "probability": (0, 1, 500, 2.5),
    "curvature": (0, 0.1, 127.5, 128.5),
    "code": (0, 1, 1, 0),
}
CENTER = np.zeros((1, 3), np.int64)


@dataclass(frozen=True, eq=False)
class Exposure:
    """Another exposure multiplies each channel's distance from ``black``, by up to ``gain``.

    Each channel may have a further ``channel_gain`` of its own, and rise by up to its ``offset``.
    A fit that ``is_cautious`` doesn't learn an exposure at which one class looks like another.
    """

    black: NDArray
    gain: float
    channel_gain: float
    offset: NDArray
    is_cautious: bool = False


@dataclass(frozen=True, eq=False)
class Planes:
    """Planes on one grid, each tapped at every one of ``offsets`` (n, 3).

    Attributes
    ----------
    name
        How a saved stage finds them, so it must not change. Other values need another name.
    kind
        How they are quantized: a "signal" has one hump, a "probability" lies between 0 and 1, a
        "curvature" is that of a probability, and a table's "column" can have any distribution.
        A "code" is a byte already.
    trees_only, recoded
        They recode other planes for the sake of byte trees, or trees get such planes instead.
    trial
        Default features keep the planes of this name only if they win out of fold.
    directions
        For each plane, in a pattern that repeats, the axes that it is a derivative along: that is
        how it changes when the lattice is mirrored. None if that isn't known.
    brightens
        How they follow the `Exposure`, if that is known: as the "level" of each channel does, or
        as a "contrast", which is zero in the dark. A "ratio" of channels changes only if they
        change apart, and a contrast "over noise" only if the noise doesn't keep pace.
    pools
        What they gather from the surroundings. In an even region, a "contrast" is zero, and
        planes that pool anything else equal the first that do.
    reach
        The scale at which they look around a sample, such as a filter's sigma.
    is_relative
        They compare a sample with its surroundings, which pays only at other exposures.
    if_unseen
        The codes that each run of these planes has for a category that was never seen.
    quantizer
        What made them bytes, if they are.
    """

    name: str
    field: Field
    grid: Grid = FULL
    offsets: NDArray = dataclasses.field(default_factory=lambda: CENTER)
    kind: Literal["signal", "probability", "curvature", "column", "code"] = "signal"
    trees_only: bool = False
    recoded: bool = False
    first_stage_only: bool = False
    trial: str = ""
    directions: tuple[tuple[int, ...], ...] | None = ((),)
    brightens: Literal["level", "contrast", "ratio", "over noise"] | None = None
    pools: str = ""
    reach: float = 0
    is_relative: bool = False
    if_unseen: Sequence[NDArray] = ()
    quantizer: "Quantizer | None" = None

    def quantized(self, quantizer: "Quantizer") -> "Planes":
        if self.field.count != len(quantizer.table):
            raise ValueError(f"the quantizer of {self.name} is for another number of planes")
        if self.kind == "code":
            return self
        if type(self.field) is Local:
            coded = self.field.then(quantizer.codes, np.uint8)
        else:
            coded = Local(quantizer.codes, [self.field], self.field.count, dtype=np.uint8)
        return dataclasses.replace(self, field=coded, quantizer=quantizer)

    @property
    def n_taps(self) -> int:
        return self.field.count * len(self.offsets)


def by_key(layout: Sequence[Planes]) -> dict[str, Planes]:
    """Return the planes by their keys in a model file. Those that share a name are numbered."""
    keyed: dict[str, Planes] = {}
    for planes in layout:
        keys = (f"{planes.name} v1" + (f" #{n}" if n > 1 else "") for n in count(1))
        keyed[next(key for key in keys if key not in keyed)] = planes
    return keyed


def count_taps(layout: Iterable[Planes]) -> int:
    return sum(planes.n_taps for planes in layout)


def with_columns(layout: Iterable[Planes]) -> Iterator[tuple[Planes, slice]]:
    """Yield each set of planes, and where its taps lie among a classifier's columns."""
    start = 0
    for planes in layout:
        yield planes, slice(start, start + planes.n_taps)
        start += planes.n_taps


def per_tap(layout: Sequence[Planes], value_of: Callable[[Planes], Any]) -> NDArray:
    """Return an array (n_taps,) in which each tap has the value of its planes."""
    return np.repeat([value_of(planes) for planes in layout], [planes.n_taps for planes in layout])


@dataclass(frozen=True, eq=False)
class Tile:
    """The planes that one box's taps read, in the form that the kernels take."""

    buffer: NDArray
    taps: NDArray
    shape: Shape

    @classmethod
    def of_columns(cls, columns: NDArray) -> "Tile":
        """Present ready columns (n_columns, n) as a tile of n samples."""
        n_columns, n = columns.shape
        buffer = np.empty(columns.size + CHUNK, columns.dtype)
        buffer[: columns.size].reshape(columns.shape)[...] = columns
        taps = np.zeros((n_columns, 7), np.int64)
        taps[:, 0], taps[:, 1:4] = np.arange(n_columns) * n, (1, 1, n)
        return cls(buffer, taps, (1, 1, n))

    @property
    def size(self) -> int:
        return prod(self.shape)

    def at(self, points: NDArray) -> NDArray:
        """Return the columns (n_taps, n) at ``points`` (n, 3), counted from the box's start."""
        return gather_points(self.buffer, self.taps, np.ascontiguousarray(points))


class Taps:
    """A choice of columns, and the planes and margins that it needs.

    Columns are numbered through the sets of planes, then their planes, then their offsets.
    By default, all are chosen. One choice serves every lattice of the same geometry.
    """

    def __init__(self, layout: Sequence[Planes], columns: NDArray | None = None) -> None:
        columns = np.arange(count_taps(layout)) if columns is None else columns
        ends = np.cumsum([planes.n_taps for planes in layout])
        if len(columns) and columns.max() >= ends[-1]:
            raise ValueError("a classifier reads a column that no plane gives")
        owner = np.searchsorted(ends, columns, side="right")
        self._needs: list[tuple[int, NDArray, Shape, Shape]] = []
        self._need = np.zeros(len(columns), np.int64)
        self._rank = np.zeros(len(columns), np.int64)
        self._offset = np.zeros((len(columns), 3), np.int64)
        for index in np.unique(owner):
            planes, mine = layout[index], owner == index
            plane, tap = np.divmod(columns[mine] - ends[index] + planes.n_taps, len(planes.offsets))
            picks, self._rank[mine] = np.unique(plane, return_inverse=True)
            self._offset[mine] = offsets = planes.offsets[tap]
            self._need[mine] = len(self._needs)
            before, after = (-offsets.min(axis=0)).tolist(), offsets.max(axis=0).tolist()
            self._needs.append((int(index), picks, tuple(before), tuple(after)))

    def prepare(self, layout: Sequence[Planes], work: Workspace) -> None:
        for index, *_ in self._needs:
            layout[index].field.prepare(work)

    def read(self, layout: Sequence[Planes], shape: Shape, box: Box) -> Tile:
        """Compute the planes around ``box`` of a lattice of ``shape``."""
        hulls = [grown(box, before, after, shape) for _, _, before, after in self._needs]
        extents = np.array([extent(hull) for hull in hulls], np.int64).reshape(-1, 3)
        corners = np.array([starts(hull) for hull in hulls], np.int64).reshape(-1, 3)
        sizes = extents.prod(axis=1)
        bounds = np.cumsum([0, *(sizes * [len(picks) for _, picks, _, _ in self._needs])])
        buffer = np.empty(int(bounds[-1]) + CHUNK, layout[0].field.dtype)
        for need, (index, picks, _, _) in enumerate(self._needs):
            out = buffer[bounds[need] : bounds[need + 1]].reshape(-1, *extent(hulls[need]))
            layout[index].grid.expand(layout[index].field, picks, hulls[need], out)
        taps = np.empty((len(self._need), 7), np.int64)
        taps[:, 0] = bounds[self._need] + self._rank * sizes[self._need]
        taps[:, 1:4] = extents[self._need]
        taps[:, 4:] = self._offset + starts(box) - corners[self._need]
        return Tile(buffer, taps, extent(box))


@saved_as("quantizer")
@dataclass(frozen=True, eq=False)
class Quantizer:
    """One row of ``table`` per plane: a smooth curve, or a table column's quantiles.

    The curve is several times faster, and its codes can be interpolated.
    """

    table: NDArray

    def __post_init__(self) -> None:
        if self.table.dtype != np.float32 or self.table.shape[1:] not in ((_CURVE,), (_EDGES,)):
            raise ValueError("a quantizer has the wrong shape")

    @classmethod
    def fit(cls, values: NDArray, tabular: bool) -> "Quantizer":
        """Fit to ``values`` (n_planes, n)."""
        describe = _edges if tabular else _curve
        return cls(np.array([describe(row[np.isfinite(row)]) for row in values], np.float32))

    @classmethod
    def fixed(cls, kind: str, count: int) -> "Quantizer":
        """Return the mapping for planes of a ``kind`` whose range is known."""
        return cls(np.tile(np.array(FIXED_CURVES[kind], np.float32), (count, 1)))

    def codes(self, values: NDArray) -> NDArray:
        quantize = compand if self.table.shape[1] == _CURVE else bucket
        return quantize(flat(values), self.table).reshape(values.shape)

    def levels(self, plane: int) -> NDArray:
        """Return the value that each of a curve's 256 codes stands for."""
        center, spread, gain, offset = self.table[plane]
        squashed = (np.arange(256, dtype=np.float32) + 0.5 - offset) / gain
        values = center + spread * squashed / np.maximum(1 - np.abs(squashed), 1e-4)
        values[0] = np.nan
        return values

    def recoding(self, source: int, sign: int, target: int) -> NDArray:
        """Return a table from one plane's codes to another's for the same values times ``sign``."""
        return compand(sign * self.levels(source)[None], self.table[target : target + 1])[0]


def _curve(values: NDArray) -> tuple[float, ...]:
    if len(values) == 0:
        return 0, 1, 127.5, 128.5
    center = float(np.median(values))
    # The floor keeps rounding errors in a constant plane from being magnified into a signal.
    spread = max(2 * float(values.std(dtype=np.float64)), 1e-3 * abs(center), 1e-5)
    return center, spread, 127.5, 128.5


def _edges(values: NDArray) -> NDArray:
    distinct = np.unique(values).astype(np.float64)
    above = np.arange(1, len(distinct))
    if len(distinct) > _EDGES:
        quantiles = np.quantile(values, np.arange(1, _EDGES) / _EDGES, method="lower")
        above = np.unique(np.searchsorted(distinct, quantiles, side="right"))
        above = above[above < len(distinct)]
    middles = ((distinct[above - 1] + distinct[above]) / 2).astype(np.float32)
    edges = np.full(_EDGES, np.inf)
    # The middle of two adjacent floats may round up to the larger one.
    edges[: len(above)] = np.where(middles < distinct[above], middles, distinct[above - 1])
    return edges


def _channels_last(values: NDArray, ndim: int) -> NDArray:
    return np.moveaxis(values, 0, -1).reshape(*values.shape[4 - ndim :], -1)


def _planes_first(array: NDArray) -> NDArray:
    return np.moveaxis(array, -1, 0).reshape(array.shape[-1], *three_axes(array.shape[:-1]))


def space_of(array: ArrayLike, spacing: Sequence[float] | None = None) -> ScaleSpace:
    """Take an array (*lattice, n_planes) as a field."""
    values = np.asarray(array, np.float32)
    if not 2 <= values.ndim <= 4 or values.size == 0:
        raise InputError(
            f"Expected one to three lattice axes and a last axis of planes, not {values.shape}."
        )
    field = ArrayField(np.ascontiguousarray(_planes_first(values)))
    return ScaleSpace(field, Geometry.of(values.ndim - 1, spacing))


def all_taps(layout: Sequence[Planes], shape: Shape, ndim: int) -> NDArray:
    """Return every tap at every sample, (*lattice, n_taps)."""
    taps = Taps(layout)
    with workspace(1) as work:
        taps.prepare(layout, work)
        columns = taps.read(layout, shape, whole(shape)).at(np.argwhere(np.ones(shape, bool)))
    return _channels_last(columns.reshape(-1, *shape), ndim)


def planes_from(
    part: Any, transform: Callable[..., ArrayLike], inputs: Sequence[Field], geometry: Geometry
) -> list[Planes]:
    """Run a user's ``transform`` on tiles, with a margin of ``part.halo`` samples."""
    name, ndim = type(part).__name__, geometry.ndim
    margin = ceil(number(f"{name}.halo", part.halo, 0))
    halo = tuple(margin if axis in geometry.axes else 0 for axis in range(3))

    def compute(*values: NDArray) -> NDArray:
        arrays = [_channels_last(each, ndim).copy() for each in values]
        result = np.asarray(transform(*arrays), np.float32)
        result = result[..., None] if result.ndim == ndim else result
        if result.shape[:-1] != arrays[0].shape[:-1]:
            raise InputError(
                f"{name}.transform got shape {arrays[0].shape} and returned {result.shape}. "
                "It must keep the lattice's shape, and put its planes on the last axis."
            )
        return np.ascontiguousarray(_planes_first(result))

    corner = [min(length, 2 * margin + 8) for length in inputs[0].shape]
    trial = compute(*(np.full((field.count, *corner), 0.5, np.float32) for field in inputs))
    return [Planes(name, Local(compute, inputs, len(trial), halo), directions=None)]
