"""Sequences as scenes, and the planes that their columns give."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context.trailing import trailing_mean
from vicinal.features.tables import UNSEEN, TableSchema
from vicinal.labeling.sequences.categories import Described, Vocabulary, levels_of
from vicinal.labeling.sequences.epochs import Epochs
from vicinal.labeling.sequences.movement import WINDOWS, Movement
from vicinal.labeling.stack.scene import Scene, View
from vicinal.lattice.fields import Field, Given, Local
from vicinal.lattice.geometry import Geometry, compass
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace, with_weights
from vicinal.lattice.workspace import Workspace
from vicinal.settings import numbers, whole_number

_MOST_NEIGHBORS = 100


def along_x(values: NDArray) -> Field:
    return Given(np.atleast_2d(values)[:, None, None])


@saved_as("sequence")
@dataclass(frozen=True, eq=False)
class SeriesSchema:
    """How sequences become planes.

    A step over ``max_gap`` in the order column ends a scene. A row's features are its own columns,
    those of ``neighbors`` rows each way, the numeric columns' means over ``sigmas`` rows, and
    their deviations from the mean over ``baseline`` rows. Where the columns are ``continuous``,
    later stages see only the row's own. Trees read the categories through ``vocabularies`` or, in
    a model that was saved without any, by their ranks.

    With ``epochs``, all that counts in those and not in rows. A live model's features see no more
    than ``ahead``. With ``movement``, every stage also sees how some of the columns move.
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

    @cached_property
    def features(self) -> TableSchema:
        """The columns of a scene."""
        return self.epochs.table(self.table) if self.epochs else self.table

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

    def __post_init__(self) -> None:
        whole_number("lookahead", self.ahead or 0, 0)
        whole_number("neighbors", self.neighbors, 0, _MOST_NEIGHBORS)
        numbers("sigmas", [*self.sigmas, self.baseline or 1], 0.5, 4096)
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

    def __init__(self, values: NDArray, schema: SeriesSchema) -> None:
        super().__init__("The sequence", (1, 1, values.shape[1]), Geometry(1))
        self.values, self.schema, self.vocabularies = values, schema, schema.vocabularies
        self.by_fold: list[tuple[list[Vocabulary], list[Vocabulary]]] = []  # held out, reminded
        categorical = ~schema.features.is_numeric
        self.levels = levels_of(values[categorical])
        values[categorical[:, None] & (values == UNSEEN)] = np.nan

    def in_fold(self, fold: int) -> Self:
        if not self.by_fold:
            return self
        twin, reminded = copy(self), copy(self)
        twin.vocabularies, reminded.vocabularies = self.by_fold[fold]
        if reminded.vocabularies != twin.vocabularies:
            twin.reminded = reminded
        return twin

    def _build(self, work: Workspace) -> View:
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
        return View(
            ScaleSpace(own[0].field, self.geometry), planes.copy, levels=along_x(self.levels)
        )

    def _categories(self, vocabularies: list[Vocabulary]) -> Planes:
        field, unseen = Described(self.levels, vocabularies), [v.if_unseen for v in vocabularies]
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


def scenes_of(values: NDArray, schema: SeriesSchema, cuts: list[slice]) -> list[SequenceScene]:
    """Make a scene of each cut of the sorted rows' ``values`` (n_columns, n)."""
    return [scene_of(values[:, cut], schema) for cut in cuts]


def scene_of(values: NDArray, schema: SeriesSchema) -> SequenceScene:
    if schema.epochs is None:
        return SequenceScene(values.copy(), schema)
    firsts = np.arange(0, values.shape[1], schema.epochs.rows)
    return SequenceScene(schema.epochs.described(values, schema.table.is_numeric, firsts), schema)


def _ratio(sums: NDArray) -> NDArray:
    total, weight = np.split(sums, 2)
    return total / np.where(weight > 0.01, weight, np.float32(np.nan))
