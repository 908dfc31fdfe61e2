"""Opens images with their masks or polygons, a time point at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vicinal.errors import InputError, listed, note
from vicinal.io.annotations.class_names import given_names, renumbered, stated_names
from vicinal.io.annotations.masks import Labels, read_classes, read_numbers
from vicinal.io.annotations.opening import Pair, find_annotations, open_annotated, pair_sheets
from vicinal.io.annotations.shape_labels import (
    Drawing,
    Page,
    draw_classes,
    draw_objects,
    draw_polygons,
)
from vicinal.io.annotations.shapes import lay_out
from vicinal.io.catalog import IMAGE_SUFFIXES, VECTOR_SUFFIXES, on_disk, suffix_of
from vicinal.io.decoding import legible
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.opening import open_frames, open_maps, open_masks_on
from vicinal.io.inputs import NO_SELECTION, FileSelection, list_files, list_images, pair_files


@dataclass(frozen=True)
class Frame:
    """An ``image``, which is the time point ``time`` of ``count`` in the file at ``path``."""

    path: Path
    image: ImageFile
    time: int
    count: int
    selection: FileSelection

    @property
    def name(self) -> str:
        return self.selection.name_of(self.path) + f", time {self.time}" * (self.count > 1)


@dataclass(frozen=True)
class LabeledImages:
    """``frames`` and their ``labels``, which are ``drawings`` if they were polygons."""

    frames: list[Frame]
    labels: Labels
    drawings: list[Drawing]
    files: list[Path]

    @property
    def images(self) -> list[ImageFile]:
        return [frame.image for frame in self.frames]

    @property
    def names(self) -> list[str]:
        return [frame.name for frame in self.frames]

    def maps(self, files: Mapping[Path, Path]) -> list[ImageFile]:
        """Open each image's maps from another detector."""
        return [open_maps(files[frame.path], frame.image) for frame in self.frames]

    def groups(self, given: Sequence[str] | None) -> list[str] | None:
        """Join the frames that share a ``given`` group, one of several files, or a polygon.

        Returns None if that leaves each on its own, with no groups given.
        """
        paths = [legible(str(frame.path)) for frame in self.frames]
        own = given or (paths if len(set(paths)) > 1 else self.names)
        links: list[tuple[int, Any]] = list(enumerate(own))
        links += [(i, group) for i, each in enumerate(self.drawings) for group in each.own_groups]
        frames, keys = zip(*links, strict=True)
        shares = coo_array((np.ones(len(links)), (frames, pd.factorize(pd.Series(keys))[0])))
        count, joined = connected_components(shares @ shares.T)
        if given is None and count == len(self.frames):
            return None
        firsts = np.unique(joined, return_index=True)[1]
        return [own[first] for first in firsts[joined]]


def open_labeled(
    source: Path,
    labels: Path,
    axes: str | None,
    spacing: tuple[float, ...] | None = None,
    *,
    field: str | None = None,
    legend: Mapping[str, Any],
    classes: Sequence[int] = (),
    many_classes: bool = False,
    as_stored: bool = False,
    numbered: bool = False,
    unannotated: str | None = None,
    selection: FileSelection = NO_SELECTION,
) -> LabeledImages:
    """Pair and open the files. The labels are read through a model's ``legend`` and ``classes``.

    Labels that are ``numbered`` are objects, and not classes. ``unannotated`` says what lies
    between another tool's shapes: background, or unlabeled pixels.
    """
    if annotations := find_annotations(source, labels, field, selection):
        sheets = pair_sheets(source, labels, annotations, selection)
        frames, pages = _pages(sheets, axes, spacing, as_stored, selection)
        files = [path for pair in sheets for path in (on_disk(pair.image), pair.file.path)]
        if numbered:
            return LabeledImages(frames, draw_objects(pages, legend, unannotated), [], files)
        drawn = draw_classes(pages, annotations, legend, classes, unannotated, many_classes)
        return LabeledImages(frames, *drawn, files)
    if unannotated is not None:
        raise InputError(
            f"--unannotated is for the shapes of QuPath, Fiji, LabelMe, COCO or ilastik, but "
            f"{labels} has none. In masks, --ignore-label says which value is unlabeled."
        )
    if suffix_of(labels) in VECTOR_SUFFIXES:
        (polygons,) = list_files(labels, VECTOR_SUFFIXES, selection=selection)
        pairs = dict.fromkeys(list_images(source, [labels], selection=selection), polygons)
    else:
        pairs = pair_files(
            source,
            labels,
            suffixes=IMAGE_SUFFIXES + VECTOR_SUFFIXES,
            some=True,
            selection=selection,
        )
    frames = []
    for path in pairs:
        images = open_frames(path, axes, spacing, as_stored=as_stored)
        frames += [
            Frame(path, image, time, len(images), selection) for time, image in enumerate(images)
        ]
    files = [*pairs, *pairs.values()]

    are_vectors = [suffix_of(path) in VECTOR_SUFFIXES for path in pairs.values()]
    if not any(are_vectors):
        masks = masks_of(frames, pairs, axes)
        if numbered:
            if field is not None:
                raise InputError(
                    f"--label picks a field of shapes, but {labels} has none. Omit it."
                )
            return LabeledImages(frames, read_numbers(masks, legend), [], files)
        given = None if field is None else given_names(field, labels)
        by_file = {path: given or stated_names(file) for path, file in pairs.items()}
        stated = [by_file[frame.path] for frame in frames]
        read = _read_named(masks, stated, legend, classes, bool(given), many_classes)
        return LabeledImages(frames, read, [], files)
    if numbered:
        raise InputError(
            f"{labels} is a GIS layer, which is read only for pixels. Give masks in which each "
            "object has a number, as gdal_rasterize makes them."
        )
    if not all(are_vectors):
        raise InputError(f"{labels} holds both masks and polygons. Give only one kind.")
    if "ignored_color" in legend and not classes:
        raise InputError("Polygons have no colors. Give --ignore-label the number of a class.")
    images, paths = [frame.image for frame in frames], [pairs[frame.path] for frame in frames]
    read, drawings = draw_polygons(images, paths, field, legend, classes)
    kept = [i for i, drawing in enumerate(drawings) if len(drawing.own_groups)]
    notes = [f"Left out {len(frames) - len(kept)} image(s) that no polygon overlaps."]
    read = replace(
        read,
        masks=[read.masks[i] for i in kept],
        notes=read.notes + notes * (len(kept) < len(frames)),
    )
    return LabeledImages([frames[i] for i in kept], read, [drawings[i] for i in kept], files)


