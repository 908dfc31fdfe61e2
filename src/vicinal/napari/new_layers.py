"""How a file's image, and strokes on it, become layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap, label_colormap
from numpy.typing import NDArray

from vicinal.workflows.painting.files import Picture

LayerData = tuple[NDArray, dict[str, Any], str]

_COLORMAPS = ("magenta", "green", "cyan", "yellow", "red", "blue")
# napari's own first labels are brown and lilac, which vanish on stains and on magenta.
_FIRST_LABELS = ((1, 0.85, 0, 1), (0, 0.4, 1, 1), (1, 0.1, 0.1, 1))


def strokes_looks() -> dict[str, Any]:
    colors = np.array(label_colormap(49).colors)
    colors[1 : 1 + len(_FIRST_LABELS)] = _FIRST_LABELS
    return {"opacity": 1, "colormap": CyclicLabelColormap(colors=colors)}


def image_layers(picture: Picture, channel_names: Sequence[str] = ()) -> list[LayerData]:
    """Return a color layer, a layer a channel, or one with a slider if the channels are many."""
    name, values, axes, spacing, _ = picture
    if axes is None:
        return [(values, {"name": name}, "image")]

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
    return [
        layer(data, others, name=its_name, colormap=colormap, blending=blending)
        for data, its_name, colormap, blending in zip(
            channels, names, _COLORMAPS, ["translucent", *["additive"] * len(names)], strict=False
        )
    ]
