"""Tells input that is unlike a model's training data (`Ranges`), or the same (`Fingerprints`).

The training samples are covered by up to 64 boxes, each with a range in every channel. A sample is
familiar if it lies in one of them, give or take a margin. So a new combination of channels shows,
while the classes' shares don't matter: a well may be empty or full.
"""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import compress, product
from math import ceil, log
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.settings import switch

NOTABLE = 0.05  # the least unfamiliar share that gets a warning
_MOSTLY = 0.5
_RUN = 16  # the samples in a row whose variation is judged together
_BOXES = 64  # one for each bit of an integer
_FEWEST_IN_A_BOX = 8
_MOST_LEARNED = 2**15
_MOST_SEARCHED = 256
_MOST_CELLS = 2**22  # that a comparison of samples with boxes may fill
_GAIN_STEP = 1.15
# A run is too faint if its values and its steps are this many times smaller than in training.
_SMALLER, _QUIETER = 10, 8
_CHECKED, _LEARNED = 2**8, 2**11  # runs of rows
_MOST_UNITS = 64
# The fewer people or wells the training had, the farther out the next one may lie.
_MARGIN, _MARGIN_OF_ONE = 0.5, 1.5
_KEPT = 4096
_LEAST_OVERLAP = 0.002
_AROUND = 16  # rows each way that tell a row of a sequence from others of the same values


@dataclass(frozen=True)
class Unfamiliarity:
    """The unfamiliar ``share`` of an input, and its ``cause``, which names the channel.

    One that rests on too little is not ``certain``, and never leads to a refusal.
    """

    share: float
    cause: str = ""
    name: str = ""
    certain: bool = True

    @property
    def is_refused(self) -> bool:
        return self.certain and self.share > _MOSTLY

    def named(self, name: object) -> "Unfamiliarity":
        return replace(self, name=str(name))

    def __str__(self) -> str:
        return f"{self.name} is {self.share:.0%} unlike the training data: {self.cause}."


_gathered: ContextVar[list[Unfamiliarity] | None] = ContextVar("gathered", default=None)
_is_scoring: ContextVar[bool] = ContextVar("is_scoring", default=False)


def refuses(allow_unfamiliar: object) -> bool:
    """Tell whether a model with this setting refuses input that is mostly unfamiliar."""
    return not switch("allow_unfamiliar", allow_unfamiliar) and not _is_scoring.get()


def refuse_if_mostly(finding: Unfamiliarity | None) -> None:
    if finding is not None and finding.is_refused:
        raise InputError(
            f"{finding} Correct that, or add such data to the training set. To label it anyway, "
            "use --allow-unfamiliar, or allow_unfamiliar=True in Python."
        )


def pooled(name: object, parts: Sequence[Unfamiliarity | None]) -> Unfamiliarity | None:
    """Join the findings of equally large parts, such as a file's time points."""
    if not (found := [each for each in parts if each is not None]):
        return None
    worst = max(found, key=lambda each: each.share)
    return replace(worst, share=float(np.mean([each.share for each in found])), name=str(name))


def warn_of(findings: Iterable[Unfamiliarity | None]) -> None:
    """Give one warning for all that are notable, or leave that to the end of the run."""
    notable = [each for each in findings if each is not None and each.share >= NOTABLE]
    if (gathered := _gathered.get()) is not None:
        gathered += notable
    elif notable:
        worst, others = max(notable, key=lambda each: each.share), len(notable) - 1
        verb = "is" if others == 1 else "are"
        more = f" {others:,} more {verb} unfamiliar too." if others else ""
        warnings.warn(f"{worst}{more} Check the labels there.", UserWarning, stacklevel=2)


def refuse_or_warn(findings: Sequence[Unfamiliarity | None], refusing: bool) -> None:
    """Refuse the first input that is mostly unfamiliar, or else warn of them all."""
    for each in findings if refusing else ():
        refuse_if_mostly(each)
    warn_of(findings)


