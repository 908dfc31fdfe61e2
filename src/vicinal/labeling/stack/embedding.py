"""A backbone's tokens for a scene: the picture that it sees, and the windows that it sees it in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Backbone
from vicinal.kernels.probabilities import mix
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.lattice.fields import Cached, Field, flat
from vicinal.lattice.geometry import Box, Shape, extent
from vicinal.lattice.pieces import Pieces

_WHOLE, _WINDOW, _OVERLAP = 38, 32, 4  # in tokens; an axis of up to the first is one window
_FEWEST = 4
_TO_LINEAR = np.linalg.inv(
    [[0.433946, 0.376214, 0.189825], [0.212671, 0.715160, 0.072169], [0.017757, 0.109465, 0.872673]]
)


@saved_as("palette")
@dataclass(frozen=True, eq=False)
class Palette:
    """Scaled channels become RGB by a ``matrix`` (3, n_channels + 1), or from Lab without one."""

    matrix: NDArray | None

    @classmethod
    def learn(cls, values: NDArray) -> "Palette":
        """Stretch up to three channels (n_channels, n), or else their principal components."""
        count = len(values)
        if count > 3:
            axes = np.linalg.eigh(np.cov(values))[1].T[:-4:-1]
            axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        else:
            axes = np.eye(count)[np.arange(3) % count]
        low, high = np.quantile(axes @ values, [0.002, 0.998], axis=1, keepdims=True)
        return cls(np.hstack([axes, -low]) / np.where(high > low, high - low, 1))

    def picture(self, channels: NDArray) -> NDArray:
        """Return (3, n) from 0 to 1."""
        if self.matrix is not None:
            if self.matrix.shape != (3, len(channels) + 1):
                raise ValueError("its palette is for another number of channels")
            return mix(self.matrix, np.vstack([channels, np.ones_like(channels[:1])])).clip(0, 1)
        y = (channels[0] + 0.16) / 1.16
        curved = np.stack([y + channels[1] / 5, y, y - channels[2] / 2])
        linear = mix(_TO_LINEAR, np.where(curved > 0.2069, curved**3, (curved - 16 / 116) / 7.787))
        linear = linear.clip(0, 1)
        return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


class Windows:
    """Along one axis of ``length`` pixels: windows of ``size`` tokens of ``cell`` pixels."""

    def __init__(self, length: int, cell: int) -> None:
        count = max(-(-length // cell), _FEWEST)
        self.length, self.cell, self.size = length, cell, count if count <= _WHOLE else _WINDOW
        last = count - self.size
        self.starts = [*range(0, last, _WINDOW - _OVERLAP), last]

    def pixels(self, index: int) -> slice:
        start = self.starts[index] * self.cell
        return slice(start, min(start + self.size * self.cell, self.length))

    def tokens(self, index: int) -> slice:
        """Return a window's place in the mosaic of all of them."""
        return slice(index * self.size, (index + 1) * self.size)

    def touching(self, side: slice) -> list[int]:
        spans = enumerate(map(self.pixels, range(len(self.starts))))
        return [i for i, span in spans if span.start < side.stop and side.start < span.stop]


class Mosaic:
    """The windows of each slice of a lattice, side by side. A token is ``cell`` wide."""

    def __init__(self, shape: Shape, cell: int) -> None:
        self.rows, self.columns = (Windows(length, cell) for length in shape[1:])
        self.size = (1, self.rows.size, self.columns.size)
        self.shape = (shape[0], *(w.size * len(w.starts) for w in (self.rows, self.columns)))

    def pixels(self, piece: Box) -> Box:
        """Return the box of the lattice that one window of the mosaic shows."""
        row, column = piece[1].start // self.rows.size, piece[2].start // self.columns.size
        return piece[0], self.rows.pixels(row), self.columns.pixels(column)

    def touching(self, box: Box) -> list[Box]:
        rows = map(self.rows.tokens, self.rows.touching(box[1]))
        columns = map(self.columns.tokens, self.columns.touching(box[2]))
        slices = (slice(z, z + 1) for z in range(box[0].start, box[0].stop))
        return list(product(slices, rows, columns))


def embedded(
    given: StageInput, backbone: Backbone, palette: Palette, cell: int
) -> tuple[Cached, Mosaic]:
    """Return the scene's tokens. Once they are prepared, they last as long as its planes."""
    channels, mosaic = given.channels, Mosaic(given.scene.shape, cell)
    palette.picture(np.zeros((channels.count, 1), np.float32))
    compute = partial(_tokens, channels, backbone, palette, mosaic)
    field = Pieces(compute, backbone.width, mosaic.shape, mosaic.size, [channels], np.float16)
    key = (
        "tokens",
        backbone.digest,
        cell,
        None if palette.matrix is None else palette.matrix.tobytes(),
    )
    return given.scene.view(given.work).inputs.shared(key, partial(Cached, field)), mosaic


def _tokens(
    channels: Field, backbone: Backbone, palette: Palette, mosaic: Mosaic, piece: Box
) -> NDArray:
    box, grid = mosaic.pixels(piece), (mosaic.rows.size, mosaic.columns.size)
    picture = palette.picture(flat(np.ascontiguousarray(channels.read(box))))
    picture = padded(picture.reshape(3, *extent(box)[1:]), np.multiply(grid, mosaic.rows.cell))
    return backbone.tokens(picture, grid)[:, None]


def padded(planes: NDArray, shape: Sequence[int] | NDArray) -> NDArray:
    """Repeat the last row and column of ``planes`` (n, y, x) up to a ``shape``."""
    return np.pad(
        planes, [(0, 0), *((0, by) for by in np.subtract(shape, planes.shape[1:]))], "edge"
    )
