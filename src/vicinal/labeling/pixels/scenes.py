"""The images that a labeler is given, as scenes: checked, scaled and at the model's pixel size."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.format1 import Moments
from vicinal.errors import InputError
from vicinal.labeling.pixels.scaling import ImageScaling, Measured, customary_white, measure, to_lab
from vicinal.labeling.pixels.schema import (
    MOST_CHANNELS,
    ImageSchema,
    axes_from_mask,
    new_schema,
    selection,
    spacing_of,
)
from vicinal.lattice.axes import Axes, NativeSource, Source, as_raster
from vicinal.lattice.fields import Cached, CachedAround, Cropped, Field, Local
from vicinal.lattice.geometry import Box, Geometry, Shape, extent, starts, three_axes
from vicinal.lattice.planes import Planes
from vicinal.lattice.raster import PixelSize, Raster
from vicinal.lattice.scales import Filled, Resampled, ScaleSpace, interpolated, sampled, voted
from vicinal.lattice.workspace import Workspace
from vicinal.settings import as_list, whole_number
from vicinal.stack.folds import PixelGroups
from vicinal.stack.scene import MOST_CLASSES, Scene, ScenePlanes

LARGE_SCENE = 2**24
_ROUNDING = 1e-3
_ALIKE = 1.1  # Within this ratio, resampling would blur more than it mends.
_MOST_RATIO = 16  # along one axis
_MOST_GROWTH = 512  # of the number of samples
_MODEL = "the model was fitted to"


class ImageScene(Scene):
    """An image or volume, which is read only while it is worked on.

    Its lattice has the training's pixel size, so it may differ from the image's own grid.
    """

    def __init__(
        self, image: Raster, axes: Axes, schema: ImageSchema, spacing: tuple[float, ...] | None
    ) -> None:
        super().__init__(image.name, axes.lattice, Geometry.of(len(axes.spatial), spacing))
        self.axes, self.schema, self.spacing = axes, schema, spacing
        self.source = Source(image, axes, schema.channels)
        self.has_gaps: bool | None = None
        self.dtype = image.dtype
        self.levels: Measured | None = None
        self.moments: Moments | None = None  # in place of those, for a model without a scaling

    @property
    def is_large(self) -> bool:
        return prod(self.shape) > LARGE_SCENE

    @property
    def is_resampled(self) -> bool:
        return self.axes.resampled is not None

    def restored(self, answer: Field, nodata_value: float = np.nan) -> Field:
        """Return a field of the lattice on the image's own grid."""
        if not self.is_resampled:
            return answer
        method = interpolated if np.dtype(answer.dtype).kind == "f" else voted
        own = Resampled(answer, self.axes.native.lattice, method)
        if not self.has_gaps:
            return own
        inputs = [own, _nodata(NativeSource(self.source))]
        return Local(partial(_blanked, nodata_value), inputs, own.count, dtype=own.dtype)

    def release(self) -> None:
        for source in self.source, self.maps:
            if isinstance(source, Source):
                source.release()

    def nodata(self, work: Workspace) -> Field | None:
        """Return where some channel has no data, or None if that is nowhere."""
        if self.has_gaps is False:
            return None
        self.source.prepare(work)
        possible = self.source.may_have_gaps()
        own = _nodata(NativeSource(self.source))  # Resampling closes small gaps.
        self.has_gaps = self.has_gaps or (possible and _is_anywhere(own, work))
        return _nodata(self.source) if self.has_gaps else None

    def measured(self, work: Workspace) -> Measured:
        if self.levels is None:
            self.source.prepare(work)
            # Fixed levels need only an image's range, which tells its bit depth.
            is_fixed = self.schema.scaling is not None and self.schema.scaling.fixed
            self.levels = measure(self.source, self.schema.color, work, in_full=not is_fixed)
        return self.levels

    @property
    def scaling(self) -> ImageScaling:
        """The model's scaling, in the units of this image, which has been measured."""
        assert self.schema.scaling and self.levels is not None
        return self.schema.scaling.at_depth(customary_white(self.dtype, self.levels))

    def with_schema(self, schema: ImageSchema) -> Self:
        twin = copy(self)
        twin.schema = schema
        twin.forget()
        return twin

    def _measure(self, work: Workspace) -> None:
        self.source.prepare(work)
        if self.schema.scaling:
            self.measured(work)
        elif self.moments is None:
            self.moments = Moments(sampled(self.source, work))

    def _build(self, work: Workspace) -> ScenePlanes:
        self._measure(work)
        return self.view_of(self.source, self.nodata(work), (0, 0, 0))

    def view_of(self, values: Field, nodata: Field | None, corner: Shape) -> ScenePlanes:
        """Return the planes of all of its ``values``, or of a crop, scaled as the whole is."""
        geometry, schema = self.geometry, self.schema
        channels = Filled(values, geometry) if nodata else values
        if self.levels is not None:
            scale = self.scaling.function(self.levels, schema.color)
        else:
            assert self.moments is not None
            scale = (
                partial(to_lab, self.moments.white) if schema.color else self.moments.standardized
            )
        scaled = CachedAround(Local(scale, [channels], channels.count), geometry.usual_margin)
        inputs = ScaleSpace(scaled, geometry, (corner, self.shape))

        def planes() -> list[Planes]:
            name, raw = "absolute intensity", ScaleSpace(channels, geometry)
            return schema.planes(inputs) + [
                Planes(f"{name}, sigma {sigma}", *raw.at(sigma), first_stage_only=True, trial=name)
                for sigma in ((1, 4) if schema.absolute else ())
            ]

        return ScenePlanes(inputs, planes, nodata)

    def cropped(self, box: Box, work: Workspace) -> Scene:
        self._measure(work)
        return _Crop(self, box, work)


