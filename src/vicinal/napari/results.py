"""Shows a model's answer as layers, and points at where to paint next."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points
from napari.utils import Colormap, DirectLabelColormap
from numpy.typing import NDArray

from vicinal.io.images.image_file import Color
from vicinal.lattice.geometry import Box
from vicinal.napari.layers import Channels, is_result, notes
from vicinal.napari.painting import Labeling
from vicinal.napari.panel import bring_back, bring_to_top, put_away, unit_factors

LABELS, UNCERTAINTY, MARKER = "Vicinal labels", "Vicinal uncertainty", "Look here"
PREVIEW, OBJECTS = "Vicinal preview", "Vicinal objects"
_RING = {"face_color": "transparent", "border_color": "white", "border_width": 0.04}
_IN_VIEW = 0.9  # a place in this middle part of the canvas leaves the view as it is
_MARKER_SHARE = 0.12  # of the image's longer side


def _probability(value: int) -> str:
    return f"Vicinal probability {value}"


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
        self._covered: Layer | None = None

    def show(self, labeling: Labeling, channels: Channels, colors: dict[int, Color]) -> None:
        """``colors`` has each class, in the order of the probabilities."""
        hidden = partial(Image, contrast_limits=(0, 1), rgb=False, visible=False)
        wanted: dict[str, tuple[NDArray, Callable[..., Layer]]] = {
            _probability(value): (values, partial(hidden, colormap=_fading(color)))
            for (value, color), values in zip(colors.items(), labeling.probabilities, strict=True)
        }
        wanted[UNCERTAINTY] = labeling.uncertainty, partial(hidden, opacity=0.7, colormap="inferno")
        wanted[LABELS] = labeling.labels, partial(Labels, opacity=0.35, colormap=_palette(colors))
        # Removing is slow, so the layers stay unless they lie on another grid.
        self._remove(lambda role, grid: role not in {*wanted, MARKER} or grid != _grid_of(channels))
        self._put(wanted, channels)
        self.recolor(colors)
        if (marker := self._layers().get(MARKER)) is not None:
            marker.visible = False

    def preview(
        self, labels: NDArray, window: Box, channels: Channels, colors: dict[int, Color]
    ) -> None:
        """Show the ``labels`` of a window in place of the last ones, until the whole is done."""
        values = np.zeros(channels.shape, labels.dtype)
        values[window] = labels
        if (last := self._layers().get(LABELS)) is not None and last.visible:
            put_away(last)
            self._covered = last
        make = partial(Labels, opacity=last.opacity if last else 0.35, colormap=_palette(colors))
        self._put({PREVIEW: (values, make)}, channels)

    def end_preview(self) -> None:
        """After a job that didn't get to `show`, bring back what its preview covered."""
        self._remove(lambda role, _: role == PREVIEW)
        if self._covered is not None:
            bring_back(self._covered)
        self._covered = None

    def show_objects(self, numbered: NDArray, channels: Channels) -> None:
        self._put({OBJECTS: (numbered, partial(Labels, opacity=0.7))}, channels)
        if (labels := self._layers().get(LABELS)) is not None:
            put_away(labels)

    def recolor(self, colors: dict[int, Color]) -> None:
        if colors != self._colors:
            colormaps = {_probability(value): _fading(color) for value, color in colors.items()}
            colormaps[LABELS] = _palette(colors)
            for role, layer in self._layers().items():
                if role in colormaps:
                    layer.colormap = colormaps[role]
        self._colors = colors

    def put_away(self) -> None:
        """Hide what is known of one image on turning to another."""
        self._covered = None
        for layer in self._layers().values():
            put_away(layer)

    def clear(self) -> None:
        self._remove(lambda *_: True)

    def _remove(self, is_spent: Callable[[str, str], bool]) -> None:
        with self._keeping_the_brush():
            for role, layer in self._layers().items():
                if is_spent(role, notes(layer).grid):
                    self.viewer.layers.remove(layer)

    def _put(
        self, wanted: Mapping[str, tuple[NDArray, Callable[..., Layer]]], channels: Channels
    ) -> None:
        """Give each role's layer its values, or make it."""
        with self._keeping_the_brush():
            kept = self._layers()
            for role, (values, make) in wanted.items():
                data = channels.as_layer(values)
                if (layer := kept.get(role)) is None:
                    layer = make(data, name=role, **channels.placement())
                    self._add(layer, _grid_of(channels))
                else:
                    layer.data = data
                    bring_back(layer)
                if isinstance(layer, Labels):
                    layer.editable = False  # the next round would lose what was painted on it
            layers, place = self._layers(), self.viewer.layers.index
            if min(map(place, layers.values())) < max(map(place, channels.layers)):
                bring_to_top(self.viewer, list(layers.values()))

    def point_at(self, channels: Channels, place: NDArray, width: float | None = None) -> None:
        """Move the sliders and the view to an index of the image, and draw a ring around it."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        factors = unit_factors(self.viewer, channels.first)
        index = channels.index(place, tuple(dims.point[-len(factors) :] / factors))
        world = tuple(channels.first.data_to_world(index) * factors)
        dims.set_point(range(dims.ndim - len(world), dims.ndim), world)
        center = np.take(dims.point, dims.displayed)
        away = np.abs(center - camera.center[-len(center) :])[-2:] * camera.zoom
        if (away > _IN_VIEW * np.array(self.viewer.canvas.size) / 2).any():
            camera.center = tuple(center)
        placement = channels.placement()
        center = [index[-len(placement["scale"]) :]]
        size = width or _MARKER_SHARE * max(channels.shape[-2:])
        if (marker := self._layers().get(MARKER)) is not None:
            marker.data, marker.visible = center, True
            marker.size = size
            return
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
