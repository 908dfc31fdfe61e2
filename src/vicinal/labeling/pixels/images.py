"""Images as scenes: their axes, channels, intensities and feature planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import InputError
from vicinal._settings import number
from vicinal.features import Features
from vicinal.kernels.color import lab
from vicinal.labeling.stack.scene import Scene, View
from vicinal.lattice.axes import Axes, Source
from vicinal.lattice.fields import Cropped, Field, Kept, Local, Revisited, flat
from vicinal.lattice.geometry import Box, Geometry, Shape, extent, starts
from vicinal.lattice.planes import Planes
from vicinal.lattice.raster import Raster
from vicinal.lattice.scales import Filled, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace

MOST_CHANNELS = 1024
LARGE_SCENE = 2**24
_PLAIN_AXES = {2: "YX", 3: "ZYX"}


def _looks_like_color(image: Raster) -> bool:
    return len(image.shape) == 3 and image.shape[2] in (3, 4) and image.dtype == np.uint8


def axes_from_mask(image: Raster, mask: Raster, given: str | None) -> Axes:
    """Return the ``given`` axes, or the only ones that fit the mask's shape."""
    ndim, letters = len(mask.shape), given or image.axes
    if letters is None and ndim in _PLAIN_AXES:
        plain = _PLAIN_AXES[ndim]
        fitting = [plain] * (image.shape == mask.shape) + [
            f"{plain[:axis]}C{plain[axis:]}"
            for axis in range(len(image.shape))
            if image.shape[:axis] + image.shape[axis + 1 :] == mask.shape
        ]
        if len(fitting) > 1 and not _looks_like_color(image):
            raise InputError(
                f"{image.name} has shape {image.shape}, so its axes could be "
                f"{' or '.join(fitting)}. Say which with `axes`."
            )
        letters = fitting[-1] if fitting else None
    axes = None if letters is None else Axes.checked(letters, image)
    if axes is None or axes.spatial_shape != mask.shape:
        raise InputError(
            f"{mask.name} has shape {mask.shape}, but {image.name} has "
            f"{axes.spatial_shape if axes else image.shape}. A mask needs one label for each pixel "
            "of its 2-D or 3-D image, and no channel axis."
        )
    return axes


@dataclass(eq=False)
class ImageSchema:
    """The kind of image that a model was fitted to, and how such an image becomes planes.

    ``spacing`` is in the order ZYX. A ``color`` image is RGB, and any alpha channel is dropped.
    With ``absolute``, there are also planes of the intensities as they were before scaling.
    ``levels`` are the range of the training images' intensities; see `drift`.
    """

    axes: str
    channels: int
    color: bool
    spacing: tuple[float, ...] | None
    features: list[Features]
    absolute: bool = False
    levels: NDArray | None = None

    def __post_init__(self) -> None:
        if self.levels is not None and self.levels.shape != (2, 2, self.channels):
            raise ValueError("its levels are inconsistent")

    @property
    def ndim(self) -> int:
        return len(self.axes.replace("C", ""))

    def axes_of(self, image: Raster, given: str | None) -> Axes:
        """Return the axes of an image to label, after checking that it suits the model."""
        spatial = self.axes.replace("C", "")
        letters = given or image.axes
        if letters is None and self.ndim == 2 and _looks_like_color(image):
            fits = len(self.axes) == 3 and image.shape[self.axes.index("C")] == self.channels
            letters = self.axes if fits else "YXC"
        by_count = {
            len(spatial): spatial,
            len(spatial) + 1: f"{spatial}C",
            len(self.axes): self.axes,
        }
        letters = letters or by_count.get(len(image.shape))
        axes = None if letters is None else Axes.checked(letters, image)
        if axes is None or len(axes.spatial) != self.ndim:
            raise InputError(
                f"{image.name} has shape {image.shape}, but the model is for {self.ndim}-D images "
                f"with the axes {self.axes}. Give an image like those."
            )
        self.check_channels(image, axes, "the model was fitted to")
        return axes

    def check_channels(self, image: Raster, axes: Axes, others: str) -> None:
        if axes.channels != self.channels and not (self.color and axes.channels == 4):
            raise InputError(
                f"{image.name} has {axes.channels} channel(s) when read as {axes.letters}, but "
                f"{others} {self.channels}. Convert it, or name its axes if they are misread."
            )


def spacing_of(image: Raster, axes: Axes, given: Any) -> tuple[float, ...] | None:
    """Return the ``given`` spacing, or else the image's own, in the order ZYX."""
    spacing = image.spacing if given is None else given
    if spacing is None:
        return None
    if np.shape(spacing) != (len(axes.spatial),):
        raise InputError(
            f"{image.name} has the spatial axes {axes.spatial}, so spacing needs one number for "
            f"each, not {spacing!r}."
        )
    steps = tuple(number("A spacing", spacing[axis], 1e-30) for axis in axes.order)
    number("The ratio of the spacings", max(steps) / min(steps), 1, 1e6)
    return steps


