"""Sampling the training scenes: labeled positions, crops, and values for the quantizers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from math import ceil, prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Appearance, EdgeAware
from vicinal.context.base import GUIDE_SAMPLES, Guide
from vicinal.lattice.fields import Cropped, Field, flat
from vicinal.lattice.geometry import Box, bounding_box, extent, grown, starts, tiles, within
from vicinal.lattice.planes import FIXED_CURVES, Planes, Quantizer, Taps, count_taps
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import Workspace
from vicinal.stack.folds import Holdout
from vicinal.stack.scene import UNLABELED, Scene, Targets, each_scene, every_class, visiting
from vicinal.stack.stage import SharedPlanes

# Fixed, so that a sample doesn't depend on how the work is tiled.
_DRAWING_TILE = 2**18
_GATHERED_VALUES = 2**27  # taps times the samples of a box, at once
# How often a sample that the last stage got right is drawn, relative to one that it got wrong.
_EASY = 0.1
T = TypeVar("T")

# How much is read to fit the quantizers and the guide.
_SAMPLES_READ = 2**19
_FEWEST_SCENES = 8
_GUIDING_SCENES = 32
_TILE = 2**16
_VALUES_KEPT = {"signal": 2**13, "column": 2**17}
_BLOCK = 2**20
_MARGINS = {2: 192, 3: 24}
# Crops of more samples than this hold many times the labels that a stage can learn from.
_MOST_SAMPLES = 2**27


@dataclass(frozen=True, eq=False)
class Sample:
    """Labeled positions. ``pieces[i]`` lists holdout i's points (n, 3), in spatial runs.

    Each was drawn with probability ``chance``, and has the user's ``weights``. ``codes`` are to
    be learned, and ``truth`` to be scored; they differ only for a stage that learns parts.
    Only those that are ``scored`` count in the score that is reported.
    """

    pieces: list[list[NDArray]]
    codes: NDArray
    truth: NDArray
    chance: NDArray
    weights: NDArray
    owner: NDArray
    trainable: NDArray
    scored: NDArray


def class_rates(totals: NDArray, budget: int, favor_rare: bool) -> NDArray:
    """Return the share of each class to draw: the same, or by its size's root, up to all."""
    if not favor_rare:
        return np.full(len(totals), min(budget / totals.sum(), 1))
    quota = np.zeros(len(totals))
    left, root = float(budget), np.sqrt(totals)
    order = np.argsort(totals)
    for rank, code in enumerate(order):
        quota[code] = min(totals[code], left * root[code] / root[order[rank:]].sum())
        left -= quota[code]
    # The crops of a large scene may lack one of the parts.
    return np.where(totals > 0, quota / np.maximum(totals, 1), 1)


def emphasis(truth_probability: NDArray) -> NDArray:
    """Return how much to favor samples whose true class the last stage gave this probability."""
    return _EASY + (1 - _EASY) * np.minimum(2 * (1 - truth_probability), 1)


def draw(
    scenes: Sequence[Scene],
    targets: Targets,
    taught: Targets,
    holdouts: Sequence[Holdout],
    rates: NDArray,
    maps: Sequence[Field] | None,
    seed: int,
    work: Workspace,
) -> Sample:
    """Draw each ``taught`` label at its rate, times the `emphasis` by the last stage's ``maps``."""
    rate_of_code = np.zeros(UNLABELED + 1, np.float32)
    rate_of_code[: len(rates)] = rates

    def from_tile(index: int, box: Box) -> tuple[NDArray, ...]:
        holdout = holdouts[index]
        codes = taught.codes[holdout.scene].read(box)[0]
        rng = np.random.default_rng([seed, holdout.scene, *starts(box)])
        luck = rng.random(codes.shape, np.float32)
        where = np.nonzero(luck < rate_of_code[codes])
        drawn = codes[where]
        truth = drawn if taught is targets else targets.codes[holdout.scene].read(box)[0][where]
        chance = rate_of_code[drawn]
        if maps is not None and len(drawn):
            seen = flat(maps[index].read(box))[:, np.ravel_multi_index(where, codes.shape)]
            chance = chance * emphasis(every_class(seen)[drawn, np.arange(len(drawn))])
        weights = np.ones(len(drawn), np.float32)
        if targets.weights is not None:
            weights = targets.weights[holdout.scene].read(box)[0][where]
        points = np.stack(where, axis=1) + starts(box)
        held, trainable = holdout.at(points)
        kept = held & (luck[where] < chance) & (weights > 0) & (truth != UNLABELED)
        owner = np.full(len(drawn), holdout.fold)
        scored = np.full(len(drawn), scenes[index].is_scored)
        columns = drawn, truth, np.minimum(chance, 1), weights, owner, trainable, scored
        return points[kept], *(each[..., kept] for each in columns)

    def from_scene(index: int) -> list[tuple[NDArray, ...]]:
        return work.map(
            lambda box: from_tile(index, box), tiles(scenes[index].shape, _DRAWING_TILE)
        )

    found = each_scene(from_scene, scenes, work)
    _, *columns = zip(*(tile for scene in found for tile in scene), strict=True)
    pieces = [[tile[0] for tile in scene if len(tile[0])] for scene in found]
    return Sample(pieces, *(np.concatenate(column, axis=-1) for column in columns))


