"""One image or a list of them, with what belongs to each, as checked scenes."""

from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.labeling.pixels.channels import new_schema, selection
from vicinal.labeling.pixels.given_maps import GivenMaps
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.pixel_sizes import at_pixel_size, pixel_size_of, typical
from vicinal.labeling.pixels.schema import (
    MOST_CHANNELS,
    ImageSchema,
    axes_from_mask,
    spacing_of,
)
from vicinal.labeling.training.pixel_groups import PixelGroups
from vicinal.late import pd
from vicinal.lattice.axes import Axes, as_raster
from vicinal.lattice.raster import PixelSize, Raster
from vicinal.settings import as_list, whole_number

_MODEL = "the model was fitted to"


def rasters(arrays: Any, noun: str) -> list[Raster]:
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
    groups = one_each("groups", groups, X)
    if pd.isna(pd.Series(groups)).any():
        raise InputError("Some images have no group. Give each one a group.")
    return {"group": groups, **units}


def training_scenes(
    images: list[Raster], masks: list[Raster], axes: str | None, spacing: Any, resample: bool = True
) -> list[ImageScene]:
    """Return scenes of one pixel size that share a new schema, which has no features yet."""
    layouts = [axes_from_mask(*pair, axes) for pair in zip(images, masks, strict=True)]
    schema = new_schema(images, layouts)
    whole_number(f"The number of channels of {images[0].name}", schema.channels, 1, MOST_CHANNELS)
    spacings = [spacing_of(*pair, spacing) for pair in zip(images, layouts, strict=True)]
    for image, its in zip(images, layouts, strict=True):
        if len(its.spatial) != schema.ndim:
            raise InputError(
                f"{image.name} is {len(its.spatial)}-D, but {images[0].name} is "
                f"{schema.ndim}-D. Fit one model for each kind."
            )
    described = list(zip(images, layouts, spacings, strict=True))
    sizes = [pixel_size_of(*each, spacing is not None) if resample else None for each in described]
    usual = typical(sizes)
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
        size = pixel_size_of(image, its, steps, spacing is not None) if resample else None
        scenes.append(_scene(image, its, steps or schema.spacing, size, schema, refuses=refuses))
    return scenes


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
    axes = at_pixel_size(image.name, axes, size, schema.scale, size_of)
    scene = ImageScene(image, axes, schema, schema.spacing if axes.resampled else spacing)
    scene.source.selection = selection(image, axes, schema, channels_of, refuses)
    return scene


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
        scene.maps = GivenMaps(raster, scene.axes)
        count = count or scene.maps.count
        if scene.maps.count != count:
            raise InputError(f"{raster.name} holds {scene.maps.count} map(s), not {count}.")
