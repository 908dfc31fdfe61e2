"""Reading taps out of a tile's planes.

The planes lie one after another in a flat ``buffer``. A row of ``taps`` describes one column:
its plane's start in the buffer, the plane's extent (z, y, x), and where in the plane the tile's
first sample reads (z, y, x). Reads beyond the extent repeat the edge.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, clamp, kernel
from vicinal.kernels.vectors import CHUNK, copy_chunk, fill_chunk, prefetch

BLOCK = 512  # samples whose taps are gathered at once; small enough to stay in cache
PITCH = BLOCK + 64  # room for a chunk's overrun, and no power of two, which would thrash the cache


@kernel
def gather_points(buffer: NDArray, taps: NDArray, points: NDArray) -> NDArray:
    """Return the columns (n_taps, n_points) at ``points`` (n_points, 3) of the tile."""
    out = np.empty((len(taps), len(points)), buffer.dtype)
    for tap in range(len(taps)):
        start, depth, height, width = taps[tap, 0], taps[tap, 1], taps[tap, 2], taps[tap, 3]
        dz, dy, dx = taps[tap, 4], taps[tap, 5], taps[tap, 6]
        for i in range(len(points)):
            row = clamp(points[i, 0] + dz, depth) * height + clamp(points[i, 1] + dy, height)
            out[tap, i] = buffer[at(start + row * width + clamp(points[i, 2] + dx, width))]
    return out


@kernel
def new_block(n_taps: int) -> NDArray:
    """Return room for `gather_block`, starting on a cache line."""
    block = np.zeros(max(n_taps, 1) * PITCH + 64, np.uint8)
    return block[-np.int64(block.ctypes.data) % 64 :]


@kernel
def gather_block(
    buffer: NDArray,
    taps: NDArray,
    wanted: NDArray,
    shape: tuple[int, ...],
    first: int,
    count: int,
    block: NDArray,
) -> None:
    """Copy the ``wanted`` byte taps of ``count`` samples in a row into ``block``, PITCH a tap."""
    done, ahead = 0, max(BLOCK // shape[2], 1)
    while done < count:
        row, x = divmod(first + done, shape[2])
        z, y = divmod(row, shape[1])
        run = min(count - done, shape[2] - x)
        for tap in wanted:
            depth, height, width = taps[tap, 1], taps[tap, 2], taps[tap, 3]
            line = clamp(z + taps[tap, 4], depth) * height + clamp(y + taps[tap, 5], height)
            source = taps[tap, 0] + line * width
            left = x + taps[tap, 6]
            to = tap * PITCH + done
            # Each part may overrun; the part after it overwrites that.
            i = 0
            before = min(max(-left, 0), run)
            while i < before:
                fill_chunk(block, to + i, buffer[at(source)])
                i += CHUNK
            i = before
            inside = min(max(width - left, 0), run)
            while i < inside:
                copy_chunk(block, to + i, buffer, source + left + i)
                # There are too many taps for the processor to foresee each one's next row.
                prefetch(buffer, source + left + i + ahead * width)
                i += CHUNK
            i = inside
            while i < run:
                fill_chunk(block, to + i, buffer[at(source + width - 1)])
                i += CHUNK
        done += run
