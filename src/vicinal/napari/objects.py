"""The plugin's objects, without Qt or napari: learning, correcting by strokes, and measuring."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from skimage.measure import label

from vicinal.conventions import set_conventions
from vicinal.errors import InputError
from vicinal.io.images.files import time_points
from vicinal.io.images.image_file import ImageFile
from vicinal.labeling import ObjectLabeler
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.objects.cutting import overlaps
from vicinal.lattice.axes import Axes, as_raster
from vicinal.lattice.numbering import OBJECT, ObjectKinds
from vicinal.lattice.workspace import workspace
from vicinal.measuring.columns import located
from vicinal.measuring.grid import PhysicalGrid
from vicinal.measuring.label_files import grid_of
from vicinal.measuring.objects import ObjectDefinition, measure_objects, with_kinds
from vicinal.napari.painting import (
    ImageLabeling,
    Model,
    doubtful_places,
    joined,
    labels_of,
    painted_frames,
    painted_labels,
)
from vicinal.settings import threads_of
from vicinal.stack.predict import BOTH

_REMNANT = 0.15  # of an object; a stroke that leaves less of a part has erased that
_GRAZED = 0.1  # of a stroke; an object that has less of it wasn't meant


@dataclass(frozen=True, eq=False)
class FoundObjects:
    """A ``table`` as ``vicinal measure`` gives it, and its rows' ``numbers`` as an image."""

    table: pd.DataFrame
    numbers: NDArray
    is_timed: bool

    def shown_columns(self) -> pd.DataFrame:
        return self.table if self.is_timed else self.table.drop(columns="time")

    def locate(self, row: int) -> tuple[NDArray, float]:
        """Return the index of an object's middle, and its rough width in pixels."""
        time, number = self.table.loc[row, ["time", "object"]]
        places = np.argwhere((self.numbers[time] if self.is_timed else self.numbers) == number)
        middle = places.mean(axis=0).round()
        place = np.append(time, middle) if self.is_timed else middle
        return place.astype(int), len(places) ** (1 / len(middle))


@dataclass(frozen=True, eq=False)
class ObjectLabeling(ImageLabeling):
    """Its ``labels`` show each of the ``objects`` in the class of its kind."""

    objects: FoundObjects


def learn_objects(
    painted: Sequence[tuple[ImageFile, NDArray]], kinds: Collection[int], last: Model | None = None
) -> ObjectLabeler:
    """Fit a model to which the classes ``kinds`` are objects, and all others the background."""
    found = {value for _, strokes in painted for value in painted_labels(strokes)}
    grounds, used = found - {*kinds}, sorted(found & {*kinds}, key=str)
    if not (grounds and used):
        raise InputError(
            "Under Objects, tick the painted classes that are objects. Leave at least one painted "
            "class unticked, as the background."
        )
    background = min(grounds)
    merged = [(image, np.where(np.isin(s, [*grounds]), background, s)) for image, s in painted]
    model = ObjectLabeler(background=background)
    if isinstance(last, ObjectLabeler):
        model = copy(last).set_params(**model.get_params())  # A copy shares the cache.
    model.fit(*painted_frames(merged), kinds={value: str(value) for value in used})
    set_conventions(model, legend={"kinds": used})
    return model


