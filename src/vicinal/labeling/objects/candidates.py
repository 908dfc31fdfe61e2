"""The objects that several routes propose in a window: their traits, and a choice among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.objects.routes import ROUTES, Window
from vicinal.labeling.objects.zones import BACKGROUND, CONTACT, CORE
from vicinal.lattice.geometry import Shape

N_TRAITS = 28
_MOST_OVERLAP = 0.3
_SAME = 0.8


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each route's object (n_routes, n) at the foreground's flat ``places`` (n,) in ``shape``.

    Candidates are numbered from 0 through all routes.
    """

    shape: Shape
    places: NDArray
    owners: NDArray

    @classmethod
    def of(cls, window: Window, routes: Sequence[str]) -> Self:
        places = np.flatnonzero(window.foreground)
        owners, count = np.zeros((len(routes), len(places)), np.int32), 0
        for row, name in zip(owners, routes if len(places) else (), strict=False):
            found, row[:] = np.unique(ROUTES[name](window).ravel()[places], return_inverse=True)
            row += count
            count += len(found)
        return cls(window.foreground.shape, places, owners)

    @cached_property
    def sizes(self) -> NDArray:
        return np.bincount(self.owners.ravel())

    @property
    def routes(self) -> NDArray:
        return np.searchsorted(self.owners.max(axis=1, initial=-1), np.arange(len(self.sizes)))

    def means(self, values: NDArray) -> NDArray:
        """Return each candidate's mean of ``values`` at the places (n,)."""
        return np.bincount(self.owners.ravel(), np.tile(values, len(self.owners))) / self.sizes

    def best_ious(self, others: NDArray, their_sizes: NDArray) -> NDArray:
        """Return each one's greatest IoU with the objects that are numbered ``others`` (n,)."""
        best = np.zeros(len(self.sizes))
        for own in self.owners:
            keys = own.astype(np.int64) * len(their_sizes) + others
            pairs, shared = np.unique(keys, return_counts=True)
            ours, theirs = np.divmod(pairs, len(their_sizes))
            np.maximum.at(best, ours, shared / (self.sizes[ours] + their_sizes[theirs] - shared))
        return best

    def traits(self, window: Window) -> NDArray:
        """Return what a judge may go by (N_TRAITS, n_candidates). Saved judges rely on it."""
        # Most candidates are proposed by several routes, in whole pieces of the foreground.
        own = np.hstack([_traits(window, self.places, row - row.min()) for row in self.owners])
        ious = np.array([self.best_ious(row, self.sizes) for row in self.owners])
        agreement = ious.mean(axis=0), (ious > _SAME).mean(axis=0), ious.min(axis=0)
        return np.vstack([own, *agreement]).astype(np.float32)

    def chosen(self, merits: NDArray, least: float) -> tuple[NDArray, NDArray]:
        """Take the best candidates that hardly overlap. Also number the places by them, from 1."""
        members = np.argsort(self.owners.ravel(), kind="stable") % max(len(self.places), 1)
        stops, order = np.cumsum(self.sizes), np.argsort(-merits, kind="stable")
        numbers, taken = np.zeros(len(self.places), np.int32), []
        for candidate in order[merits[order] > least].tolist():
            own = members[stops[candidate] - self.sizes[candidate] : stops[candidate]]
            free = own[numbers[own] == 0]
            if len(free) >= (1 - _MOST_OVERLAP) * len(own):
                taken.append(candidate)
                numbers[free] = len(taken)
        return np.array(taken, int), numbers


def _traits(window: Window, places: NDArray, owner: NDArray) -> NDArray:
    """Describe one route's objects by shape, by their zones, and by their borders."""
    sizes, geometry = np.bincount(owner), window.geometry

    def mean(values: NDArray, where: NDArray | None = None) -> NDArray:
        if where is None:
            return np.bincount(owner, values) / sizes
        return np.bincount(owner, values * where) / np.bincount(owner, where).clip(1)

    def most(values: NDArray) -> NDArray:
        out = np.zeros(len(sizes), np.float32)
        np.maximum.at(out, owner, values.astype(np.float32))
        return out

    shape, axes = window.foreground.shape, list(geometry.axes)
    points = np.array(np.unravel_index(places, shape))[axes]
    on_border, on_cut, on_frame = _borders(shape, places, points, owner)
    steps = np.array(geometry.aspect)[axes]
    offsets = np.array([(each - mean(each)[owner]) for each in points]) * steps[:, None]
    moments = np.array([[mean(a * b) for a in offsets] for b in offsets]).T + np.diag(steps**2) / 12
    spreads, inverse = np.linalg.eigvalsh(moments), np.linalg.inv(moments)
    # How far out a sample lies in the ellipse with the object's moments, which ends at 1.
    out = sum(
        inverse[owner, i, j] * a * b for i, a in enumerate(offsets) for j, b in enumerate(offsets)
    )
    out = np.sqrt(np.abs(out) / (len(axes) + 2))
    center, volume = out < 0.4, sizes * steps.prod()
    zones = window.zones.reshape(len(window.zones), -1)[:, places]
    depth, brightness = window.depth.ravel()[places], window.brightness.ravel()[places]
    brightness = brightness - mean(brightness)[owner]
    brightness /= np.sqrt(mean(brightness**2) + 1e-9)[owner]
    return np.array(
        [
            volume / window.radius ** len(axes),
            volume / np.sqrt(spreads.prod(axis=1)),
            spreads[:, 0] / spreads[:, -1],
            mean(on_border) * sizes ** (1 / len(axes)),
            mean(on_cut, on_border),
            most(on_frame),
            mean(out > 1),
            mean((out - mean(out, on_border)[owner]) ** 2, on_border),
            *map(mean, zones),
            most(zones[CORE]),
            most(1 - zones[BACKGROUND]),
            mean(zones[CONTACT], on_cut),
            mean(zones[CONTACT], out < 0.6),
            *(mean(depth, where) for where in (on_border, on_cut, center)),
            most(depth * on_cut),
            mean(depth, center) - mean(depth, on_cut),
            mean(depth * (out < 0.55)) / (mean(depth) + 1e-3),
            *(mean(brightness, where) for where in (on_border, on_cut, center)),
        ]
    )


def _borders(
    shape: Shape, places: NDArray, points: NDArray, owner: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Tell the places that lie beside anything else, beside another object, and at the frame."""
    labels = np.full(np.prod(shape), -1, np.int32)
    labels[places] = owner
    on_border, on_cut, on_frame = np.zeros((3, len(places)), bool)
    for axis, along in enumerate(points, 3 - len(points)):
        for step in -1, 1:
            inside = (along + step >= 0) & (along + step < shape[axis])
            beside = labels[places + inside * step * int(np.prod(shape[axis + 1 :]))]
            on_border |= beside != owner
            on_cut |= (beside != owner) & (beside >= 0)
            on_frame |= ~inside
    return on_border, on_cut, on_frame
