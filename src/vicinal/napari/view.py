"""Brings layers into sight."""

from collections.abc import Sequence

import numpy as np
from napari import Viewer
from napari.layers import Layer

_FILL = 0.95  # of the canvas


def bring_to_top(viewer: Viewer, layers: Sequence[Layer]) -> None:
    for layer in layers:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))


def frame(viewer: Viewer, layer: Layer) -> None:
    """Fill the canvas with a layer's middle slice, though larger layers are open."""
    if viewer.dims.ndisplay == 3:
        viewer.reset_view()
        return
    middle = layer.data_to_world((np.array(layer.data.shape[: layer.ndim]) - 1) // 2)
    viewer.dims.set_point(range(-layer.ndim, 0), middle)
    start, end = layer.extent.world[:, -2:]
    size = end - start + layer.extent.step[-2:]
    viewer.scene.camera.center = tuple((start + end) / 2)
    viewer.scene.camera.zoom = _FILL * min(np.divide(viewer.canvas.size, size))
