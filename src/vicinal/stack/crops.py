"""Fitting to a large scene through crops around its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.fields import Cropped, Field
from vicinal.lattice.geometry import Box, bounding_box, extent, grown, starts, tiles, within
from vicinal.lattice.workspace import Workspace
from vicinal.stack.folds import Holdout
from vicinal.stack.scene import UNLABELED, Scene, Targets, visiting

_BLOCK = 2**20
_MARGINS = {2: 192, 3: 24}
# Crops of more samples than this hold many times the labels that a stage can learn from.
_MOST_SAMPLES = 2**27


@dataclass(frozen=True, eq=False)
class _LabeledBlock:
    """The box around one block's labels, the classes there, and the holdouts that own any."""

    scene: int
    core: Box
    counts: NDArray
    holdouts: list[Holdout]


@dataclass(frozen=True, eq=False)
class _InCrop:
    """A holdout, for points that count from a crop's corner."""

    scene: int
    fold: int
    whole: Holdout
    corner: NDArray

    def at(self, points: NDArray) -> tuple[NDArray, NDArray]:
        return self.whole.at(points + self.corner)


class _CoreOnly(Cropped):
    """Class codes in a crop, unlabeled in its margin, which belongs to other crops."""

    def __init__(self, codes: Field, box: Box, core: Box) -> None:
        super().__init__(codes, box)
        self.core = within(core, box)

    def read(self, box: Box) -> NDArray:
        z, y, x = (
            (along >= core.start) & (along < core.stop)
            for along, core in zip(np.ogrid[box], self.core, strict=True)
        )
        return np.where(z & y & x, super().read(box), np.uint8(UNLABELED))


def around_labels(
    scenes: Sequence[Scene],
    targets: Targets,
    holdouts: Sequence[Holdout],
    rng: np.random.Generator,
    work: Workspace,
) -> tuple[Sequence[Scene], Targets, Sequence[Any]]:
    """Replace each large scene by crops, so that planes are computed only near labels."""
    large = sorted({each.scene for each in holdouts if scenes[each.scene].is_large})
    if not large:
        return scenes, targets, holdouts
    blocks = [
        block
        for index in large
        for block in _labeled_blocks(
            index, targets, [h for h in holdouts if h.scene == index], work
        )
    ]
    scenes, sources = list(scenes), []
    kept: list[Any] = [each for each in holdouts if each.scene not in large]
    chosen = list(_affordable(blocks, scenes, rng))
    for index in large:
        with visiting(scenes[index]):
            for block, box in (pair for pair in chosen if pair[0].scene == index):
                corner = np.array(starts(box))
                kept += [_InCrop(len(scenes), each.fold, each, corner) for each in block.holdouts]
                scenes.append(scenes[index].cropped(box, work))
                sources.append((block, box))
    return scenes, _with_crops(targets, large, sources), kept


def _labeled_blocks(
    index: int, targets: Targets, holdouts: list[Holdout], work: Workspace
) -> list[_LabeledBlock]:
    def of_block(box: Box) -> _LabeledBlock | None:
        codes = targets.codes[index].read(box)[0]
        labeled = codes != UNLABELED
        if not labeled.any():
            return None
        points = np.argwhere(labeled) + starts(box)
        some = points[:: len(points) // 20_000 | 1]
        counts = np.bincount(codes[labeled], minlength=len(targets.classes))
        owners = [each for each in holdouts if each.at(some)[0].any()]
        return _LabeledBlock(index, bounding_box(points), counts, owners)

    return [
        block for block in work.map(of_block, tiles(targets.codes[index].shape, _BLOCK)) if block
    ]


def _affordable(
    blocks: list[_LabeledBlock], scenes: Sequence[Scene], rng: np.random.Generator
) -> Iterator[tuple[_LabeledBlock, Box]]:
    """Yield blocks and their crops at random, the classes taking turns, until there are enough."""
    shuffled = [blocks[index] for index in rng.permutation(len(blocks))]
    by_class = [[s for s in shuffled if s.counts[code]] for code in range(len(blocks[0].counts))]
    taken: set[_LabeledBlock] = set()
    total = 0
    for turn in zip_longest(*by_class):
        for block in turn:
            if block is not None and block not in taken:
                scene = scenes[block.scene]
                margin = tuple(map(round, scene.geometry.samples(_MARGINS[scene.geometry.ndim])))
                box = grown(block.core, margin, margin, scene.shape)
                taken.add(block)
                total += prod(extent(box)) * len(block.holdouts)
                yield block, box
        if total > _MOST_SAMPLES:
            return


def _with_crops(
    targets: Targets, large: list[int], crops: list[tuple[_LabeledBlock, Box]]
) -> Targets:
    codes = [_CoreOnly(targets.codes[block.scene], box, block.core) for block, box in crops]
    own = targets.counts.copy()
    own[large] = 0
    counts = [
        sum(np.bincount(field.read(box).ravel(), minlength=UNLABELED + 1) for box in field.tiles())
        for field in codes
    ]

    def cropped_too(fields: list[Field] | None) -> list[Field] | None:
        return fields and [*fields, *(Cropped(fields[block.scene], box) for block, box in crops)]

    return replace(
        targets,
        codes=[*targets.codes, *codes],
        counts=np.vstack([own, np.array(counts)[:, : own.shape[1]]]),
        weights=cropped_too(targets.weights),
        objects=cropped_too(targets.objects),
        parts=targets.parts and _with_crops(targets.parts, large, crops),
    )
