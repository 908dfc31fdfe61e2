"""Leaves out clouds and the like: where a raster or polygons cover an image, it has no data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, listed
from vicinal.io.annotations.mask_checks import statistics_of
from vicinal.io.annotations.vectors import Polygons, place, read_layer
from vicinal.io.catalog import IMAGE_SUFFIXES, VECTOR_SUFFIXES, is_folder, suffix_of
from vicinal.io.images.files import ImageReader, stored_values
from vicinal.io.images.image_file import ImageFile, Window, derived
from vicinal.io.images.joining import on_grid_of
from vicinal.io.inputs import FileSelection, check_file, list_images, pair_files
from vicinal.lattice.raster import Raster


@dataclass(frozen=True)
class Clouds:
    """Each image's file of what to leave out. Of a raster, that is its ``values``, or all but 0."""

    files: dict[Path, Path]
    values: Sequence[int]

    @classmethod
    def of(
        cls,
        given: Path | None,
        values: Sequence[int] | None,
        images: Path,
        selection: FileSelection,
    ) -> "Clouds":
        """``given`` is one file for all of the ``images``, or a folder with a file for each."""
        if given is None:
            raise InputError("--mask-value picks values of --mask. Give that too.")
        check_file(given)
        if is_folder(given):
            suffixes = IMAGE_SUFFIXES + VECTOR_SUFFIXES
            files = pair_files(images, given, "--mask", suffixes, selection=selection)
        else:
            files = dict.fromkeys(list_images(images, [given], selection=selection), given)
        return cls(files, values or ())

    def __call__(self, path: Path, frames: list[ImageFile]) -> list[ImageFile]:
        file = self.files[path]
        if suffix_of(file) in VECTOR_SUFFIXES:
            covers, values = [_drawn(file, frames[0])], [1]
        else:
            reader = ImageReader(frames[0].axes)
            try:
                masks = reader.masks_on(file, frames[0], len(frames))
            except InputError:  # It may be coarser, like a band. `on_grid_of` checks that.
                if frames[0].georeference is None:
                    raise
                masks = reader.masks(file)
            if len(masks) not in (1, len(frames)):
                raise InputError(f"{file} and {path} differ in their number of time points.")
            masks = [stored_values(mask) for mask in masks]
            values = list(self.values) or _only_value(file, masks)
            covers = [on_grid_of(mask, frames[0]) for mask in masks]
        return [
            derived(frame, partial(_masked, cover, values, (frame.axes or "").find("C")))
            for frame, cover in zip(frames, covers * len(frames), strict=False)
        ]


def _drawn(file: Path, image: ImageFile) -> Raster:
    layer = read_layer(file, may_be_empty=True)[0]
    shapes = layer.geometry[~(layer.geometry.isna() | layer.geometry.is_empty)]
    if others := sorted(set(shapes.geom_type) - {"Polygon", "MultiPolygon"}):
        raise InputError(f"{file} holds {listed(others)}, but --mask takes polygons. Buffer them.")
    polygons = Polygons(file, "", shapes, [""] * len(shapes), 0)
    return place(polygons, image, np.ones(len(shapes), np.uint8)).mask(None, 0)


def _only_value(file: Path, masks: Sequence[ImageFile]) -> list[int]:
    """A quality band has many values, of which some mean clear."""
    found = sorted({value for mask in masks for value in statistics_of(mask).values} - {0})
    if len(found) > 1:
        raise InputError(
            f"{file} has the values {listed(found)}, so it is unknown which are to be left out. "
            "Name each with --mask-value, or give a mask of 0 for clear and 1 for the rest."
        )
    return found


def _masked(
    cover: Raster, values: Sequence[int], channels: int, array: Any, window: Window
) -> NDArray:
    spatial = tuple(side for axis, side in enumerate(window) if axis != channels)
    is_hidden = np.isin(np.asarray(cover.read()[spatial]), values)
    pixels = np.ma.asarray(array[window])
    is_hidden = np.expand_dims(is_hidden, channels) if channels >= 0 else is_hidden
    return np.ma.array(pixels, mask=np.ma.getmaskarray(pixels) | is_hidden)
