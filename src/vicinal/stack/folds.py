"""Folds that keep neighbors together: by group, by scene, or by strokes or blocks of one scene."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Shape, bounding_box, starts
from vicinal.lattice.raster import Raster
from vicinal.stack.scene import STROKES_SHARE, UNLABELED, Scene, Targets, is_labeled

if TYPE_CHECKING:  # Predicting on images starts without it.
    import pandas as pd

_MOST_CELLS = 2**16
_STROKE_BUFFER = 4
_BLOCKS_PER_FOLD = 3


@dataclass(frozen=True, eq=False)
class PixelGroups:
    """An array like the mask for each scene. Equal values are one group, in whichever scene."""

    rasters: list[Raster]

    def class_counts(self, scenes: Sequence[Any], targets: Targets) -> pd.DataFrame:
        """Count the labeled pixels, with a row for each scene and group, and a column a class."""
        import pandas as pd

        found = []
        for index, (scene, raster) in enumerate(zip(scenes, self.rasters, strict=True)):
            array, axes = raster.read(), scene.axes.of_mask()
            if raster.shape != axes.shape:
                raise InputError(
                    f"{raster.name} has shape {raster.shape}, but the mask has {axes.shape}."
                )
            for box in targets.codes[index].tiles():
                codes = targets.codes[index].read(box)
                if not (labeled := codes != UNLABELED).any():
                    continue
                groups = axes.read(array, box)[labeled]
                if not is_labeled(groups, None).all():
                    raise InputError(
                        f"{raster.name}: some labeled pixels have no group. Give each one a group."
                    )
                pixels = {"scene": index, "group": np.asarray(groups), "code": codes[labeled]}
                found.append(pd.DataFrame(pixels).value_counts())
        counts = pd.concat(found).reset_index()
        return counts.pivot_table("count", ["scene", "group"], "code", "sum", fill_value=0)

    def positions(self, index: int, scene: Any, groups: pd.Index, points: NDArray) -> NDArray:
        """Return where in ``groups`` that of each of a scene's ``points`` (n, 3) is."""
        if not len(points):
            return np.zeros(0, int)
        box = bounding_box(points)
        values = scene.axes.of_mask().read(self.rasters[index].read(), box)[0]
        return groups.get_indexer(np.asarray(values)[*(points - starts(box)).T])


