"""Labels or probabilities on their way to a file, and the legend that says what they stand for."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from colorsys import hsv_to_rgb
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from vicinal.errors import import_extra
from vicinal.io.decoding import utf8_path
from vicinal.io.images.image_file import Color, ImageFile, Window
from vicinal.lattice.geometry import grid_of_boxes

_GOLDEN_TURN = 0.381966  # of the color wheel, which keeps any number of hues apart
_SLAB_BYTES = 2**24
NAME = "vicinal-legend"
TIFF_TAG = 269  # DocumentName, which GDAL writes too, and no reader complains of
_CLASS_TAG = re.compile(r"CLASS_(-?\d+)")


class Legend(NamedTuple):
    """The classes, the label for no data, and those colors and names that the masks gave.

    If the labels ``are_objects``, the classes are 0 and the highest number.
    """

    classes: NDArray
    nodata: int
    colors: dict[int, Color]
    names: dict[int, str]
    are_objects: bool = False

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


def distinct_colors(classes: Iterable[int]) -> dict[int, Color]:
    colors = {}
    for rank, value in enumerate(classes):
        shade = hsv_to_rgb((0.3 + rank * _GOLDEN_TURN) % 1, 0.7, (0.9, 0.7)[rank % 2])
        red, green, blue = (round(255 * part) for part in shade)
        colors[value] = red, green, blue
    return colors


@dataclass(frozen=True, eq=False)
class Result:
    """One array-like per time point, with the source's spatial axes and any classes last."""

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

    def as_stored(self) -> "Result":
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


class Key(NamedTuple):
    """``are_objects`` is None where the file doesn't say."""

    are_objects: bool | None
    classes: list[int]
    names: dict[int, str]
    nodata: int | None = None


SILENT = Key(None, [], {})


def stated(legend: Legend) -> str:
    """Return the ASCII text that a writer stores, wherever its format has room."""
    classes = legend.classes.astype(int).tolist()
    facts: dict[str, Any] = {"objects": True}
    if not legend.are_objects:
        names = {str(value): name for value, name in legend.names.items()}
        nodata = None if legend.nodata in classes else int(legend.nodata)
        facts = {"objects": False, "classes": classes, "names": names, "nodata": nodata}
    return json.dumps({NAME: facts})


def _parsed(text: Any) -> Key:
    with suppress(ValueError, TypeError, KeyError, AttributeError):  # another program's text
        facts = json.loads(text)[NAME]
        names = {int(value): str(name) for value, name in facts.get("names", {}).items()}
        classes, nodata = list(map(int, facts.get("classes", []))), facts.get("nodata")
        return Key(bool(facts["objects"]), classes, names, None if nodata is None else int(nodata))
    return SILENT


def of_png(path: Path) -> Key:
    with Image.open(path) as picture:
        return _parsed(picture.info.get(NAME))


def of_tiff(path: Path) -> Key:
    with tifffile.TiffFile(path) as file:
        tags = file.pages.first.tags
        key, has_gdal_tags = _parsed(tags.valueof(TIFF_TAG)), "GDAL_METADATA" in tags
        if key is not SILENT or not (has_gdal_tags and file.is_geotiff):
            return key
    rasterio = import_extra("rasterio", "geo", f"The GeoTIFF {path}")
    with utf8_path(path) as alias, rasterio.open(alias) as file:
        found = [(_CLASS_TAG.fullmatch(tag), name) for tag, name in file.tags(1).items()]
    names = {int(match[1]): name for match, name in found if match}
    return Key(False, sorted(names), names) if names else SILENT


def of_nifti(path: Path) -> Key:
    header = import_extra("nibabel", "nifti", f"The NIfTI file {path}").load(path).header
    keys = [_parsed(each.get_content()) for each in header.extensions if each.get_code() == 6]
    return keys[-1] if keys else SILENT


def of_zarr(path: Path) -> Key:
    zarr = import_extra("zarr", "zarr", f"The Zarr store {path}")
    attributes = zarr.open(path.absolute(), mode="r").attrs
    if NAME in attributes:
        return _parsed(attributes[NAME])
    entries = attributes.get("ome", attributes).get("image-label", {}).get("properties", [])
    names = {each["label-value"]: str(each["name"]) for each in entries if "name" in each}
    return SILENT._replace(names=names)
