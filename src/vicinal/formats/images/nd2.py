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
        stated = channels[0].volume.axesCalibrated if channels else ()
        steps = {
            a: step
            for a, step, known in zip("XYZ", file.voxel_size(), stated, strict=False)
            if known
        }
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
        frames = [np.array(_frame(file, numbers[at])[inside]) for at in places]
        return np.array(frames, file.dtype).reshape([side.stop - side.start for side in window])


def _frame(file: Any, number: int) -> NDArray:
    frame = file.read_frame(number)
    if file.is_legacy:
        return frame
    # For a frame that isn't there, nd2 makes zeros. The others are read-only views.
    if frame.flags.writeable and not frame.any():
        raise ValueError(f"its frame {number + 1} is missing, as when a recording is broken off")
    return frame[..., ::-1] if "S" in file.sizes else frame  # from BGR
