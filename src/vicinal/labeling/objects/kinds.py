"""Tells each object's kind from its size and shape, its channels, its texture and its surroundings.

An object and what lies around it are four shells: its core, its rim, and a near and a far ring.
Blocks add up their own samples in each shell, so an image of any size gets the same answer.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.labeling.objects.candidates import distances, nearest
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, Geometry, starts, within
from vicinal.lattice.numbering import ObjectKinds, windows
from vicinal.lattice.scales import Resampled, sampled, voted
from vicinal.lattice.workspace import Workspace

_SHELL_ENDS = (-0.4, 0, 0.5, 1.5)  # in radii from an object's border
_SHELLS = len(_SHELL_ENDS)
_SIGMAS = (0.15, 0.3, 0.6)  # in radii
_REACH = 4  # radii, of the rings and the filters together
_WIDEST_MARGIN = {2: 192, 3: 32}
# Above this share of the usual contrast, an intensity counts by its logarithm.
_KNEE, _COLOR_KNEE = 0.2, 0.02
_DARKEST = 0.05  # of a stain's image is taken to be background, however crowded it is
_GAINS = (2, 1.5, 1.2)  # the changes of exposure to try to bear, widest first
_COPIES, _FOLDS, _MOST_ROWS = 4, 4, 6000
_BEARABLE_LOSS = 0.02  # of the accuracy
# A tie in the loss goes to the first, which relies on fewer traits.
_PENALTIES_AND_SCREENS = [(c, screens) for screens in (True, False) for c in (0.03, 0.3, 3)]
_TIE = 0.01
_FEW = 5  # objects; with so few, a trait's relevance is squared
_NEIGHBORHOOD = 4  # radii
# Neighbors tie a model to how the kinds were mixed, so they must win clearly, on many objects.
_FEWEST_FOR_NEIGHBORS = 500


class ShellSums(NamedTuple):
    """The ``sums`` (n_planes, n_objects, n_shells) of the `_planes` over each object's shells."""

    sums: NDArray
    ndim: int
    channels: int

    @classmethod
    def of(cls, numbers: Field, scene: ImageScene, radius: float, work: Workspace) -> Self:
        """Describe the objects that are numbered from 1, on the scene's lattice or its own grid."""
        geometry, schema = scene.geometry, scene.schema
        count = max(work.map(lambda box: int(numbers.read(box).max()), numbers.tiles()))
        if numbers.shape != scene.shape:
            numbers = Resampled(numbers, scene.shape, voted)
        for field in numbers, scene.source:
            field.prepare(work)
        centers, units = _levels(scene, work)

        def of_block(boxes: tuple[Box, Box]) -> tuple[NDArray, NDArray] | None:
            found = numbers.read(boxes[1])[0]
            if not found.any():
                return None
            values = np.nan_to_num((scene.source.read(boxes[1]) - centers) / units)
            return _block_sums(values, found, *boxes, geometry, radius)

        reach = min(_REACH * radius + 4, _WIDEST_MARGIN[geometry.ndim])
        blocks = windows(scene.shape, tuple(map(ceil, geometry.samples(reach))))
        sums = np.zeros((_count_planes(geometry.ndim, schema.channels), count, _SHELLS))
        for own, its in filter(None, work.map(of_block, blocks)):
            sums[:, own - 1] += its
        return cls(sums, geometry.ndim, schema.channels)

    def traits(
        self,
        is_color: bool,
        gains: NDArray | float = 1,
        crowding: NDArray | float = 0,
        sharpness: NDArray | float = 1,
    ) -> NDArray:
        """Return the features (n_objects, n_traits). Saved classifiers rely on their order.

        They are those of channels that were multiplied by ``gains``, and of far rings that are
        like the near ones by the share ``crowding``, as where others of the kind lie around.
        ``sharpness`` multiplies the texture, as another focus or another noise would.
        """
        counts, sums = self.sums[0], self.sums[1:]
        size = counts[:, :2].sum(axis=1).clip(1)
        whole = sums[..., :2].sum(axis=2) / size
        # A small object has no core, and one in a crowd has no ring.
        means = np.where(counts > 0, sums / counts.clip(1), whole[..., None])
        means[..., -1] += crowding * (means[..., -2] - means[..., -1])
        means[..., -2] += crowding / 2 * (means[..., -3] - means[..., -2])
        pairs = _pairs(self.ndim)
        ends = np.cumsum([self.channels, self.channels, self.ndim, len(pairs), 2])
        levels, squares, _, _, (gray, gray_squares), textures = np.split(means, ends)
        _, _, center, moments, _, _ = np.split(whole, ends)

        knee = _COLOR_KNEE if is_color else _KNEE
        spreads = np.sqrt((squares - levels**2).clip(0)) * sharpness
        levels = np.arcsinh(levels * gains / knee)
        by_shell = [
            *levels,
            *np.arcsinh(4 * spreads * gains / knee),
        ]
        if self.channels > 1:
            by_shell += [*(levels - levels.mean(axis=0))]
        # The texture goes by the object's own contrast. By that of a wider area, it would depend on
        # which kinds lie around, and mislead in a well that has only one.
        middle = gray[:, :3].mean(axis=1, keepdims=True)
        variance = (gray_squares[:, :3].mean(axis=1, keepdims=True) - middle**2).clip(1e-6)
        variance = variance / sharpness**2
        by_shell.append((gray - middle) / np.sqrt(variance))
        for *tensor, curvature, saddle in np.split(textures, len(_SIGMAS)):
            strength, anisotropy = _invariants(tensor, self.ndim)
            bends = np.hstack([curvature[:, :2], saddle[:, :2]]) / np.sqrt(variance)
            by_shell += [np.log(strength / variance + 1e-4), anisotropy, bends]
        central = [m - center[i] * center[j] for m, (i, j) in zip(moments, pairs, strict=True)]
        extent, elongation = _invariants(central, self.ndim)
        roundness = size ** (2 / self.ndim) / (extent + 1)
        return np.column_stack([*by_shell, np.log(size), elongation, roundness])

    def neighborhoods(self, radius: float) -> Any:
        """Return the sparse matrix that averages over each object's neighbors."""
        own = self.sums[..., :2].sum(axis=2)
        first = 1 + 2 * self.channels
        centers = (own[first : first + self.ndim] / own[0].clip(1)).T / (_NEIGHBORHOOD * radius)
        tree = scipy.spatial.KDTree(centers)
        pairs = tree.sparse_distance_matrix(tree, 2.5, output_type="ndarray")
        # An object that stands alone is its own neighborhood.
        weights = np.where(pairs["i"] == pairs["j"], 0.3, np.exp(-(pairs["v"] ** 2) / 2))
        weights /= np.bincount(pairs["i"], weights)[pairs["i"]]
        return scipy.sparse.csr_array((weights, (pairs["i"], pairs["j"])), (len(centers),) * 2)


