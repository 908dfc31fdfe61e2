"""Nikon's ND2. Each stage position is a member."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.images.image_file import ImageFile, reader
from vicinal.formats.images.units import in_micrometers
from vicinal.formats.images.windowed import Window
from vicinal.formats.members import chosen, distinct
from vicinal.lattice.bands import Bands

_NAME = "Nikon ND2"
_POSITIONS = "P"
_IN_FRAME = "CYXS"  # The other axes count frames, and come first.


def _opened(path: Path) -> Any:
    return import_extra("nd2", "microscopes", f"The ND2 file {path}").ND2File(path)


def _positions(file: Any) -> list[str]:
    loops = [loop for loop in file.experiment if loop.type == "XYPosLoop"]
    titles = dict(enumerate(point.name for loop in loops for point in loop.parameters.points))
    return distinct(map(titles.get, range(file.sizes.get(_POSITIONS, 1))))


def members(path: Path) -> list[str]:
    with decoding(path, _NAME), _opened(path) as file:
        return _positions(file)


def describe(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with decoding(path, _NAME), _opened(path) as file:
        names = _positions(file)
        position = names.index(chosen(path, names, member))
        sizes = {axis: n for axis, n in file.sizes.items() if axis != _POSITIONS}
        axes, shape = "".join(sizes).replace("S", "C"), tuple(sizes.values())
        channels = getattr(file.metadata, "channels", None) or []
        is_calibrated = bool(channels) and channels[0].volume.axesCalibrated[0]
        steps = dict(zip("XYZ", file.voxel_size(), strict=True)) if is_calibrated else {}
        bands = Bands(tuple(each.channel.name for each in channels))
        if "S" in sizes:
            bands = Bands(("",) * sizes["S"], is_rgb=True)
        read = reader(shape, file.dtype, partial(_fetch, path.absolute(), position))
        spacing = in_micrometers(steps, axes)
        return ImageFile(str(path), shape, file.dtype, read, axes, *spacing, bands=bands)


def _fetch(path: Path, position: int, window: Window) -> NDArray:
    with decoding(path, _NAME), _opened(path) as file:
        sides = dict(zip((a for a in file.sizes if a != _POSITIONS), window, strict=True))
        sides[_POSITIONS] = slice(position, position + 1)
        loops = {axis: n for axis, n in file.sizes.items() if axis not in _IN_FRAME}
        numbers = np.arange(np.prod([*loops.values()], dtype=int)).reshape([*loops.values()])
        inside = tuple(sides[axis] for axis in file.sizes if axis in _IN_FRAME)
        places = product(*(range(sides[axis].start, sides[axis].stop) for axis in loops))
        # A frame is a view of the open file, so it is copied.
        frames = [np.array(file.read_frame(numbers[at])[inside]) for at in places]
        return np.array(frames, file.dtype).reshape([side.stop - side.start for side in window])