class _Crop(Scene):
    """A part of an image, copied out while that is open."""

    def __init__(self, image: ImageScene, box: Box, work: Workspace) -> None:
        super().__init__(image.name, extent(box), image.geometry)
        self.image, self.corner = image, starts(box)
        self.values = Cached(Cropped(image.source, box))
        self.values.prepare(work)
        if image.maps is not None:
            self.maps = Cached(Cropped(image.maps, box))
            self.maps.prepare(work)

    @property
    def frame(self) -> Shape:
        return self.image.shape

    def _build(self, work: Workspace) -> ScenePlanes:
        nodata = _nodata(self.values)
        has_gaps = self.image.has_gaps and _is_anywhere(nodata, work)
        return self.image.view_of(self.values, nodata if has_gaps else None, self.corner)


class _GivenMaps(Source):
    """Maps for an image with the axes ``of_image``, from 0 to 1. NaN counts as 0.

    Unsigned integers span their type's range, unless they are only 0 and 1.
    """

    role = "maps"

    def __init__(self, maps: Raster, of_image: Axes) -> None:
        several = len(maps.shape) > len(of_image.spatial)
        axes = Axes.checked(maps.axes or of_image.spatial + "C" * several, maps)
        if axes.lattice != of_image.native.lattice or axes.channels > MOST_CLASSES:
            raise InputError(
                f"{maps.name} has shape {maps.shape}, but its image has {of_image.spatial_shape}. "
                f"Give maps of the image's size; up to {MOST_CLASSES} of them go on the last axis."
            )
        super().__init__(maps, replace(axes, resampled=of_image.resampled), axes.channels)
        self.certain: int | None = None

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.certain is not None:
            return
        ranges = work.map(self._range, self.tiles(), remote=True)
        low, high = np.min(ranges), np.max(ranges)
        scaled = self.raster.dtype.kind == "u" and self.raster.dtype.itemsize <= 2 and high > 1
        if not scaled and not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise InputError(
                f"{self.raster.name} runs from {low:g} to {high:g}, but maps hold probabilities "
                "from 0 to 1. Scale them, or put margins through a sigmoid."
            )
        self.certain = int(np.iinfo(self.raster.dtype).max) if scaled else 1

    def _range(self, box: Box) -> tuple[float, float]:
        values = np.nan_to_num(super().read(box))
        return values.min(), values.max()

    def read(self, box: Box) -> NDArray:
        assert self.certain is not None
        return np.clip(np.nan_to_num(super().read(box)) / np.float32(self.certain), 0, 1)


def rasters(arrays: Any, noun: str) -> list[Raster]:
    """Describe an array, or each of a list. Messages will call it by the ``noun``."""
    if not isinstance(arrays, list | tuple):
        return [as_raster(arrays, f"The {noun}")]
    if not arrays:
        raise InputError(f"The list of {noun}s is empty.")
    return [as_raster(array, f"{noun} {index}") for index, array in enumerate(arrays)]


