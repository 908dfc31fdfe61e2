"""Follows measured objects through time, by their places, sizes and overlaps.

This is the two-step assignment of Jaqaman et al. (2008), which laptrack solves. The first step
links each time point to the next. The second gives each object that is left without a past to a
mother, or to a track that ended shortly before.

A link's gain is the log of how much likelier it is than an end and a new start, so no link needs a
cutoff. The steps, changes of size and rates in those odds are learned from the film: it is linked
with a first guess, they are estimated from those links, and it is linked again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import gamma, lgamma, log, pi
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from skimage.measure import label

from vicinal.errors import InputError, import_extra
from vicinal.lattice.geometry import three_axes
from vicinal.measuring.objects import measure
from vicinal.measuring.overlaps import Runs
from vicinal.progress import report

_ROUNDS, _SETTLED = 6, 0.004  # It ends early once no more than this share of the links changes.
_PRICINGS = 16
_CANDIDATES = 6  # the nearest objects of a later time point
_NEIGHBORS = 8  # whose steps tell how the tissue flows
_VOTERS, _CLEAR_DRIFT = 200, 0.8  # A drift must leave only this share of the usual distance.
_RIVAL_STEPS = 24
_LONGEST_GAP = 2  # time points in which an object is missing
_TAILS = 4  # the degrees of freedom of Student's t, since a few cells jump or shrink at once
_PRIOR = 10  # a first guess counts as this many examples
_FINEST_STEP, _FINEST_CHANGE = 0.03, 0.03  # in diameters, and in the log of the size
_OVERLAP_WEIGHT, _ENOUGH_OVERLAP = 8, 0.6  # The latter is a share of the usual overlap.
_BATCH = 48  # links that laptrack gets at once. It asks for the cost of every pair.
_NONE = -1


def import_tracker() -> ModuleType:
    return import_extra("laptrack", "tracking", "Tracking")


def track(labels: Any, tables: Sequence[pd.DataFrame] | None = None) -> pd.DataFrame:
    """Follow numbered objects through time, divisions and gaps of up to two time points.

    It needs the extra "tracking", and no settings.

    Parameters
    ----------
    labels : array of shape (n_times, [z,] y, x), or a list of its time points
        A number for each object and 0 for the background. Each time point has its own numbers.
    tables : list of pandas.DataFrame, optional
        Each time point's objects, from `vicinal.measure` or `vicinal.ObjectLabeler.measure`.
        By default, the ``labels`` are measured in pixels.

    Returns
    -------
    pandas.DataFrame
        The rows of all time points, with the columns ``time``, ``track`` and ``parent``. Tracks
        are numbered from 1. A division ends one and starts two, whose parent is the mother's
        track. Other tracks have the parent 0.

    Examples
    --------
    >>> labels = np.zeros((2, 9, 40), int)
    >>> labels[0, 2:7, 2:7], labels[0, 2:7, 30:35] = 1, 2
    >>> labels[1, 2:7, 3:8], labels[1, 2:7, 29:34] = 2, 1
    >>> track(labels)["track"].tolist()
    [1, 2, 2, 1]
    """
    import_tracker()
    if not len(labels) or (tables is not None and len(tables) != len(labels)):
        raise InputError("Give the labels of each time point, and as many tables if any.")
    frames = []
    for time, frame in enumerate(labels):
        if np.ndim(frame := np.asarray(frame)) not in (2, 3):
            raise InputError("labels must be images or volumes, with a first axis of time.")
        if len(pd.unique(frame[frame != 0])) == 1 and label(frame).max() > 2:
            raise InputError(
                f"Time point {time} has one value for many objects. Number them first, as "
                "skimage.measure.label does."
            )
        table = measure(frame, n_jobs=1) if tables is None else tables[time]
        table = table.assign(time=time)[["time", *table.columns.drop("time", errors="ignore")]]
        numbers = frame.reshape(three_axes(frame.shape))
        runs = Runs.of(numbers.__getitem__, numbers.shape, table["object"].to_numpy())
        frames.append(Frame(time, table, runs))
    return with_tracks([frames])


class Frame(NamedTuple):
    """A time point's ``table`` of objects, and the ``runs`` that they cover."""

    time: int
    table: pd.DataFrame
    runs: Runs


