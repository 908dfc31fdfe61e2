"""What the plugin knows of a layer. It outlives the widget, and a duplicate doesn't inherit it."""

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from napari.layers import Layer


@dataclass
class Notes:
    """Each field is for one kind of layer."""

    # Of an image: the axes that were picked, and what its file was like.
    axes: str = ""
    ends_in_channels: bool = False
    has_spacing: bool = False
    # Of strokes: the ids of their image's layers, and when they were last picked for it.
    images: tuple[Hashable, ...] = ()
    picked: int = 0
    # Of a result: what it shows, its name once it is in the viewer, and where it lies.
    role: str = ""
    name: str = ""
    grid: str = ""


_NOTES: WeakKeyDictionary[Layer, Notes] = WeakKeyDictionary()


def notes(layer: Layer) -> Notes:
    return _NOTES.setdefault(layer, Notes())


def is_result(layer: Layer) -> bool:
    """A result that was renamed is the user's to keep."""
    known = notes(layer)
    return bool(known.role) and known.name in ("", layer.name)