def one_per_image(images: list[Raster], arrays: Any, noun: str = "mask") -> list[Raster]:
    found = rasters(arrays, noun)
    if len(images) != len(found):
        raise InputError(
            f"There are {len(images)} image(s) and {len(found)} {noun}(s). Give one {noun} per "
            "image: a list is a collection, and an array is one image."
        )
    return found


def one_each(name: str, values: Any, X: Any) -> list[Any]:
    """Return the argument ``name`` as a list, with an entry for each image of ``X``."""
    several = isinstance(X, list | tuple)
    each = list(values) if several and np.iterable(values) else as_list(values)
    if len(each) != len(as_list(X)):
        raise InputError(f"{name} has {len(each)} entries for {len(as_list(X))} image(s).")
    return each


def are_by_pixel(groups: Any) -> bool:
    """Tell groups that are arrays like the masks from those that are one value an image."""
    each = groups if isinstance(groups, list | tuple) else [groups]
    return any(len(getattr(array, "shape", ())) > 1 for array in each)


def fold_units(X: Any, groups: Any) -> dict[str, Any]:
    """Return what a fold may hold out, by preference."""
    units: dict[str, Any] = {"image": range(len(as_list(X)))}
    if groups is None:
        return units
    if are_by_pixel(groups):
        by_pixel = PixelGroups(one_per_image(rasters(X, "image"), groups, "group array"))
        return {"group": by_pixel, **units}
    import pandas as pd  # slow, and not needed to predict

    groups = one_each("groups", groups, X)
    if pd.isna(pd.Series(groups)).any():
        raise InputError("Some images have no group. Give each one a group.")
    return {"group": groups, **units}


def training_scenes(
    images: list[Raster],
    masks: list[Raster],
    axes: str | None,
    spacing: Any,
    resample: bool = True,
    channels: Any = None,
) -> list[ImageScene]:
    """Return scenes of one pixel size that share a new schema, which has no features yet."""
    layouts = [axes_from_mask(*pair, axes) for pair in zip(images, masks, strict=True)]
    schema = new_schema(images, layouts, channels)
    whole_number(f"The number of channels of {images[0].name}", schema.channels, 1, MOST_CHANNELS)
    spacings = [spacing_of(*pair, spacing) for pair in zip(images, layouts, strict=True)]
    for image, its in zip(images, layouts, strict=True):
        if len(its.spatial) != schema.ndim:
            raise InputError(
                f"{image.name} is {len(its.spatial)}-D, but {images[0].name} is "
                f"{schema.ndim}-D. Fit one model for each kind."
            )
    described = list(zip(images, layouts, spacings, strict=True))
    sizes = [_pixel_size_of(*each, spacing is not None) if resample else None for each in described]
    usual = _typical_size(sizes)
    schema = replace(schema, spacing=spacings[usual])
    if scale := sizes[usual]:
        schema = replace(schema, pixel_size=scale.steps, unit=scale.unit)
    # The one to compare with in a message: where gray is mixed with RGB, a gray one.
    first = images[int(np.argmin([its.channels != schema.channels for its in layouts]))].name
    others = f"{first} has", f"{images[usual].name} has"
    return [
        _scene(*each, size, schema, *others) for each, size in zip(described, sizes, strict=True)
    ]


def scenes_to_label(
    images: list[Raster],
    schema: ImageSchema,
    axes: str | None,
    spacing: Any,
    resample: bool = True,
    refuses: bool = True,
) -> list[ImageScene]:
    """Return scenes at the training's pixel size, unless they aren't to be resampled."""
    scenes = []
    for image in images:
        its = schema.axes_of(image, axes)
        steps = spacing_of(image, its, spacing)
        size = _pixel_size_of(image, its, steps, spacing is not None) if resample else None
        scenes.append(_scene(image, its, steps or schema.spacing, size, schema, refuses=refuses))
    return scenes


