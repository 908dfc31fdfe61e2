"""How images become layers, what the plugin knows of each layer, and how several make one image."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import isclose, prod
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap, label_colormap
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.images.image_file import Color, ImageFile, Window, reader
from vicinal.lattice.raster import MICROMETERS, PixelSize
from vicinal.napari.painting import LoadedImage, check_size

LayerData = tuple[NDArray, dict[str, Any], str]
_AXES = {
    2: ["YX"],
    3: ["ZYX", "TYX", "CYX"],
    4: ["TZYX", "CZYX", "ZCYX", "TCYX", "CTYX"],
    5: ["TCZYX", "TZCYX", "CTZYX"],
}
_FEW_CHANNELS = 4  # a longer axis is more likely slices or time
_LONGEST_CYCLE = 1000  # of label colors
_COLORMAPS = ("magenta", "green", "cyan", "yellow", "red", "blue")
# napari's own first labels are brown and lilac, which vanish on stains and on magenta.
_FIRST_LABELS = ((1, 0.85, 0, 1), (0, 0.4, 1, 1), (1, 0.1, 0.1, 1))


class SourceFile(NamedTuple):
    """The file that an image was read from, its array's shape, and how many layers it became."""

    path: Path
    name: str
    shape: tuple[int, ...]
    n_layers: int


@dataclass
class LayerInfo:
    """What the plugin remembers about a layer, also while its dock is closed.

    ``arrived``, ``ticked`` and ``picked`` are counts that put those events in order.
    """

    arrived: int = 0
    is_hidden_by_us: bool = False
    closed_widget: Any = None  # the next widget takes over from it
    # For an image:
    group: object = field(default_factory=object)  # the channels of one image share it
    ticked: int = 0
    axes: str = ""  # those that the user picked
    frames: Sequence[ImageFile] = ()  # its file's time points
    file: SourceFile | None = None  # as long as the layer has that file's pixels
    # For strokes:
    owner: Hashable | None = None  # the id of a layer of their image
    picked: int = 0
    # For a result:
    role: str = ""  # what it shows
    name: str = ""  # the name that the viewer gave it
    geometry: str = ""  # as `LayeredImage.geometry` gave it


_INFO: WeakKeyDictionary[Layer, LayerInfo] = WeakKeyDictionary()


def info(layer: Layer) -> LayerInfo:
    return _INFO.setdefault(layer, LayerInfo())


def is_result(layer: Layer) -> bool:
    """A result that was renamed is the user's to keep."""
    known = info(layer)
    return bool(known.role) and known.name in ("", layer.name)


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
    return info(layer).axes if info(layer).axes in options else next(iter(options), "")


def pixel_size_of(layer: Image, axes: str) -> PixelSize | None:
    """Return the scale of the spatial axes, in the layer's unit or else in its file's.

    A scale of ones without a unit is napari's default, so it counts only if a file stated it.
    """
    spatial = [axis for axis, letter in enumerate(axes) if letter in "ZYX"]
    steps = tuple(np.abs(layer.scale[spatial]).tolist())
    units = [layer.units[axis] for axis in spatial]
    if all(unit.is_compatible_with("m") for unit in units):
        lengths = [(1 * unit).m_as("micrometer") for unit in units]
        name = next((n for n, its in MICROMETERS.items() if isclose(its, lengths[-1])), "µm")
        scaled = np.multiply(steps, lengths) / MICROMETERS[name]
        return PixelSize(tuple(float(f"{step:.9g}") for step in scaled), name)
    frames = info(layer).frames
    in_file = tuple(frames[0].spacing or ()) if frames else ()
    if set(steps) == {1} and not in_file:
        return None
    # A scale that was changed since may be in any unit.
    return PixelSize(steps, frames[0].unit if in_file[-2:] == steps[-2:] else None)


