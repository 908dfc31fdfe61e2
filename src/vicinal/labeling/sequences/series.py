"""Sequences as scenes: where they break, and the planes that their columns give."""

from copy import copy
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from itertools import pairwise
from math import inf
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.features.tables import UNSEEN, TableSchema
from vicinal.labeling.sequences.categories import Described, Vocabulary, levels_of
from vicinal.labeling.stack.scene import Scene, View
from vicinal.lattice.fields import Field, Given, Local
from vicinal.lattice.geometry import Geometry, compass
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace, with_weights
from vicinal.lattice.workspace import Workspace
from vicinal.settings import is_auto, number, numbers, whole_number

_GAP_STEPS = 10
_MOST_NEIGHBORS = 100


def along_x(values: NDArray) -> Field:
    return Given(np.atleast_2d(values)[:, None, None])


def median_step(positions: NDArray | None, sequences: list[slice]) -> float:
    """Return the usual distance between rows in the order column, or 1 without one."""
    if positions is None:
        return 1.0
    steps = np.concatenate([np.diff(positions[rows]) for rows in sequences])
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def distance(name: str, value: Any, timed: bool) -> float:
    """Read a setting that is in the order column's units. If it is ``timed``, those are seconds."""
    if isinstance(value, str | timedelta | np.timedelta64):
        if not timed:
            raise InputError(f"{name} must be a number, since `order` holds no times: {value!r}.")
        try:
            value = pd.Timedelta(value).total_seconds()
        except ValueError:
            raise InputError(
                f"{name} must be a number or a duration such as '5min', not {value!r}."
            ) from None
    return number(name, value, 1e-300)


def largest_step(max_gap: Any, step: float, timed: bool) -> float:
    if is_auto(max_gap):
        return _GAP_STEPS * step
    return inf if max_gap is None or max_gap == inf else distance("max_gap", max_gap, timed)


def stretches(positions: NDArray | None, sequences: list[slice], max_gap: float) -> list[slice]:
    """Cut the sequences, which are parts of the sorted rows, at their gaps."""
    if positions is None:
        return sequences
    after_gaps = np.flatnonzero(np.diff(positions) > max_gap) + 1
    starts = np.union1d([rows.start for rows in sequences], after_gaps).tolist()
    return [slice(*pair) for pair in pairwise([*starts, len(positions)])]


@saved_as("sequence")
@dataclass(frozen=True, eq=False)
class SeriesSchema:
    """How sequences become planes.

    A step over ``max_gap`` in the order column ends a scene. A row's features are its own columns,
    those of ``neighbors`` rows each way, the numeric columns' means over ``sigmas`` rows, and
    their deviations from the mean over ``baseline`` rows. Where the columns are ``continuous``,
    later stages see only the row's own. Trees read the categories through ``vocabularies`` or, in
    a model that was saved without any, by their ranks.
    """

    table: TableSchema
    max_gap: float
    continuous: bool
    neighbors: int
    sigmas: tuple[float, ...]
    baseline: float | None
    vocabularies: list[Vocabulary] | None = None

    def __post_init__(self) -> None:
        whole_number("neighbors", self.neighbors, 0, _MOST_NEIGHBORS)
        numbers("sigmas", [*self.sigmas, self.baseline or 1], 0.5, 4096)
        if not self.max_gap > 0:
            raise ValueError("max_gap must be positive")
        if any(
            each.column not in range((~self.table.is_numeric).sum())
            or each.offset not in range(-self.neighbors, self.neighbors + 1)
            for each in self.vocabularies or ()
        ):
            raise ValueError("its vocabularies are inconsistent")


class SequenceScene(Scene):
    """One unbroken stretch of rows, whose ``values`` are (n_columns, n_rows)."""

    def __init__(self, values: NDArray, schema: SeriesSchema) -> None:
        super().__init__("The sequence", (1, 1, values.shape[1]), Geometry(1))
        self.values, self.schema, self.vocabularies = values, schema, schema.vocabularies
        self.by_fold: list[tuple[list[Vocabulary], list[Vocabulary]]] = []  # held out, reminded
        categorical = ~schema.table.is_numeric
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
        table, reach = self.schema.table, self.schema.neighbors
        numeric, described = along_x(self.values[table.is_numeric]), self.vocabularies or []
        own = [Planes("columns", along_x(self.values), kind="column", recoded=bool(described))]
        if described and numeric.count:
            own.append(Planes("numeric columns", numeric, kind="column", trees_only=True))
        if not described and len(ranks := table.recoded(self.values)):
            own.append(Planes("categories", along_x(ranks), kind="column", trees_only=True))
        around = np.array([(0, 0, x) for x in range(-reach, reach + 1) if x])
        planes = own + [self._of_neighbors(replace(each, offsets=around)) for each in own if reach]
        if described:
            planes.append(self._categories([each for each in described if not each.offset]))
        if described and reach:
            others = self._categories([each for each in described if each.offset])
            planes.append(self._of_neighbors(others))
        if numeric.count:
            planes += self._local_means(numeric)
        return View(ScaleSpace(own[0].field, self.geometry), planes)

    def _categories(self, vocabularies: list[Vocabulary]) -> Planes:
        field, unseen = Described(self.levels, vocabularies), [v.if_unseen for v in vocabularies]
        return Planes("categories", field, kind="code", trees_only=True, if_unseen=unseen)

    def _of_neighbors(self, planes: Planes) -> Planes:
        name, early = f"neighbors' {planes.name}", self.schema.continuous
        return replace(planes, name=name, trial="neighbors", first_stage_only=early)

    def _local_means(self, numeric: Field) -> list[Planes]:
        space = ScaleSpace(Local(with_weights, [numeric], 2 * numeric.count), self.geometry)
        planes_of = partial(Planes, kind="column", first_stage_only=True)

        def means(sigma: float) -> Field:
            return Local(_ratio, [Expanded(*space.at(sigma), self.shape)], numeric.count)

        planes = [
            planes_of(
                f"local means, sigma {sigma:g}",
                means(sigma),
                offsets=self.geometry.offsets(compass(1), 2 * sigma),
                trial="local means",
            )
            for sigma in self.schema.sigmas
        ]
        if self.schema.baseline:
            deviations = Local(np.subtract, [numeric, means(self.schema.baseline)], numeric.count)
            planes.insert(0, planes_of("deviations", deviations, trial="deviations"))
        return planes


def scenes_of(
    values: NDArray, schema: SeriesSchema, order: NDArray, cuts: list[slice]
) -> list[SequenceScene]:
    return [SequenceScene(values.take(order[cut], axis=1), schema) for cut in cuts]


def _ratio(sums: NDArray) -> NDArray:
    total, weight = np.split(sums, 2)
    return total / np.where(weight > 0.01, weight, np.float32(np.nan))
