"""Where the training values lie, and how much of a new input lies elsewhere.

The training samples are covered by up to 64 boxes, each with a range in every channel. A sample is
familiar if it lies in one of them, give or take a margin. So a new combination of channels shows,
while the classes' shares don't matter: a well may be empty or full.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil, log
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.familiarity.findings import MOSTLY, NOTABLE, Finding

RUN = 16  # the samples in a row whose variation is judged together
_BOXES = 64  # one for each bit of an integer
_FEWEST_IN_A_BOX = 8
_MOST_LEARNED = 2**15
_MOST_SEARCHED = 256
_MOST_CELLS = 2**22  # that a comparison of samples with boxes may fill
_GAIN_STEP = 1.15
# A run is too faint if its values and its steps are this many times smaller than in training.
_SMALLER, _QUIETER = 10, 8


class Sample(NamedTuple):
    """Some ``values`` (n_channels, n) of an input, and the ``steps`` to their neighbors."""

    values: NDArray
    steps: NDArray


class Changes(NamedTuple):
    """What a model bears: a ``gain`` of all channels, one more of each, and higher ``offsets``."""

    gain: float = 1
    channel_gain: float = 1
    offsets: NDArray | float = 0


class Margins(NamedTuple):
    """A box grows by this share of the channel's ``spread``.

    For values that are ``proportional`` to the light, it grows less toward 0.
    """

    spread: float
    proportional: bool = False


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
    def learn(cls, units: Sequence[Sample], margins: Margins) -> Self | None:
        """Learn from a sample of each image or sequence. Return None if they have no numbers."""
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
        margin = np.broadcast_to(margins.spread * spread, boxes.shape)
        if margins.proportional:
            margin = np.minimum(margin, np.abs(boxes) / 8 + (high - low) / 25)
        margin = margin + _between_units(values, owners)
        # No model learns anything from a constant.
        margin = np.where(is_constant, np.inf, margin)
        return cls(boxes, boxes + margin * [[[-1]], [[1]]], spread, quietest)

    def finding(
        self,
        sample: Sample,
        names: Sequence[str],
        changes: Changes | None = None,
        shown: Callable[[int, float], float] = lambda channel, value: value,
    ) -> Finding:
        """Measure a sample, after those of the ``changes`` that suit it best.

        The cause has the channel by its ``names``, and its values as they are to be ``shown``.
        """
        has_data = ~np.isnan(sample.values).all(axis=0)
        if not (count := int(has_data.sum())):
            return Finding(0)
        changes, undone = changes or Changes(), sample.values
        outside = self._wide.outside(undone)
        # An exposure moves the background too, so the change must suit the boxes themselves. By
        # the margins alone, it could also explain away a part that is truly new.
        for index, least in (("_tight", NOTABLE / 5), ("_wide", MOSTLY)):
            if outside.sum() > least * count and (changes.gain > 1 or np.any(changes.offsets)):
                other = _undone(sample.values, has_data, changes, getattr(self, index))
                if (left := self._wide.outside(other)).sum() < outside.sum():
                    undone, outside = other, left
        faint = self._faint(sample, changes.gain * changes.channel_gain)
        share = float(((outside | faint.any(axis=0)) & has_data).sum() / count)
        if share < NOTABLE:
            return Finding(share)
        if faint.any(axis=0).sum() >= outside.sum() / 2:
            channel = int(faint.sum(axis=1).argmax())
            where, kind = faint[channel], "faint"
        else:
            channel, where = self._blamed(undone, outside)
            low, high = self._ends(channel)
            kind = "new" if low <= np.median(undone[channel, where]) <= high else "far"
        ends = self._ends(channel)
        own = np.nanquantile(sample.values[channel, where], [0.05, 0.95], method="nearest")
        here, usual = (_span(*(shown(channel, end) for end in each)) for each in (own, ends))
        cause = {
            "faint": f"hardly varies, with values of {here} where training had {usual}, "
            "as if in other units",
            "far": f"has values of {here} where training had {usual}",
            "new": f"has values of {here}, which training never had"
            + " together with the others' values" * (len(names) > 1),
        }[kind]
        return Finding(share, f"{names[channel]} {cause}", certain=count >= RUN)

    def _ends(self, channel: int) -> tuple[float, float]:
        return self.boxes[0, :, channel].min(), self.boxes[1, :, channel].max()

    @cached_property
    def _wide(self) -> "_Index":
        return _Index(self.widened)

    @cached_property
    def _tight(self) -> "_Index":
        return _Index(np.where(np.isinf(self.widened), self.widened, self.boxes))

    @cached_property
    def _largest(self) -> NDArray:
        return np.abs(self.boxes).max(axis=(0, 1))

    def _faint(self, sample: Sample, gain: float) -> NDArray:
        """Find values (n_channels, n) in too large a unit, which lie near 0 and may be in range."""
        faint, limit = np.zeros(sample.values.shape, bool), self.quietest / (_QUIETER * gain)
        is_small = (sample.steps > 0) & (sample.steps < limit[:, None])
        if not is_small.any() or not (runs := sample.values.shape[1] // RUN):
            return faint
        is_quiet = _typical_steps(sample.steps) < limit[:, None]
        is_large = np.abs(_in_runs(sample.values)) * _SMALLER > self._largest[:, None, None]
        of_runs = is_quiet & ~is_large.any(axis=2)
        return of_runs[:, np.minimum(np.arange(sample.values.shape[1]) // RUN, runs - 1)]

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


def _undone(values: NDArray, has_data: NDArray, changes: Changes, index: _Index) -> NDArray:
    """Undo the borne change that brings most samples into a box; of equals, the smallest."""
    count = len(values)
    some = values[:, _thinned(has_data, max(min(_MOST_SEARCHED, 2**12 // count), RUN))]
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
    runs = values.shape[1] // RUN
    return values[:, : runs * RUN].reshape(len(values), runs, RUN)


def _typical_steps(steps: NDArray) -> NDArray:
    """Return each run's median step (n_channels, n_runs), or infinity if it is mostly flat."""
    moving = np.sort(_in_runs(np.where(steps > 0, steps, np.inf)), axis=2)
    counts = np.isfinite(moving).sum(axis=2, keepdims=True)
    return np.where(counts >= RUN // 4, np.take_along_axis(moving, counts // 2, 2), np.inf)[..., 0]


def _quietest(steps: NDArray) -> NDArray:
    known = [each[np.isfinite(each)] for each in _typical_steps(steps)]
    return np.array([np.quantile(each, 0.01) if len(each) else 0 for each in known])


def _span(low: float, high: float) -> str:
    ends = (format(float(f"{each:.4g}"), "g") for each in (low, high))
    return " to ".join(dict.fromkeys(ends))