def gather(
    scenes: Sequence[Scene],
    sample: Sample,
    layout_of: Callable[[int], list[Planes]],
    work: Workspace,
    task: str,
) -> NDArray:
    """Return all taps (n_columns, n) at the sample's positions."""
    first = layout_of(0)
    scenes[0].release()
    out = np.empty((count_taps(first), len(sample.codes)), first[0].field.dtype)
    offsets = np.cumsum([0, *(sum(map(len, pieces)) for pieces in sample.pieces)])
    choices: dict[object, Taps] = {}

    def from_scene(index: int) -> None:
        scene, pieces = scenes[index], sample.pieces[index]
        if not pieces:
            return
        layout = layout_of(index)
        if scene.geometry not in choices:
            choices[scene.geometry] = Taps(layout)
        taps = choices[scene.geometry]
        taps.prepare(layout, work)

        def from_piece(job: tuple[NDArray, tuple[int, int]]) -> None:
            points, (start, stop) = job
            box = bounding_box(points)
            out[:, start:stop] = taps.read(layout, scene.shape, box).at(points - starts(box))

        # With many classes, a whole tile's planes would take more memory than the table.
        pieces = [
            run for points in pieces for run in np.array_split(points, _n_runs(points, len(out)))
        ]
        bounds = pairwise(offsets[index] + np.cumsum([0, *map(len, pieces)]))
        work.map(from_piece, list(zip(pieces, bounds, strict=True)))

    each_scene(from_scene, scenes, work, task)
    return out


def _n_runs(points: NDArray, n_taps: int) -> int:
    values = n_taps * prod(extent(bounding_box(points)))
    return min(ceil(values / _GATHERED_VALUES), len(points))


def read_at(
    scenes: Sequence[Scene], sample: Sample, field_of: Callable[[int], Field], work: Workspace
) -> NDArray:
    """Return the values (n_planes, n) of each scene's field at the sample's positions."""

    def from_scene(index: int) -> list[NDArray]:
        field = field_of(index)
        field.prepare(work)

        def from_piece(points: NDArray) -> NDArray:
            box = bounding_box(points)
            return field.read(box)[:, *(points - starts(box)).T]

        return work.map(from_piece, sample.pieces[index])

    return np.hstack([each for found in each_scene(from_scene, scenes, work) for each in found])


def thinned(length: int, most: int) -> slice:
    """Return the slice that takes at ``most`` so many of ``length`` items, evenly spaced."""
    return slice(None, None, -(-length // most))


def _spread(items: Sequence[T], count: int) -> list[T]:
    count = min(max(count, 1), len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def learn_shared(
    shared: SharedPlanes, scenes: Sequence[Scene], as_bytes: bool, work: Workspace
) -> SharedPlanes:
    """Add the guide and, if a stage reads planes ``as_bytes``, the features' quantizers."""
    first = scenes[0]
    if as_bytes:
        quantizers = first.quantizers or fit_quantizers(
            scenes, lambda index: scenes[index].view(work).keyed, work
        )
        shared = replace(shared, quantizers=quantizers)
    # A wide table's guide is slow to learn, and seldom needed.
    is_guided = any(isinstance(each, Appearance | EdgeAware) for each in shared.contexts)
    if is_guided or first.geometry.ndim > 1:
        shared = replace(shared, guide=first.guide or _learn_guide(scenes, work))
    if first.lasting:
        first.quantizers, first.guide = shared.quantizers, shared.guide
    return shared


def fit_quantizers(
    scenes: Sequence[Scene], planes_of: Callable[[int], dict[str, Planes]], work: Workspace
) -> dict[str, Quantizer]:
    """Return a quantizer for each key of the planes that ``planes_of(scene index)`` gives."""
    layout = planes_of(0)
    scenes[0].release()
    measured = [key for key, planes in layout.items() if planes.kind not in FIXED_CURVES]
    mean_size = sum(prod(scene.shape) for scene in scenes) // len(scenes)
    chosen = _spread(range(len(scenes)), max(_SAMPLES_READ // mean_size, _FEWEST_SCENES))

    def values_of(planes: Planes) -> NDArray:
        boxes = _spread(tiles(planes.field.shape, _TILE), _SAMPLES_READ // _TILE // len(chosen))
        values = np.concatenate([flat(planes.field.read(box)) for box in boxes], axis=1)
        # An odd stride doesn't fall in step with rows whose length is a power of two.
        return values[:, :: values.shape[1] * len(chosen) // _VALUES_KEPT[planes.kind] | 1].copy()

    def from_scene(rank: int) -> list[NDArray]:
        planes = planes_of(chosen[rank])
        for key in measured:
            planes[key].field.prepare(work)
        return work.map(values_of, [planes[key] for key in measured])

    found = each_scene(from_scene, [scenes[index] for index in chosen], work) if measured else []
    values = dict(zip(measured, zip(*found, strict=True), strict=True))
    return {
        key: Quantizer.fit(np.concatenate(values[key], axis=1), tabular=planes.kind == "column")
        if key in values
        else Quantizer.fixed(planes.kind, planes.field.count)
        for key, planes in layout.items()
    }


def _learn_guide(scenes: Sequence[Scene], work: Workspace) -> Guide:
    chosen = _spread(scenes, _GUIDING_SCENES)

    def from_scene(index: int) -> NDArray:
        channels = chosen[index].view(work).inputs.field
        channels.prepare(work)
        return sampled(channels, work, GUIDE_SAMPLES // len(chosen), paired=True)

    pairs = np.hstack(each_scene(from_scene, chosen, work))
    return Guide.learn(pairs.reshape(2, -1, pairs.shape[1]), scenes[0].geometry)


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


def crop_to_labels(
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
