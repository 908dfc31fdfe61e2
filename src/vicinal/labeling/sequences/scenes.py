"""Sequences as scenes, and the planes that their columns give.

A level of a categorical column is described by the classes that went with it in training. Each fold
gets descriptions that are made without its own rows, so that no row is told its label, and the
trees meet unseen levels too.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context.multiscale import trailing_mean
from vicinal.errors import InputError
from vicinal.features.tables import INDICATED, UNSEEN, TableSchema
from vicinal.labeling.sequences.epochs import Epochs
from vicinal.labeling.sequences.movement import WINDOWS, Movement
from vicinal.lattice.fields import ArrayField, Field, Local
from vicinal.lattice.geometry import Box, Geometry, compass, extent, whole
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace, with_weights
from vicinal.lattice.workspace import Workspace
from vicinal.settings import number, numbers, whole_number
from vicinal.stack.folds import Folds
from vicinal.stack.scene import UNLABELED, Scene, ScenePlanes, Targets

# A table's first levels; the column's own follow, commonest first.
_UNSEEN, _MISSING, _PAST_THE_EDGE, _FIRST = range(4)
_FEW_LEVELS = 8  # a plane for each says all there is to say
_STEPS = 30  # coarse, lest a level's exact shares give away which fold was left out
REPEATED = 3  # rows, from which a level that only one fold has is worth learning
_MOST_CELLS = 2**23  # of a table; rarer levels count as unseen
_MOST_CELLS_OF_A_NEIGHBOR = 2**17
_MOST_NEIGHBORS = 100
WIDEST = 8  # rows, the farthest that the linear learner looks at other rows' categories


@saved_as("sequence")
@dataclass(frozen=True, eq=False)
class SequenceSchema:
    """How sequences become planes.

    A step over ``max_gap`` in the order column ends a scene. A row's features are its own columns,
    those of ``neighbors`` rows each way, the numeric columns' means over ``sigmas`` rows, and
    their deviations from the mean over ``baseline`` rows. Where the columns are ``continuous``,
    later stages see only the row's own. Trees read the categories through ``vocabularies`` or, in
    a model that was saved without any, by their ranks.

    With ``epochs``, all that counts in those and not in rows. A live model's features see no more
    than ``ahead``. With ``movement``, every stage also sees how some of the columns move. Single
    rows that sample a signal lay ``step`` apart in the training's order column.
    """

    table: TableSchema
    max_gap: float
    continuous: bool
    neighbors: int
    sigmas: tuple[float, ...]
    baseline: float | None
    vocabularies: list[Vocabulary] | None = None
    epochs: Epochs | None = None
    ahead: int | None = None
    movement: Movement | None = None
    step: float | None = None

    @cached_property
    def features(self) -> TableSchema:
        """The columns of a scene."""
        return self.epochs.table(self.table) if self.epochs else self.table

    @property
    def epoch(self) -> int:
        """The rows of one sample of a scene."""
        return self.epochs.rows if self.epochs else 1

    @property
    def even_step(self) -> float | None:
        """The step to which rows are resampled. A live model can't wait to know their rate."""
        if self.ahead is not None:
            return None
        return self.epochs.step if self.epochs else self.step

    @property
    def offsets(self) -> range:
        """Those of the neighbors, and of the row itself."""
        last = self.neighbors if self.ahead is None else min(self.neighbors, self.ahead)
        return range(-self.neighbors, last + 1)

    @property
    def behind(self) -> int:
        """How far back a live model's features see."""
        means = round(6 * max(self.sigmas, default=0)), round(self.baseline or 0)
        return max(self.neighbors, *means, WINDOWS[-1] if self.movement else 0)

    def with_movement(self, movement: Movement) -> SequenceSchema:
        if len(movement.hidden) == len(self.table.columns):  # No column is left to try them on.
            return replace(self, movement=movement, neighbors=0, sigmas=(), baseline=None)
        return replace(self, movement=movement)

    def __post_init__(self) -> None:
        whole_number("lookahead", self.ahead or 0, 0)
        whole_number("neighbors", self.neighbors, 0, _MOST_NEIGHBORS)
        numbers("sigmas", [*self.sigmas, self.baseline or 1], 0.5, 4096)
        number("The step between rows", 1 if self.step is None else self.step, 1e-300)
        if not self.max_gap > 0:
            raise ValueError("max_gap must be positive")
        if any(
            each.column not in range((~self.table.is_numeric).sum())
            or each.offset not in self.offsets
            for each in self.vocabularies or ()
        ):
            raise ValueError("its vocabularies are inconsistent")
        if self.movement and not all(
            path and set(path) <= set(np.flatnonzero(self.features.is_numeric))
            for path in self.movement.paths or [[]]
        ):
            raise ValueError("its paths are inconsistent")