def is_color(images: Sequence[Raster], axes: Sequence[Axes]) -> bool:
    """Tell RGB bytes, with at most an alpha channel that is opaque or clear, from other bands."""

    def is_rgb(image: Raster, its: Axes) -> bool:
        if image.dtype != np.uint8 or its.channels not in (3, 4):
            return False
        if its.channels == 3:
            return True
        half = 2048 if len(its.spatial) == 2 else 128
        middle = [slice(max(n // 2 - half, 0), n // 2 + half) for n in image.shape]
        middle[its.letters.index("C")] = slice(3, 4)
        alpha = np.asarray(image.read()[tuple(middle)])
        return bool(np.isin(alpha, (0, 255)).mean() > 0.9 and (alpha == 255).mean() > 0.25)

    return all(map(is_rgb, images, axes))


class ImageScene(Scene):
    """An image or volume, which is read only while it is worked on."""

    def __init__(
        self, image: Raster, axes: Axes, schema: ImageSchema, spacing: tuple[float, ...] | None
    ) -> None:
        super().__init__(image.name, axes.lattice, Geometry.of(len(axes.spatial), spacing))
        self.axes, self.schema, self.spacing = axes, schema, spacing
        self.source = Source(image, axes, schema.channels)
        self.has_gaps: bool | None = None
        self.levels: NDArray | None = None  # each channel's mean and spread
        self._white = 1.0

    @property
    def is_large(self) -> bool:
        return prod(self.shape) > LARGE_SCENE

    def release(self) -> None:
        for source in self.source, self.maps:
            if isinstance(source, Source):
                source.release()

    def nodata(self, work: Workspace) -> Field | None:
        """Return where some channel has no data, or None if that is nowhere."""
        if self.has_gaps is False:
            return None
        self.source.prepare(work)
        possible = self.source.array.dtype.kind == "f" or np.ma.isMA(self.source.array)
        nodata = _nodata(self.source)
        self.has_gaps = self.has_gaps or (possible and _is_anywhere(nodata, work))
        return nodata if self.has_gaps else None

    def _measure(self, work: Workspace) -> None:
        self.source.prepare(work)
        if self.levels is None:
            values = sampled(self.source, work)
            self.levels = _mean_and_spread(values)
            self._white = _white(values) if self.schema.color else 1.0

    def _build(self, work: Workspace) -> View:
        self._measure(work)
        return self.view_of(self.source, self.nodata(work), (0, 0, 0))

    def view_of(self, values: Field, nodata: Field | None, corner: Shape) -> View:
        """Return the planes of all of its ``values``, or of a crop, scaled as the whole is."""
        assert self.levels is not None
        geometry, color = self.geometry, self.schema.color
        channels = Filled(values, geometry) if nodata else values
        scale = partial(_lab, self._white) if color else partial(_standardized, *self.levels)
        scaled = Revisited(Local(scale, [channels], channels.count), geometry.usual_margin)
        inputs = ScaleSpace(scaled, geometry, (corner, self.shape))
        planes = [each for part in self.schema.features for each in part._planes(inputs, color)]
        if self.schema.absolute:
            name, raw = "absolute intensity", ScaleSpace(channels, geometry)
            planes += [
                Planes(f"{name}, sigma {sigma}", *raw.at(sigma), first_stage_only=True, trial=name)
                for sigma in (1, 4)
            ]
        return View(inputs, planes, nodata)

    def cropped(self, box: Box, work: Workspace) -> Scene:
        self._measure(work)
        return _Crop(self, box, work)


class _Crop(Scene):
    """A part of an image, copied out while that is open."""

    def __init__(self, image: ImageScene, box: Box, work: Workspace) -> None:
        super().__init__(image.name, extent(box), image.geometry)
        self.image, self.corner = image, starts(box)
        self.values = Kept(Cropped(image.source, box))
        self.values.prepare(work)
        if image.maps is not None:
            self.maps = Kept(Cropped(image.maps, box))
            self.maps.prepare(work)

    def _build(self, work: Workspace) -> View:
        nodata = _nodata(self.values)
        has_gaps = self.image.has_gaps and _is_anywhere(nodata, work)
        return self.image.view_of(self.values, nodata if has_gaps else None, self.corner)


def _nodata(values: Field) -> Field:
    return Local(_any_missing, [values], 1, dtype=bool)


def _is_anywhere(flags: Field, work: Workspace) -> bool:
    return any(work.spread(lambda box: bool(flags.read(box).any()), flags.tiles()))


def _any_missing(channels: NDArray) -> NDArray:
    return np.isnan(channels).any(axis=0, keepdims=True)


def _mean_and_spread(values: NDArray) -> NDArray:
    """Return (2, n_channels, 1, 1, 1), unmoved by a few hot or dead pixels."""
    moments = []
    for channel in values:
        valid = channel[~np.isnan(channel)].astype(np.float64)
        valid = valid if len(valid) else np.zeros(1)
        tame = np.clip(valid, *np.quantile(valid, [0.001, 0.999]))
        moments.append((tame.mean(), tame.std() or valid.std() or 1.0))
    return np.array(moments, np.float32).T.reshape(2, -1, 1, 1, 1)


def _standardized(mean: NDArray, spread: NDArray, channels: NDArray) -> NDArray:
    return (channels - mean) / (4 * spread)


def _white(values: NDArray) -> float:
    """Return the level that is to count as white, so that exposure and bit depth don't matter."""
    brightest = values.max(axis=0)
    brightest = brightest[brightest > 0]
    return float(np.quantile(brightest, 0.99)) if len(brightest) else 1.0


def _lab(white: float, rgb: NDArray) -> NDArray:
    return lab(flat(rgb), white).reshape(rgb.shape)
