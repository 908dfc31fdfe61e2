"""Which axis of an array is which, and reading such an array as a field."""

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, Shape, extent, grid_of_boxes, three_axes
from vicinal.lattice.raster import ChannelSelection, Raster
from vicinal.lattice.scales import interpolated, nearest
from vicinal.lattice.workspace import ChunkedArray, Workspace

_SLAB_BYTES = 2**23


def as_raster(array: Any, name: str) -> Raster:
    """Describe anything that has a shape and slicing, or that NumPy can make an array of."""
    if isinstance(array, Raster):
        return array
    if isinstance(array, str) or hasattr(array, "__fspath__"):
        raise InputError(f"{name} is a path. Read it into an array, or use the vicinal command.")
    if not all(hasattr(array, each) for each in ("shape", "dtype", "__getitem__")):
        array = np.asarray(array)
    return Raster(name, tuple(array.shape), np.dtype(array.dtype), lambda: array)


def check_real(image: Raster) -> None:
    if image.dtype.kind not in "buif":
        raise InputError(f"{image.name} holds {image.dtype}, not real numbers.")


@dataclass(frozen=True)
class Axes:
    """One letter of ZYXC for each axis of an array of ``shape``.

    If it is ``resampled``, its lattice has that shape in place of the array's own.
    """

    letters: str
    shape: Shape
    resampled: Shape | None = None

    @classmethod
    def checked(cls, letters: Any, image: Raster) -> "Axes":
        """Return the axes of an image that has them, and that holds real numbers."""
        check_real(image)
        spelled = str(letters).upper()
        if "".join(sorted(spelled.replace("C", "", 1))) not in ("XY", "XYZ"):
            raise InputError(
                f"axes must be Y and X, with Z and C if there are such, as in 'ZYX' or 'CYX'; "
                f"not {letters!r}."
            )
        if len(spelled) != len(image.shape):
            raise InputError(
                f"{image.name} has shape {image.shape}, which doesn't fit the axes {spelled}. "
                "Give one letter per axis."
            )
        if 0 in image.shape:
            raise InputError(f"{image.name} is empty: its shape is {image.shape}.")
        return cls(spelled, image.shape)

    @property
    def spatial(self) -> str:
        return self.letters.replace("C", "")

    @property
    def spatial_shape(self) -> Shape:
        return tuple(n for letter, n in zip(self.letters, self.shape, strict=True) if letter != "C")

    @property
    def channels(self) -> int:
        return self.shape[self.letters.index("C")] if "C" in self.letters else 1

    @property
    def order(self) -> list[int]:
        """The positions among the spatial axes of Z (if there is one), Y and X."""
        return [self.spatial.index(letter) for letter in "ZYX" if letter in self.spatial]

    @property
    def lattice(self) -> Shape:
        return self.resampled or three_axes(tuple(self.spatial_shape[axis] for axis in self.order))

    @property
    def native(self) -> "Axes":
        """The same, with a lattice of the array's own samples."""
        return replace(self, resampled=None) if self.resampled else self

    def of_mask(self) -> "Axes":
        return Axes(self.spatial, self.spatial_shape, self.resampled)

    def read(self, array: Any, box: Box) -> NDArray:
        """Return (channels, z, y, x) in a box of the lattice. A masked array stays masked."""
        if self.resampled:
            native = self.native
            return nearest(partial(native.read, array), native.lattice, self.resampled, box)
        sides = dict(zip("CZYX", (slice(None), *box), strict=True))
        piece = np.asanyarray(array[tuple(sides[letter] for letter in self.letters)])
        order = [self.letters.index(letter) for letter in "CZYX" if letter in self.letters]
        return piece.transpose(order).reshape(self.channels, *extent(box))

    def in_image_order(self, sides: Shape) -> Shape:
        """Put the lattice's three ``sides`` in the order of this array's spatial axes."""
        return tuple(sides["ZYX".index(letter)] for letter in self.spatial)

    def restore(self, answer: NDArray) -> NDArray:
        """Put an ``answer`` (z, y, x, n) in the order of this array's spatial axes."""
        ndim = len(self.spatial)
        return answer.reshape(answer.shape[3 - ndim :]).transpose(*np.argsort(self.order), ndim)


