"""What the viewer shows: the layers of results, the order of the layers, and the camera."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points, Tracks
from napari.utils import Colormap, DirectLabelColormap
from numpy.typing import NDArray

from vicinal.io.images.image_file import Color
from vicinal.lattice.geometry import Box
from vicinal.napari.layers import LayeredImage, LayerInfo, info, is_result
from vicinal.napari.objects import ObjectLabeling
from vicinal.napari.painting import ClassLegend, ImageLabeling

# The roles. Each but the marker's is named after its image, as in "A01 labels".
_LABELS, _UNCERTAINTY, _MARKER = "labels", "uncertainty", "Look here"
_PREVIEW, _OBJECTS, _TRACKS = "preview", "objects", "tracks"
_RING = {"face_color": "transparent", "border_color": "white", "border_width": 0.04}
_IN_VIEW = 0.9  # a place in this middle part of the canvas leaves the view as it is
_MARKER_SHARE = 0.12  # of the image's longer side
_FILL = 0.95  # the share of the canvas that an image fills after `zoom_to`


class ResultLayers:
    """The layers that the plugin adds. They are updated in place, to keep the user's settings."""

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self._colors: dict[int, Color] = {}
        self._clear: int | None = None  # the class that isn't drawn
        self._image_name = ""
        self._covered: Layer | None = None  # by a preview

    def show(
        self,
        prediction: ImageLabeling,
        image: LayeredImage,
        colors: dict[int, Color],
        classes: ClassLegend,
        clear: int | None,
    ) -> None:
        """``colors`` has each class, in the order of the probabilities. One may stay ``clear``."""
        hidden = partial(Image, contrast_limits=(0, 1), rgb=False, visible=False)
        wanted: dict[str, tuple[NDArray, Callable[..., Layer]]] = {
            _probability(value): (values, partial(hidden, colormap=_fading(color)))
            for (value, color), values in zip(colors.items(), prediction.probabilities, strict=True)
        }
        glowing = partial(hidden, opacity=0.7, colormap="inferno")
        colored = partial(Labels, opacity=0.35, colormap=_colormap(colors, clear))
        wanted[_UNCERTAINTY] = prediction.uncertainty, glowing
        wanted[_LABELS] = prediction.labels, colored
        if isinstance(prediction, ObjectLabeling):
            wanted[_OBJECTS] = prediction.objects.numbers, _outlines
        # Removing is slow, so the layers stay if they fit this image.
        roles, geometry = {*wanted, _MARKER}, image.geometry()
        self._remove(lambda known: known.role not in roles or known.geometry != geometry)
        self._put(wanted, image)
        if clear != self._clear:
            self._clear, self._colors = clear, {}
        self.restyle(colors, classes)
        if (marker := self._layers().get(_MARKER)) is not None:
            marker.visible = False

    def preview(
        self, labels: NDArray, window: Box, image: LayeredImage, colors: dict[int, Color]
    ) -> None:
        """Show the ``labels`` of a window in place of the last ones, until the whole is done."""
        values = np.zeros(image.shape, labels.dtype)
        values[window] = labels
        if (last := self._layers().get(_LABELS)) is not None and last.visible:
            hide(last)
            self._covered = last
        colormap = _colormap(colors, self._clear)
        make = partial(Labels, opacity=last.opacity if last else 0.35, colormap=colormap)
        self._put({_PREVIEW: (values, make)}, image)

    def end_preview(self) -> None:
        """After a job that didn't get to `show`, bring back what its preview covered."""
        self._remove(lambda known: known.role == _PREVIEW)
        if self._covered is not None:
            unhide(self._covered)
        self._covered = None

    def show_objects(self, numbered: NDArray, image: LayeredImage) -> None:
        self._put({_OBJECTS: (numbered, _outlines)}, image)

    def show_tracks(self, data: NDArray, graph: dict[int, list[int]], image: LayeredImage) -> None:
        """``data`` (n, 1 + ndim) has each object's track, and its place as an index."""
        self._remove(lambda known: known.role == _TRACKS)
        with self._keeping_the_brush():
            self._add(Tracks(data, graph=graph, **image.placement()), _TRACKS, image)

    def point_at(self, image: LayeredImage, place: NDArray, width: float | None = None) -> None:
        """Move the sliders and the view to an index of the image, and draw a ring around it."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        factors = _unit_factors(self.viewer, image.first)
        index = image.index(place, tuple(dims.point[-len(factors) :] / factors))
        world = tuple(image.first.data_to_world(index) * factors)
        dims.set_point(range(dims.ndim - len(world), dims.ndim), world)
        center = np.take(dims.point, dims.displayed)
        away = np.abs(center - camera.center[-len(center) :])[-2:] * camera.zoom
        if (away > _IN_VIEW * np.array(self.viewer.canvas.size) / 2).any():
            camera.center = tuple(center)
        placement = image.placement()
        center = [index[-len(placement["scale"]) :]]
        size = width or _MARKER_SHARE * max(image.shape[-2:])
        if (marker := self._layers().get(_MARKER)) is not None:
            marker.data, marker.visible = center, True
            marker.size = size
            return
        with self._keeping_the_brush():
            self._add(Points(center, size=size, **_RING, **placement), _MARKER, image)

    def restyle(self, colors: dict[int, Color], classes: ClassLegend) -> None:
        """Follow the classes' colors and names."""
        titles = {_probability(value): _probability(classes.title(value)) for value in colors}
        for role, layer in self._layers().items():
            self._name(layer, titles.get(role, role))
        if colors != self._colors:
            colormaps = {_probability(value): _fading(color) for value, color in colors.items()}
            colormaps[_LABELS] = _colormap(colors, self._clear)
            for role, layer in self._layers().items():
                if role in colormaps:
                    layer.colormap = colormaps[role]
        self._colors = colors

    def hide(self) -> None:
        """Hide one image's results when the user turns to another."""
        self._covered = None
        for layer in self._layers().values():
            hide(layer)

    def clear(self) -> None:
        self._remove(lambda _: True)

    def _remove(self, is_spent: Callable[[LayerInfo], bool]) -> None:
        with self._keeping_the_brush():
            for layer in self._layers().values():
                if is_spent(info(layer)):
                    self.viewer.layers.remove(layer)

    def _put(
        self, wanted: Mapping[str, tuple[NDArray, Callable[..., Layer]]], image: LayeredImage
    ) -> None:
        """Give each role's layer its values, or make it."""
        with self._keeping_the_brush():
            kept, self._image_name = self._layers(), image.name
            for role, (values, make) in wanted.items():
                data = image.as_layer(values)
                if (layer := kept.get(role)) is None:
                    self._add(layer := make(data, **image.placement()), role, image)
                else:
                    layer.data = data
                    unhide(layer)
                if isinstance(layer, Labels):
                    layer.editable = False  # the next round would lose what was painted on it
            layers, place = self._layers(), self.viewer.layers.index
            if min(map(place, layers.values())) < max(map(place, image.layers)):
                bring_to_top(self.viewer, list(layers.values()))

    def _layers(self) -> dict[str, Layer]:
        """Return the results in the viewer by their roles, from the bottom up."""
        return {info(layer).role: layer for layer in self.viewer.layers if is_result(layer)}

    def _add(self, layer: Layer, role: str, image: LayeredImage) -> None:
        known = info(layer)
        known.role, known.geometry = role, image.geometry()
        self.viewer.layers.append(layer)
        self._name(layer, role)

    def _name(self, layer: Layer, title: str) -> None:
        known, name = info(layer), title if title == _MARKER else f"{self._image_name} {title}"
        if self._image_name and name != re.sub(r" \[\d+\]$", "", known.name):
            known.name, layer.name = "", name
            known.name = layer.name  # with a number, if another layer had it

    @contextmanager
    def _keeping_the_brush(self) -> Iterator[None]:
        """Keep the strokes selected and on top, which a new layer would otherwise undo."""
        layers = self.viewer.layers
        active = layers.selection.active
        yield
        if active not in layers:
            return
        is_strokes = isinstance(active, Labels) and not info(active).role
        if is_strokes and any(is_result(each) for each in layers[layers.index(active) :]):
            bring_to_top(self.viewer, [active])
        layers.selection.active = active


