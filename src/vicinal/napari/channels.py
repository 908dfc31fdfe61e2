"""Image layers as the channels of one image, and other layers on its grid."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isclose, prod
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.images.image_file import ImageFile, reader
from vicinal.formats.images.windowed import Window
from vicinal.lattice.raster import MICROMETERS, PixelSize
from vicinal.napari.notes import notes
from vicinal.workflows.painting.rounds import check_size

_AXES = {
    2: ["YX"],
    3: ["ZYX", "TYX", "CYX"],
    4: ["TZYX", "CZYX", "ZCYX", "TCYX", "CTYX"],
    5: ["TCZYX", "TZCYX", "CTZYX"],
}
_FEW_CHANNELS = 4


def shape_of(layer: Image | Labels) -> tuple[int, ...]:
    """Return the shape at full resolution, without the colors of an RGB layer."""
    return tuple(layer.data.shape[: layer.ndim])


def possible_axes(layer: Image) -> list[str]:
    """Return what a layer's axes may be, the likeliest first: by their labels, or their lengths."""
    labeled = "".join(str(label)[:1].upper() for label in layer.axis_labels)

    def unlikeliness(axes: str) -> float:
        channels = shape_of(layer)[axes.index("C")] if "C" in axes else _FEW_CHANNELS + 0.5
        return 0 if axes == labeled else channels

    options = [axes for axes in _AXES.get(layer.ndim, []) if not (layer.rgb and "C" in axes)]
    return sorted(options, key=unlikeliness)


def axes_of(layer: Image) -> str:
    """Return the axes that were picked, or else the likeliest, or "" if there are too many."""
    options = possible_axes(layer)
    return notes(layer).axes if notes(layer).axes in options else next(iter(options), "")


def size_of(layer: Image, axes: str) -> PixelSize | None:
    """Return the scale of the spatial axes, in the layer's unit or else in its file's.

    All ones without a unit, which is napari's default, count only from a file.
    """
    spatial = [axis for axis, letter in enumerate(axes) if letter in "ZYX"]
    steps = tuple(np.abs(layer.scale[spatial]).tolist())
    units = [layer.units[axis] for axis in spatial]
    if all(unit.is_compatible_with("m") for unit in units):
        lengths = [(1 * unit).m_as("micrometer") for unit in units]
        name = next((n for n, its in MICROMETERS.items() if isclose(its, lengths[-1])), "µm")
        scaled = np.multiply(steps, lengths) / MICROMETERS[name]
        return PixelSize(tuple(float(f"{step:.9g}") for step in scaled), name)
    known = notes(layer)
    if set(steps) == {1} and not known.has_spacing:
        return None
    # A scale that was changed since may be in any unit.
    is_files = known.frames and tuple(known.frames[0].spacing or ())[-2:] == steps[-2:]
    return PixelSize(steps, known.frames[0].unit if is_files else None)