def with_tracks(films: Sequence[Sequence[Frame]], by_class: bool = False) -> pd.DataFrame:
    """Return all rows of the films. Tracks keep to one class if they go ``by_class``."""
    tables, n_tracks = [], 0
    for frames in films:
        frames = sorted(frames, key=lambda frame: frame.time)
        table = pd.concat([frame.table for frame in frames], ignore_index=True)
        overlaps, (tracks, parents) = _overlaps(frames), np.zeros((2, len(table)), int)
        groups = table["class"].to_numpy() if by_class else np.zeros(len(table))
        for rows in table.groupby(groups).indices.values():
            own, its_parents = _numbered(_linked(_Film(table.iloc[rows], overlaps[rows][:, rows])))
            tracks[rows] = own + n_tracks
            parents[rows] = np.where(its_parents > 0, its_parents + n_tracks, 0)
            n_tracks += own.max()
        table.insert(at := list(table).index("object") + 1, "parent", parents)
        table.insert(at, "track", tracks)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _overlaps(frames: Sequence[Frame]) -> csr_array:
    """Return, for each two rows, the share of the second that lies on the first, a time before."""
    firsts = np.cumsum([0, *(len(frame.table) for frame in frames)])
    parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for index, (earlier, later) in enumerate(pairwise(frames)):
        before, own, shares = later.runs.shares_on(earlier.runs)
        parts.append((before + firsts[index], own + firsts[index + 1], shares))
    before, own, shares = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((shares, (before, own)), (firsts[-1], firsts[-1]))


class _Film:
    """Objects in the order of time: their ``places`` in typical diameters, and log ``sizes``."""

    def __init__(self, table: pd.DataFrame, overlaps: csr_array) -> None:
        self._overlaps = overlaps
        axes = [axis for axis in "zyx" if axis in table and table[axis].notna().all()]
        self.times, places = table["time"].to_numpy(int), table[axes].to_numpy(float)
        self.ndim = len(axes)
        found, firsts, counts = np.unique(self.times, return_index=True, return_counts=True)
        self.frames = dict(zip(found.tolist(), map(slice, firsts, firsts + counts), strict=True))
        self.has_sizes = "diameter" in table and bool((table["diameter"] > 0).all())
        if self.has_sizes:
            diameters = table["diameter"].to_numpy(float)
        else:
            apart = [KDTree(places[f]).query(places[f], [2])[0] for f in self.frames.values()]
            usual = np.median(np.concatenate(apart)) / 2
            diameters = np.full(len(places), usual if 0 < usual < np.inf else 1)
        self.places = places / np.median(diameters)
        self.sizes = self.ndim * np.log(diameters / np.median(diameters))
        self.trees = {time: KDTree(self.places[rows]) for time, rows in self.frames.items()}
        self.density = len(places) / len(self.frames) / np.prod(np.ptp(self.places, axis=0) + 3)

    def __len__(self) -> int:
        return len(self.times)

    def overlap(self, sources: NDArray, targets: NDArray) -> NDArray:
        return self._overlaps[sources, targets] if len(sources) else np.zeros(0)

    def nearest(self, rows: NDArray, expected: NDArray, later: int) -> NDArray:
        """Return the `_CANDIDATES` (n, k) near ``expected`` places, so many time points later."""
        found = np.full((len(rows), _CANDIDATES), _NONE)
        for time, own in pd.Series(rows).groupby(self.times[rows] + later).indices.items():
            if time in self.trees:
                distances, near = self.trees[time].query(expected[own], _CANDIDATES)
                found[own] = np.where(np.isinf(distances), _NONE, near + self.frames[time].start)
        return found


