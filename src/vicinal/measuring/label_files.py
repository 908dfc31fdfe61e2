"""Opens a label image to measure, and finds out what its values mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra, listed
from vicinal.io.images.arrays import nifti_affines
from vicinal.io.images.files import (
    GRAY,
    ImageReader,
    holds_colors,
    read_legend,
    read_resolution,
    stored_values,
)
from vicinal.io.images.image_file import (
    Color,
    ImageFile,
    Resolution,
    Window,
    lazily_derived,
    to_ground,
)
from vicinal.io.images.results import StoredLegend, distinct_colors
from vicinal.lattice.axes import Axes
from vicinal.lattice.numbering import ObjectKinds
from vicinal.lattice.raster import MICROMETERS, PixelSize
from vicinal.measuring.grid import PIXEL, Globe, PhysicalGrid
from vicinal.measuring.objects import OBJECT, ObjectDefinition

_COLORED = 2**24  # added to a color that isn't gray, so that a gray can stand for its value
_BACKGROUND = "background"

_UNNAMED = "unknown"
_HECTARE = 1e4  # square meters
_LEAST_DISTORTION = 0.002  # A map whose lengths are off by less, as in UTM, is measured as flat.


@dataclass(frozen=True)
class MeasureOptions:
    """The options of ``vicinal measure`` that say how to read each file."""

    numbered: bool = False
    classes: Sequence[str] = ()
    split: bool = False
    min_size: int = 1
    axes: str | None = None
    spacing: PixelSize | None = None
    ring: PixelSize | None = None  # its width, in pixels unless it has a unit
    track: bool = False


@dataclass(frozen=True)
class TimePoint:
    """The ``labels`` and any ``image`` at one time. ``placed`` is the one that gave the grid."""

    labels: ImageFile
    axes: Axes
    image: ImageFile | None
    grid: PhysicalGrid
    placed: ImageFile

    def in_pixels(self, width: PixelSize) -> float:
        """Return a width in steps of the finest axis."""
        if width.unit is None:
            return width.steps[0]
        if self.grid.unit not in MICROMETERS:
            raise InputError(
                f"{self.placed.name} doesn't state its pixel size, so {width} can't be measured on "
                "it. Give --spacing with a unit, or --ring in pixels."
            )
        steps = np.linalg.norm(self.grid.steps(np.zeros((1, self.grid.ndim)))[0], axis=0)
        return round(width.in_unit(self.grid.unit)[0] / steps.min(), 6)


@dataclass(frozen=True)
class LabelFile:
    """A label image's ``frames``, and what the file and the options say of its values.

    ``notes`` say what had to be assumed. They don't name the file, so that many can share one.
    """

    frames: list[TimePoint]
    definition: ObjectDefinition
    key: StoredLegend
    palette: dict[int, Color]
    has_colors: bool
    notes: list[str]

    def name_of(self, value: Any) -> str:
        if isinstance(value, str) or value in self.key.names:
            return self.key.names.get(value, value)
        return f"#{value - _COLORED:06x}" if self._is_color(value) else str(value)

    def color_of(self, value: Any) -> Color:
        if isinstance(value, str):
            return distinct_colors(range(len(kinds := self.expected)))[kinds.index(value)]
        if self._is_color(value):
            return value >> 16 & 255, value >> 8 & 255, value & 255
        return self.palette.get(value) or distinct_colors(range(value % 64 + 1))[value % 64]

    def _is_color(self, value: int) -> bool:
        return self.has_colors and _COLORED <= value < 2 * _COLORED

    @property
    def expected(self) -> list[Any]:
        """The classes that get a count even if they have no object."""
        if not self.definition.numbered:
            return list(self.definition.classes or ())
        return list(self.key.kinds[0].names) if self.key.kinds else [OBJECT]

    def kinds_at(self, time: int) -> ObjectKinds | None:
        """A file's only time point may stand for all of its image's."""
        kinds = self.key.kinds if self.definition.numbered else ()
        return kinds[min(time, len(kinds) - 1)] if kinds else None


def open_labels(
    path: Path, image_path: Path | None, options: MeasureOptions, key: StoredLegend | None = None
) -> LabelFile:
    """The ``key`` is what the file's writer knows of its values, which not every format holds."""
    reader = ImageReader(options.axes)
    images = reader.frames(image_path) if image_path else []
    if images:
        masks = reader.masks_on(path, images[0], len(images))
        if len(masks) == 1:  # the same regions at every time
            masks *= len(images)
        if len(masks) != len(images):
            raise InputError(
                f"{path} has {len(masks)} time points, but {image_path} has {len(images)}. "
                "Give the image that it was made from."
            )
    else:
        masks = reader.masks(path)
    plane = _plane_grid(read_resolution(image_path or path))
    pairs = zip_longest(masks, images)
    frames = [_time_point(mask, image, options.spacing, plane) for mask, image in pairs]
    key = key or read_legend(path)
    definition = _definition(path, key, options)
    if key.are_objects or (definition.numbered and masks[0].nodata == 0):
        # Such a map calls its background no data, so that a GIS shows what lies under it.
        definition = replace(definition, nodata_is_background=True)
    notes = _assumptions(frames[0], key, definition, options)
    return LabelFile(frames, definition, key, masks[0].palette or {}, holds_colors(masks[0]), notes)