class Source(Field):
    """A ``selection`` of ``count`` channels, by default the first, as float32 with NaN for no data.

    If it ``is_copied``, an array that isn't in memory is first copied to the workspace.
    """

    role = "input"

    def __init__(self, raster: Raster, axes: Axes, count: int) -> None:
        super().__init__(count, axes.lattice)
        self.raster, self.axes = raster, axes
        self.selection = ChannelSelection(tuple(range(count)))
        self.is_copied = True
        self.array: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "raster": None}  # a cluster's workers read the local copy

    def prepare(self, work: Workspace) -> None:
        if self.array is None:
            array = self.raster.read()
            self.array = local_copy(array, work, self.role) if self.is_copied else array

    def release(self) -> None:
        self.array = None

    def may_have_gaps(self) -> bool:
        """Tell, once it is prepared, whether it is worth searching for pixels without data."""
        has_alpha = self.selection.alpha is not None
        return has_alpha or self.array.dtype.kind == "f" or is_masked(self.array)

    def read(self, box: Box) -> NDArray:
        if self.axes.resampled:
            return interpolated(self.read_native, self.axes.native.lattice, self.shape, box)
        return self.read_native(box)

    def read_native(self, box: Box) -> NDArray:
        return self.selection.of(self.axes.native.read(self.array, box))


class NativeSource(Field):
    """A source at its array's own samples."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.count, source.axes.native.lattice, [source])
        self.source = source

    def read(self, box: Box) -> NDArray:
        return self.source.read_native(box)


class InImageOrder:
    """A stored field as an array with an image's spatial axes, and perhaps a last one of planes."""

    def __init__(self, field: Field, axes: Axes, with_planes: bool) -> None:
        self.field, self.axes, self.with_planes = field, axes, with_planes
        self.shape = (*axes.spatial_shape, *[field.count] * with_planes)
        self.dtype, self.ndim = np.dtype(field.dtype), len(self.shape)

    @property
    def chunks(self) -> Shape:
        tile = self.axes.in_image_order(extent(self.field.tiles()[0]))
        return *tile, *[self.field.count] * self.with_planes

    def __getitem__(self, index: Any) -> NDArray:
        given = () if index is ... else index if isinstance(index, tuple) else (index,)
        padded = (*given, *[slice(None)] * (self.ndim - len(given)))
        sides = [side.indices(length) for side, length in zip(padded, self.shape, strict=True)]
        by_letter = dict(zip(self.axes.spatial, sides, strict=False))
        box = tuple(slice(*by_letter.get(letter, (0, 1))[:2]) for letter in "ZYX")
        values = self.axes.restore(np.moveaxis(self.field.read(box), 0, -1))
        values = values[..., padded[-1]] if self.with_planes else values[..., 0]
        return values[tuple(slice(None, None, step) for _, _, step in by_letter.values())]


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "rechunk")


def is_masked(array: Any) -> bool:
    return np.ma.isMA(array._meta if is_dask(array) else array[(slice(0, 1),) * len(array.shape)])


def local_copy(array: Any, work: Workspace, name: str) -> Any:
    """Copy an array that is slow to read, such as a compressed file's, to memory or scratch."""
    is_here = isinstance(array, np.ndarray)
    if is_here and work.cluster is None:
        return array
    masked = is_masked(array)
    dtype = np.result_type(array.dtype, np.float32) if masked else np.dtype(array.dtype)
    chunks = _slab(array)
    copy = work.empty(tuple(array.shape), dtype, chunks, name)
    boxes = grid_of_boxes(array.shape, chunks)
    if isinstance(copy, ChunkedArray):
        boxes = [box for box in boxes if not copy.has(box)]

    def plain(piece: Any) -> Any:
        return np.ma.filled(piece.astype(dtype), np.nan) if masked else piece

    def write(box: tuple[slice, ...]) -> None:
        copy[box] = plain(array[box])

    if is_dask(array):
        blocks = array.rechunk(chunks).map_blocks(plain, meta=np.empty((0,) * len(chunks), dtype))
        scheduler = work.cluster.client if work.cluster else "threads"
        blocks.store(copy, lock=False, scheduler=scheduler, num_workers=work.threads)
    else:
        work.map(write, boxes, "Reading" if len(boxes) > 4 else "", remote=not is_here)
    return copy


def _slab(array: Any) -> Shape:
    """Grow the array's own chunk, from its last axis on, since that is how files are laid out."""
    own = getattr(array, "chunksize", None) or getattr(array, "chunks", None)
    sides = np.minimum(own or [1] * len(array.shape), array.shape).tolist()
    most = _SLAB_BYTES // np.dtype(array.dtype).itemsize
    for axis in reversed(range(len(sides))):
        sides[axis] = min(sides[axis] * max(most // prod(sides), 1), array.shape[axis])
    while prod(sides) > 4 * most:
        longest = int(np.argmax(sides))
        sides[longest] = -(-sides[longest] // 2)
    return tuple(sides)