@dataclass(frozen=True)
class _Spread:
    """Student's t around a ``center``, in any number of dimensions."""

    center: float
    scale: float

    def log_density(self, values: NDArray, pace: NDArray | float = 1) -> NDArray:
        """``values`` are (n,) or (n, ndim), and spread ``pace`` times as widely."""
        ndim, scale = 1 if values.ndim == 1 else values.shape[1], self.scale * pace
        squares = np.square(values - self.center).reshape(-1, ndim).sum(axis=1) / scale**2
        peak = lgamma((_TAILS + ndim) / 2) - lgamma(_TAILS / 2) - ndim / 2 * log(_TAILS * pi)
        return peak - ndim * np.log(scale) - (_TAILS + ndim) / 2 * np.log1p(squares / _TAILS)

    def learned(self, values: NDArray, least: float, is_centered: bool = True) -> "_Spread":
        """Move it towards the values, the more the more there are."""
        if not len(values):
            return self
        trust = len(values) / (len(values) + _PRIOR)
        center = self.center + trust * (0 if is_centered else np.median(values) - self.center)
        scale = max(np.median(np.abs(values - center)) / 0.74, least)  # the t's median deviation
        return _Spread(float(center), float(scale**trust * self.scale ** (1 - trust)))


@dataclass(frozen=True)
class _Odds:
    """How objects move and change, and how often each event happens to one at a time point.

    Of a division, ``middle`` is the step to between the daughters, ``apart`` the log of their
    distance in the mother's diameters, ``gain`` the change of the total size, and ``unlike`` the
    difference of their sizes. ``everyone`` and ``mothers`` are those objects' sizes.
    """

    step: _Spread
    everyone: _Spread
    mothers: _Spread
    middle: _Spread
    change: _Spread = _Spread(0, 0.2)
    apart: _Spread = _Spread(0, 0.3)
    gain: _Spread = _Spread(0, 0.3)
    unlike: _Spread = _Spread(0, 0.3)
    overlap: float = 0  # of a daughter on her mother
    ends: float = 0.03
    starts: float = 0.02
    divisions: float = 0.02
    gaps: float = 0.01


class _Forecast(NamedTuple):
    """Each object's likely next place and size, and the ``pace`` of its time point, about 1.

    ``overlap`` is the share of an object that usually lies on its past, at that time point.
    """

    places: NDArray
    sizes: NDArray
    pace: NDArray
    overlap: NDArray


class _Events:
    """The gains of links and divisions in a film."""

    def __init__(self, film: _Film, odds: _Odds, forecast: _Forecast) -> None:
        self.film, self.odds, self.forecast = film, odds, forecast
        self.start = np.full(len(film), log(odds.starts * film.density))
        if film.has_sizes:
            wide = replace(odds.everyone, scale=max(2 * odds.everyone.scale, 0.5))
            self.start += wide.log_density(film.sizes)

    def links(self, sources: NDArray, targets: NDArray, later: int = 1) -> NDArray:
        film, odds, pace = self.film, self.odds, self.forecast.pace[sources] * np.sqrt(later)
        gains = odds.step.log_density(film.places[targets] - self.ahead(sources, later), pace)
        if film.has_sizes:
            changes = film.sizes[targets] - self.forecast.sizes[sources]
            gains += odds.change.log_density(changes, pace)
        if later == 1:
            gains += self._for_overlap(sources, targets, self.forecast.overlap[sources])
        rate = 1 if later == 1 else odds.gaps / (later - 1)
        return gains + log(rate / odds.ends) - self.start[targets]

    def _for_overlap(self, sources: NDArray, targets: NDArray, usual: NDArray | float) -> NDArray:
        """Overlap counts only as far as objects stay in place, so not after the stage moved."""
        weight = _OVERLAP_WEIGHT * self.forecast.overlap[sources]
        return weight * (self.film.overlap(sources, targets) - _ENOUGH_OVERLAP * usual)

    def ahead(self, rows: NDArray, later: int) -> NDArray:
        places = self.film.places[rows]
        return places + later * (self.forecast.places[rows] - places)

    def shapes(self, mothers: NDArray, first: NDArray, second: NDArray) -> tuple[NDArray, ...]:
        """Return the ``middle``, ``apart``, ``gain`` and ``unlike`` of these divisions."""
        places, sizes = self.film.places, self.film.sizes
        total = np.logaddexp(sizes[first], sizes[second])
        share = np.exp(sizes[second] - total)[:, None]
        between = places[second] - places[first]
        distance = np.log(np.linalg.norm(between, axis=1) + 1e-6)
        return (
            places[first] + share * between - self.forecast.places[mothers],
            distance - total / self.film.ndim,
            total - self.forecast.sizes[mothers],
            sizes[first] - sizes[second],
        )

    def divisions(self, mothers: NDArray, first: NDArray, second: NDArray) -> NDArray:
        film, odds, ndim = self.film, self.odds, self.film.ndim
        middle, apart, gain, unlike = self.shapes(mothers, first, second)
        # The daughters may lie in any direction, and either may be the first.
        sphere = pi ** (ndim / 2) / gamma(ndim / 2)
        pace = self.forecast.pace[mothers]
        gains = odds.middle.log_density(middle, pace) + odds.apart.log_density(apart)
        gains -= log(sphere) + ndim * apart + gain + self.forecast.sizes[mothers]
        if film.has_sizes:
            gains += odds.gain.log_density(gain, pace) + odds.unlike.log_density(unlike)
            sizes = film.sizes[mothers]
            gains += odds.mothers.log_density(sizes) - odds.everyone.log_density(sizes)
        for daughters in first, second:
            gains += self._for_overlap(mothers, daughters, odds.overlap)
        return gains + log(odds.divisions / odds.ends) - self.start[first] - self.start[second]


