"""Data augmentation: training rows are altered to cover what new data may look like.

Mirroring an image moves each tap to the opposite offset and negates odd derivatives. Doing just
that to the gathered columns costs no second pass over any image.

Each fold's classifier has its own level of confidence. The next stage would learn to recognize a
fold by it, and to apply that fold's corrections, which suit no other data.

A few scattered nuclei can be told by their edges as well as by their brightness, and trees take
either. In a crowded well only the brightness is left. These rows teach them to fall back on it.

Where every fold knows every level, trees would else never learn to fall back on other columns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import Exposure, Planes

# The rows take these powers of the largest gain in rotation. The others of a period stay as they
# are, and so decide between classes that differ in nothing but brightness.
_POWERS = (-1, 1, -2 / 3, 2 / 3, -1 / 3, 1 / 3)
_BRIGHTER = 1.5  # 1 would spread the gains evenly, on a logarithmic scale
_EXPOSURE_PERIOD = 29  # a prime, so as not to fall in step with the turns or the jitter
_SHIFT = 0.6  # of the log-odds, as a standard deviation
_STRETCH = 0.3  # of their logarithm
_VARIANTS = 31
# The shares of their surroundings' difference, and of their own grain, that such rows keep.
_LEFT = np.array([(0, 0.2), (0, 1), (0.4, 1)], np.float32)
_CROWDING_PERIOD = 23
_LEAST_WEIGHT = 0.15
_MOST_IMBALANCE = 30
_HARD, _EASY = 0.83, 0.95  # scores of a trial
_SHARE = 0.04
_LEAST_ERROR = 0.25  # a share of a smaller error would be lost in the noise of a trial
_DECISIVE = 0.8  # of the error is left
_FEW_TAPS = 3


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
            rows, gain = out[taps, 2 * rank + 1 :: _EXPOSURE_PERIOD], exposure.gain**power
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
    ranks = np.arange(len(codes)) % _EXPOSURE_PERIOD
    for rank, code in product(range(1, 2 * len(_POWERS), 2), range(len(present))):
        if len(rows := np.flatnonzero((ranks == rank) & (codes == code))):
            moved = means[code] + np.nan_to_num(varied[:, rows] - values[:, rows]).mean(axis=1)
            distances = np.linalg.norm((means - moved) / spread, axis=1)
            if (np.delete(distances, code) < 2 * distances[code]).any():
                varied[:, rows] = columns[:, rows]
    return varied


@dataclass(frozen=True)
class Turn:
    """Axis a of the turned lattice runs along the original's ``axes[a]``, times ``signs[a]``."""

    axes: tuple[int, ...] = (0, 1, 2)
    signs: tuple[int, ...] = (1, 1, 1)


def symmetries(geometries: Sequence[Geometry]) -> dict[str, list[Turn]]:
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
        "left-right mirroring": [Turn(), Turn(signs=(1, 1, -1))],
        "mirroring and rotation": [Turn(*pair) for pair in product(swaps, flips)],
    }


def _sources(planes: Planes, turn: Turn) -> list[tuple[int, int, int, int]] | None:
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


def can_turn(layout: Sequence[Planes], turns: Sequence[Turn]) -> bool:
    return all(_sources(planes, turn) is not None for planes in layout for turn in turns)


def turned(columns: NDArray, layout: Sequence[Planes], turns: Sequence[Turn]) -> NDArray:
    """Return the byte ``columns`` (n_columns, n) with the rows taking the ``turns`` in rotation."""
    if len(turns) == 1:
        return columns
    out = np.empty_like(columns)
    for rank, turn in enumerate(turns):
        rows, start = slice(rank, None, len(turns)), 0
        for planes in layout:
            sources = _sources(planes, turn)
            assert sources is not None
            assert planes.quantizer is not None
            for column, (plane, source, place, sign) in enumerate(sources, start):
                codes = columns[start + source * len(planes.offsets) + place, rows]
                if (plane, 1) != (source, sign):
                    codes = planes.quantizer.recoding(source, sign, plane)[codes]
                out[column, rows] = codes
            start += planes.n_taps
    return out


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

    An even region still has noise, or trees would know these rows by its absence. They borrow it
    from rows of the commonest class.
    """
    rank = np.arange(len(codes)) % (len(_LEFT) if everywhere else _CROWDING_PERIOD)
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


@dataclass(frozen=True)
class Choices:
    """The names of the planes on trial that are ``kept``, and the ``turns`` to train with.

    ``score`` is what they got in their trial. The ``decisive`` ones are few, and won by far.
    Strokes also choose the ``exposure`` that they bear, and find the ``thin`` classes. A forest
    that sees single pixels ``needs_smoothing``, even where that overrules some painted ones.
    """

    kept: tuple[str, ...] = ()
    symmetry: str = ""
    turns: Sequence[Turn] = (Turn(),)
    score: float = 0
    decisive: tuple[str, ...] = ()
    were_tried: bool = False
    exposure: Exposure | None = None
    thin: tuple[int, ...] = ()
    needs_smoothing: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.kept, self.symmetry] if self.symmetry else [*self.kept]

    def decisive_taps(self, layout: Sequence[Planes]) -> list[int]:
        return _taps(layout, self.decisive)

    def training_columns(self, columns: NDArray, layout: Sequence[Planes]) -> NDArray:
        """Turn the rows, and blank the taps that aren't kept, so that no tree splits on them."""
        wanted = [not planes.trial or planes.trial in self.kept for planes in layout]
        if can_turn(layout, self.turns):
            columns = turned(columns, layout, self.turns)
        if all(wanted):
            return columns
        return columns * np.repeat(wanted, [planes.n_taps for planes in layout])[:, None]


def choose(
    layout: Sequence[Planes],
    symmetries: Mapping[str, Sequence[Turn]],
    score: Callable[[Choices], float],
    margins: Mapping[str, float],
) -> Choices:
    """Add one thing at a time, and keep it if it removes its margin's share of the error."""
    best = Choices()
    best_score = score(best)

    def attempt(name: str, candidate: Choices) -> None:
        nonlocal best, best_score
        result = score(candidate)
        if result > best_score + margins.get(name, 0) * max(1 - best_score, _LEAST_ERROR):
            if 1 - result < _DECISIVE * (1 - best_score) and _is_few(layout, name):
                candidate = replace(candidate, decisive=(*candidate.decisive, name))
                result = score(candidate)
            best, best_score = candidate, result

    for name in dict.fromkeys(planes.trial for planes in layout if planes.trial):
        attempt(name, replace(best, kept=(*best.kept, name)))
    for name, turns in symmetries.items():
        if can_turn(layout, turns):
            attempt(name, replace(best, symmetry=name, turns=turns))
    return replace(best, score=best_score, were_tried=True)


def _is_few(layout: Sequence[Planes], name: str) -> bool:
    return 0 < len(_taps(layout, [name])) <= _FEW_TAPS


def _taps(layout: Sequence[Planes], trials: Sequence[str]) -> list[int]:
    wanted = [planes.trial in trials for planes in layout]
    return np.flatnonzero(np.repeat(wanted, [planes.n_taps for planes in layout])).tolist()