class LayeredImage:
    """One image, whose channels are ``layers`` of one shape.

    Attributes
    ----------
    shape : tuple of int
        That of the image without its channels, which strokes and results have too.
    n_channels : int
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
        self.n_channels = sum(prod(layer.data.shape) for layer in layers) // prod(self.shape)
        # A layer that lacks a leading axis shows at every position of it.
        self._skipped = int(axes.startswith("C"))

    @property
    def name(self) -> str:
        """The name of its file if it has one, since a channel's layer has a number too."""
        file = info(self.first).file
        return file.name if file and file.n_layers > 1 else self.first.name

    def is_like(self, other: "LayeredImage") -> bool:
        """Tell whether one model can serve both."""
        return (self.n_channels, "Z" in self.axes) == (other.n_channels, "Z" in other.axes)

    def as_file(self) -> ImageFile:
        """Describe the image for the library. Its values are read later, on any thread."""
        arrays = [layer.data[0] if layer.multiscale else layer.data for layer in self.layers]
        layer_axes = [self.axes + ("C" if layer.rgb else "") for layer in self.layers]
        axes, shape, fetch = layer_axes[0], arrays[0].shape, partial(_window_of, arrays[0])
        others, frames = self.axes.replace("C", ""), info(self.first).frames
        # Keep the file's order, since the model reads files without axes in the order it learned.
        if frames and (frames[0].axes or "").endswith("C") and not self.first.rgb:
            axes, shape = others + "C", (*self.shape, self.n_channels)
            fetch = partial(_window_of_all, arrays, layer_axes, len(others))
        elif len(arrays) > 1:
            axes, shape = "C" + others, (self.n_channels, *self.shape)
            fetch = partial(_window_of_all, arrays, layer_axes, 0)
        dtype = np.result_type(*(array.dtype for array in arrays))
        spacing, unit = pixel_size_of(self.first, self.axes) or (None, None)
        name, read = f"“{self.first.name}”", reader(shape, dtype, fetch)
        image = ImageFile(name, shape, dtype, read, axes, spacing, unit=unit)
        if (file := self.file_metadata()) is None:
            return image
        return replace(image, georeference=file.georeference, resolution=file.resolution)

    def file_metadata(self) -> ImageFile | None:
        """Return what the image's file says, unless the layer was given another scale since."""
        spacing, unit = pixel_size_of(self.first, self.axes) or (None, None)
        first = info(self.first).frames[:1]
        return next((f for f in first if f.spacing == spacing and unit in (None, f.unit)), None)

    def strokes(self, layer: Labels) -> NDArray:
        """Return a copy of a layer's labels, joined over any channels that they were painted on."""
        if shape_of(layer) not in (self.shape, shape_of(self.first)):
            raise InputError(
                f"“{layer.name}” has the size {shape_text(shape_of(layer))}, but "
                f"“{self.first.name}” has {shape_text(self.shape)}. Check the axes, or click New "
                "for a layer that fits."
            )
        if not self._lies_under(layer):
            raise InputError(
                f"“{layer.name}” doesn't lie on “{self.first.name}”: its scale or position "
                "differs. Click New for a layer that fits, or Open to read saved strokes."
            )
        values = np.array(layer.data[0] if layer.multiscale else layer.data)
        return values if values.shape == self.shape else values.max(axis=self.axes.index("C"))

    def painted_in(self, layer: Labels) -> "PaintedImage":
        return PaintedImage(self, layer, self.strokes(layer))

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
        shear = shear[start * (first.ndim - 1) :] if shear.ndim == 1 else shear[start:, start:]
        return {
            "scale": first.scale[start:],
            "translate": first.translate[start:],
            "rotate": first.rotate[start:, start:],
            "shear": shear,
            "affine": first.affine.affine_matrix[start:, start:],
            "units": first.units[start:],
            "axis_labels": first.axis_labels[start:],
        }

    def geometry(self) -> str:
        """Return a text that is equal for two images if one's result layers fit the other."""
        return repr((self.axes, self.shape, self.placement()))

    def index(self, place: NDArray, world: Sequence[float]) -> NDArray:
        """Return an index into `shape` as the image layer's, on the channel shown at ``world``."""
        index = np.rint(self.first.world_to_data(world))
        index[[letter != "C" for letter in self.axes]] = place
        return index