def _linked(film: _Film) -> NDArray:
    """Return the row that each object comes from, or `_NONE`."""
    drift = _drift(film)
    rows, expected = np.arange(len(film)), film.places + drift
    nearest = film.nearest(rows, expected, 1)[:, 0]
    steps = (film.places[nearest] - expected)[nearest != _NONE]
    step = _Spread(0, 0.2).learned(steps, _FINEST_STEP)
    sizes = _Spread(0, 0.3).learned(film.sizes, _FINEST_CHANGE)
    odds = _Odds(step, sizes, sizes, replace(step, scale=max(step.scale, 0.15)))
    forecast = _Forecast(expected, film.sizes, np.ones(len(film)), np.zeros(len(film)))
    sources = rows
    for done in range(_ROUNDS):
        report("Tracking", done, _ROUNDS)
        last, sources = sources, _assigned(_Events(film, odds, forecast))
        if np.mean(sources != last) <= _SETTLED:
            break
        forecast = _forecast(film, sources, drift)
        odds = _learned(_Events(film, odds, forecast), sources)
    report("Tracking", _ROUNDS, _ROUNDS)
    return sources


def _assigned(events: _Events) -> NDArray:
    film, rows = events.film, np.arange(len(events.film))
    near, sources = film.nearest(rows, events.forecast.places, 1), np.full(len(film), _NONE)
    origin, targets = np.nonzero(near != _NONE)[0], near[near != _NONE]
    gains = _gains_with_divisions(events, origin, targets)
    taken = _matched(origin, targets, gains)
    sources[targets[taken]] = origin[taken]

    origin, targets, gains = map(np.concatenate, zip(*_pasts(events, near, sources), strict=True))
    taken = _matched(origin, targets, gains)
    sources[targets[taken]] = origin[taken]
    return sources


