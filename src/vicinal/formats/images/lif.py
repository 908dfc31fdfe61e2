"""Leica's LIF. Each series is a member, and so is each tile of a scan that wasn't merged."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.images.image_file import ImageFile, reader
from vicinal.formats.images.units import in_micrometers
from vicinal.formats.images.windowed import Window
from vicinal.formats.members import chosen, distinct
from vicinal.lattice.bands import Bands

_NAME = "Leica LIF"
_LETTERS = dict(enumerate("XYZTλANQΛML", 1))  # by the ID of a dimension
_TILES = "M"
_AS_CHANNELS = str.maketrans("λΛ", "CC")  # wavelengths of emission and excitation
_COLORS = ["1", "2", "3"]  # the tags of red, green and blue
_DESCRIPTION = "./Data/Image/ImageDescription"


class _Axis(NamedTuple):
    """The ``offsets`` of its elements in bytes, and their distance in µm."""

    letter: str
    offsets: Sequence[int]
    step: float = 0


def _opened(path: Path) -> Any:
    return import_extra("liffile", "microscopes", f"The LIF file {path}").LifFile(path)


def _series(file: Any) -> dict[str, tuple[int, int]]:
    """Return each member's series and tile."""
    found = []
    for index, image in enumerate(file.images):
        axes = [] if image.is_flim else _dimensions(image)
        count = next((len(axis.offsets) for axis in axes if axis.letter == _TILES), 1)
        found += [(image.path + f"_tile{n + 1}" * (count > 1), (index, n)) for n in range(count)]
    return dict(zip(distinct(title for title, _ in found), (at for _, at in found), strict=True))


def members(path: Path) -> list[str]:
    with decoding(path, _NAME), _opened(path) as file:
        return list(_series(file))


def describe(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with decoding(path, _NAME), _opened(path) as file:
        series = _series(file)
        member = chosen(path, list(series), member)
        index, tile = series[member]
        image = file.images[index]
        if image.is_flim:
            raise InputError(f"{path / member} holds raw FLIM data. Export its image from LAS X.")
        channels, bands = _channels(image)
        every = [*_dimensions(image), channels]
        start = _start(path, file, image, sum(max(axis.offsets) for axis in every))
        axes = [axis for axis in every if len(axis.offsets) > 1 and axis.letter != _TILES]
        start += sum(a.offsets[tile if a.letter == _TILES else 0] for a in every if a not in axes)
        axes.sort(key=lambda axis: -abs(axis.offsets[1] - axis.offsets[0]))
        letters = "".join(axis.letter for axis in axes).translate(_AS_CHANNELS)
        shape, dtype = tuple(len(axis.offsets) for axis in axes), image.dtype
        read = reader(shape, dtype, partial(_fetch, path.absolute(), start, axes, dtype))
        spacing = in_micrometers({axis.letter: axis.step for axis in axes}, letters)
        return ImageFile(str(path), shape, dtype, read, letters, *spacing, bands=bands)


def _dimensions(image: Any) -> list[_Axis]:
    axes = []
    for stated in image.xml_element.iterfind(f"{_DESCRIPTION}/Dimensions/DimensionDescription"):
        count, stride = int(stated.get("NumberOfElements")), int(stated.get("BytesInc"))
        if count > 1:
            step = abs(float(stated.get("Length"))) * 1e6 / (count - 1)
            letter = _LETTERS.get(int(stated.get("DimID")), "?")
            offsets = range(0, count * stride, stride)
            axes.append(_Axis(letter, offsets, step * (stated.get("Unit") == "m")))
    return axes


def _channels(image: Any) -> tuple[_Axis, Bands]:
    """A camera's colors are stored in either order, and their tags tell which."""
    stated = image.xml_element.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    stated.sort(key=lambda channel: int(channel.get("BytesInc")))
    bands = Bands(tuple(c.findtext("ChannelProperty[Key='DyeName']/Value", "") for c in stated))
    if sorted(channel.get("ChannelTag") for channel in stated) == _COLORS:
        stated.sort(key=lambda channel: channel.get("ChannelTag"))
        bands = Bands(("",) * 3, is_rgb=True)
    elif spectrum := next((a for a in "λΛ" if a in image.coords), None):
        bands = Bands(tuple(f"{meters * 1e9:.4g} nm" for meters in image.coords[spectrum]))
    return _Axis("C", [int(channel.get("BytesInc")) for channel in stated]), bands


def _start(path: Path, file: Any, image: Any, last: int) -> int:
    """Return where a series' pixels start, if the one at the offset ``last`` is there too."""
    block = file.memory_blocks.get(image.xml_element.find("Memory").get("MemoryBlockID"))
    end = last + image.dtype.itemsize
    if block is None or end > min(block.size, path.stat().st_size - block.offset):
        raise ValueError(f"it ends before the pixels of {image.path} do")
    return block.offset


def _fetch(path: Path, start: int, axes: list[_Axis], dtype: np.dtype, window: Window) -> NDArray:
    """Map the window's part of one plane at a time. liffile would take the whole series."""
    offsets = [axis.offsets[side] for axis, side in zip(axes, window, strict=True)]
    values = np.empty([len(each) for each in offsets], dtype)
    if not values.size:
        return values
    inner = [at for at, axis in enumerate(axes) if axis.letter != "C"][-2:]
    outer = [at for at in range(len(axes)) if at not in inner]
    strides = [axes[at].offsets[1] for at in inner]
    start += sum(offsets[at][0] for at in inner)
    size = sum(offsets[at][-1] - offsets[at][0] for at in inner) + dtype.itemsize
    planes = values.transpose(*outer, *inner)
    with decoding(path, _NAME), path.open("rb") as file:
        for place in product(*(range(len(offsets[at])) for at in outer)):
            first = start + sum(offsets[at][n] for at, n in zip(outer, place, strict=True))
            stored = np.memmap(file, np.uint8, "r", first, size)
            planes[place] = np.ndarray(planes.shape[len(outer) :], dtype, stored, strides=strides)
    return values