def _time_point(
    mask: ImageFile, image: ImageFile | None, spacing: PixelSize | None, plane: PhysicalGrid
) -> TimePoint:
    """``plane`` is the grid of a 2-D image that states no other."""
    labels = stored_values(mask)
    if holds_colors(mask):
        labels = lazily_derived(labels, _grays_as_values)
    ndim = len(labels.shape)
    if ndim not in (2, 3):
        raise InputError(
            f"{mask.name} has the shape {mask.shape}, which is no image or volume. "
            "If one axis is time, name them with --axes, as in TZYX."
        )
    named = [(each.axes or "").replace("C", "") for each in (image, labels) if each]
    axes = Axes.checked(next((each for each in named if len(each) == ndim), "ZYX"[-ndim:]), labels)
    if spacing:
        placed, grid = mask, _spaced_grid(spacing.steps, axes, mask.name, spacing.unit)
    else:
        # The labels were turned to lie as the image does, so its grid wins unless it says less.
        stated = [(each, grid_of(each, axes)) for each in (image, mask) if each]
        placed, grid = min(
            [(each, grid) for each, grid in stated if grid],
            key=lambda pair: (pair[1].hectares is None, pair[1].unit == PIXEL),
            default=(mask, plane if ndim == 2 else PhysicalGrid.of(ndim)),
        )
    if image and image.bands.is_rgb and not any(image.bands.names) and len(image.bands.names) <= 4:
        names = ("red", "green", "blue", "4")[: len(image.bands.names)]
        image = replace(image, bands=replace(image.bands, names=names))
    return TimePoint(labels, axes, image, grid, placed)


