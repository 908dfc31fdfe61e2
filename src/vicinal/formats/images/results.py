"""Labels or probabilities on their way to a file, which may not fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.legend import Legend
from vicinal.formats.images.windowed import Window
from vicinal.lattice.geometry import grid_of_boxes

_SLAB_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Result:
    """One array-like per time point, with the source's spatial axes and any classes last."""

    frames: Sequence[Any]
    dtype: np.dtype[Any]
    legend: Legend
    source: ImageFile
    has_classes: bool

    @property
    def spatial(self) -> str:
        """The frames' axes, by the source's names for them."""
        ndim = len(self.frames[0].shape) - self.has_classes
        named = (self.source.axes or "").replace("C", "")
        return named if len(named) == ndim else "ZYX"[-ndim:]

    @property
    def steps(self) -> dict[str, float]:
        """The spacing by letter, if it is known."""
        spacing = self.source.spacing or ()
        fits = len(spacing) == len(self.spatial)
        return dict(zip(self.spatial, spacing, strict=True)) if fits else {}

    def as_stored(self) -> "Result":
        """Return it with its axes called Z, Y and X in the order in which they come."""
        return replace(self, source=replace(self.source, axes=None))

    @property
    def sizes(self) -> dict[str, int]:
        """Each axis's length by its letter, with T first and C last."""
        own = dict(zip(self.spatial + "C", self.frames[0].shape, strict=False))
        return {"T": len(self.frames), **own} if self.source.is_timed else own

    def axes(self, order: str) -> str:
        """Return those letters of ``order`` that it has."""
        return "".join(letter for letter in order if letter in self.sizes)

    def shape(self, axes: str) -> tuple[int, ...]:
        return tuple(self.sizes[letter] for letter in axes)

    def read(self, axes: str, window: Window) -> NDArray:
        """Return a window of the array whose axes are in this order."""
        sides, own = dict(zip(axes, window, strict=True)), self.axes(self.spatial + "C")
        frames = self.frames[sides.get("T", slice(1))]
        values = np.array([frame[tuple(map(sides.get, own))] for frame in frames], self.dtype)
        if "T" not in axes:
            return values[0].transpose([own.index(letter) for letter in axes])
        return values.transpose([f"T{own}".index(letter) for letter in axes])

    def whole(self, axes: str) -> NDArray:
        return self.read(axes, (slice(None),) * len(axes))

    def pieces(self, axes: str, piece: Sequence[int]) -> Iterator[tuple[Window, NDArray]]:
        """Yield windows of this shape in C order, each with its values."""
        windows = grid_of_boxes(self.shape(axes), piece)
        return ((window, self.read(axes, window)) for window in windows)

    def slabs(self, axes: str) -> Iterator[tuple[Window, NDArray]]:
        """Like `pieces`, for runs that are contiguous in C order."""
        shape = self.shape(axes)
        most = _SLAB_BYTES // self.dtype.itemsize
        return self.pieces(axes, [max(most // prod(shape[a + 1 :]), 1) for a in range(len(shape))])
