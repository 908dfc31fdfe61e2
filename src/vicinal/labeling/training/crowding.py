"""Training rows as if they lay deep inside a region of their own kind.

A few scattered nuclei can be told by their edges as well as by their brightness, and trees take
either. In a crowded well only the brightness is left. These rows teach them to fall back on it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.planes import Planes

# The shares of their surroundings' difference, and of their own grain, that such rows keep.
_LEFT = np.array([(0, 0.2), (0, 1), (0.4, 1)], np.float32)
_PERIOD = 23
_LEAST_WEIGHT = 0.15
_MOST_IMBALANCE = 30
_HARD, _EASY = 0.83, 0.95  # scores of a trial


def crowding_weights(codes: NDArray, totals: NDArray, score: float) -> NDArray:
    """Return a factor on each row's weight, for rows of these classes and a trial's ``score``.

    On hard data, crowded rows get only the attention that the real ones can spare. On easy data
    each class's count alike, as any may fill a well. They then also win over the rows at another
    exposure, where a dim background looks just like a layer of dark cells.
    """
    ease = np.clip((score - _HARD) / (_EASY - _HARD), 0, 1)
    balance = np.minimum(totals.max() / np.maximum(totals, 1), _MOST_IMBALANCE)
    is_crowded = np.arange(len(codes)) % _PERIOD < len(_LEFT)
    return np.where(is_crowded, _LEAST_WEIGHT ** (1 - ease) * balance[codes] ** ease, 1)


def crowded(
    columns: NDArray, codes: NDArray, layout: Sequence[Planes], everywhere: bool = False
) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with some or all rows' surroundings evened out.

    An even region still has noise, or trees would know these rows by its absence. They borrow it
    from rows of the commonest class.
    """
    rank = np.arange(len(codes)) % (len(_LEFT) if everywhere else _PERIOD)
    rows = np.flatnonzero(rank < len(_LEFT))
    common = np.flatnonzero(codes == np.bincount(codes).argmax())
    pairs = np.stack([rows, np.random.default_rng(0).choice(common, len(rows))])
    left, grain = _LEFT[rank[rows]].T
    out, start = columns.copy(), 0
    finest: dict[str, NDArray] = {}
    for planes in layout:
        taps = slice(start, start + planes.n_taps)
        start += planes.n_taps
        pools = "maps" if planes.kind == "probability" else planes.pools
        if not pools and planes.brightens != "contrast":
            continue
        count, quantizer = planes.field.count, planes.quantizer
        both = columns[taps].take(pairs, axis=1).reshape(count, len(planes.offsets), 2, -1)
        assert quantizer is not None
        both = np.array([quantizer.levels(plane)[each] for plane, each in enumerate(both)])
        values, lent = both[:, :, 0], both[:, :, 1]
        if pools:
            even = lent
            if pools != "contrast":
                nearest = np.abs(planes.offsets).sum(axis=1).argmin()
                at = finest.setdefault(pools, both[:, nearest, None])
                even = at[:, :, 0] + (pools != "maps") * (lent - at[:, :, 1])
            values = even + left * (values - even)
        values = (grain * values if planes.brightens == "contrast" else values).astype(np.float32)
        out[taps, rows] = quantizer.codes(values).reshape(planes.n_taps, -1)
    return out