class PaintedImage(NamedTuple):
    """An image, its layer of strokes, and a copy of the ``strokes`` that the layer held."""

    image: LayeredImage
    layer: Labels
    strokes: NDArray


def shape_text(lengths: Sequence[float]) -> str:
    return " × ".join(f"{length:g}" for length in lengths)


def strokes_style(chosen: Mapping[int, Color] | None = None) -> dict[str, Any]:
    """Return the arguments for a layer of strokes, with the colors that were ``chosen``."""
    cycle = np.array(_napari_colors())
    cycle[: len(_FIRST_LABELS)] = _FIRST_LABELS
    if chosen:
        cycle = np.resize(cycle, (np.clip(max(chosen), len(cycle), _LONGEST_CYCLE), 4))
        for value, color in chosen.items():
            cycle[(value - 1) % len(cycle), :3] = np.divide(color, 255)
    return {"opacity": 1, "colormap": CyclicLabelColormap(colors=np.vstack([np.zeros(4), cycle]))}


def color_of(value: int, layer: Labels | None = None) -> Color:
    """Return a label's color in a layer, even if it is hidden there, or else in new strokes."""
    colormap = strokes_style()["colormap"] if layer is None else layer.colormap
    shares = np.ravel(colormap.model_copy(update={"use_selection": False}).map(value))
    red, green, blue, alpha = np.rint(255 * shares).astype(int).tolist()
    return (red, green, blue) if alpha or layer is None else color_of(value)


def image_layers(image: LoadedImage, channel_names: Sequence[str] = ()) -> list[LayerData]:
    """Return one color layer, a layer for each channel, or one with a slider for many channels."""
    name, values, axes = image.name, image.values, image.axes
    if axes is None:
        return [(values, {"name": name}, "image")]
    spacing = dict(zip([a for a in axes if a in "ZYX"], image.spacing or (), strict=False))

    def layer(data: NDArray, letters: str, **looks: Any) -> LayerData:
        scale = [spacing.get(letter, 1) for letter in letters]
        known = {"name": name, "rgb": False, "scale": scale, "axis_labels": tuple(letters)}
        return data, known | looks, "image"

    others = axes.replace("C", "")
    if "C" not in axes:
        return [layer(values, axes)]
    channels = np.moveaxis(values, axes.index("C"), 0)
    if axes.endswith("C") and values.dtype == np.uint8 and len(channels) in (3, 4):
        return [layer(values, others, rgb=True)]
    if len(channels) > len(_COLORMAPS):
        return [layer(channels, "C" + others)]
    names = channel_names or [f"{name} {number + 1}" for number in range(len(channels))]
    blendings = ["translucent"] + ["additive"] * (len(channels) - 1)
    return [
        layer(channels[n], others, name=names[n], colormap=_COLORMAPS[n], blending=blendings[n])
        for n in range(len(channels))
    ]


@cache
def _napari_colors() -> NDArray:
    return np.array(label_colormap(49).colors[1:])


def _window_of(array: Any, window: Window) -> NDArray:
    return np.asanyarray(array[window])


def _window_of_all(
    arrays: Sequence[Any], layer_axes: Sequence[str], at: int, window: Window
) -> NDArray:
    """Read several arrays as one, whose channels are on the axis ``at``."""
    channels = []
    for array, axes in zip(arrays, layer_axes, strict=True):
        sides = iter(window[:at] + window[at + 1 :])
        part = np.asarray(array[tuple(slice(None) if a == "C" else next(sides) for a in axes)])
        channels += list(np.moveaxis(part, axes.index("C"), 0)) if "C" in axes else [part]
    return np.stack(channels[window[at]], at)
