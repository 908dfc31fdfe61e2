"""Images as scenes: their intensities and feature planes."""

from functools import partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.color import lab
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.stack.scene import Scene, View
from vicinal.lattice.axes import Axes, Source
from vicinal.lattice.fields import Cropped, Field, Kept, Local, Revisited, flat
from vicinal.lattice.geometry import Box, Geometry, Shape, extent, starts
from vicinal.lattice.planes import Planes
from vicinal.lattice.raster import Raster
from vicinal.lattice.scales import Filled, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace

LARGE_SCENE = 2**24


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
        possible = self.source.may_have_gaps()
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