def add_maps(scenes: list[ImageScene], maps: Any, count: int | None = None) -> None:
    """Give each scene its outside maps: ``count`` of them, or as many as the first has."""
    if maps is None:
        if count:
            raise InputError(
                f"This model was fitted with {count} map(s) from another detector. Give those too."
            )
        return
    if count == 0:
        raise InputError("This model was fitted without another detector's maps. Leave them out.")
    images = [scene.source.raster for scene in scenes]
    for scene, raster in zip(scenes, one_per_image(images, maps, "map array"), strict=True):
        scene.maps = _GivenMaps(raster, scene.axes)
        count = count or scene.maps.count
        if scene.maps.count != count:
            raise InputError(f"{raster.name} holds {scene.maps.count} map(s), not {count}.")


def _scene(
    image: Raster,
    axes: Axes,
    spacing: tuple[float, ...] | None,
    size: PixelSize | None,
    schema: ImageSchema,
    channels_of: str = _MODEL,
    size_of: str = _MODEL,
    refuses: bool = True,
) -> ImageScene:
    """``channels_of`` and ``size_of`` say in a message what the image was compared with."""
    axes = _at_pixel_size(image.name, axes, size, schema.scale, size_of)
    scene = ImageScene(image, axes, schema, schema.spacing if axes.resampled else spacing)
    scene.source.selection = selection(image, axes, schema, channels_of, refuses)
    return scene


def _pixel_size_of(
    image: Raster, axes: Axes, spacing: tuple[float, ...] | None, is_given: bool
) -> PixelSize | None:
    """Return an image's pixel size in the order ZYX. A given ``spacing`` overrules its own."""
    if is_given and spacing is not None:
        return PixelSize(spacing)
    size = image.pixel_size()
    if size is None or len(size.steps) != len(axes.spatial):
        return None
    return size._replace(steps=tuple(float(size.steps[axis]) for axis in axes.order))


def _ratios(size: PixelSize, model: PixelSize) -> NDArray:
    """Return how many of the ``model``'s pixels one of this ``size`` spans, along each axis."""
    if size.unit and not model.unit and min(model.steps) == 1:
        return np.ones(len(size.steps))  # A spacing like 4,1,1 may have told only the proportions.
    return np.divide(size.in_unit(model.unit), model.steps)


def _typical_size(sizes: Sequence[PixelSize | None]) -> int:
    """Return the index of the median size, or of the finer of two. One with a unit comes first."""
    known = {index: size for index, size in enumerate(sizes) if size}
    known = {index: size for index, size in known.items() if size.unit} or known
    ranked = sorted(known, key=lambda index: prod(known[index].in_unit("µm")))
    return ranked[(len(ranked) - 1) // 2] if ranked else 0


def _at_pixel_size(
    name: str, axes: Axes, size: PixelSize | None, model: PixelSize | None, others: str
) -> Axes:
    """Return the ``axes`` with a lattice at the ``model``'s pixel size, which ``others`` have."""
    if size is None or model is None:
        return axes
    ratios = _ratios(size, model)
    factors = np.maximum(ratios, 1 / ratios)
    if factors.max() > _MOST_RATIO * _ALIKE or ratios.prod() > _MOST_GROWTH * _ALIKE:
        how = "coarser" if ratios[factors.argmax()] > 1 else "finer"
        unit = f" in {model.unit}" if model.unit else ", in the training images' unit,"
        raise InputError(
            f"{name} has a pixel size of {size}, but {others} {model}. That is "
            f"{factors.max():,.0f} times {how}, too far apart to resample. If a size or its unit "
            f"is wrong, give the true size{unit} with --spacing, or in Python with `spacing`."
        )
    lengths = np.array(axes.lattice[-len(ratios) :])
    scaled = np.where(factors > _ALIKE + 1e-6, np.maximum(np.rint(lengths * ratios), 1), lengths)
    shape = three_axes(tuple(map(int, scaled)))
    return axes if shape == axes.lattice else replace(axes, resampled=shape)


def _nodata(values: Field) -> Field:
    return Local(_any_missing, [values], 1, dtype=bool)


def _is_anywhere(flags: Field, work: Workspace) -> bool:
    return any(work.map(lambda box: bool(flags.read(box).any()), flags.tiles(), remote=True))


def _blanked(value: float, answer: NDArray, nodata: NDArray) -> NDArray:
    return np.where(nodata, np.array(value, answer.dtype), answer)


def _any_missing(channels: NDArray) -> NDArray:
    return np.isnan(channels).any(axis=0, keepdims=True)
