"""Noise on the context of training rows.

Each fold's classifier has its own level of confidence. The next stage would learn to recognize a
fold by it, and to apply that fold's corrections, which suit no other data.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from vicinal.lattice.planes import Planes

_SHIFT = 0.6  # of the log-odds, as a standard deviation
_STRETCH = 0.3  # of their logarithm
_VARIANTS = 31


def jittered(columns: NDArray, layout: Sequence[Planes], seed: int) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with each row's class maps shifted and stretched."""
    ends = np.cumsum([planes.n_taps for planes in layout])
    maps = [
        (planes, end)
        for planes, end in zip(layout, ends, strict=True)
        if planes.kind == "probability"
    ]
    if not maps:
        return columns
    quantizer = maps[0][0].quantizer
    assert quantizer is not None
    n_maps, rng = len(quantizer.table), np.random.default_rng(seed)
    odds = logit(np.clip(quantizer.levels(0), 1e-3, 1 - 1e-3))
    stretch = np.exp(rng.normal(0, _STRETCH, (_VARIANTS, 1)))
    shift = rng.normal(0, _SHIFT, (n_maps, _VARIANTS, 1))
    tables = quantizer.codes(expit(odds * stretch + shift).astype(np.float32)).reshape(n_maps, -1)
    variant = np.arange(columns.shape[1]) % _VARIANTS * 256
    out = columns.copy()
    for planes, end in maps:
        for tap, column in enumerate(range(end - planes.n_taps, end)):
            out[column] = tables[tap // len(planes.offsets)][variant + columns[column]]
    return out
