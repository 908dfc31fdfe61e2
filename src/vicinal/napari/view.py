"""Brings layers into sight."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from napari import Viewer
from napari.layers import Layer
from numpy.typing import NDArray

from vicinal.lattice.geometry import Box
from vicinal.napari.channels import Channels
from vicinal.napari.notes import notes

_FILL = 0.95  # of the canvas


def bring_to_top(viewer: Viewer, layers: Sequence[Layer]) -> None:
    for layer in layers:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))


def put_away(layer: Layer) -> None:
    if layer.visible:
        layer.visible, notes(layer).is_put_away = False, True


def bring_back(layer: Layer) -> None:
    """Undo `put_away`. A layer that the user hid stays hidden."""
    if notes(layer).is_put_away:
        layer.visible, notes(layer).is_put_away = True, False


def unit_factors(viewer: Viewer, layer: Layer) -> NDArray:
    """Return a layer's units in the viewer's, which are the smallest of all its layers'."""
    units = (viewer.layers.units or layer.units)[-layer.ndim :]
    return np.array([(1.0 * own).m_as(its) for own, its in zip(layer.units, units, strict=True)])


def visible_window(viewer: Viewer, channels: Channels) -> Box:
    """Return the part of the image that is on the canvas, which in a 3-D view is all of it."""
    dims, camera = viewer.dims, viewer.scene.camera
    if dims.ndisplay == 3:
        return tuple(slice(0, length) for length in channels.shape)
    half = np.divide(viewer.canvas.size, 2 * camera.zoom)
    corners = np.tile(np.array(dims.point, float), (4, 1))
    corners[:, dims.displayed] = camera.center[-2:] + half * list(product((-1, 1), repeat=2))
    corners = corners[:, -channels.first.ndim :] / unit_factors(viewer, channels.first)
    places = np.rint([channels.first.world_to_data(corner) for corner in corners]).astype(int)
    places = places[:, [letter != "C" for letter in channels.axes]]
    starts, stops = np.clip(
        [places.min(axis=0), places.max(axis=0) + 1], 0, channels.shape
    ).tolist()
    return tuple(map(slice, starts, stops))


def frame(viewer: Viewer, layer: Layer) -> None:
    """Fill the canvas with a layer's middle slice, though larger layers are open."""
    if viewer.dims.ndisplay == 3:
        viewer.reset_view()
        return
    middle = layer.data_to_world((np.array(layer.data.shape[: layer.ndim]) - 1) // 2)
    factors = unit_factors(viewer, layer)
    viewer.dims.set_point(range(-layer.ndim, 0), tuple(middle * factors))
    start, end = (layer.extent.world * factors)[:, -2:]
    size = end - start + (layer.extent.step * factors)[-2:]
    viewer.scene.camera.center = tuple((start + end) / 2)
    viewer.scene.camera.zoom = _FILL * min(np.divide(viewer.canvas.size, size))