@contextmanager
def one_warning(
    *, scoring: bool = False, silent: bool = False, renamed: Mapping[str, object] | None = None
) -> Iterator[None]:
    """Hold the warnings back until the end of a run. Inputs may be ``renamed``, such as to files.

    While ``scoring``, nothing is refused, since the score shows what the input does to the labels.
    """
    gathered: list[Unfamiliarity] = []
    tokens = _gathered.set(gathered), _is_scoring.set(scoring or _is_scoring.get())
    try:
        yield
    finally:
        _gathered.reset(tokens[0])
        _is_scoring.reset(tokens[1])
    if not silent:
        warn_of(each.named((renamed or {}).get(each.name, each.name)) for each in gathered)


class SampledValues(NamedTuple):
    """Some ``values`` (n_channels, n) of an input, and the ``steps`` to their neighbors."""

    values: NDArray
    steps: NDArray


class ToleratedChanges(NamedTuple):
    """A model bears a ``gain`` of all channels, a further gain of each, and higher ``offsets``."""

    gain: float = 1
    channel_gain: float = 1
    offsets: NDArray | float = 0


@saved_as("training ranges")
@dataclass(frozen=True, eq=False)
class Ranges:
    """The ``boxes`` (2, n_boxes, n_channels) as their low and high ends, and with their margins.

    Each channel has a ``spread``, and the typical step between neighbors where it is ``quietest``.
    """

    boxes: NDArray
    widened: NDArray
    spread: NDArray
    quietest: NDArray

    def __post_init__(self) -> None:
        ends, count, channels = self.boxes.shape
        if not (
            ends == 2
            and 1 <= count <= _BOXES
            and self.widened.shape == self.boxes.shape
            and self.spread.shape == self.quietest.shape == (channels,)
            and (self.spread > 0).all()
        ):
            raise ValueError("its training ranges are inconsistent")

    @classmethod
    def learn(
        cls, units: Sequence[SampledValues], share: float, proportional: bool = False
    ) -> Self | None:
        """Learn from a sample of each image or sequence. Return None if they have no numbers.

        A box's margin is this ``share`` of the channel's spread. For values that are
        ``proportional`` to the light, it is smaller toward 0.
        """
        values = np.hstack([each.values for each in units])
        owners = np.repeat(np.arange(len(units)), [each.values.shape[1] for each in units])
        if np.isnan(values).all():
            return None
        quietest = _quietest(np.hstack([each.steps for each in units]))
        some = np.random.default_rng(0).permutation(len(owners))[:_MOST_LEARNED]
        values, owners = values[:, some], owners[some]
        values[np.isnan(values).all(axis=1)] = 0
        low, least, most, high = np.nanquantile(values, [0, 0.005, 0.995, 1], axis=1)
        # A channel that is mostly one value has all of its spread in the rest.
        spread = np.where(most - least > (high - low) / 100, most - least, high - low)
        is_constant, spread = spread == 0, np.where(spread > 0, spread, 1)
        boxes = _boxes(values, spread)
        margin = np.broadcast_to(share * spread, boxes.shape)
        if proportional:
            margin = np.minimum(margin, np.abs(boxes) / 8 + (high - low) / 25)
        margin = margin + _between_units(values, owners)
        # No model learns anything from a constant.
        margin = np.where(is_constant, np.inf, margin)
        return cls(boxes, boxes + margin * [[[-1]], [[1]]], spread, quietest)

    def finding(
        self,
        sample: SampledValues,
        names: Sequence[str],
        changes: ToleratedChanges | None = None,
        shown: Callable[[int, float], float] = lambda channel, value: value,
    ) -> Unfamiliarity:
        """Measure how unfamiliar a sample is, once the best of the ``changes`` has been undone.

        The cause calls the channels by their ``names``, and ``shown`` converts the values in it.
        """
        has_data = ~np.isnan(sample.values).all(axis=0)
        if not (count := int(has_data.sum())):
            return Unfamiliarity(0)
        changes, undone = changes or ToleratedChanges(), sample.values
        outside = self._wide.outside(undone)
        # An exposure moves the background too, so the change must suit the boxes themselves. By
        # the margins alone, it could also explain away a part that is truly new.
        for is_tight, least in (True, NOTABLE / 5), (False, _MOSTLY):
            if outside.sum() > least * count and (changes.gain > 1 or np.any(changes.offsets)):
                index = self._tight if is_tight else self._wide
                other = _undone(sample.values, has_data, changes, index)
                if (left := self._wide.outside(other)).sum() < outside.sum():
                    undone, outside = other, left
        faint = self._faint(sample, changes.gain * changes.channel_gain)
        share = float(((outside | faint.any(axis=0)) & has_data).sum() / count)
        if share < NOTABLE:
            return Unfamiliarity(share)
        if is_faint := faint.any(axis=0).sum() >= outside.sum() / 2:
            channel = int(faint.sum(axis=1).argmax())
            where = faint[channel]
        else:
            channel, where = self._blamed(undone, outside)
        low, high = self.boxes[0, :, channel].min(), self.boxes[1, :, channel].max()
        own = np.nanquantile(sample.values[channel, where], [0.05, 0.95], method="nearest")
        here, usual = (_span(*(shown(channel, end) for end in ends)) for ends in (own, (low, high)))
        if is_faint:
            cause = f"hardly varies, with values of {here} where training had {usual}"
            cause += ", as if in other units"
        elif low <= np.median(undone[channel, where]) <= high:
            together = " together with the others' values" if len(names) > 1 else ""
            cause = f"has values of {here}, which training never had{together}"
        else:
            cause = f"has values of {here} where training had {usual}"
        return Unfamiliarity(share, f"{names[channel]} {cause}", certain=count >= _RUN)

    @cached_property
    def _wide(self) -> "_Index":
        return _Index(self.widened)

    @cached_property
    def _tight(self) -> "_Index":
        return _Index(np.where(np.isinf(self.widened), self.widened, self.boxes))

    @cached_property
    def _largest(self) -> NDArray:
        return np.abs(self.boxes).max(axis=(0, 1))

    def _faint(self, sample: SampledValues, gain: float) -> NDArray:
        """Find values (n_channels, n) in too large a unit, which lie near 0 and may be in range."""
        faint, limit = np.zeros(sample.values.shape, bool), self.quietest / (_QUIETER * gain)
        is_small = (sample.steps > 0) & (sample.steps < limit[:, None])
        if not is_small.any() or not (runs := sample.values.shape[1] // _RUN):
            return faint
        is_quiet = _typical_steps(sample.steps) < limit[:, None]
        is_large = np.abs(_in_runs(sample.values)) * _SMALLER > self._largest[:, None, None]
        of_runs = is_quiet & ~is_large.any(axis=2)
        return of_runs[:, np.minimum(np.arange(sample.values.shape[1]) // _RUN, runs - 1)]

    def _blamed(self, values: NDArray, outside: NDArray) -> tuple[int, NDArray]:
        """Return the channel that most often lies farthest from the nearest box, and where."""
        places = _thinned(outside, min(_MOST_SEARCHED, _MOST_CELLS // self.boxes.size + 1))
        points = values[:, places].T[:, None]
        beyond = np.fmax(np.fmax(self.widened[0] - points, points - self.widened[1]), 0)
        beyond /= self.spread
        # A channel that is off whatever the others are is the surer culprit.
        alone = beyond.min(axis=1)
        nearest = beyond[np.arange(len(places)), beyond.sum(axis=2).argmin(axis=1)]
        farthest = np.where(alone.any(axis=1), alone.argmax(axis=1), nearest.argmax(axis=1))
        channel = int(np.bincount(farthest).argmax())
        return channel, places[farthest == channel]


def check_channels(ranges: object, count: int) -> None:
    """Check what a model file holds in the place of its ranges."""
    if ranges is not None and not (isinstance(ranges, Ranges) and len(ranges.spread) == count):
        raise ValueError("its training ranges are inconsistent")


class _Index:
    """Looks up the boxes whose range in a channel holds a value, as the bits of an integer."""

    def __init__(self, boxes: NDArray) -> None:
        bits = np.uint64(1) << np.arange(boxes.shape[1], dtype=np.uint64)
        self.edges, self.bits = [], []
        for low, high in boxes.transpose(2, 0, 1):
            edges = np.unique([-np.inf, *low, *np.nextafter(high, np.inf)])
            holds = (low <= edges[:, None]) & (edges[:, None] <= high)
            # A missing value sorts last, and suits every box.
            self.edges.append(np.append(edges[1:], np.nan))
            self.bits.append(np.append((holds * bits).sum(axis=1), bits.sum()))

    def holding(self, channel: int, values: NDArray) -> NDArray:
        return self.bits[channel][self.edges[channel].searchsorted(values, "right")]

    def outside(self, values: NDArray) -> NDArray:
        return np.bitwise_and.reduce([self.holding(*each) for each in enumerate(values)]) == 0


def _undone(
    values: NDArray, has_data: NDArray, changes: ToleratedChanges, index: _Index
) -> NDArray:
    """Undo the borne change that brings most samples into a box; of equals, the smallest."""
    count = len(values)
    some = values[:, _thinned(has_data, max(min(_MOST_SEARCHED, 2**12 // count), _RUN))]
    shares = np.linspace(0, 1, 9) if np.any(changes.offsets) else [0]
    own_gains, lifts = np.array(list(product(_gains(changes.channel_gain), shares))).T
    offsets = np.broadcast_to(changes.offsets, count)[:, None] * lifts
    best, most = values, -1
    for gain in _gains(changes.gain):
        tried = (some[:, None] - offsets[..., None]) / (gain * own_gains[:, None])
        bits = np.array([index.holding(*each) for each in enumerate(tried)])
        # Channels are settled in turn, while those after them may still take any of their changes.
        later = np.bitwise_and.accumulate(np.bitwise_or.reduce(bits, axis=1)[::-1])[::-1]
        if np.count_nonzero(later[0]) <= most:
            continue
        held, chosen = later[0], []
        for options in bits:
            chosen.append(int(np.count_nonzero(options & held, axis=1).argmax()))
            held = held & options[chosen[-1]]
        if (inside := int(np.count_nonzero(held))) > most:
            lifted, gains = offsets[range(count), chosen], gain * own_gains[chosen]
            best, most = (values - lifted[:, None]) / gains[:, None], inside
    return best


def _gains(most: float) -> NDArray:
    """Return factors from 1 / ``most`` to ``most``, the nearest to 1 first."""
    steps = ceil(log(max(most, 1)) / log(_GAIN_STEP))
    return most ** (np.array(sorted(range(-steps, steps + 1), key=abs)) / max(steps, 1))


def _thinned(flags: NDArray, most: int) -> NDArray:
    places = np.flatnonzero(flags)
    return places[np.linspace(0, len(places) - 1, min(most, len(places))).astype(int)]


def _boxes(values: NDArray, spread: NDArray) -> NDArray:
    """Halve the widest box again and again, so that rare values get boxes of their own."""

    def box_of(part: NDArray) -> NDArray:
        return np.array([np.fmin.reduce(part, axis=1), np.fmax.reduce(part, axis=1)])

    parts, boxes, finished = [np.ascontiguousarray(values)], [box_of(values)], list[NDArray]()
    whole = boxes[0]
    while parts and len(parts) + len(finished) < _BOXES:
        widths = np.nan_to_num(np.diff(boxes, axis=1)[:, 0] / spread)
        widest, channel = np.unravel_index(widths.argmax(), widths.shape)
        part, box = parts.pop(widest), boxes.pop(widest)
        if part.shape[1] < 2 * _FEWEST_IN_A_BOX or not widths.any():
            finished.append(box)
            continue
        below = np.count_nonzero(part[channel] <= box[:, channel].mean())
        below = min(max(below, _FEWEST_IN_A_BOX), part.shape[1] - _FEWEST_IN_A_BOX)
        for half in np.split(part[channel].argpartition(below), [below]):
            parts.append(part.take(half, axis=1))
            boxes.append(box_of(parts[-1]))
    found = np.stack(finished + boxes, axis=1)
    return np.where(np.isnan(found), whole[:, None], found)


def _between_units(values: NDArray, owners: NDArray) -> NDArray:
    """Return how far the most unusual image or sequence lies outside the range of the others.

    The next one may lie as far out again.
    """
    order = owners.argsort(kind="stable")
    parts = np.split(values[:, order], np.flatnonzero(np.diff(owners[order])) + 1, axis=1)
    if len(parts) < 2:
        return np.zeros(len(values))
    ordered = [np.sort(part, axis=1) for part in parts]
    known = [(~np.isnan(part)).sum(axis=1, keepdims=True) for part in parts]
    low, middle, high = np.array(
        [
            np.take_along_axis(part, (np.maximum(n - 1, 0) * [0, 0.5, 1]).astype(int), 1)
            for part, n in zip(ordered, known, strict=True)
        ]
    ).transpose(2, 0, 1)
    next_lowest, next_highest = np.sort(low, axis=0)[1], -np.sort(-high, axis=0)[1]
    return np.fmax(np.fmax.reduce(np.fmax(next_lowest - middle, middle - next_highest)), 0)


def _in_runs(values: NDArray) -> NDArray:
    runs = values.shape[1] // _RUN
    return values[:, : runs * _RUN].reshape(len(values), runs, _RUN)


def _typical_steps(steps: NDArray) -> NDArray:
    """Return each run's median step (n_channels, n_runs), or infinity if it is mostly flat."""
    moving = np.sort(_in_runs(np.where(steps > 0, steps, np.inf)), axis=2)
    counts = np.isfinite(moving).sum(axis=2, keepdims=True)
    return np.where(counts >= _RUN // 4, np.take_along_axis(moving, counts // 2, 2), np.inf)[..., 0]


def _quietest(steps: NDArray) -> NDArray:
    known = [each[np.isfinite(each)] for each in _typical_steps(steps)]
    return np.array([np.quantile(each, 0.01) if len(each) else 0 for each in known])


def _span(low: float, high: float) -> str:
    ends = (format(float(f"{each:.4g}"), "g") for each in (low, high))
    return " to ".join(dict.fromkeys(ends))


def table_ranges(
    values: NDArray, lengths: Sequence[int], by_step: NDArray | bool = False
) -> Ranges | None:
    """Learn from the rows (n_columns, n) of sequences of these ``lengths``.

    Columns that go ``by_step`` are judged by how far they move, wherever they are.
    """
    # Many short sequences are taken together.
    stops = np.cumsum(lengths)[:-1]
    units = np.split(values, stops[:: len(stops) // _MOST_UNITS + 1], axis=1)
    samples = [_sample(each, _LEARNED // len(units), by_step) for each in units]
    return Ranges.learn(samples, _MARGIN + _MARGIN_OF_ONE / len(units))


def table_unfamiliarity(
    ranges: Ranges | None,
    values: NDArray,
    columns: Sequence[Hashable],
    is_checked: NDArray,
    order: NDArray | None = None,
    by_step: NDArray | bool = False,
) -> Unfamiliarity | None:
    """Measure the rows (n_columns, n), or those in ``order``, by the columns that are checked."""
    if ranges is None:
        return None
    pairs = compress(zip(columns, is_checked & by_step, strict=True), is_checked)
    names = [f"{'the movement in ' if moves else ''}column {name!r}" for name, moves in pairs]
    sample = SampledValues(
        *(each[is_checked] for each in _sample(values, _CHECKED, by_step, order))
    )
    return ranges.finding(sample, names).named("The table")


def _sample(
    values: NDArray, runs: int, by_step: NDArray | bool, order: NDArray | None = None
) -> SampledValues:
    """Take evenly spread runs of rows."""
    n = values.shape[1] if order is None else len(order)
    places = np.arange(min(n, runs * _RUN))
    if n > len(places):
        places = (np.linspace(0, n - _RUN, runs).astype(int)[:, None] + np.arange(_RUN)).ravel()
    rows = np.stack([places, np.minimum(places + 1, n - 1)])
    own, following = values[:, rows if order is None else order[rows]].astype(float).swapaxes(0, 1)
    steps = np.abs(following - own)
    return SampledValues(np.where(np.reshape(by_step, (-1, 1)), steps, own), steps)


@saved_as("fingerprints")
@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The training samples' ``hashes`` up to a ``limit``, which makes them a random choice.

    The share ``repeated`` of them belongs to several samples, so new data matches by chance too.
    """

    hashes: NDArray
    limit: int
    repeated: float

    def __post_init__(self) -> None:
        if not (
            (self.hashes.ndim, self.hashes.dtype) == (1, np.uint64)
            and 0 <= self.limit < 2**64
            and 0 <= self.repeated <= 1
        ):
            raise ValueError("its fingerprints are inconsistent")

    @classmethod
    def learn(cls, parts: Iterable[NDArray]) -> Self:
        kept, limit = np.empty(0, np.uint64), 2**64 - 1
        for hashes in parts:
            kept = np.append(kept, hashes[hashes <= np.uint64(limit)])
            if len(kept) > _KEPT:
                limit = int(np.partition(kept, _KEPT - 1)[_KEPT - 1])
                kept = kept[kept <= np.uint64(limit)]
        distinct, counts = np.unique(kept, return_counts=True)
        return cls(distinct, limit, float((counts > 1).sum() / max(len(counts), 1)))

    def overlap(self, parts: Iterable[NDArray]) -> float:
        """Estimate the share of the samples with these hashes that the model learned from."""
        limit = np.uint64(self.limit)
        chosen = np.unique(np.concatenate([hashes[hashes <= limit] for hashes in parts]))
        share = float(np.isin(chosen, self.hashes).sum() / max(len(chosen), 1))
        by_chance = min(2 * self.repeated, (1 + self.repeated) / 2)
        return share if share > max(by_chance, _LEAST_OVERLAP) else 0


def of_places(content: NDArray, places: NDArray) -> NDArray:
    """Hash numbered ``places`` in the image that has this ``content``."""
    digest = blake2b(_bits(content).tobytes(), digest_size=8).digest()
    return _mixed(places.astype(np.uint64) + np.frombuffer(digest, "<u8"))


def of_rows(values: NDArray) -> NDArray:
    """Hash each row of a table (n_columns, n)."""
    hashes = np.zeros(values.shape[1], np.uint64)
    for column in values:
        hashes = _mixed(hashes + _bits(column))
    return hashes


def of_sequences(values: NDArray, lengths: NDArray) -> NDArray:
    """Hash each row (n_columns, n) of sequences of these ``lengths``, with the rows around it."""
    own, rows, stops = of_rows(values), np.arange(values.shape[1]), np.cumsum(lengths)
    sums = np.append(np.uint64(0), np.cumsum(own))
    first = np.maximum(rows - _AROUND, np.repeat(stops - lengths, lengths))
    stop = np.minimum(rows + _AROUND + 1, np.repeat(stops, lengths))
    return _mixed(_mixed(sums[stop] - sums[first]) + own)


def _bits(values: NDArray) -> NDArray:
    """Return float32's bits, with one pattern for all NaNs and one for both zeros."""
    return np.where(np.isnan(values), np.inf, values + 0.0).astype("<f4").view("<u4")


def _mixed(numbers: NDArray) -> NDArray:
    """Scramble 64-bit numbers, as SplitMix64 does."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))
