"""What the plugin knows of a layer. It outlives the widget, and a duplicate doesn't inherit it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from napari.layers import Layer

from vicinal.formats.images.image_file import ImageFile


class Origin(NamedTuple):
    """The file that an image was read from, its array's shape, and how many layers it became."""

    path: Path
    name: str
    shape: tuple[int, ...]
    n_layers: int


@dataclass
class Notes:
    """Each field but the first three is for one kind of layer."""

    arrived: int = 0  # when the plugin first saw it
    is_put_away: bool = False  # hidden by the plugin, and not by the user
    closed_widget: Any = None  # from which the next one takes over
    # Of an image: a token that its channels share, when it was last ticked, the axes that were
    # picked, and what its file was like.
    group: object = field(default_factory=object)
    ticked: int = 0
    axes: str = ""
    ends_in_channels: bool = False
    has_spacing: bool = False
    frames: Sequence[ImageFile] = ()
    origin: Origin | None = None
    # Of strokes: the id of a layer of their image, and when they were last picked for it.
    owner: Hashable | None = None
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