def _gains_with_divisions(events: _Events, origin: NDArray, targets: NDArray) -> NDArray:
    """Return the gain of each link, by itself or else as a mother's to one of two daughters.

    A daughter alone is a poor match. So her link gets the division's gain, less what her sister is
    worth to other objects. Those prices depend on each other, and settle by belief propagation.
    """
    alone, n = events.links(origin, targets), len(events.film)
    # An event is one link or two. The last link, which is none, has no price.
    found = [(links := np.flatnonzero(alone > 0), np.full(len(links), -1), alone[links])]
    for apart in range(1, _CANDIDATES):
        links = np.flatnonzero(origin[apart:] == origin[:-apart])
        both = events.divisions(origin[links], targets[links], targets[links + apart])
        is_worth = both > np.maximum(alone[links], alone[links + apart]).clip(0)
        found.append((links[is_worth], links[is_worth] + apart, both[is_worth]))
    first, second, gains = map(np.concatenate, zip(*found, strict=True))
    used, links = np.unique(np.append(first, second) % (len(origin) + 1), return_inverse=True)
    first, second = links.reshape(2, -1)
    owners, wanted = np.append(origin, n)[used], np.append(targets, n)[used]
    prices, worth = np.zeros((2, len(used)))
    for _ in range(_PRICINGS):
        worth[:] = -np.inf
        np.maximum.at(worth, links, np.append(gains - prices[second], gains - prices[first]))
        net = gains - prices[links].reshape(2, -1).sum(axis=0)
        bids = (worth - _best_without(owners, first, second, net)).clip(0)
        highest, next_highest = _two_largest(wanted, bids, n + 1)
        asked = np.where(bids == highest[wanted], next_highest[wanted], highest[wanted])
        prices += (asked * (wanted < n) - prices) / 2
    result = np.zeros(len(origin) + 1)
    result[used] = worth - prices
    return result[:-1]


def _best_without(owners: NDArray, first: NDArray, second: NDArray, values: NDArray) -> NDArray:
    """Return, for each link, the value of its owner's best event that does without it, or 0."""
    mothers, size = owners[first], owners.max(initial=0) + 1
    best, chosen = np.zeros(size), np.full((2, size), _NONE)
    np.maximum.at(best, mothers, values)
    is_best = values == best[mothers]
    chosen[:, mothers[is_best]] = first[is_best], second[is_best]
    result = best[owners]
    for links in chosen:
        others = np.zeros(size)
        does_without = (first != links[mothers]) & (second != links[mothers])
        np.maximum.at(others, mothers[does_without], values[does_without])
        result[links[links != _NONE]] = others[links != _NONE]
    return result


def _pasts(events: _Events, near: NDArray, sources: NDArray) -> Iterator[tuple[NDArray, ...]]:
    """Yield mothers and ended tracks, objects without a past, and the gains of joining those."""
    film, is_new = events.film, np.append(sources == _NONE, False)
    successors = np.full(len(film), _NONE)
    successors[sources[~is_new[:-1]]] = np.flatnonzero(~is_new[:-1])
    mothers, rank = np.nonzero(is_new[near] & (successors != _NONE)[:, None])
    first, second = successors[mothers], near[mothers, rank]
    alone = events.links(mothers, first).clip(0)
    yield mothers, second, events.divisions(mothers, first, second) - alone
    ended = np.flatnonzero(successors == _NONE)
    for later in range(1, _LONGEST_GAP + 2):
        found = film.nearest(ended, events.ahead(ended, later), later)
        rows, rank = np.nonzero(is_new[found])
        yield ended[rows], found[rows, rank], events.links(ended[rows], found[rows, rank], later)


def _two_largest(keys: NDArray, values: NDArray, size: int) -> tuple[NDArray, NDArray]:
    """Return the largest and the second largest value for each key, or 0."""
    first, second = np.zeros((2, size))
    np.maximum.at(first, keys, values)
    is_first = values == first[keys]
    is_tied = np.bincount(keys, is_first, size) > 1
    np.maximum.at(second, keys[~is_first], values[~is_first])
    return first, np.where(is_tied, first, second)