def _levels(scene: ImageScene, work: Workspace) -> NDArray:
    """Return each channel's background and its unit (2, channels, 1, 1, 1)."""
    measured = scene.measured(work)
    own = scene.scaling.own([None] * len(measured) if scene.scaling.fixed else measured)
    if scene.schema.color:
        pairs = [(0.0, own[0].bright or 1)]
    else:
        # Not the training's background, which may have been higher or lower than this image's.
        values = sampled(scene.source, work)
        values = values[:, ~np.isnan(values).any(axis=0)]
        grounds = np.quantile(values, _DARKEST, axis=1) if values.size else np.zeros(len(own))
        pairs = [(ground, each.contrast) for ground, each in zip(grounds, own, strict=True)]
    return np.array(pairs, np.float32).T.reshape(2, -1, 1, 1, 1)


def _pairs(ndim: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(ndim), 2))


def _count_planes(ndim: int, channels: int) -> int:
    pairs = len(_pairs(ndim))
    return 3 + 2 * channels + ndim + pairs + len(_SIGMAS) * (pairs + 2)


def _invariants(tensor: Sequence[NDArray], ndim: int) -> tuple[NDArray, NDArray]:
    """Return a symmetric tensor's trace, and from 0 to 1 how much it depends on the direction."""
    entries = list(zip(tensor, _pairs(ndim), strict=True))
    trace = np.sum([each for each, (i, j) in entries if i == j], axis=0)
    squares = np.sum([each**2 * (1 + (i != j)) for each, (i, j) in entries], axis=0)
    deviation = np.sqrt(((ndim * squares - trace**2) / (ndim - 1)).clip(0))
    return trace, deviation / (np.abs(trace) + 1e-9)


