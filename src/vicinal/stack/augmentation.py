"""Data augmentation: training rows are altered to cover what new data may look like.

All of it works on the gathered taps (n_columns, n), so it costs no second pass over any image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import Exposure, Planes, with_columns

# The rows take these powers of the largest gain in rotation. The others of a period stay as they
# are, and so decide between classes that differ in nothing but brightness.
_POWERS = (-1, 1, -2 / 3, 2 / 3, -1 / 3, 1 / 3)
_BRIGHTER = 1.5  # 1 would spread the gains evenly, on a logarithmic scale
_EXPOSURE_PERIOD = 29  # a prime, so as not to fall in step with the turns or the jitter

# The jitter of class maps.
_SHIFT = 0.6  # of the log-odds, as a standard deviation
_STRETCH = 0.3  # of their logarithm
_VARIANTS = 31

# The shares of their surroundings' difference, and of their own grain, that crowded rows keep.
_LEFT = np.array([(0, 0.2), (0, 1), (0.4, 1)], np.float32)
_CROWDING_PERIOD = 23
_LEAST_WEIGHT = 0.15
_MOST_IMBALANCE = 30
_HARD, _EASY = 0.83, 0.95  # scores of a trial

_UNSEEN_SHARE = 0.04  # of the rows, for each category


def with_exposure_changes(
    columns: NDArray, codes: NDArray, layout: Sequence[Planes], exposure: Exposure | None
) -> NDArray:
    """Return ``columns`` (n_columns, n), bytes or floats, with some rows at other exposures."""
    if exposure is None:
        return columns
    out = columns.copy()
    for planes, taps in with_columns(layout):
        if planes.brightens not in ("level", "contrast"):
            continue
        count, quantizer = planes.field.count, planes.quantizer
        black = exposure.black[:, None] if planes.brightens == "level" else np.zeros((count, 1))
        plane = np.repeat(np.arange(count), len(planes.offsets))
        levels = np.array([quantizer.levels(each) for each in range(count)] if quantizer else [])
        for rank, power in enumerate(_POWERS):
            rows, gain = out[taps, 2 * rank + 1 :: _EXPOSURE_PERIOD], exposure.gain**power
            if quantizer is None:
                rows[...] = black[plane] + gain * (rows - black[plane])
            else:
                table = quantizer.codes((black + gain * (levels - black)).astype(np.float32))
                rows[...] = table.take(rows + 256 * plane[:, None])
    return _undo_confusing_exposures(out, columns, codes) if exposure.is_cautious else out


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
    out, channels = columns.copy(), channels_of(layout, shape[0])
    for planes, taps in with_columns(layout):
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


def _undo_confusing_exposures(varied: NDArray, columns: NDArray, codes: NDArray) -> NDArray:
    """Undo each exposure that takes a class, on average, a third of the way to another."""
    present, codes = np.unique(codes, return_inverse=True)
    values = np.nan_to_num(columns.astype(np.float32))
    means = np.stack([values[:, codes == code].mean(axis=1) for code in range(len(present))])
    spread = (values - means[codes].T).std(axis=1) + 1e-6
    ranks = np.arange(len(codes)) % _EXPOSURE_PERIOD
    for rank, code in product(range(1, 2 * len(_POWERS), 2), range(len(present))):
        if len(rows := np.flatnonzero((ranks == rank) & (codes == code))):
            moved = means[code] + np.nan_to_num(varied[:, rows] - values[:, rows]).mean(axis=1)
            distances = np.linalg.norm((means - moved) / spread, axis=1)
            if (np.delete(distances, code) < 2 * distances[code]).any():
                varied[:, rows] = columns[:, rows]
    return varied


@dataclass(frozen=True)
class Symmetry:
    """Axis a of the turned lattice runs along the original's ``axes[a]``, times ``signs[a]``."""

    axes: tuple[int, ...] = (0, 1, 2)
    signs: tuple[int, ...] = (1, 1, 1)


def symmetries(geometries: Sequence[Geometry]) -> dict[str, list[Symmetry]]:
    """Return the sets of turns that are worth a try, by name. Only axes spaced alike swap."""
    used, aspects = geometries[0].axes, {geometry.aspect for geometry in geometries}
    swaps = [
        axes
        for axes in permutations(range(3))
        if all(a == b or (a in used and b in used) for a, b in enumerate(axes))
        and all(aspect[a] == aspect[b] for aspect in aspects for a, b in enumerate(axes))
    ]
    flips = list(product(*([1, -1] if axis in used else [1] for axis in range(3))))
    return {
        "left-right mirroring": [Symmetry(), Symmetry(signs=(1, 1, -1))],
        "mirroring and rotation": [Symmetry(*pair) for pair in product(swaps, flips)],
    }


def _sources(planes: Planes, turn: Symmetry) -> list[tuple[int, int, int, int]] | None:
    """For each tap, return its plane, and the original's plane, offset and sign that it equals."""
    if planes.directions is None:
        return None
    offsets = [tuple(offset) for offset in planes.offsets.tolist()]
    moved = np.empty_like(planes.offsets)
    moved[:, turn.axes] = planes.offsets * turn.signs
    if not set(map(tuple, moved.tolist())) <= set(offsets):
        return None
    places = [offsets.index(tuple(offset)) for offset in moved.tolist()]
    sources = []
    for plane in range(planes.field.count):
        first, rank = divmod(plane, len(planes.directions))
        along = planes.directions[rank]
        if along:
            rank = planes.directions.index(tuple(sorted(turn.axes[axis] for axis in along)))
        sign = int(np.prod([turn.signs[axis] for axis in along]))
        sources += [(plane, first * len(planes.directions) + rank, p, sign) for p in places]
    return sources


