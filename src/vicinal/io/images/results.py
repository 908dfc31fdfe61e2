"""Labels or probabilities on their way to a file, and the legend that says what they stand for."""

import json
from collections.abc import Iterable, Iterator, Sequence
from colorsys import hsv_to_rgb
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.io.images.image_file import Color, ImageFile, Window
from vicinal.lattice.geometry import grid_of_boxes
from vicinal.lattice.numbering import ObjectKinds

LEGEND_NAME = "vicinal-legend"  # under which a label image stores its legend
_GOLDEN_TURN = 0.381966  # of the color wheel, which keeps any number of hues apart
_SLAB_BYTES = 2**24


class Legend(NamedTuple):
    """The classes, the label for no data, and those colors and names that the masks gave.

    If the labels ``are_objects``, the classes are 0 and the highest number. Objects may have
    ``kinds``, for each time point. If they ``are_points``, they only mark places.
    """

    classes: NDArray
    nodata: int
    colors: dict[int, Color]
    names: dict[int, str]
    are_objects: bool = False
    kinds: Sequence[ObjectKinds] = ()
    are_points: bool = False

    @property
    def titles(self) -> list[str]:
        return [self.names.get(value, str(value)) for value in self.classes.astype(int).tolist()]

    def palette(self, dtype: np.dtype, widest: type = np.uint8) -> NDArray | None:
        """Return each value's color (n, 3) if there are any, and the labels' type allows it."""
        if not self.colors or not np.can_cast(dtype, widest):
            return None
        palette = np.zeros((np.iinfo(dtype).max + 1, 3), np.uint8)
        for value, color in self.colors.items():
            if 0 <= value < len(palette):
                palette[value] = color
        return palette

    def to_json(self) -> str:
        """Return the ASCII text that a writer stores, wherever its format has room."""
        if self.are_objects:
            told: dict[str, Any] = {"objects": True} | ({"points": True} if self.are_points else {})
            if self.kinds:
                told["kinds"] = self.kinds[0].names
                told["kind"] = [each.codes.tolist() for each in self.kinds]
                told["per mille"] = [
                    np.rint(1000 * each.probabilities).astype(int).tolist() for each in self.kinds
                ]
            return json.dumps({LEGEND_NAME: told}, separators=(",", ":"))
        classes = self.classes.astype(int).tolist()
        names = {str(value): name for value, name in self.names.items()}
        nodata = None if self.nodata in classes else int(self.nodata)
        facts = {"objects": False, "classes": classes, "names": names, "nodata": nodata}
        return json.dumps({LEGEND_NAME: facts})


class StoredLegend(NamedTuple):
    """What a label image says of its values. ``are_objects`` is None if it doesn't say."""

    are_objects: bool | None
    classes: list[int]
    names: dict[int, str]
    nodata: int | None = None
    kinds: Sequence[ObjectKinds] = ()
    are_points: bool = False

    @classmethod
    def parse(cls, text: Any) -> "StoredLegend":
        """Read what `Legend.to_json` wrote. Another program's text, or none, gives `SILENT`."""
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            facts = json.loads(text)[LEGEND_NAME]
            names = {int(value): str(name) for value, name in facts.get("names", {}).items()}
            classes = list(map(int, facts.get("classes", [])))
            nodata = None if facts.get("nodata") is None else int(facts["nodata"])
            kinds = [
                _kinds(facts["kinds"], *lists)
                for lists in zip(facts.get("kind", []), facts.get("per mille", []), strict=True)
            ]
            return cls(bool(facts["objects"]), classes, names, nodata, kinds, "points" in facts)
        return SILENT


SILENT = StoredLegend(None, [], {})


def _kinds(names: list[str], codes: list[int], per_mille: list[int]) -> ObjectKinds:
    if not names or len(codes) != len(per_mille) or not set(codes) <= set(range(len(names))):
        raise ValueError("its kinds are inconsistent")
    return ObjectKinds(tuple(map(str, names)), np.array(codes, int), np.divide(per_mille, 1000))


def distinct_colors(classes: Iterable[int]) -> dict[int, Color]:
    colors = {}
    for rank, value in enumerate(classes):
        shade = hsv_to_rgb((0.3 + rank * _GOLDEN_TURN) % 1, 0.7, (0.9, 0.7)[rank % 2])
        red, green, blue = (round(255 * part) for part in shade)
        colors[value] = red, green, blue
    return colors


@dataclass(frozen=True, eq=False)
class OutputImage:
    """What a format's writer is given: labels, or probabilities if it ``has_classes``.

    ``frames`` has an array-like per time point, with the source's spatial axes and classes last.
    """

    frames: Sequence[Any]
    dtype: np.dtype[Any]
    legend: Legend
    source: ImageFile
    has_classes: bool

    @property
    def spatial(self) -> str:
        """The frames' axes, by the source's names for them."""
        ndim = len(self.frames[0].shape) - self.has_classes
        named = (self.source.axes or "").replace("C", "")
        return named if len(named) == ndim else "ZYX"[-ndim:]

    @property
    def steps(self) -> dict[str, float]:
        """The spacing by letter, if it is known."""
        spacing = self.source.spacing or ()
        fits = len(spacing) == len(self.spatial)
        return dict(zip(self.spatial, spacing, strict=True)) if fits else {}

    def in_array_order(self) -> "OutputImage":
        """Return it with its axes called Z, Y and X in the order in which they come."""
        return replace(self, source=replace(self.source, axes=None))

    @property
    def sizes(self) -> dict[str, int]:
        """Each axis's length by its letter, with T first and C last."""
        own = dict(zip(self.spatial + "C", self.frames[0].shape, strict=False))
        return {"T": len(self.frames), **own} if self.source.is_timed else own

    def axes(self, order: str) -> str:
        """Return those letters of ``order`` that it has."""
        return "".join(letter for letter in order if letter in self.sizes)

    def shape(self, axes: str) -> tuple[int, ...]:
        return tuple(self.sizes[letter] for letter in axes)

    def read(self, axes: str, window: Window) -> NDArray:
        """Return a window of the array whose axes are in this order."""
        sides, own = dict(zip(axes, window, strict=True)), self.axes(self.spatial + "C")
        frames = self.frames[sides.get("T", slice(1))]
        values = np.array([frame[tuple(map(sides.get, own))] for frame in frames], self.dtype)
        if "T" not in axes:
            return values[0].transpose([own.index(letter) for letter in axes])
        return values.transpose([f"T{own}".index(letter) for letter in axes])

    def whole(self, axes: str) -> NDArray:
        return self.read(axes, (slice(None),) * len(axes))

    def pieces(self, axes: str, piece: Sequence[int]) -> Iterator[tuple[Window, NDArray]]:
        """Yield windows of this shape in C order, each with its values."""
        windows = grid_of_boxes(self.shape(axes), piece)
        return ((window, self.read(axes, window)) for window in windows)

    def slabs(self, axes: str) -> Iterator[tuple[Window, NDArray]]:
        """Like `pieces`, for runs that are contiguous in C order."""
        shape = self.shape(axes)
        most = _SLAB_BYTES // self.dtype.itemsize
        return self.pieces(axes, [max(most // prod(shape[a + 1 :]), 1) for a in range(len(shape))])
