"""Training rows as if one of their categories had never been seen.

Where every fold knows every level, trees would else never learn to fall back on other columns.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.planes import Planes

_SHARE = 0.04


def forgetful(columns: NDArray, layout: Sequence[Planes], seed: int) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with each category unseen in a few rows."""
    if not any(planes.if_unseen for planes in layout):
        return columns
    out, rng = columns.copy(), np.random.default_rng(seed)
    ends = np.cumsum([planes.n_taps for planes in layout])
    for planes, end in zip(layout, ends, strict=True):
        start = end - planes.n_taps
        for codes in planes.if_unseen:
            out[start : start + len(codes), rng.random(out.shape[1]) < _SHARE] = codes[:, None]
            start += len(codes)
    return out