def can_turn(layout: Sequence[Planes], turns: Sequence[Symmetry]) -> bool:
    return all(_sources(planes, turn) is not None for planes in layout for turn in turns)


def turned(columns: NDArray, layout: Sequence[Planes], turns: Sequence[Symmetry]) -> NDArray:
    """Return the byte ``columns`` (n_columns, n) with the rows taking the ``turns`` in rotation.

    Mirroring an image moves each tap to the opposite offset, and negates odd derivatives.
    """
    if len(turns) == 1:
        return columns
    out = np.empty_like(columns)
    for rank, turn in enumerate(turns):
        rows = slice(rank, None, len(turns))
        for planes, taps in with_columns(layout):
            sources = _sources(planes, turn)
            assert sources is not None
            assert planes.quantizer is not None
            for column, (plane, source, place, sign) in enumerate(sources, taps.start):
                codes = columns[taps.start + source * len(planes.offsets) + place, rows]
                if (plane, 1) != (source, sign):
                    codes = planes.quantizer.recoding(source, sign, plane)[codes]
                out[column, rows] = codes
    return out


def jittered(columns: NDArray, layout: Sequence[Planes], seed: int) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with each row's class maps shifted and stretched.

    Each fold's classifier has its own level of confidence. Without this, the next stage would learn
    to recognize a fold by it, and to apply that fold's corrections, which suit no other data.
    """
    maps = [(planes, taps) for planes, taps in with_columns(layout) if planes.kind == "probability"]
    if not maps:
        return columns
    quantizer = maps[0][0].quantizer
    assert quantizer is not None
    n_maps, rng = len(quantizer.table), np.random.default_rng(seed)
    odds = scipy.special.logit(np.clip(quantizer.levels(0), 1e-3, 1 - 1e-3))
    stretch = np.exp(rng.normal(0, _STRETCH, (_VARIANTS, 1)))
    shift = rng.normal(0, _SHIFT, (n_maps, _VARIANTS, 1))
    varied = scipy.special.expit(odds * stretch + shift)
    tables = quantizer.codes(varied.astype(np.float32)).reshape(n_maps, -1)
    variant = np.arange(columns.shape[1]) % _VARIANTS * 256
    out = columns.copy()
    for planes, taps in maps:
        for tap, column in enumerate(range(taps.start, taps.stop)):
            out[column] = tables[tap // len(planes.offsets)][variant + columns[column]]
    return out


def crowding_weights(codes: NDArray, totals: NDArray, score: float) -> NDArray:
    """Return a factor on each row's weight, for rows of these classes and a trial's ``score``.

    On hard data, crowded rows get only the attention that the real ones can spare. On easy data
    each class's count alike, as any may fill a well. They then also win over the rows at another
    exposure, where a dim background looks just like a layer of dark cells.
    """
    ease = np.clip((score - _HARD) / (_EASY - _HARD), 0, 1)
    balance = np.minimum(totals.max() / np.maximum(totals, 1), _MOST_IMBALANCE)
    is_crowded = np.arange(len(codes)) % _CROWDING_PERIOD < len(_LEFT)
    return np.where(is_crowded, _LEAST_WEIGHT ** (1 - ease) * balance[codes] ** ease, 1)


def crowded(
    columns: NDArray, codes: NDArray, layout: Sequence[Planes], everywhere: bool = False
) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with some or all rows' surroundings evened out.

    A few scattered nuclei can be told by their edges as well as by their brightness, and trees take
    either. In a crowded well only the brightness is left, so these rows teach them to use it.

    An even region still has noise, or trees would know these rows by its absence. They borrow it
    from rows of the commonest class.
    """
    rank = np.arange(len(codes)) % (len(_LEFT) if everywhere else _CROWDING_PERIOD)
    rows = np.flatnonzero(rank < len(_LEFT))
    common = np.flatnonzero(codes == np.bincount(codes).argmax())
    pairs = np.stack([rows, np.random.default_rng(0).choice(common, len(rows))])
    left, grain = _LEFT[rank[rows]].T
    out = columns.copy()
    finest: dict[str, NDArray] = {}
    for planes, taps in with_columns(layout):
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


def with_category_dropout(columns: NDArray, layout: Sequence[Planes], seed: int) -> NDArray:
    """Return byte ``columns`` (n_columns, n), with each category unseen in a few rows.

    Where every fold knows every level, trees would else never learn to fall back on other columns.
    """
    if not any(planes.if_unseen for planes in layout):
        return columns
    out, rng = columns.copy(), np.random.default_rng(seed)
    for planes, taps in with_columns(layout):
        start = taps.start
        for codes in planes.if_unseen:
            out[start : start + len(codes), rng.random(out.shape[1]) < _UNSEEN_SHARE] = codes[
                :, None
            ]
            start += len(codes)
    return out
