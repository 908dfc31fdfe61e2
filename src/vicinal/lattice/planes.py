"""Planes and taps. A classifier's column is a tap: one plane, read at one offset."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.taps import gather_points
from vicinal.kernels.vectors import CHUNK
from vicinal.lattice.fields import Field, Local
from vicinal.lattice.geometry import Box, Shape, extent, grown, starts
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.scales import FULL, Grid
from vicinal.lattice.workspace import Workspace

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
    name, version
        How a saved stage finds them, so neither may change. Planes that are new since format 1,
        or that replace others of their name, have a higher version. New fits get the highest.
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
    quantizer: Quantizer | None = None
    version: int = 1

    def quantized(self, quantizer: Quantizer) -> "Planes":
        if self.field.count != len(quantizer.table):
            raise ValueError(f"the quantizer of {self.name} is for another number of planes")
        if self.kind == "code":
            return self
        coded = Local(quantizer.codes, [self.field], self.field.count, dtype=np.uint8)
        return dataclasses.replace(self, field=coded, quantizer=quantizer)

    @property
    def n_taps(self) -> int:
        return self.field.count * len(self.offsets)


def by_key(layout: Sequence[Planes]) -> dict[str, Planes]:
    """Return the planes by their names and versions. Namesakes are told apart by their turn."""
    keyed: dict[str, Planes] = {}
    for planes in layout:
        keys = (f"{planes.name} v{planes.version}" + f" #{n}" * (n > 1) for n in count(1))
        keyed[next(key for key in keys if key not in keyed)] = planes
    return keyed


def newest(keyed: Mapping[str, Planes]) -> dict[str, Planes]:
    """Leave out the planes that are only there for saved models."""
    highest = {each.name: each.version for each in sorted(keyed.values(), key=lambda p: p.version)}
    return {key: planes for key, planes in keyed.items() if planes.version == highest[planes.name]}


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
    One choice serves every lattice of the same geometry.
    """

    def __init__(self, layout: Sequence[Planes], columns: NDArray) -> None:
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
