"""How a file's image, and strokes on it, become layers."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import CyclicLabelColormap, label_colormap
from numpy.typing import NDArray

from vicinal.formats.images.image_file import Color
from vicinal.workflows.painting.files import Picture

LayerData = tuple[NDArray, dict[str, Any], str]

_LONGEST_CYCLE = 1000
_COLORMAPS = ("magenta", "green", "cyan", "yellow", "red", "blue")
# napari's own first labels are brown and lilac, which vanish on stains and on magenta.
_FIRST_LABELS = ((1, 0.85, 0, 1), (0, 0.4, 1, 1), (1, 0.1, 0.1, 1))


def strokes_looks(chosen: Mapping[int, Color] | None = None) -> dict[str, Any]:
    cycle = np.array(_napari_colors())
    cycle[: len(_FIRST_LABELS)] = _FIRST_LABELS
    if chosen:
        cycle = np.resize(cycle, (np.clip(max(chosen), len(cycle), _LONGEST_CYCLE), 4))
        for value, color in chosen.items():
            cycle[(value - 1) % len(cycle), :3] = np.divide(color, 255)
    return {"opacity": 1, "colormap": CyclicLabelColormap(colors=np.vstack([np.zeros(4), cycle]))}


@cache
def _napari_colors() -> NDArray:
    return np.array(label_colormap(49).colors[1:])


def color_of(value: int, layer: Labels | None = None) -> Color:
    """Return a label's color in a layer, even if it is hidden there, or else in new strokes."""
    colormap = strokes_looks()["colormap"] if layer is None else layer.colormap
    shares = np.ravel(colormap.model_copy(update={"use_selection": False}).map(value))
    red, green, blue, alpha = np.rint(255 * shares).astype(int).tolist()
    return (red, green, blue) if alpha or layer is None else color_of(value)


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