def bring_to_top(viewer: Viewer, layers: Sequence[Layer]) -> None:
    for layer in layers:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))


def hide(layer: Layer) -> None:
    if layer.visible:
        layer.visible, info(layer).is_hidden_by_us = False, True


def unhide(layer: Layer) -> None:
    """Undo `hide`. A layer that the user hid stays hidden."""
    if info(layer).is_hidden_by_us:
        layer.visible, info(layer).is_hidden_by_us = True, False


def visible_window(viewer: Viewer, image: LayeredImage) -> Box:
    """Return the part of the image that is on the canvas, which in a 3-D view is all of it."""
    dims, camera = viewer.dims, viewer.scene.camera
    if dims.ndisplay == 3:
        return tuple(slice(0, length) for length in image.shape)
    half = np.divide(viewer.canvas.size, 2 * camera.zoom)
    corners = np.tile(np.array(dims.point, float), (4, 1))
    corners[:, dims.displayed] = camera.center[-2:] + half * list(product((-1, 1), repeat=2))
    corners = corners[:, -image.first.ndim :] / _unit_factors(viewer, image.first)
    places = np.rint([image.first.world_to_data(corner) for corner in corners]).astype(int)
    places = places[:, [letter != "C" for letter in image.axes]]
    starts, stops = np.clip([places.min(axis=0), places.max(axis=0) + 1], 0, image.shape).tolist()
    return tuple(map(slice, starts, stops))