def _block_sums(
    values: NDArray, numbers: NDArray, block: Box, around: Box, geometry: Geometry, radius: float
) -> tuple[NDArray, NDArray]:
    """Return the objects that reach into the block, and its part of their `ShellSums`."""
    outside, owners = nearest(numbers, geometry)
    is_inner = (numbers > 0) & (scipy.ndimage.maximum_filter(numbers, 3) == numbers)
    is_inner &= scipy.ndimage.minimum_filter(numbers, 3) == numbers
    offsets = outside - distances(is_inner, geometry)
    shells = np.full(numbers.shape, _SHELLS)
    own = within(block, around)
    shells[own] = np.searchsorted(np.multiply(_SHELL_ENDS, radius), offsets[own])
    places = np.flatnonzero(shells < _SHELLS)
    found, keys = np.unique(owners.ravel()[places], return_inverse=True)
    keys = keys * _SHELLS + shells.ravel()[places]
    planes = _planes(values, places, starts(around), geometry, radius)
    sums = np.array([np.bincount(keys, plane, len(found) * _SHELLS) for plane in planes])
    return found.astype(int), sums.reshape(len(sums), -1, _SHELLS)


def _planes(
    values: NDArray, places: NDArray, corner: Sequence[int], geometry: Geometry, radius: float
) -> Iterator[NDArray]:
    """Yield all that is added up, at the flat ``places`` of the channels (n, z, y, x)."""
    axes, pairs = list(geometry.axes), _pairs(geometry.ndim)
    steps = np.array(geometry.aspect)
    channels = values.reshape(len(values), -1)[:, places].astype(float)
    points = np.add(np.unravel_index(places, values.shape[1:]), np.c_[list(corner)])
    points = (points * steps[:, None])[axes]
    yield from [np.ones(len(places)), *channels, *channels**2, *points]
    yield from (points[i] * points[j] for i, j in pairs)

    gray = values.mean(axis=0)
    yield from (channels.mean(axis=0), channels.mean(axis=0) ** 2)

    def slope(plane: NDArray, axis: int) -> NDArray:
        weights = np.array([-0.5, 0, 0.5]) * radius / steps[axis]
        return scipy.ndimage.correlate1d(plane, weights, axis, mode="nearest")

    for sigma in _SIGMAS:
        smooth = scipy.ndimage.gaussian_filter(gray, geometry.samples(sigma * radius), truncate=3)
        slopes = [slope(smooth, axis) for axis in axes]
        at = [each.ravel()[places] for each in slopes]
        yield from (at[i] * at[j] for i, j in pairs)
        bends = [slope(slopes[i], axes[j]).ravel()[places] for i, j in pairs]
        curvature, anisotropy = _invariants(bends, geometry.ndim)
        yield from (curvature, anisotropy * (np.abs(curvature) + 1e-9))


@saved_as("kind classifier")
@dataclass(frozen=True, eq=False)
class KindClassifier:
    """A logistic regression on the traits, with ``weights`` (n_traits + 1, n_kinds), the bias last.

    It learned from ``counts`` objects of each of the ``names``. Its ``accuracy`` is out of fold, if
    those were enough to tell. A single kind needs no weights. If it ``sees_neighbors``, their mean
    traits follow each object's own.
    """

    names: tuple[str, ...]
    counts: tuple[int, ...]
    weights: NDArray | None = None
    accuracy: float | None = None
    sees_neighbors: bool = False

    def check(self, schema: ImageSchema) -> None:
        sums = np.zeros((_count_planes(schema.ndim, schema.channels), 1, _SHELLS))
        traits = ShellSums(sums, schema.ndim, schema.channels).traits(schema.color)
        count = traits.shape[1] * (1 + self.sees_neighbors)
        shape = (count + 1, len(self.names)) if len(self.names) > 1 else ()
        if getattr(self.weights, "shape", ()) != shape or {*map(type, self.names)} != {str}:
            raise ValueError("its kinds of objects are inconsistent")

    def of(self, numbers: Field, scene: ImageScene, radius: float, work: Workspace) -> ObjectKinds:
        if self.weights is None:
            return ObjectKinds(self.names, np.zeros(0, np.uint8), np.zeros(0))
        shells = ShellSums.of(numbers, scene, radius, work)
        traits = shells.traits(scene.schema.color)
        if self.sees_neighbors:
            traits = np.hstack([traits, shells.neighborhoods(radius) @ traits])
        found = _probabilities(self.weights, traits)
        return ObjectKinds(self.names, found.argmax(axis=1), found.max(axis=1))


