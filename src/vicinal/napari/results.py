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

from vicinal.formats.images.image_file import Color
from vicinal.napari.channels import Channels
from vicinal.napari.new_layers import strokes_looks
from vicinal.napari.notes import is_result, notes
from vicinal.napari.view import bring_to_top
from vicinal.workflows.painting.rounds import Labeling

LABELS, UNCERTAINTY, MARKER = "Vicinal labels", "Vicinal uncertainty", "Paint here"
_RING = {"face_color": "transparent", "border_color": "white", "border_width": 0.04}
_IN_VIEW = 0.9  # a place in this middle part of the canvas leaves the view as it is
_MARKER_SHARE = 0.12  # of the image's longer side


def color_of(value: int, layer: Labels | None = None) -> Color:
    """Return a label's color in a layer, even if it is hidden there, or else in new strokes."""
    colormap = strokes_looks()["colormap"] if layer is None else layer.colormap
    shares = np.ravel(colormap.model_copy(update={"use_selection": False}).map(value))
    red, green, blue, alpha = np.rint(255 * shares).astype(int).tolist()
    return (red, green, blue) if alpha or layer is None else color_of(value)


def _fading(color: Color) -> Colormap:
    shares = np.divide(color, 255)
    return Colormap([[*shares, 0], [*shares, 1]], name=f"clear to #{bytes(color).hex()}")


def _palette(colors: Mapping[int, Color]) -> DirectLabelColormap:
    """Class 0, which a model from masks may have, stays clear as napari's background."""
    shown = {value: [*np.divide(color, 255), 1] for value, color in colors.items() if value}
    return DirectLabelColormap(color_dict=shown | {None: [0, 0, 0, 0]})


def _grid_of(channels: Channels) -> str:
    return repr((channels.axes, channels.shape, channels.placement()))


class Results:
    """The layers that the plugin adds. They are updated in place, and so keep the user's looks."""

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self._colors: dict[int, Color] = {}

    def show(
        self, labeling: Labeling, channels: Channels, classes: list[int], known: Mapping[int, Color]
    ) -> None:
        """Show the classes in the ``known`` colors, or else in those of new strokes."""
        colors = {value: known.get(value) or color_of(value) for value in classes}
        hidden = partial(Image, contrast_limits=(0, 1), rgb=False, visible=False)
        wanted: dict[str, tuple[NDArray, Callable[..., Layer], Any]] = {
            f"Vicinal probability {value}": (values, hidden, _fading(colors[value]))
            for value, values in zip(classes, labeling.probabilities, strict=True)
        }
        wanted[UNCERTAINTY] = labeling.uncertainty, partial(hidden, opacity=0.7), "inferno"
        wanted[LABELS] = labeling.labels, partial(Labels, opacity=0.35), _palette(colors)
        grid = _grid_of(channels)
        with self._keeping_the_brush():
            for role, layer in self._layers().items():
                # Removing is slow, so the layers stay unless they lie on another grid.
                if role not in {*wanted, MARKER} or notes(layer).grid != grid:
                    self.viewer.layers.remove(layer)
            kept = self._layers()
            for role, (values, make, colormap) in wanted.items():
                data = channels.as_layer(values)
                if (layer := kept.get(role)) is None:
                    layer = make(data, name=role, colormap=colormap, **channels.placement())
                    self._add(layer, grid)
                    continue
                layer.data = data
                if colors != self._colors and role != UNCERTAINTY:
                    layer.colormap = colormap
            layers, place = self._layers(), self.viewer.layers.index
            if min(map(place, layers.values())) < max(map(place, channels.layers)):
                bring_to_top(self.viewer, list(layers.values()))
        self._colors = colors
        layers[LABELS].editable = False  # the next round would lose what was painted on it
        if MARKER in layers:
            layers[MARKER].visible = False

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
        if (marker := self._layers().get(MARKER)) is not None:
            marker.data, marker.visible = center, True
            return
        size = _MARKER_SHARE * max(channels.shape[-2:])
        with self._keeping_the_brush():
            self._add(
                Points(center, name=MARKER, size=size, **_RING, **placement), _grid_of(channels)
            )

    def _layers(self) -> dict[str, Layer]:
        """Return the results in the viewer by their roles, from the bottom up."""
        return {notes(layer).role: layer for layer in self.viewer.layers if is_result(layer)}

    def _add(self, layer: Layer, grid: str) -> None:
        known = notes(layer)
        known.role, known.grid = layer.name, grid
        self.viewer.layers.append(layer)
        known.name = layer.name  # with a number, if another layer had it

    @contextmanager
    def _keeping_the_brush(self) -> Iterator[None]:
        """A new layer would take the selection, and hide the strokes."""
        layers = self.viewer.layers
        active = layers.selection.active
        yield
        if active not in layers:
            return
        is_strokes = isinstance(active, Labels) and not notes(active).role
        if is_strokes and any(is_result(each) for each in layers[layers.index(active) :]):
            bring_to_top(self.viewer, [active])
        layers.selection.active = active