class SequenceScene(Scene):
    """One unbroken stretch of rows, whose ``values`` are (n_columns, n_rows)."""

    def __init__(self, values: NDArray, schema: SequenceSchema) -> None:
        super().__init__("The sequence", (1, 1, values.shape[1]), Geometry(1))
        self.values, self.schema, self.vocabularies = values, schema, schema.vocabularies
        self.by_fold: list[tuple[list[Vocabulary], list[Vocabulary]]] = []  # held out, reminded
        categorical = ~schema.features.is_numeric
        codes = values[categorical]
        special = np.where(codes == UNSEEN, _UNSEEN, _MISSING)
        self.levels = np.where(codes >= 0, codes + _FIRST, special).astype(np.int32)
        values[categorical[:, None] & (values == UNSEEN)] = np.nan

    def in_fold(self, fold: int) -> Self:
        if not self.by_fold:
            return self
        twin, with_own_categories = copy(self), copy(self)
        twin.vocabularies, with_own_categories.vocabularies = self.by_fold[fold]
        if with_own_categories.vocabularies != twin.vocabularies:
            twin.with_own_categories = with_own_categories
        return twin

    def _build(self, work: Workspace) -> ScenePlanes:
        table, reach = self.schema.features, self.schema.neighbors
        movement, values = self.schema.movement, self.values
        if movement and movement.hidden:
            values = values.copy()
            values[movement.hidden] = 0
        numeric, described = along_x(values[table.is_numeric]), self.vocabularies or []
        recoded = self.vocabularies is not None
        own = [Planes("columns", along_x(values), kind="column", recoded=recoded)]
        if recoded and numeric.count:
            own.append(Planes("numeric columns", numeric, kind="column", trees_only=True))
        if not recoded and len(ranks := table.recoded(self.values)):
            own.append(Planes("categories", along_x(ranks), kind="column", trees_only=True))
        around = np.array([(0, 0, x) for x in self.schema.offsets if x])
        planes = own + [self._of_neighbors(replace(each, offsets=around)) for each in own if reach]
        if described:
            planes.append(self._categories([each for each in described if not each.offset]))
        if described and reach:
            others = self._categories([each for each in described if each.offset])
            planes.append(self._of_neighbors(others))
        if numeric.count:
            planes += self._local_means(numeric)
        if movement:
            planes += movement.planes(self.values, self.schema.ahead)
        return ScenePlanes(
            ScaleSpace(own[0].field, self.geometry), planes.copy, levels=along_x(self.levels)
        )

    def _categories(self, vocabularies: list[Vocabulary]) -> Planes:
        field = _VocabularyPlanes(self.levels, vocabularies)
        unseen = [each.table[:, _UNSEEN] for each in vocabularies]
        return Planes("categories", field, kind="code", trees_only=True, if_unseen=unseen)

    def _of_neighbors(self, planes: Planes) -> Planes:
        name, early = f"neighbors' {planes.name}", self.schema.continuous
        return replace(planes, name=name, trial="neighbors", first_stage_only=early)

    def _local_means(self, numeric: Field) -> list[Planes]:
        space = ScaleSpace(Local(with_weights, [numeric], 2 * numeric.count), self.geometry)
        planes_of = partial(Planes, kind="column", first_stage_only=True)
        ahead = self.schema.ahead

        def means(sigma: float, rows: float) -> Field:
            """Blur by ``sigma`` or, in a live model, average the last ``rows``."""
            if ahead is None:
                return Local(_ratio, [Expanded(*space.at(sigma), self.shape)], numeric.count)
            return Local(_ratio, [trailing_mean(space.field, round(rows))], numeric.count)

        def around(sigma: float) -> NDArray:
            offsets = self.geometry.offsets(compass(1), 2 * sigma)
            return offsets if ahead is None else np.unique(np.minimum(offsets, ahead), axis=0)

        planes = [
            planes_of(
                f"local means, sigma {sigma:g}",
                means(sigma, 2 * sigma),
                offsets=around(sigma),
                trial="local means",
            )
            for sigma in self.schema.sigmas
        ]
        if slow := self.schema.baseline:
            deviations = Local(np.subtract, [numeric, means(slow, slow)], numeric.count)
            planes.insert(0, planes_of("deviations", deviations, trial="deviations"))
        return planes