@dataclass(frozen=True, eq=False)
class Holdout:
    """What one ``fold`` holds out of one ``scene``, on a grid of cells of ``cell`` samples.

    ``held`` marks its cells, and ``trainable`` (n_folds, *cells) where each fold may learn.

    A holdout's class maps come from its own fold's classifiers alone, over the whole scene. In a
    patchwork of several folds' maps, context would reach into a patch whose classifier had learned
    the very label in question.
    """

    scene: int
    fold: int
    cell: Shape
    held: NDArray
    trainable: NDArray

    @classmethod
    def whole(cls, scene: int, shape: Shape, fold: int, n_folds: int) -> Holdout:
        others = np.arange(n_folds) != fold
        return cls(scene, int(fold), shape, np.ones((1, 1, 1), bool), others.reshape(-1, 1, 1, 1))

    def at(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return which ``points`` (n, 3) are its own, and who may learn from them (n_folds, n)."""
        cells = tuple((points // self.cell).T)
        return self.held[cells], self.trainable[:, *cells]


@dataclass(frozen=True, eq=False)
class GroupHoldout(Holdout):
    """A holdout whose cells are groups of pixels. ``group_at`` numbers points (n, 3) by theirs."""

    group_at: Callable[[NDArray], NDArray]

    def at(self, points: NDArray) -> tuple[NDArray, NDArray]:
        groups = self.group_at(points)
        return self.held[groups], self.trainable[:, groups]


@dataclass(frozen=True, eq=False)
class Folds:
    """``count`` folds, which hold out whole units of the kind that ``by`` names."""

    count: int
    by: str
    holdouts: list[Holdout]


def make_folds(
    scenes: Sequence[Scene],
    targets: Targets,
    units: Mapping[str, Any],
    wanted: int,
    reach: float,
    rng: np.random.Generator,
) -> Folds:
    """Split by the first of ``units``, given by scene or by pixel, of which two are labeled."""
    import pandas as pd

    labeled = np.flatnonzero(targets.counts.any(axis=1)).tolist()
    for by, values in units.items():
        if isinstance(values, PixelGroups):
            if folds := _split_groups(by, values, scenes, targets, wanted, rng):
                return folds
            continue
        unit = pd.factorize(pd.Series(list(values)))[0]
        counts = np.zeros((unit.max() + 1, len(targets.classes)))
        np.add.at(counts, unit, targets.counts)
        count = min(wanted, int(counts.any(axis=1).sum()))
        if count > 1:
            fold = _deal(counts, count, rng)[unit]
            holdouts = [Holdout.whole(i, scenes[i].shape, fold[i], count) for i in labeled]
            return Folds(count, by, holdouts)
    (only,) = labeled
    return _split_scene(only, scenes[only], targets, wanted, reach, rng)


def _deal(counts: NDArray, n_folds: int, rng: np.random.Generator) -> NDArray:
    """Give each unit a fold, spreading every class as evenly as ``counts`` (units, classes) let."""
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    order = rng.permutation(len(counts))
    order = order[np.argsort(-shares[order].max(axis=1), kind="stable")]
    held = np.zeros((n_folds, counts.shape[1]))
    fold = np.zeros(len(counts), np.int64)
    for unit in order:
        fold[unit] = np.argmin(held @ (shares[unit] + 1e-6))
        held[fold[unit]] += shares[unit]
    return fold


def _split_groups(
    by: str,
    groups: PixelGroups,
    scenes: Sequence[Scene],
    targets: Targets,
    wanted: int,
    rng: np.random.Generator,
) -> Folds | None:
    counts = groups.class_counts(scenes, targets)
    totals = counts.groupby("group").sum()
    count = min(wanted, len(totals))
    if count < 2:
        return None
    fold = _deal(totals.to_numpy(), count, rng)
    trainable = np.arange(count)[:, None] != fold
    holdouts: list[Holdout] = []
    for index, its in counts.groupby("scene"):
        group_at = partial(groups.positions, index, scenes[index], totals.index)
        present = np.unique(fold[totals.index.isin(its.index.get_level_values("group"))])
        holdouts += [
            GroupHoldout(index, each, (1, 1, 1), fold == each, trainable, group_at)
            for each in present.tolist()
        ]
    return Folds(count, by, holdouts)


def _split_scene(
    index: int, scene: Scene, targets: Targets, wanted: int, reach: float, rng: np.random.Generator
) -> Folds:
    cell, classes = _coarse_classes(targets.codes[index], scene.geometry.aspect)
    share = targets.counts[index].sum() / prod(scene.shape)
    size = np.multiply(cell, scene.geometry.aspect)
    labeled = classes != UNLABELED
    if scene.geometry.ndim > 1 and share < STROKES_SHARE:
        by, buffer = "stroke", float(_STROKE_BUFFER)
        units = _strokes(classes, size, wanted)
    else:
        by = "block"
        units, side = _blocks(np.argwhere(labeled), size, _BLOCKS_PER_FOLD * wanted)
        buffer = min(reach, side / 4)
    units = np.unique(units, return_inverse=True)[1]
    count = min(wanted, int(units.max()) + 1)
    if count < 2:
        raise InputError(f"{scene.name}: all labels lie in one spot. Label more of it.")
    counts = np.zeros((units.max() + 1, classes[labeled].max() + 1))
    np.add.at(counts, (units, classes[labeled]), 1)
    held = np.full(classes.shape, -1)
    held[labeled] = _deal(counts, count, rng)[units]
    distance = np.stack([_distance_to(held == fold, size) for fold in range(count)])
    trainable = distance > buffer
    for fold in range(count):
        if not trainable[fold][labeled].any():  # so few labels that all lie in the buffer
            trainable[fold] = distance[fold] > 0
    return Folds(count, by, [Holdout(index, f, cell, held == f, trainable) for f in range(count)])


def _distance_to(cells: NDArray, size: NDArray) -> NDArray:
    used = [axis for axis in range(3) if cells.shape[axis] > 1]
    found = scipy.ndimage.distance_transform_edt(~cells.squeeze(), sampling=size[used])
    return found.reshape(cells.shape)


def _coarse_classes(codes: Field, aspect: Sequence[float]) -> tuple[Shape, NDArray]:
    """Return a cell's shape, and for each cell the class of one of its labeled samples."""
    cell, shape = np.ones(3, int), np.array(codes.shape)
    while prod(cells := -(-shape // cell)) > _MOST_CELLS:
        cell[np.argmin(np.where(cells > 1, cell * aspect, np.inf))] *= 2
    classes = np.full(cells, UNLABELED, np.uint8)
    for box in codes.tiles():
        tile = codes.read(box)[0]
        points = np.argwhere(tile != UNLABELED)
        classes[*((points + starts(box)) // cell).T] = tile[*points.T]
    return tuple(cell.tolist()), classes


def _strokes(classes: NDArray, size: NDArray, n_folds: int) -> NDArray:
    """Number the labeled cells by stroke. A class's only stroke is cut, lest the class vanish."""
    labeled = classes != UNLABELED
    pieces = skimage.measure.label(classes, background=UNLABELED)
    units = pieces[labeled].astype(np.int64) * n_folds
    points, kinds = np.argwhere(labeled) * size, classes[labeled]
    for kind in np.unique(kinds):
        mine = kinds == kind
        if len(np.unique(units[mine])) == 1:
            along = points[mine, np.ptp(points[mine], axis=0).argmax()]
            units[mine] += along.argsort(kind="stable").argsort() * n_folds // mine.sum()
    return units


def _blocks(cells: NDArray, size: NDArray, wanted: int) -> tuple[NDArray, float]:
    """Number ``cells`` (n, 3) by block of their bounding box. Also return a block's least side."""
    cells = cells - cells.min(axis=0)
    span, cuts = cells.max(axis=0) + 1, np.ones(3, int)
    while cuts.prod() < wanted and (cuts < span).any():
        cuts[np.argmax(np.where(cuts < span, span * size / cuts, 0))] += 1
    sides = (span * size / cuts)[cuts > 1]
    return np.ravel_multi_index((cells * cuts // span).T, cuts), float(min(sides, default=0))