def label_objects(
    model: ObjectLabeler, image: ImageFile, strokes: NDArray | None, stated: ImageFile | None
) -> ObjectLabeling:
    """Find the objects of every time point, and let the image's own ``strokes`` have the last word.

    What its file ``stated`` gives the units.
    """
    frames, predictor = time_points(image), replace(predictor_of(model), refuses=False)
    background, *values = labels_of(model)
    numbers, kinds, labels, maps, doubts = [], [], [], [], []
    for time, answer in enumerate(predictor.predict(predictor.scenes(frames), BOTH)):
        own, its = answer.labels, answer.kinds or ObjectKinds((OBJECT,), *np.zeros((2, 0)))
        if len(its.names) == 1:
            its = its._replace(codes=np.zeros(own.max(), int), probabilities=np.ones(own.max()))
        if strokes is not None:
            own, its = corrected(own, its, strokes[time] if frames[0].is_timed else strokes, values)
        numbers.append(own)
        kinds.append(its)
        labels.append(np.append(background, np.take(values, its.codes)).astype(np.int32)[own])
        ground = answer.probabilities[..., 0]
        sure = np.append(1, its.probabilities).astype(np.float32)[own]
        maps.append(np.stack([ground, *((labels[-1] == v) * sure * (1 - ground) for v in values)]))
        doubts.append(np.nan_to_num(np.maximum(1 - np.abs(2 * ground - 1), 2 * (1 - sure))))
    first, is_timed = frames[0], frames[0].is_timed
    uncertainty = joined(doubts, first).clip(0, 1)
    spacing = image.spacing or predictor.schema.spacing or (1,) * predictor.schema.ndim
    numbered = ObjectDefinition(numbered=True)
    found = find_objects(image, joined(numbers, first), numbered, stated, kinds, model)
    return ObjectLabeling(
        joined(labels, first),
        np.stack(maps, axis=1) if is_timed else maps[0],
        uncertainty,
        doubtful_places(uncertainty, strokes, spacing),
        found,
    )


def corrected(
    numbers: NDArray, kinds: ObjectKinds, strokes: NDArray, values: Sequence[int]
) -> tuple[NDArray, ObjectKinds]:
    """Apply strokes, of which those with the kinds' ``values`` are on objects.

    One on the background splits or erases what it crosses. One on objects joins those that it
    crosses, and gives them its kind.
    """
    is_object = np.isin(strokes, values)
    parts = label(np.where((strokes > 0) & ~is_object, 0, numbers), connectivity=1)
    parents = np.zeros(parts.max() + 1, int)
    parents[parts[parts > 0]] = numbers[parts > 0]
    is_kept = np.bincount(parts.ravel()) >= _REMNANT * np.bincount(numbers.ravel())[parents]
    owners = np.arange(len(parents)) * is_kept
    codes = np.append(0, kinds.codes)[parents]
    probabilities = np.append(0, kinds.probabilities)[parents]

    marks = label(strokes * is_object)
    mark_of, part_of, shared = overlaps(marks, owners[parts])
    is_meant = shared >= _GRAZED * np.bincount(mark_of, shared)[mark_of]
    for mark in np.unique(mark_of):
        crossed, own = owners[part_of[is_meant & (mark_of == mark)]], marks == mark
        owners[np.isin(owners, crossed)] = first = crossed[0]
        codes[first], probabilities[first] = values.index(strokes[own][0]), 1
        if len(crossed) > 1:
            parts[own & (parts == 0)] = first
    left, renumbered = np.unique(owners, return_inverse=True)
    kinds = kinds._replace(codes=codes[left[1:]], probabilities=probabilities[left[1:]])
    return renumbered.astype(np.uint32)[parts], kinds


def find_objects(
    image: ImageFile,
    labels: NDArray,
    definition: ObjectDefinition,
    stated: ImageFile | None,
    kinds: Sequence[ObjectKinds] = (),
    model: ObjectLabeler | None = None,
) -> FoundObjects:
    """``labels`` have the image's axes but for C. What its file ``stated`` gives the units."""
    frames, tables, numbers = time_points(image), [], []
    is_timed = frames[0].is_timed
    with workspace(threads_of(None)) as work:
        for time, frame in enumerate(frames):
            raster = as_raster(labels[time] if is_timed else labels, "labels")
            axes = Axes.checked(str(frame.axes).replace("C", ""), raster)
            grid = grid_of(stated or frame, axes) or PhysicalGrid.of(len(axes.letters))
            picture = replace(frame, bands=(stated or frame).bands)
            found = measure_objects(raster, axes, picture, definition, grid, work)
            numbers.append(found.number_image())
            table = located(found.table, "", time, grid.unit).drop(columns="file")
            if model is not None:
                table = with_kinds(table, kinds[time], predictor_of(model).finds_points)
            tables.append(table)
    table = pd.concat(tables, ignore_index=True)
    return FoundObjects(table, joined(numbers, frames[0]), is_timed)
