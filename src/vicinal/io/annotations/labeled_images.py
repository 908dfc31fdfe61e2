"""Opens images with their masks, map polygons or drawn shapes, a time point at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vicinal.errors import InputError
from vicinal.io.annotations.masks import (
    ClassMasks,
    given_names,
    read_named_classes,
    read_numbers,
    read_strokes,
    stated_names,
)
from vicinal.io.annotations.opening import (
    LabeledFrame,
    annotated_frames,
    find_annotations,
    pair_images,
)
from vicinal.io.annotations.shape_labels import draw_classes, draw_polygons
from vicinal.io.annotations.shape_objects import draw_objects
from vicinal.io.catalog import IMAGE_SUFFIXES, VECTOR_SUFFIXES, suffix_of
from vicinal.io.decoding import legible
from vicinal.io.images.files import ImageReader
from vicinal.io.images.image_file import ImageFile
from vicinal.io.inputs import NO_SELECTION, FileSelection, list_files, list_images, pair_files


@dataclass(frozen=True)
class LabeledImages:
    """The ``frames``, their ``labels``, and all ``files`` that those come from."""

    frames: list[LabeledFrame]
    labels: ClassMasks
    files: list[Path]
    reader: ImageReader
    selection: FileSelection

    @property
    def images(self) -> list[ImageFile]:
        return [frame.image for frame in self.frames]

    @property
    def names(self) -> list[str]:
        return [
            self.selection.name_of(frame.path) + (f", time {frame.time}" if frame.count > 1 else "")
            for frame in self.frames
        ]

    def maps(self, files: Mapping[Path, Path]) -> list[ImageFile]:
        """Open each image's maps from another detector."""
        return [self.reader.maps(files[frame.path], frame.image) for frame in self.frames]

    def groups(self, given: Sequence[str] | None) -> list[str] | None:
        """Join the frames that share a ``given`` group, a polygon, or one of several files.

        Returns each frame's group, or None if none were given and each frame is on its own.
        """
        paths = [legible(str(frame.path)) for frame in self.frames]
        own = given or (paths if len(set(paths)) > 1 else self.names)
        links: list[tuple[int, Any]] = list(enumerate(own))
        for index, drawing in enumerate(self.labels.drawings):
            links += [(index, group) for group in drawing.groups]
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
    reader: ImageReader,
    *,
    field: str | None = None,
    legend: Mapping[str, Any],
    classes: Sequence[int] = (),
    many_classes: bool = False,
    numbered: bool = False,
    background: str | None = None,
    unannotated: str | None = None,
    selection: FileSelection = NO_SELECTION,
) -> LabeledImages:
    """Pair and open the files. The labels are read through a model's ``legend`` and ``classes``.

    Labels that are ``numbered`` are objects, or with a ``background`` strokes on them.
    ``unannotated`` says what lies between another tool's shapes: background, or unlabeled pixels.
    """
    if annotations := find_annotations(source, labels, field, selection):
        annotated = pair_images(source, labels, annotations, selection)
        frames = annotated_frames(annotated, reader)
        files = [path for file, _, image in annotated for path in (image, file.path)]
        if numbered:
            read = draw_objects(frames, annotations, legend, unannotated, background)
        else:
            read = draw_classes(frames, annotations, legend, classes, unannotated, many_classes)
        return LabeledImages(frames, read, files, reader, selection)
    if unannotated is not None:
        raise InputError(
            f"--unannotated is for the shapes of QuPath, Fiji, LabelMe, COCO or ilastik, but "
            f"{labels} has none. In masks, --ignore-label says which value is unlabeled."
        )

    if suffix_of(labels) in VECTOR_SUFFIXES:
        (polygons,) = list_files(labels, VECTOR_SUFFIXES, selection=selection)
        pairs = dict.fromkeys(list_images(source, [labels], selection=selection), polygons)
    else:
        suffixes = IMAGE_SUFFIXES + VECTOR_SUFFIXES
        pairs = pair_files(source, labels, suffixes=suffixes, some=True, selection=selection)
    frames = []
    for path, label_file in pairs.items():
        images = reader.frames(path)
        for time, image in enumerate(images):
            frames.append(LabeledFrame(path, image, time, len(images), label_file))

    are_vectors = [suffix_of(path) in VECTOR_SUFFIXES for path in pairs.values()]
    if any(are_vectors):
        if numbered:
            raise InputError(
                f"{labels} is a GIS layer, which is read only for pixels. Give masks in which each "
                "object has a number, as gdal_rasterize makes them."
            )
        if not all(are_vectors):
            raise InputError(f"{labels} holds both masks and polygons. Give only one kind.")
        if "ignored_color" in legend and not classes:
            raise InputError("Polygons have no colors. Give --ignore-label the number of a class.")
        frames, read = draw_polygons(frames, field, legend, classes)
    elif numbered and background is None:
        masks = masks_of(frames, pairs, reader)
        if field is not None:
            raise InputError(f"--label picks a field of shapes, but {labels} has none. Omit it.")
        read = read_numbers(masks, legend)
    else:
        masks = masks_of(frames, pairs, reader)
        given = None if field is None else given_names(field, labels)
        by_file = {file: given or stated_names(file) for file in pairs.values()}
        stated = [by_file[frame.label_file] for frame in frames]
        if background is not None:
            read = read_strokes(masks, stated, legend, background)
        else:
            read = read_named_classes(masks, stated, legend, classes, bool(given), many_classes)
    return LabeledImages(frames, read, [*pairs, *pairs.values()], reader, selection)


def masks_of(
    frames: Sequence[LabeledFrame], pairs: Mapping[Path, Path], reader: ImageReader
) -> list[ImageFile]:
    """Open each frame's mask, from the file that ``pairs`` gives for its own."""
    opened: dict[Path, list[ImageFile]] = {}
    for frame in frames:
        if frame.path in opened:
            continue
        axes = frame.image.axes
        if axes and frame.count > 1:
            axes = "T" + axes
        with_axes = replace(reader, axes=reader.axes or axes)
        masks = with_axes.masks_on(pairs[frame.path], frame.image, frame.count)
        if len(masks) != frame.count:
            raise InputError(
                f"{pairs[frame.path]} has {len(masks)} time point(s), but {frame.path} has "
                f"{frame.count}. Give a mask for each. To skip one, fill it with --ignore-label."
            )
        opened[frame.path] = masks
    return [opened[frame.path][frame.time] for frame in frames]