def _matched(sources: NDArray, targets: NDArray, gains: NDArray) -> NDArray:
    """Return the indices of the links that gain most, with no source or target in two of them."""
    left, taken = np.flatnonzero(gains > 0), [np.zeros(0, int)]
    size = max(sources.max(initial=0), targets.max(initial=0)) + 1
    while len(left):
        # A link that gains more than its two ends' best other links together must be taken.
        ends, own, rivals = (sources[left], targets[left]), gains[left], 0
        for keys in ends:
            first, second = _two_largest(keys, own, size)
            rivals += np.where(own == first[keys], second[keys], first[keys])
        if not (is_sure := own > rivals).any():
            break
        taken.append(left[is_sure])
        left = left[~np.isin(ends[0], ends[0][is_sure]) & ~np.isin(ends[1], ends[1][is_sure])]
    graph = coo_array((gains[left], (sources[left], targets[left] + size)), (2 * size, 2 * size))
    groups = connected_components(graph, directed=False)[1][sources[left]]
    order = np.argsort(groups, kind="stable")
    batches = np.searchsorted(groups[order], groups[order]) // _BATCH
    for links in np.split(left[order], np.flatnonzero(np.diff(batches)) + 1) if len(left) else ():
        taken.append(links[_solved(sources[links], targets[links], gains[links])])
    return np.concatenate(taken)


def _solved(sources: NDArray, targets: NDArray, gains: NDArray) -> list[int]:
    """Give laptrack two frames whose objects are numbers, and a cost that it looks up."""
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (sources, targets))
    links = {pair: at for at, pair in enumerate(zip(rows.tolist(), columns.tolist(), strict=True))}
    most = float(gains.max())
    costs = dict(zip(links, (most - gains).tolist(), strict=True))
    tracker = import_tracker().LapTrack(
        metric=lambda source, target: costs.get((source[0], target[0]), np.inf),
        cutoff=most,
        track_start_cost=most / 2,
        track_end_cost=most / 2,
        gap_closing_cutoff=False,
    )
    tree = tracker.predict([np.arange(each.max() + 1.0)[:, None] for each in (rows, columns)])
    return [links[source[1], target[1]] for source, target in tree.edges]


