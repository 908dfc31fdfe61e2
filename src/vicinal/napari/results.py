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
_IN_VIEW = 0.9  # a place in this middle part of the canvas leaves the view as it is
_MARKER_SHARE = 0.12  # of the image's longer side


def color_of(layer: Labels, value: int) -> Color:
    red, green, blue, _ = np.rint(255 * np.ravel(layer.colormap.map(value))).astype(int).tolist()
    return red, green, blue


class Results:
    """The layers that the plugin adds. They are updated in place, and so keep the user's looks."""

    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self._layers: dict[str, Layer] = {}
        self._grid = ""

    def __contains__(self, layer: Layer) -> bool:
        return layer in self._layers.values()

    def show(
        self, labeling: Labeling, channels: Channels, classes: list[int], known: Mapping[int, Color]
    ) -> None:
        """Show the classes in the ``known`` colors, or else in those of a new labels layer."""
        plain = Labels(np.zeros((1, 1), int))
        colors = {
            value: np.divide(known.get(value) or color_of(plain, value), 255) for value in classes
        }
        wanted: dict[str, tuple[NDArray, Callable[..., Layer], Any]] = {}
        hidden = partial(Image, contrast_limits=(0, 1), rgb=False, visible=False)
        for (value, color), values in zip(colors.items(), labeling.probabilities, strict=True):
            fading = Colormap([[*color, 0], [*color, 1]], name=f"label color {color.round(2)}")
            wanted[f"Vicinal probability {value}"] = values, hidden, fading
        wanted[UNCERTAINTY] = labeling.uncertainty, partial(hidden, opacity=0.7), None
        shown = {value: [*color, 1] for value, color in colors.items() if value != 0}
        palette = DirectLabelColormap(color_dict=shown | {None: [0, 0, 0, 0]})
        wanted[LABELS] = labeling.labels, partial(Labels, opacity=0.35), palette

        placement = channels.placement()
        grid = repr((channels.axes, channels.shape, placement, colors))
        with self._keeping_the_brush():
            for name in list(self._layers):
                if name not in wanted or grid != self._grid:
                    self._remove(name)
            self._grid = grid
            for name, (values, make, colormap) in wanted.items():
                if self._layers.get(name) in self.viewer.layers:
                    self._layers[name].data = channels.as_layer(values)
                else:
                    looks = {"name": name, "colormap": colormap or "inferno", **placement}
                    self._add(name, make(channels.as_layer(values), **looks))
        self._layers[LABELS].editable = False  # the next round would lose what was painted on it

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
        ring = Points(
            [index[-len(placement["scale"]) :]],
            name=MARKER,
            size=_MARKER_SHARE * max(channels.shape[-2:]),
            face_color="transparent",
            border_color="yellow",
            border_width=0.04,
            **placement,
        )
        with self._keeping_the_brush():
            self._remove(MARKER)
            self._add(MARKER, ring)

    def _add(self, name: str, layer: Layer) -> None:
        self._layers[name] = layer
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