def _grays_as_values(array: Any, window: Window) -> NDArray:
    colors = array[window]
    return np.ma.where(colors % GRAY == 0, colors // GRAY, colors + _COLORED)


def _definition(path: Path, key: StoredLegend, options: MeasureOptions) -> ObjectDefinition:
    if key.kinds and options.classes:
        raise InputError(
            f"{path} holds numbered objects. Leave out --class: the table has each one's kind."
        )
    if key.are_points and options.min_size > 1:
        raise InputError(f"{path} marks only the objects' places. Leave out --min-size.")
    classes = [class_value(path, text, key) for text in options.classes]
    if options.numbered or (key.are_objects and not classes):
        if options.split:
            raise InputError(f"{path} holds numbered objects, which are apart. Leave out --split.")
        return ObjectDefinition(True, min_size=options.min_size, nodata=key.nodata)
    if not classes and key.are_objects is False:
        names = {0: _BACKGROUND} | key.names
        classes = [v for v in key.classes if names.get(v, "").casefold() != _BACKGROUND]
    wanted = list(dict.fromkeys(classes)) or None
    return ObjectDefinition(False, wanted, options.split, options.min_size, nodata=key.nodata)


def class_value(path: Path, text: str, key: StoredLegend) -> int:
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


def _assumptions(
    frame: TimePoint, key: StoredLegend, definition: ObjectDefinition, options: MeasureOptions
) -> list[str]:
    notes = []
    if not definition.numbered and definition.classes is None:
        notes.append(
            "Nothing says what the values mean, so each but 0 was taken as a class, and each "
            "connected piece as an object. Give --numbered if they number objects, or --class V"
        )
    elif not options.classes and 0 in key.classes and 0 not in (definition.classes or [0]):
        notes.append("Class 0 was taken as the background. To measure it, give --class 0")
    is_named = any(each.axes for each in (frame.labels, frame.image) if each)
    if frame.grid.ndim == 3 and not is_named:
        notes.append(
            "Three unnamed axes were taken as a volume. For a time series, give --axes TYX"
        )
    return notes


def grid_of(image: ImageFile, axes: Axes) -> PhysicalGrid | None:
    """Return the grid of an image with these spatial ``axes``, unless it states none."""
    ndim, ground = len(axes.letters), to_ground(image.georeference)
    if ground is not None and ndim == 2:
        matrix = ground[1::-1, 1::-1]
        return _on_map(
            PhysicalGrid(matrix, ground[1::-1, 2] + matrix @ (0.5, 0.5), _UNNAMED), image, axes
        )
    if image.nifti_header is not None and ndim == 3:
        for affine in nifti_affines(image.nifti_header):
            matrix = affine[2::-1, :3][:, axes.order]
            return PhysicalGrid(matrix, affine[2::-1, 3], image.unit or _UNNAMED)
    if not image.spacing or min(image.spacing) <= 0:
        return None
    grid = _spaced_grid(image.spacing, axes, image.name, image.unit)
    return replace(grid, origin=np.take(image.origin, axes.order)) if image.origin else grid


def _plane_grid(stated: Resolution | None) -> PhysicalGrid:
    """Return a plane's grid, in pixels unless its resolution is too fine to be meant for print."""
    size = stated.pixel_size() if stated else None
    return PhysicalGrid.of(2, size.steps, "µm") if size else PhysicalGrid.of(2)


def _spaced_grid(
    spacing: tuple[float, ...], axes: Axes, name: str, unit: str | None = None
) -> PhysicalGrid:
    if len(spacing) != len(axes.letters):
        raise InputError(
            f"{name} has the spatial axes {axes.letters}, but {len(spacing)} spacings. "
            "Give --spacing a number for each."
        )
    unit = unit or (PIXEL if set(spacing) == {1} else _UNNAMED)
    return PhysicalGrid.of(len(spacing), [spacing[axis] for axis in axes.order], unit)


def _on_map(grid: PhysicalGrid, image: ImageFile, axes: Axes) -> PhysicalGrid:
    assert image.georeference
    if not image.georeference.crs:
        return grid
    pyproj = import_extra("pyproj", "geo", f"Measuring {image.name}")
    crs = pyproj.CRS(image.georeference.crs)
    axis = crs.axis_info[0]
    meters = 1 if crs.is_geographic else axis.unit_conversion_factor
    grid = replace(grid, unit="m" if meters == 1 else axis.unit_name, hectares=meters**2 / _HECTARE)
    if not (crs.is_geographic or crs.is_projected):  # a site's own coordinates
        return grid
    try:
        on_ground = replace(grid, globe=_globe(pyproj, crs, meters))
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"{image.name} has a projection that can't be traced back to the ground ({error}). "
            "Warp it to UTM or an equal-area CRS."
        ) from error
    samples = (np.indices((9, 9)).reshape(2, -1).T / 8) * np.subtract(axes.lattice[1:], 1)
    scales = np.linalg.svd(on_ground.steps(samples) @ np.linalg.inv(grid.matrix), compute_uv=False)
    return on_ground if crs.is_geographic or np.abs(scales - 1).max() > _LEAST_DISTORTION else grid


def _globe(pyproj: Any, crs: Any, meters: float) -> Globe:
    """Return the CRS's ellipsoid, on which a unit of length is so many ``meters``."""
    radius, polar = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    radians, flattening = crs.geodetic_crs.axis_info[0].unit_conversion_factor, 1 - polar / radius
    if crs.is_geographic:
        return Globe(radius, flattening, lambda *xy: np.multiply(xy, radians), radius * radians)
    inverse = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform
    return Globe(radius / meters, flattening, lambda x, y: np.multiply(inverse(x, y), radians))