def _probabilities(weights: NDArray, traits: NDArray) -> NDArray:
    return scipy.special.softmax(traits @ weights[:-1] + weights[-1], axis=1)


@dataclass(frozen=True)
class _Recipe:
    """The inverse ``penalty``, the ``gain`` to bear, and whether to scale traits by relevance."""

    penalty: float
    screens: bool
    gain: float = 1
    sees_neighbors: bool = False


def learn_kinds(
    by_image: Sequence[tuple[ShellSums, Sequence[str]]],
    schema: ImageSchema,
    radius: float,
    balanced: bool,
    seed: int,
) -> KindClassifier:
    """Learn from each image's objects and their kinds, of which "" is unknown.

    The kinds are ``balanced`` if the labels don't tell how common they are.
    """
    given = np.concatenate([np.array(kinds, object) for _, kinds in by_image])
    rows = np.flatnonzero(given != "")
    names, codes, counts = np.unique(given[rows], return_inverse=True, return_counts=True)
    rng = np.random.default_rng(seed)
    # Rare kinds keep all their objects, and the others get the weight of those left out.
    chance = (_MOST_ROWS / len(names) / counts).clip(max=1)
    is_drawn = rng.random(len(rows)) < chance[codes]
    rows, codes = rows[is_drawn], codes[is_drawn]
    weights = ((1 / counts if balanced else 1) / chance)[codes]
    shells = by_image[0][0]._replace(sums=np.concatenate([s.sums for s, _ in by_image], axis=1))
    images = np.repeat(np.arange(len(by_image)), [len(kinds) for _, kinds in by_image])
    folds, are_images = _folds(codes, images[rows])

    @cache
    def traits(gain: float, sees_neighbors: bool) -> NDArray:
        if not sees_neighbors:
            own = shells._replace(sums=shells.sums[:, rows])
            return _at_exposures(own, np.arange(len(rows)), schema, gain, rng)
        means = scipy.sparse.block_diag([s.neighborhoods(radius) for s, _ in by_image], "csr")[rows]
        copies = _at_exposures(shells, images, schema, gain, rng)
        return np.array([np.hstack([each[rows], means @ each]) for each in copies])

    def fit(recipe: _Recipe, taught: NDArray) -> NDArray:
        copies = traits(recipe.gain, recipe.sees_neighbors)[:, taught]
        return _regression(copies, codes[taught], weights[taught], len(names), recipe)

    def held_out(recipe: _Recipe) -> tuple[float, float]:
        """Return the loss and the accuracy."""
        found = np.zeros((len(codes), len(names)))
        for fold in np.unique(folds[folds >= 0]):
            own = folds == fold
            found[own] = _probabilities(fit(recipe, ~own), traits(1, recipe.sees_neighbors)[0, own])
        losses = -np.log(found[np.arange(len(codes)), codes] + 1e-3)
        scores = [losses, found.argmax(axis=1) == codes]
        return tuple(np.average(scores, 1, weights * (folds >= 0)).tolist())

    recipe, accuracy = _Recipe(1, screens=True, gain=_GAINS[-1]), None
    if (folds >= 0).any():
        tried = {each: held_out(_Recipe(*each)) for each in _PENALTIES_AND_SCREENS}
        least = min(loss for loss, _ in tried.values())
        best = next(each for each, (loss, _) in tried.items() if loss <= least + _TIE)
        recipe, accuracy = _Recipe(*best), tried[best][1]
        if are_images and len(codes) >= _FEWEST_FOR_NEIGHBORS:
            wider = replace(recipe, sees_neighbors=True)
            loss, gained = held_out(wider)
            if loss < tried[best][0] - _TIE and gained > accuracy:
                recipe, accuracy = wider, gained
        for gain in _GAINS:
            if (kept := held_out(replace(recipe, gain=gain))[1]) >= accuracy - _BEARABLE_LOSS:
                recipe, accuracy = replace(recipe, gain=gain), kept
                break
    found = fit(recipe, np.ones(len(codes), bool))
    return KindClassifier(
        tuple(names), tuple(counts.tolist()), found, accuracy, recipe.sees_neighbors
    )


