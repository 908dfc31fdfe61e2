"""Drawing a stage's training sample, and reading its taps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stack.scene import Scene, each_scene, every_class
from vicinal.labeling.stack.targets import UNLABELED, Targets
from vicinal.labeling.training.folds import Holdout
from vicinal.lattice.fields import Field, flat
from vicinal.lattice.geometry import Box, bounding_box, starts, tiles
from vicinal.lattice.planes import Planes, Taps
from vicinal.lattice.workspace import Workspace

# Fixed, so that a sample doesn't depend on how the work is tiled.
_DRAWING_TILE = 2**18
# How often a sample that the last stage got right is drawn, relative to one that it got wrong.
_EASY = 0.1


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
    columns = np.arange(sum(planes.n_taps for planes in first))
    out = np.empty((len(columns), len(sample.codes)), first[0].field.dtype)
    offsets = np.cumsum([0, *(sum(map(len, pieces)) for pieces in sample.pieces)])
    choices: dict[object, Taps] = {}

    def from_scene(index: int) -> None:
        scene, pieces = scenes[index], sample.pieces[index]
        if not pieces:
            return
        layout = layout_of(index)
        if scene.geometry not in choices:
            choices[scene.geometry] = Taps(layout, columns)
        taps = choices[scene.geometry]
        taps.prepare(layout, work)

        def from_piece(job: tuple[NDArray, tuple[int, int]]) -> None:
            points, (start, stop) = job
            box = bounding_box(points)
            out[:, start:stop] = taps.read(layout, scene.shape, box).at(points - starts(box))

        bounds = pairwise(offsets[index] + np.cumsum([0, *map(len, pieces)]))
        work.map(from_piece, list(zip(pieces, bounds, strict=True)))

    each_scene(from_scene, scenes, work, task)
    return out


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
