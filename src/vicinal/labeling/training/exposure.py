"""Training rows as if their image had been brighter or dimmer, made from the gathered taps."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.planes import Exposure, Planes

# The rows take these powers of the largest gain in rotation. The others of a period stay as they
# are, and so decide between classes that differ in nothing but brightness.
_POWERS = (-1, 1, -2 / 3, 2 / 3, -1 / 3, 1 / 3)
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
        if planes.brightens is None:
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