def zoom_to(viewer: Viewer, layer: Layer) -> None:
    """Fill the canvas with a layer's middle slice, even if larger layers are open."""
    if viewer.dims.ndisplay == 3:
        viewer.reset_view()
        return
    middle = layer.data_to_world((np.array(layer.data.shape[: layer.ndim]) - 1) // 2)
    factors = _unit_factors(viewer, layer)
    viewer.dims.set_point(range(-layer.ndim, 0), tuple(middle * factors))
    start, end = (layer.extent.world * factors)[:, -2:]
    size = end - start + (layer.extent.step * factors)[-2:]
    viewer.scene.camera.center = tuple((start + end) / 2)
    viewer.scene.camera.zoom = _FILL * min(np.divide(viewer.canvas.size, size))


def _unit_factors(viewer: Viewer, layer: Layer) -> NDArray:
    """Return a layer's units in the viewer's, which are the smallest of all its layers'."""
    units = (viewer.layers.units or layer.units)[-layer.ndim :]
    return np.array([(1.0 * own).m_as(its) for own, its in zip(layer.units, units, strict=True)])


def _probability(of_class: int | str) -> str:
    return f"{of_class} probability"


def _outlines(numbers: NDArray, **placement: Any) -> Labels:
    layer = Labels(numbers, opacity=1, **placement)
    layer.contour = 1
    return layer


def _fading(color: Color) -> Colormap:
    shares = np.divide(color, 255)
    return Colormap([[*shares, 0], [*shares, 1]], name=f"clear to #{bytes(color).hex()}")


def _colormap(colors: Mapping[int, Color], clear: int | None) -> DirectLabelColormap:
    """Class 0, which a model from masks may have, stays clear as napari's background."""
    shown = {v: [*np.divide(color, 255), v != clear] for v, color in colors.items() if v}
    return DirectLabelColormap(color_dict=shown | {None: [0, 0, 0, 0]})
