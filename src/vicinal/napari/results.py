"""Shows a model's answer as layers, and points at where to paint next."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points
from napari.utils import Colormap, DirectLabelColormap
from numpy.typing import NDArray

from vicinal.formats.image_file import Color
from vicinal.napari.channels import Channels
from vicinal.workflows.painting.rounds import Labeling

LABELS, UNCERTAINTY, MARKER = "Vicinal labels", "Vicinal uncertainty", "Paint here"
_RING = {"face_color": "transparent", "border_color": "yellow", "border_width": 0.04}
_IN_VIEW = 0.9  # a place in this middle part of the canvas leaves the view as it is
_MARKER_SHARE = 0.12  # of the image's longer side


def color_of(layer: Labels, value: int) -> Color:
    red, green, blue, _ = np.rint(255 * np.ravel(layer.colormap.map(value))).astype(int).tolist()
    return red, green, blue


def _fading(color: Color) -> Colormap:
    shares = np.divide(color, 255)
    return Colormap([[*shares, 0], [*shares, 1]], name=f"clear to #{bytes(color).hex()}")


def _palette(colors: Mapping[int, Color]) -> DirectLabelColormap:
    """Class 0, which a model from masks may have, stays clear as napari's background."""
    shown = {value: [*np.divide(color, 255), 1] for value, color in colors.items() if value}
    return DirectLabelColormap(color_dict=shown | {None: [0, 0, 0, 0]})


class Results:
    """The layers that the plugin adds. They are updated in place, and so keep the user's looks."""

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self._layers: dict[str, Layer] = {}
        self._grid = ""
        self._colors: dict[int, Color] = {}

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._layers.values()

    def show(
        self, labeling: Labeling, channels: Channels, classes: list[int], known: Mapping[int, Color]
    ) -> None:
        """Show the classes in the ``known`` colors, or else in those of a new labels layer."""
        self._move_to(channels)
        plain = Labels(np.zeros((1, 1), int))
        colors = {value: known.get(value) or color_of(plain, value) for value in classes}
        hidden = partial(Image, contrast_limits=(0, 1), rgb=False, visible=False)
        wanted: dict[str, tuple[NDArray, Callable[..., Layer], Any]] = {
            f"Vicinal probability {value}": (values, hidden, _fading(colors[value]))
            for value, values in zip(classes, labeling.probabilities, strict=True)
        }
        wanted[UNCERTAINTY] = labeling.uncertainty, partial(hidden, opacity=0.7), "inferno"
        wanted[LABELS] = labeling.labels, partial(Labels, opacity=0.35), _palette(colors)
        with self._keeping_the_brush():
            for name in self._layers.keys() - {*wanted, MARKER}:
                self._remove(name)
            for name, (values, make, colormap) in wanted.items():
                data = channels.as_layer(values)
                if (layer := self._present(name)) is None:
                    self._add(make(data, name=name, colormap=colormap, **channels.placement()))
                    continue
                layer.data = data
                if colors != self._colors and name != UNCERTAINTY:
                    layer.colormap = colormap
        self._colors = colors
        self._layers[LABELS].editable = False  # the next round would lose what was painted on it
        if (marker := self._present(MARKER)) is not None:
            marker.visible = False

    def point_at(self, channels: Channels, place: NDArray) -> None:
        """Move the sliders and the view to an index of the image, and draw a ring around it."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        index = channels.index(place, dims.point)
        world = channels.first.data_to_world(index)
        dims.set_point(range(dims.ndim - len(world), dims.ndim), world)
        center = np.take(dims.point, dims.displayed)
        away = np.abs(center - camera.center[-len(center) :])[-2:] * camera.zoom
        if (away > _IN_VIEW * np.array(self.viewer.canvas.size) / 2).any():
            camera.center = tuple(center)
        placement = channels.placement()
        center = [index[-len(placement["scale"]) :]]
        if (marker := self._present(MARKER)) is not None:
            marker.data, marker.visible = center, True
            return
        size = _MARKER_SHARE * max(channels.shape[-2:])
        with self._keeping_the_brush():
            self._add(Points(center, name=MARKER, size=size, **_RING, **placement))

    def _move_to(self, channels: Channels) -> None:
        """Remove the layers if they lie on another grid. That is slow, so else they stay."""
        grid = repr((channels.axes, channels.shape, channels.placement()))
        if grid != self._grid:
            for name in list(self._layers):
                self._remove(name)
        self._grid = grid

    def _present(self, name: str) -> Layer | None:
        layer = self._layers.get(name)
        return layer if layer in self.viewer.layers else None

    def _add(self, layer: Layer) -> None:
        self._layers[layer.name] = layer
        self.viewer.layers.append(layer)

    def _remove(self, name: str) -> None:
        if (layer := self._layers.pop(name, None)) in self.viewer.layers:
            self.viewer.layers.remove(layer)

    @contextmanager
    def _keeping_the_brush(self) -> Iterator[None]:
        """A new layer would take the selection, and hide the strokes."""
        layers = self.viewer.layers
        active = layers.selection.active
        yield
        if active in layers and layers.selection.active is not active:
            if isinstance(active, Labels) and active not in self:
                layers.move(layers.index(active), len(layers))
            layers.selection.active = active
