"""Training rows as if their image had been brighter or dimmer, made from the gathered taps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.planes import Exposure, Planes

# The rows take these powers of the largest gain in rotation. The others of a period stay as they
# are, and so decide between classes that differ in nothing but brightness.
_POWERS = (-1, 1, -2 / 3, 2 / 3, -1 / 3, 1 / 3)
_PERIOD = 29  # a prime, so as not to fall in step with the turns or the jitter


def exposed(columns: NDArray, layout: Sequence[Planes], exposure: Exposure | None) -> NDArray:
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
    return out