def along_x(values: NDArray) -> Field:
    """Return ``values`` (n_planes, n) or (n,) as a field on a sequence's lattice."""
    return ArrayField(np.atleast_2d(values)[:, None, None])


def targets_of(
    codes: NDArray, classes: NDArray, weights: NDArray | None, rows: Sequence[NDArray | slice]
) -> Targets:
    """Take the class codes and weights of the ``rows`` that stand for each scene's samples."""
    own, n_classes = [codes[each] for each in rows], len(classes)
    counts = np.array([np.bincount(each, minlength=n_classes)[:n_classes] for each in own])
    if not counts.sum(axis=0).all():
        raise InputError(
            f"The class {classes[counts.sum(axis=0).argmin()]} never fills the middle of an epoch. "
            "Set a shorter `epoch`, or None for single rows."
        )
    taken = None if weights is None else [along_x(weights[each]) for each in rows]
    return Targets(classes, list(map(along_x, own)), counts, taken)


@saved_as("categories")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What the level of one categorical ``column``, ``offset`` rows away, says of a row.

    ``table`` (n_planes, n_levels) holds how often a level was seen, a flag for each common one,
    and the shares of the classes.
    """

    column: int
    offset: int
    table: NDArray

    def __post_init__(self) -> None:
        if self.table.dtype != np.uint8 or self.table.ndim != 2 or self.table.shape[1] < _FIRST:
            raise ValueError("a vocabulary is inconsistent")

    @classmethod
    def learn(
        cls,
        column: int,
        offset: int,
        levels: NDArray,
        codes: NDArray,
        shape: tuple[int, int],
        share: float = 1.0,
    ) -> Self:
        """Learn from rows' ``levels`` and class ``codes``; ``shape`` is (n_classes, n_levels).

        The rows are a ``share`` of those that the model's own vocabulary learns from.
        """
        n_classes, n_levels = shape
        most = (_MOST_CELLS_OF_A_NEIGHBOR if offset else _MOST_CELLS) // (n_classes + INDICATED)
        size = _FIRST + min(n_levels, most)
        kept = levels < size
        cells = codes[kept].astype(np.int64) * size + levels[kept]
        counts = np.bincount(cells, minlength=n_classes * size).reshape(n_classes, size)
        totals = counts.sum(axis=0)
        flagged = np.arange(_MISSING, min(size, _FIRST + INDICATED))[:, None]
        # Trees learn on the folds' counts and then read the model's, so the two must be alike.
        often = np.log2(1 + totals / share).clip(0, 5) if n_levels > _FEW_LEVELS else totals > 0
        planes = [often[None], (flagged == np.arange(size)) & (totals > 0)]
        if n_levels > _FEW_LEVELS:
            prior = counts.sum(axis=1, keepdims=True) / max(totals.sum(), 1)
            shares = (counts + prior / 2) / (totals + 1 / 2)
            planes.append(np.rint(_STEPS * (shares[1:] if n_classes == 2 else np.sqrt(shares))))
        return cls(column, offset, np.vstack(planes).astype(np.uint8))

    def with_own_categories(self, final: Self, levels: NDArray) -> Self:
        """Take from the ``final`` vocabulary the repeated ``levels`` that this one never saw."""
        size = self.table.shape[1]
        lost = (np.bincount(levels, minlength=size)[:size] >= REPEATED) & (self.table[0] == 0)
        return replace(self, table=np.where(lost, final.table, self.table)) if lost.any() else self

    def planes(self, levels: NDArray, rows: NDArray) -> NDArray:
        """Return (n_planes, n) for ``rows`` of a sequence whose ``levels`` are (n_columns, ·)."""
        found = _levels_at(levels[self.column], rows + self.offset)
        return self.table.take(np.where(found < self.table.shape[1], found, _UNSEEN), axis=1)


class _VocabularyPlanes(Field):
    """The planes of some vocabularies, along a sequence."""

    def __init__(self, levels: NDArray, vocabularies: Sequence[Vocabulary]) -> None:
        count = sum(len(each.table) for each in vocabularies)
        super().__init__(count, (1, 1, levels.shape[1]), dtype=np.uint8)
        self.levels, self.vocabularies = levels, vocabularies

    def read(self, box: Box) -> NDArray:
        rows = np.arange(box[2].start, box[2].stop)
        planes = np.vstack([each.planes(self.levels, rows) for each in self.vocabularies])
        return planes.reshape(-1, *extent(box))


def learn_vocabularies(scenes: Sequence[SequenceScene], targets: Targets, folds: Folds) -> None:
    """Give the scenes' schema its vocabularies, and the scenes those of each fold."""
    schema = scenes[0].schema
    sizes = [len(known) for known in schema.table.categories if known is not None]
    if not sizes or schema.vocabularies is not None:  # The linear learner alone needs none.
        return
    rows, codes, trainable = {}, [], []  # of the rows that are learned from
    for index, holdout in {each.scene: each for each in folds.holdouts}.items():
        box = whole(scenes[index].shape)
        labels = targets.codes[index].read(box)[0]
        taught = labels != UNLABELED
        if targets.weights is not None:
            taught &= targets.weights[index].read(box)[0] > 0
        points = np.argwhere(taught)
        rows[scenes[index]] = points[:, 2]
        codes.append(labels[taught])
        trainable.append(holdout.at(points)[1])
    classes = np.concatenate(codes)
    subsets = [*np.hstack(trainable), np.ones(len(classes), bool)]
    # A list for each fold, and a last one for the model itself.
    learned: list[list[Vocabulary]] = [[] for _ in subsets]
    with_own_categories: list[list[Vocabulary]] = [[] for _ in subsets[1:]]
    for offset in schema.offsets:
        levels = np.hstack([_levels_at(scene.levels, at + offset) for scene, at in rows.items()])
        for column, size in enumerate(sizes):
            shape = len(targets.classes), size
            for each, subset in zip(learned, subsets, strict=True):
                found, share = levels[column, subset], subset.mean() or 1
                each.append(Vocabulary.learn(column, offset, found, classes[subset], shape, share))
            for each, own in zip(with_own_categories, learned, strict=False):
                each.append(own[-1].with_own_categories(learned[-1][-1], levels[column]))
    schema = replace(schema, vocabularies=learned.pop())
    for scene in scenes:
        scene.schema, scene.by_fold = schema, list(zip(learned, with_own_categories, strict=True))


def _levels_at(levels: NDArray, rows: NDArray) -> NDArray:
    """Return ``levels[..., rows]``, for rows that may lie outside the sequence."""
    inside = (rows >= 0) & (rows < levels.shape[-1])
    return np.where(inside, levels.take(rows, axis=-1, mode="clip"), _PAST_THE_EDGE)


def _ratio(sums: NDArray) -> NDArray:
    total, weight = np.split(sums, 2)
    return total / np.where(weight > 0.01, weight, np.float32(np.nan))
