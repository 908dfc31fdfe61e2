"""Images as scenes: their intensities and feature planes."""

from copy import copy
from functools import partial
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.levels import measure
from vicinal.labeling.pixels.moments import Moments
from vicinal.labeling.pixels.scaling import ImageScaling, Measured, customary_white
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.stack.scene import Scene, View
from vicinal.lattice.axes import Axes, Native, Source
from vicinal.lattice.fields import Cached, CachedAround, Cropped, Field, Local
from vicinal.lattice.geometry import Box, Geometry, Shape, extent, starts
from vicinal.lattice.planes import Planes
from vicinal.lattice.raster import Raster
from vicinal.lattice.resampling import Resampled, interpolated, voted
from vicinal.lattice.scales import Filled, ScaleSpace
from vicinal.lattice.workspace import Workspace

LARGE_SCENE = 2**24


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
        self.levels: Measured | Moments | None = None

    @property
    def is_large(self) -> bool:
        return prod(self.shape) > LARGE_SCENE

    @property
    def is_resampled(self) -> bool:
        return self.axes.resampled is not None

    def restored(self, answer: Field, nodata_value: float = np.nan) -> Field:
        if not self.is_resampled:
            return answer
        method = interpolated if np.dtype(answer.dtype).kind == "f" else voted
        own = Resampled(answer, self.axes.native.lattice, method)
        if not self.has_gaps:
            return own
        inputs = [own, _nodata(Native(self.source))]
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
        own = _nodata(Native(self.source))  # Resampling closes small gaps.
        self.has_gaps = self.has_gaps or (possible and _is_anywhere(own, work))
        return _nodata(self.source) if self.has_gaps else None

    def measured(self, work: Workspace) -> Measured:
        if self.levels is None or isinstance(self.levels, Moments):
            self.source.prepare(work)
            self.levels = measure(self.source, self.schema.color, work)
        return self.levels

    @property
    def scaling(self) -> ImageScaling:
        """The model's scaling, in the units of this image, which has been measured."""
        assert self.schema.scaling and isinstance(self.levels, list)
        return self.schema.scaling.at_depth(customary_white(self.dtype, self.levels))

    def rescaled(self, schema: ImageSchema) -> Self:
        twin = copy(self)
        twin.schema = schema
        twin.forget()
        return twin

    def _measure(self, work: Workspace) -> None:
        self.source.prepare(work)
        if self.levels is None:
            self.levels = self.measured(work) if self.schema.scaling else Moments(self.source, work)

    def _build(self, work: Workspace) -> View:
        self._measure(work)
        return self.view_of(self.source, self.nodata(work), (0, 0, 0))

    def view_of(self, values: Field, nodata: Field | None, corner: Shape) -> View:
        """Return the planes of all of its ``values``, or of a crop, scaled as the whole is."""
        assert self.levels is not None
        geometry, color = self.geometry, self.schema.color
        channels = Filled(values, geometry) if nodata else values
        if isinstance(self.levels, Moments):
            scale = self.levels.function(color)
        else:
            scale = self.scaling.function(self.levels, color)
        scaled = CachedAround(Local(scale, [channels], channels.count), geometry.usual_margin)
        inputs = ScaleSpace(scaled, geometry, (corner, self.shape))
        schema = self.schema

        def planes() -> list[Planes]:
            name, raw = "absolute intensity", ScaleSpace(channels, geometry)
            return schema.planes(inputs) + [
                Planes(f"{name}, sigma {sigma}", *raw.at(sigma), first_stage_only=True, trial=name)
                for sigma in (1, 4) * schema.absolute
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
        self.values = Cached(Cropped(image.source, box))
        self.values.prepare(work)
        if image.maps is not None:
            self.maps = Cached(Cropped(image.maps, box))
            self.maps.prepare(work)

    @property
    def frame(self) -> Shape:
        return self.image.shape

    def _build(self, work: Workspace) -> View:
        nodata = _nodata(self.values)
        has_gaps = self.image.has_gaps and _is_anywhere(nodata, work)
        return self.image.view_of(self.values, nodata if has_gaps else None, self.corner)


def _nodata(values: Field) -> Field:
    return Local(_any_missing, [values], 1, dtype=bool)


def _is_anywhere(flags: Field, work: Workspace) -> bool:
    return any(work.spread(lambda box: bool(flags.read(box).any()), flags.tiles()))


def _blanked(value: float, answer: NDArray, nodata: NDArray) -> NDArray:
    return np.where(nodata, np.array(value, answer.dtype), answer)


def _any_missing(channels: NDArray) -> NDArray:
    return np.isnan(channels).any(axis=0, keepdims=True)