def _read_named(
    masks: Sequence[ImageFile],
    stated: Sequence[Mapping[int, str]],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    are_given: bool,
    many_classes: bool,
) -> Labels:
    """Read masks of classes, by the names that are ``stated`` for their values."""
    masks, names = renumbered(masks, stated, legend, classes, are_given)
    read = read_classes(masks, legend, classes, many_classes=many_classes)
    is_matched = all(stated) and (are_given or "names" in legend)
    if read.are_codes:  # Else the masks were read by color, and numbered anew.
        found = {*classes}.union(*(each.values for each in read.surveys))
        names = {value: name for value, name in sorted(names.items()) if value in found}
        read = replace(read, legend=read.legend | ({"names": names} if names else {}))
    return replace(read, are_codes=read.are_codes and not is_matched)


def _pages(
    sheets: Sequence[Pair],
    axes: str | None,
    spacing: tuple[float, ...] | None,
    as_stored: bool,
    selection: FileSelection,
) -> tuple[list[Frame], list[Page]]:
    """Open the annotated images, and give each time point the shapes of all files about it."""
    pages: dict[tuple[Path, int], tuple[Frame, Page]] = {}
    for file in dict.fromkeys(pair.file for pair in sheets):
        if file.left_out:
            note(f"In {file.path}, left out {listed(file.left_out)}.")
    for file, sheet, path in sheets:
        images = open_annotated(file, sheet, path, axes, spacing, as_stored)
        placed, outside = lay_out(file, sheet, images)
        if outside:
            note(f"In {file.path}, these lie outside {path}: {listed(outside)}.")
        for time, (image, shapes) in enumerate(zip(images, placed, strict=True)):
            # An image with no shapes at all is an empty one, but a time point is just not done.
            if shapes or (len(images) == 1 and not outside):
                new = (
                    Frame(path, image, time, len(images), selection),
                    Page(str(file.path), image, []),
                )
                pages.setdefault((path, time), new)[1].shapes.extend(shapes)
    if not any(page.shapes for _, page in pages.values()):
        raise InputError(
            f"No shape of {sheets[0].file.path} lies on {sheets[0].image}. Check that it was drawn "
            "on that image, at that size."
        )
    return [frame for frame, _ in pages.values()], [page for _, page in pages.values()]


def masks_of(
    frames: Sequence[Frame], pairs: Mapping[Path, Path], axes: str | None
) -> list[ImageFile]:
    """Open each frame's mask, from the file that ``pairs`` gives for its own."""
    opened: dict[Path, list[ImageFile]] = {}
    for frame in frames:
        if frame.path in opened:
            continue
        its_axes = frame.image.axes and "T" * (frame.count > 1) + frame.image.axes
        masks = open_masks_on(pairs[frame.path], frame.image, axes or its_axes, frame.count)
        if len(masks) != frame.count:
            raise InputError(
                f"{pairs[frame.path]} has {len(masks)} time point(s), but {frame.path} has "
                f"{frame.count}. Give a mask for each; one that is all --ignore-label is skipped."
            )
        opened[frame.path] = masks
    return [opened[frame.path][frame.time] for frame in frames]