def _drift(film: _Film) -> NDArray:
    """Return for each object the step that most of its time point share, as when a stage shakes."""
    drift = np.zeros_like(film.places)
    for time, rows in film.frames.items():
        tree, places = film.trees.get(time + 1), film.places[rows]
        if tree is None or min(tree.n, len(places)) < _NEIGHBORS:
            continue
        some = places[:: len(places) // _VOTERS + 1]
        distances, near = tree.query(some, min(tree.n, 16))
        steps = (tree.data[near] - some[:, None]).reshape(-1, film.ndim)
        # The commonest step, of all that lead to some object nearby.
        tried = steps[:: len(steps) // _VOTERS + 1]
        crowding, crowd = KDTree(steps).query(tried, max(len(some) // 4, 4))
        common = steps[crowd[crowding.mean(axis=1).argsort()[:_RIVAL_STEPS]]].mean(axis=1)
        # Among evenly spaced objects, a step to the next one is as common, but fits fewer.
        step = common[tree.query(some + common[:, None])[0].clip(max=1).mean(axis=1).argmin()]
        if np.median(tree.query(some + step)[0]) < _CLEAR_DRIFT * np.median(distances[:, 0]):
            drift[rows] = step
    return drift


def _plain_links(film: _Film, sources: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sources and targets of the links that are neither divisions nor gaps."""
    targets = np.flatnonzero(sources != _NONE)
    origin = sources[targets]
    is_plain = (np.bincount(origin)[origin] == 1) & (film.times[targets] == film.times[origin] + 1)
    return origin[is_plain], targets[is_plain]


def _forecast(film: _Film, sources: NDArray, drift: NDArray) -> _Forecast:
    """Predict each object's next place from its neighbors' steps and from its own last one.

    Time points may be unevenly spaced, or out of focus, so each has its own pace and growth.
    """
    origin, targets = _plain_links(film, sources)
    steps, flow, last = np.zeros((3, *film.places.shape))
    last[targets] = steps[origin] = film.places[targets] - film.places[origin] - drift[origin]
    for time, own in pd.Series(origin).groupby(film.times[origin]).indices.items():
        if len(own) > _NEIGHBORS:
            rows = film.frames[time]
            linked = KDTree(film.places[origin[own]])
            near = origin[own][linked.query(film.places[rows], _NEIGHBORS + 1)[1]]
            is_itself = near[:, :1] == np.arange(rows.start, rows.stop)[:, None]
            flow[rows] = np.median(steps[np.where(is_itself, near[:, 1:], near[:, :-1])], axis=1)
    hints = np.stack([flow, last], axis=-1)
    shares = np.zeros(2)
    if len(origin) > _PRIOR:
        shares = np.linalg.lstsq(hints[origin].reshape(-1, 2), steps[origin].ravel())[0].clip(0, 1)
    places = film.places + drift + hints @ shares
    misses = np.linalg.norm(film.places[targets] - places[origin], axis=1) + _FINEST_STEP
    changes = film.sizes[targets] - film.sizes[origin]
    logs = pd.DataFrame({"pace": np.log(misses), "growth": changes})
    by_time = (logs - logs.median()).groupby(film.times[origin])
    trust = by_time.size() / (by_time.size() + 3 * _PRIOR)
    own = by_time.median().mul(trust, axis=0).reindex(film.times, fill_value=0)
    overlaps = pd.Series(film.overlap(origin, targets)).groupby(film.times[origin]).median()
    sizes, pace = film.sizes + own["growth"].to_numpy(), np.exp(own["pace"].to_numpy())
    return _Forecast(places, sizes, pace, overlaps.reindex(film.times, fill_value=0).to_numpy())


def _learned(events: _Events, sources: NDArray) -> _Odds:
    film, odds = events.film, events.odds
    first_guess = _Odds(odds.step, odds.everyone, odds.everyone, odds.middle)
    origin, targets = _plain_links(film, sources)
    has_past = sources != _NONE
    n_successors = np.bincount(sources[has_past], minlength=len(film))
    has_ended = (n_successors == 0) & (film.times < film.times[-1])
    daughters = np.flatnonzero(has_past & (n_successors[sources] == 2))
    first, second = daughters[np.argsort(sources[daughters], kind="stable")].reshape(-1, 2).T
    middle, apart, gain, unlike = events.shapes(sources[first], first, second)
    places, sizes, pace, _ = (each[origin] for each in events.forecast)
    step = odds.step.learned((film.places[targets] - places) / pace[:, None], _FINEST_STEP)

    def rate(name: str, count: int) -> float:
        weight = 10 * _PRIOR
        return (count + weight * getattr(first_guess, name)) / (len(origin) + count + weight)

    return replace(
        odds,
        step=step,
        change=odds.change.learned((film.sizes[targets] - sizes) / pace, _FINEST_CHANGE),
        mothers=odds.everyone.learned(film.sizes[sources[first]], 0.2, is_centered=False),
        middle=_Spread(0, max(step.scale, 0.15)).learned(middle, step.scale),
        apart=first_guess.apart.learned(apart, 0.1, is_centered=False),
        gain=first_guess.gain.learned(gain, 0.1, is_centered=False),
        unlike=first_guess.unlike.learned(unlike, 0.1),
        overlap=film.overlap(sources[daughters], daughters).sum() / (len(daughters) + _PRIOR),
        ends=rate("ends", has_ended.sum()),
        starts=rate("starts", np.sum(~has_past & (film.times > film.times[0]))),
        divisions=rate("divisions", len(first)),
        gaps=rate("gaps", has_past.sum() - len(origin) - len(daughters)),
    )


def _numbered(sources: NDArray) -> tuple[NDArray, NDArray]:
    """Return each object's track, and its track's parent, from rows in the order of time."""
    rows, has_past = np.arange(len(sources)), sources != _NONE
    goes_on = has_past & (np.bincount(sources[has_past], minlength=len(rows))[sources] == 1)
    heads = np.where(goes_on, sources, rows)
    while (heads[heads] != heads).any():
        heads = heads[heads]
    tracks = np.cumsum(~goes_on)[heads]
    return tracks, np.where(has_past[heads], tracks[sources[heads]], 0)
