"""Leica's LIF. Each series is a member, and so is each tile of a scan that wasn't merged."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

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
_TILES = "M"
_AS_CHANNELS = str.maketrans("SλΛ", "CCC")  # colors, and wavelengths of emission and excitation


def _opened(path: Path) -> Any:
    return import_extra("liffile", "microscopes", f"The LIF file {path}").LifFile(path)


def _series(file: Any) -> dict[str, tuple[int, int]]:
    """Return each member's series and tile."""
    found = []
    for index, image in enumerate(file.images):
        count = 1 if image.is_flim else image.sizes.get(_TILES, 1)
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
        sizes = {axis: n for axis, n in image.sizes.items() if axis != _TILES}
        axes, shape = "".join(a[0] for a in sizes).translate(_AS_CHANNELS), tuple(sizes.values())
        steps = {a: abs(c[1] - c[0]) * 1e6 for a, c in image.coords.items() if len(c) > 1}
        at = tuple(tile if axis == _TILES else slice(None) for axis in image.sizes)
        read = reader(shape, image.dtype, partial(_fetch, path.absolute(), index, at))
        spacing = in_micrometers(steps, axes)
        return ImageFile(str(path), shape, image.dtype, read, axes, *spacing, bands=_bands(image))


def _bands(image: Any) -> Bands:
    if "S" in image.sizes:
        return Bands(("",) * image.sizes["S"], is_rgb=image.sizes["S"] == 3)
    if spectrum := next((a for a in "λΛ" if a in image.coords), None):
        return Bands(tuple(f"{meters * 1e9:.4g} nm" for meters in image.coords[spectrum]))
    channels = image.xml_element.iterfind("./Data/Image/ImageDescription//ChannelDescription")
    return Bands(tuple(c.findtext("ChannelProperty[Key='DyeName']/Value", "") for c in channels))


def _fetch(path: Path, index: int, at: tuple[Any, ...], window: Window) -> NDArray:
    with decoding(path, _NAME):
        return np.array(_mapped(path, index, path.stat().st_mtime_ns)[at][window])


@lru_cache(maxsize=1)  # A project's header is too long to parse for each window.
def _mapped(path: Path, index: int, version: int) -> NDArray:
    with _opened(path) as file:
        # liffile swaps BGR in place, which a private map keeps out of the file.
        return file.images[index].asarray(out="memmap", mode="c")
