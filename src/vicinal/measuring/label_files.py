"""Opens a label image to measure, and finds out what its values mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, listed
from vicinal.io.images import grids as placing
from vicinal.io.images.image_file import Color, ImageFile, Window, lazily_derived
from vicinal.io.images.opening import (
    GRAY,
    holds_colors,
    open_frames,
    open_masks,
    open_masks_on,
    read_key,
    read_resolution,
    stored_values,
)
from vicinal.io.images.results import Key, distinct_colors
from vicinal.lattice.axes import Axes
from vicinal.measuring.arrays import on_lattice
from vicinal.measuring.grid import Grid
from vicinal.measuring.objects import OBJECT, Layer, Reading

_COLORED = 2**24  # added to a color that isn't gray, so that a gray can stand for its value
_BACKGROUND = "background"


@dataclass(frozen=True)
class Request:
    """The options of ``vicinal measure`` that say how to read each file."""

    numbered: bool = False
    classes: Sequence[str] = ()
    split: bool = False
    min_size: int = 1
    axes: str | None = None
    spacing: tuple[float, ...] | None = None


class Frame(NamedTuple):
    """One time point. ``placed`` is the one of its two files that gave the ``grid``."""

    labels: Layer
    image: Layer | None
    grid: Grid
    placed: ImageFile


@dataclass(frozen=True)
class LabelFile:
    """``notes`` say what was assumed, in words that fit many files."""

    frames: list[Frame]
    reading: Reading
    key: Key
    palette: dict[int, Color]
    notes: list[str]

    def name_of(self, value: Any) -> str:
        if value == OBJECT or value in self.key.names or not 0 <= value - _COLORED < _COLORED:
            return self.key.names.get(value, str(value))
        return f"#{value - _COLORED:06x}" if self.has_colors else str(value)

    def color_of(self, value: int) -> Color:
        if self.has_colors and value >= _COLORED:
            return value >> 16 & 255, value >> 8 & 255, value & 255
        return self.palette.get(value) or distinct_colors(range(value % 64 + 1))[value % 64]

    @property
    def has_colors(self) -> bool:
        return self.frames[0].labels.raster.bands.is_rgb

    @property
    def expected(self) -> list[Any]:
        """The classes that it is known to have a count of, if only of 0."""
        return [OBJECT] if self.reading.numbered else list(self.reading.classes or ())


def open_labels(path: Path, image_path: Path | None, request: Request) -> LabelFile:
    images: list[Any] = open_frames(image_path, request.axes) if image_path else []
    if images:
        masks = open_masks_on(path, images[0], request.axes, len(images))
        masks *= len(images) if len(masks) == 1 else 1  # the same regions at every time
        if len(masks) != len(images):
            raise InputError(
                f"{path} has {len(masks)} time points, but {image_path} has {len(images)}. "
                "Give the image that it was made from."
            )
    else:
        masks = open_masks(path, request.axes)
    pairs = zip(masks, images or [None] * len(masks), strict=True)
    plane = placing.microscopic(read_resolution(image_path or path))
    frames, key = [_frame(mask, image, request, plane) for mask, image in pairs], read_key(path)
    reading = _reading(path, key, request)
    if key.are_objects or (reading.numbered and masks[0].nodata == 0):
        # Such a map calls its background no data, so that a GIS shows what lies under it.
        reading = replace(reading, nodata_is_background=True)
    notes = _assumptions(frames[0], key, reading, request)
    return LabelFile(frames, reading, key, masks[0].palette or {}, notes)


def _frame(mask: ImageFile, image: ImageFile | None, request: Request, plane: Grid) -> Frame:
    """``plane`` is the grid of a 2-D image that states no other."""
    values = stored_values(mask)
    values = replace(values, bands=replace(values.bands, is_rgb=holds_colors(mask)))
    if holds_colors(mask):
        values = lazily_derived(values, _grays_as_values)
    ndim = len(values.shape)
    named = [(each.axes or "").replace("C", "") for each in (image, values) if each]
    letters = next((each for each in named if len(each) == ndim), "ZYX"[-ndim:])
    if ndim not in (2, 3):
        raise InputError(
            f"{mask.name} has the shape {mask.shape}, which is no image or volume. "
            "If one axis is time, name them with --axes, as in TZYX."
        )
    axes = Axes.checked(letters, values)
    if request.spacing:
        placed, grid = mask, placing.spaced(request.spacing, axes, mask.name)
    else:
        # The labels were turned to lie as the image does, so its grid is the one to go by.
        stated = [(each, placing.grid_of(each, axes)) for each in (image, mask) if each]
        known = [(each, grid) for each, grid in stated if grid]
        usual = mask, plane if ndim == 2 else Grid.of(ndim)
        placed, grid = min(known, key=lambda pair: _vagueness(pair[1]), default=usual)
    return Frame(
        Layer(values, axes), on_lattice(_named(image), axes) if image else None, grid, placed
    )


def _vagueness(grid: Grid) -> tuple[bool, bool]:
    return grid.hectares is None, grid.unit == Grid.unit


def _grays_as_values(array: Any, window: Window) -> NDArray:
    colors = array[window]
    return np.ma.where(colors % GRAY == 0, colors // GRAY, colors + _COLORED)


def _named(image: ImageFile) -> ImageFile:
    bands = image.bands
    if not bands.is_rgb or any(bands.names) or len(bands.names) > 4:
        return image
    return replace(
        image, bands=replace(bands, names=("red", "green", "blue", "4")[: len(bands.names)])
    )


def _reading(path: Path, key: Key, request: Request) -> Reading:
    classes = [class_value(path, text, key) for text in request.classes]
    if request.numbered or (key.are_objects and not classes):
        if request.split:
            raise InputError(f"{path} holds numbered objects, which are apart. Leave out --split.")
        return Reading(True, min_size=request.min_size, nodata=key.nodata)
    if not classes and key.are_objects is False:
        names = {0: _BACKGROUND} | key.names
        classes = [v for v in key.classes if names.get(v, "").casefold() != _BACKGROUND]
    wanted = list(dict.fromkeys(classes)) or None
    return Reading(False, wanted, request.split, request.min_size, nodata=key.nodata)


def class_value(path: Path, text: str, key: Key) -> int:
    """Return the class that a value, a name or a color stands for."""
    by_name = {name.casefold(): value for value, name in key.names.items()}
    by_name |= {name: value for value, name in key.names.items()}
    for name in text, text.casefold():
        if name in by_name:
            return by_name[name]
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        color = int(text[1:], 16)
        return color + _COLORED if color % GRAY else color // GRAY
    is_number = re.fullmatch(r"-?\d{1,18}", text)
    if is_number and (int(text) in key.classes or not key.classes):
        return int(text)
    known = [f"{v} {key.names.get(v, '')}".strip() for v in key.classes or key.names]
    remedy = f"Its classes are: {listed(known)}" if known else "It names none, so give a value"
    raise InputError(f"{path} has no class {text!r}. {remedy}.")


def _assumptions(frame: Frame, key: Key, reading: Reading, request: Request) -> list[str]:
    notes = []
    if not reading.numbered and reading.classes is None:
        notes.append(
            "Nothing says what the values mean, so each but 0 was taken as a class, and each "
            "connected piece as an object. Give --numbered if they number objects, or --class V"
        )
    elif not request.classes and 0 in key.classes and 0 not in (reading.classes or [0]):
        notes.append("Class 0 was taken as the background. To measure it, give --class 0")
    is_named = any(layer.raster.axes for layer in (frame.labels, frame.image) if layer)
    if frame.grid.ndim == 3 and not is_named:
        notes.append(
            "Three unnamed axes were taken as a volume. For a time series, give --axes TYX"
        )
    return notes