class Channels:
    """Image ``layers`` of one shape.

    Attributes
    ----------
    shape : tuple of int
        That of the image without its channels, which strokes and results have too.
    count : int
        The number of channels.
    """

    def __init__(self, layers: Sequence[Image]) -> None:
        if not layers:
            raise InputError("Open an image, and tick its layer.")
        self.layers, self.first = layers, layers[0]
        self.axes = axes = axes_of(self.first)
        if not axes:
            raise InputError(
                f"“{self.first.name}” has too many axes. Split it into several layers."
            )
        for other in layers[1:]:
            if shape_of(other) != shape_of(self.first):
                raise InputError(
                    f"“{other.name}” and “{self.first.name}” differ in size, so they can't be "
                    "channels of one image. Click Split."
                )
        self.shape = tuple(n for a, n in zip(axes, shape_of(self.first), strict=True) if a != "C")
        check_size(f"“{self.first.name}”", self.shape)
        self.count = sum(prod(layer.data.shape) for layer in layers) // prod(self.shape)
        # A layer that lacks a leading axis shows at every position of it.
        self._skipped = int(axes.startswith("C"))

    def is_like(self, other: "Channels") -> bool:
        """Tell whether one model can serve both."""
        return (self.count, "Z" in self.axes) == (other.count, "Z" in other.axes)

    def image(self) -> ImageFile:
        """Describe the image. Its values are read later, on any thread."""
        arrays = [layer.data[0] if layer.multiscale else layer.data for layer in self.layers]
        spelled = [self.axes + "C" * layer.rgb for layer in self.layers]
        axes, shape, fetch = spelled[0], arrays[0].shape, partial(_window_of, arrays[0])
        others = self.axes.replace("C", "")
        # The model reads files that name no axes in the order that it learned from.
        if notes(self.first).ends_in_channels and not self.first.rgb:
            axes, shape = others + "C", (*self.shape, self.count)
            fetch = partial(_window_of_all, arrays, spelled, len(others))
        elif len(arrays) > 1:
            axes, shape = "C" + others, (self.count, *self.shape)
            fetch = partial(_window_of_all, arrays, spelled, 0)
        dtype = np.result_type(*(array.dtype for array in arrays))
        spacing, unit = size_of(self.first, self.axes) or (None, None)
        name, read = f"“{self.first.name}”", reader(shape, dtype, fetch)
        image = ImageFile(name, shape, dtype, read, axes, spacing, unit=unit)
        if (file := self.stated()) is None:
            return image
        return replace(image, georeference=file.georeference, resolution=file.resolution)

    def stated(self) -> ImageFile | None:
        """Return what the image's file says, unless the layer was given another scale since."""
        spacing, unit = size_of(self.first, self.axes) or (None, None)
        first = notes(self.first).frames[:1]
        return next((f for f in first if f.spacing == spacing and unit in (None, f.unit)), None)

    def strokes(self, layer: Labels) -> NDArray:
        """Return a copy of a layer's labels, joined over any channels that they were painted on."""
        if shape_of(layer) not in (self.shape, shape_of(self.first)):
            raise InputError(
                f"“{layer.name}” has the size {sized(shape_of(layer))}, but “{self.first.name}” "
                f"has {sized(self.shape)}. Check the axes, or click New for a layer that fits."
            )
        if not self._lies_under(layer):
            raise InputError(
                f"“{layer.name}” doesn't lie on “{self.first.name}”: its scale or position "
                "differs. Click New for a layer that fits, or Open to read saved strokes."
            )
        values = np.array(layer.data[0] if layer.multiscale else layer.data)
        return values if values.shape == self.shape else values.max(axis=self.axes.index("C"))

    def _lies_under(self, layer: Layer) -> bool:
        count = len(self.axes.rpartition("C")[2])
        ours, theirs = (
            np.array([each.data_to_world(np.multiply(shape_of(each), end)) for end in (0, 1)])
            for each in (self.first, layer)
        )
        apart = np.abs(ours[:, -count:] - theirs[:, -count:])
        return bool((apart <= np.abs(self.first.scale[-count:]) / 2).all())

    def as_layer(self, values: NDArray) -> NDArray:
        """Give an array of `shape` the axes of a layer that shows on every channel."""
        if "C" not in self.axes[self._skipped :]:
            return values
        return np.broadcast_to(np.expand_dims(values, self.axes.index("C")), shape_of(self.first))

    def placement(self) -> dict[str, Any]:
        """Return the arguments that put such a layer on the image."""
        first, start = self.first, self._skipped
        shear = np.asarray(first.shear)  # the upper triangle by rows, or a matrix
        return {
            "scale": first.scale[start:],
            "translate": first.translate[start:],
            "rotate": first.rotate[start:, start:],
            "shear": shear[start * (first.ndim - 1) :]
            if shear.ndim == 1
            else shear[start:, start:],
            "affine": first.affine.affine_matrix[start:, start:],
            "units": first.units[start:],
            "axis_labels": first.axis_labels[start:],
        }

    def index(self, place: NDArray, world: Sequence[float]) -> NDArray:
        """Return an index into `shape` as the image layer's, on the channel shown at ``world``."""
        index = np.rint(self.first.world_to_data(world))
        index[[letter != "C" for letter in self.axes]] = place
        return index


def sized(lengths: Sequence[float]) -> str:
    return " × ".join(f"{length:g}" for length in lengths)


def _window_of(array: Any, window: Window) -> NDArray:
    return np.asanyarray(array[window])


def _window_of_all(
    arrays: Sequence[Any], spelled: Sequence[str], at: int, window: Window
) -> NDArray:
    """Read several arrays as one, whose channels are on the axis ``at``."""
    channels = []
    for array, axes in zip(arrays, spelled, strict=True):
        sides = iter(window[:at] + window[at + 1 :])
        part = np.asarray(array[tuple(slice(None) if a == "C" else next(sides) for a in axes)])
        channels += list(np.moveaxis(part, axes.index("C"), 0)) if "C" in axes else [part]
    return np.stack(channels[window[at]], at)
