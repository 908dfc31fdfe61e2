"""Training rows as if their image had been brighter or dimmer, made from the gathered taps."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.planes import Exposure, Planes

# The rows take these powers of the largest gain in rotation. The others of a period stay as they
# are, and so decide between classes that differ in nothing but brightness.
_POWERS = (-1, 1, -2 / 3, 2 / 3, -1 / 3, 1 / 3)
_BRIGHTER = 1.5  # 1 would spread the gains evenly, on a logarithmic scale
_PERIOD = 29  # a prime, so as not to fall in step with the turns or the jitter


def exposed(
    columns: NDArray, codes: NDArray, layout: Sequence[Planes], exposure: Exposure | None
) -> NDArray:
    """Return ``columns`` (n_columns, n), bytes or floats, with some rows at other exposures."""
    if exposure is None:
        return columns
    out, start = columns.copy(), 0
    for planes in layout:
        taps = slice(start, start + planes.n_taps)
        start += planes.n_taps
        if planes.brightens not in ("level", "contrast"):
            continue
        count, quantizer = planes.field.count, planes.quantizer
        black = exposure.black[:, None] if planes.brightens == "level" else np.zeros((count, 1))
        plane = np.repeat(np.arange(count), len(planes.offsets))
        levels = np.array([quantizer.levels(each) for each in range(count)] if quantizer else [])
        for rank, power in enumerate(_POWERS):
            rows, gain = out[taps, 2 * rank + 1 :: _PERIOD], exposure.gain**power
            if quantizer is None:
                rows[...] = black[plane] + gain * (rows - black[plane])
            else:
                table = quantizer.codes((black + gain * (levels - black)).astype(np.float32))
                rows[...] = table.take(rows + 256 * plane[:, None])
    return _without_mimics(out, columns, codes) if exposure.is_cautious else out


def at_random_exposures(
    columns: NDArray, layout: Sequence[Planes], exposure: Exposure, seed: int, needed: NDArray
) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with each row at an exposure of its own.

    Planes of which no column is ``needed`` stay as they are.
    """
    rng, shape = np.random.default_rng(seed), (len(exposure.black), columns.shape[1])
    # Bright rows are commoner, or else faint debris would pass for objects at a long exposure.
    together, apart = (2 * rng.power(_BRIGHTER, size) - 1 for size in (shape[1], shape))
    gains = np.asarray(exposure.gain**together * exposure.channel_gain**apart, np.float32)
    is_raised = rng.random(shape) < 0.5
    shifts = exposure.black[:, None] * (1 - gains)
    # A background that rose by both would reach the objects' level, and hide a crowded well.
    room = (exposure.offset[:, None] - shifts.clip(0)).clip(0)
    shifts += room * rng.uniform(-0.1, 1, shape) * is_raised
    # Shot noise grows with the root of the light, and a camera's gain scales all of it.
    over_noise = gains ** (rng.random(shape[1], np.float32) / 2)
    out, channels, start = columns.copy(), channels_of(layout, shape[0]), 0
    for planes in layout:
        taps = slice(start, start + planes.n_taps)
        start += planes.n_taps
        if planes.brightens in (None, "ratio") or not needed[taps].any():
            continue
        count, quantizer, own = planes.field.count, planes.quantizer, channels[taps]
        assert quantizer is not None
        by_plane = enumerate(columns[taps].reshape(count, -1))
        values = np.array([quantizer.levels(plane).take(codes) for plane, codes in by_plane])
        values = values.reshape(planes.n_taps, -1)
        if planes.brightens == "over noise":
            values = np.arcsinh(np.sinh(values.clip(-20, 20)) * over_noise[own])
        else:
            values *= gains[own]
        if planes.brightens == "level":
            values += shifts[own]
        out[taps] = quantizer.codes(values.reshape(count, -1)).reshape(planes.n_taps, -1)
    return out


def channels_of(layout: Sequence[Planes], n_channels: int) -> NDArray:
    """Return the channel that each tap is made from, if planes come channel by channel.

    That holds for the built-in planes, but for those of a color's lightness alone.
    """
    return np.concatenate([np.arange(p.n_taps) * n_channels // p.n_taps for p in layout])


def _without_mimics(varied: NDArray, columns: NDArray, codes: NDArray) -> NDArray:
    """Undo each exposure that takes a class, on average, a third of the way to another."""
    present, codes = np.unique(codes, return_inverse=True)
    values = np.nan_to_num(columns.astype(np.float32))
    means = np.stack([values[:, codes == code].mean(axis=1) for code in range(len(present))])
    spread = (values - means[codes].T).std(axis=1) + 1e-6
    ranks = np.arange(len(codes)) % _PERIOD
    for rank, code in product(range(1, 2 * len(_POWERS), 2), range(len(present))):
        if len(rows := np.flatnonzero((ranks == rank) & (codes == code))):
            moved = means[code] + np.nan_to_num(varied[:, rows] - values[:, rows]).mean(axis=1)
            distances = np.linalg.norm((means - moved) / spread, axis=1)
            if (np.delete(distances, code) < 2 * distances[code]).any():
                varied[:, rows] = columns[:, rows]
    return varied