def _folds(codes: NDArray, images: NDArray) -> tuple[NDArray, bool]:
    """Return each object's fold, or −1 for a lone example, and whether those are whole images."""
    by_image = np.unique(images, return_inverse=True)[1] % _FOLDS
    if all(len({*codes[by_image != fold]}) == codes.max() + 1 for fold in range(_FOLDS)):
        return by_image, True
    folds = np.empty(len(codes), int)
    folds[np.argsort(codes, kind="stable")] = np.arange(len(codes)) % _FOLDS
    return np.where(np.bincount(codes)[codes] > 1, folds, -1), False


def _at_exposures(
    shells: ShellSums, groups: NDArray, schema: ImageSchema, gain: float, rng: np.random.Generator
) -> NDArray:
    """Return the traits (n_copies, n_objects, n_traits) with each group at its own exposure."""
    if gain == 1:
        return shells.traits(schema.color)[None]
    copies = []
    for _ in range(max(_COPIES, 400 // shells.sums.shape[1])):
        powers = rng.uniform(-1, 1, (1 if schema.color else shells.channels, groups.max() + 1, 1))
        crowding = rng.random(len(groups)) * (not schema.color)
        sharpness = gain ** rng.uniform(-1, 1, (groups.max() + 1, 1))[groups]
        copies.append(shells.traits(schema.color, gain ** powers[:, groups], crowding, sharpness))
    return np.array(copies)


def _relevance(traits: NDArray, codes: NDArray, weights: NDArray, n_kinds: int) -> NDArray:
    """Return the share of each trait's variance that lies between the kinds, over the largest.

    Among few objects many traits differ by chance, so a power then shrinks all but the best.
    """
    traits = traits - np.average(traits, 0, weights)
    is_kind = np.eye(n_kinds)[codes].T * weights
    means = is_kind @ traits / is_kind.sum(axis=1, keepdims=True)
    between = np.average(means**2, 0, is_kind.sum(axis=1))
    shares = between / (np.average(traits**2, 0, weights) + 1e-9)
    return (shares / (shares.max() + 1e-9)) ** (1 + _FEW / len(traits))


def _regression(
    copies: NDArray, codes: NDArray, weights: NDArray, n_kinds: int, recipe: _Recipe
) -> NDArray:
    """Return the weights of a `KindClassifier` for traits (n_copies, n_objects, n_traits)."""
    from sklearn.exceptions import ConvergenceWarning  # Predicting starts without scikit-learn.
    from sklearn.linear_model import LogisticRegression

    # The copies are averaged, or their made-up exposures would count against the brightness.
    relevance = _relevance(copies.mean(axis=0), codes, weights, n_kinds) if recipe.screens else 1
    traits, codes = np.concatenate(copies), np.tile(codes, len(copies))
    weights = np.tile(weights / weights.mean() / len(copies), len(copies))
    center = np.average(traits, 0, weights)
    scale = relevance / np.sqrt(np.average((traits - center) ** 2, 0, weights) + 1e-9)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=recipe.penalty, tol=1e-3)
        model.fit((traits - center) * scale, codes, weights)
    slopes = model.coef_.T * scale[:, None]
    found = np.vstack([slopes, model.intercept_ - center @ slopes])
    return np.column_stack([0 * found, found]) if n_kinds == 2 else found
