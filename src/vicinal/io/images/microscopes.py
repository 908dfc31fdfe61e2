"""The microscopes' own formats: Zeiss's CZI, Leica's LIF and Nikon's ND2."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import compress, product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import chosen, decoding, distinct
from vicinal.io.images.image_file import ImageFile, Window, read_in_windows
from vicinal.lattice.raster import Bands

_CZI_NAME = "Zeiss CZI"
_CZI_DIMENSIONS = "Metadata/Information/Image/Dimensions"
_LZW, _ZSTD, _ZSTD_WITH_HEADER = 2, 5, 6
_BY_CZIFILE = (0, 1, 4)  # no compression, JPEG and JPEG XR
_COMPRESSIONS = {*_BY_CZIFILE, _LZW, _ZSTD, _ZSTD_WITH_HEADER}

_LIF_NAME = "Leica LIF"
_LIF_DESCRIPTION = "./Data/Image/ImageDescription"
_LIF_LETTERS = dict(enumerate("XYZTλANQΛML", 1))  # by the ID of a dimension
_TILES = "M"
_AS_CHANNELS = str.maketrans("λΛ", "CC")  # wavelengths of emission and excitation
_COLORS = ["1", "2", "3"]  # the tags of red, green and blue

_POSITIONS = "P"
_IN_FRAME = "CYXS"  # An ND2's other axes count frames, and come first.


def _spacing(steps: dict[str, float], axes: str) -> dict[str, Any]:
    """Return an `ImageFile`'s spacing and unit, if every spatial axis has a step in µm."""
    spacing = tuple(float(f"{steps.get(axis, 0):.9g}") for axis in axes if axis in "ZYX")
    return {"spacing": spacing, "unit": "µm"} if all(size > 0 for size in spacing) else {}


def _czifile(path: Path) -> Any:
    return import_extra("czifile.czifile", "microscopes", f"The CZI file {path}")


def _blocks_by_scene(path: Path) -> tuple[dict[str, list[Any]], ElementTree.Element]:
    """Return each scene's blocks of full resolution, with those on top last, and the metadata."""
    with _czifile(path).CziFile(str(path)) as file:
        stated = ElementTree.fromstring(file.metadata() or "<none/>")
        blocks = [each for each in file.subblock_directory if each.stored_shape == each.shape]
        _check_czi(path, file)
    by_index: dict[int, list[Any]] = {}
    for block in sorted(blocks, key=lambda block: block.mosaic_index or 0):
        scene = dict(zip(block.axes, block.start, strict=True)).get("S", 0)
        by_index.setdefault(scene, []).append(block)
    titles = {s.get("Index"): s.get("Name") for s in stated.iterfind(f"{_CZI_DIMENSIONS}/S//Scene")}
    names = distinct(titles.get(str(index)) for index in sorted(by_index))
    return dict(zip(names, (by_index[i] for i in sorted(by_index)), strict=True)), stated


def _check_czi(path: Path, file: Any) -> None:
    """Raise if the file is cut, where czifile would make do with the blocks that it finds."""
    header, blocks = file.header, file.subblock_directory
    if not header.directory_position:
        raise ValueError("it has no directory, as when a recording is broken off")
    places = [block.file_position for block in blocks if not block.file_part]
    places += [header.directory_position, header.metadata_position]
    with tifffile.FileHandle(path) as handle:
        last = _czifile(path).Segment(handle, max(*places, header.attachment_directory_position))
        if last.data_offset + last.used_size > handle.size:
            raise ValueError("it ends before its last segment does")


def scenes(path: Path) -> list[str]:
    with decoding(path, _CZI_NAME):
        return list(_blocks_by_scene(path)[0])


def describe_czi(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with decoding(path, _CZI_NAME):
        by_scene, stated = _blocks_by_scene(path)
        blocks = by_scene[chosen(path, list(by_scene), member)]
        if any(block.file_part for block in blocks):
            raise InputError(f"{path} is split over several files. Save it as one from ZEN.")
        if other := {block.compression for block in blocks} - _COMPRESSIONS:
            raise InputError(
                f"{path} is a CZI with compression {min(other)}, which Vicinal doesn't read. "
                "Save it from ZEN with Zstandard, JPEG XR or no compression."
            )
        starts = np.array([block.start for block in blocks])
        starts -= starts.min(axis=0)
        stops = starts + [block.shape for block in blocks]
        sizes = dict(zip(blocks[0].axes, stops.max(axis=0).tolist(), strict=True))
        is_side_view = sizes.get("Z", 1) > 1 and min(sizes["Y"], sizes["X"]) == 1
        kept = [n > 1 or (axis in "YX" and not is_side_view) for axis, n in sizes.items()]
        sizes = {axis: n for (axis, n), keep in zip(sizes.items(), kept, strict=True) if keep}
        axes, shape = "".join(sizes).replace("0", "C"), tuple(sizes.values())
        dtype = np.result_type(*{np.dtype(block.dtype).base for block in blocks})
        places = [block.file_position for block in blocks]
        fetch = partial(_fetch_czi, path.absolute(), places, starts[:, kept], stops[:, kept], dtype)
        distances = stated.iterfind("Metadata/Scaling/Items/Distance")
        steps = {d.get("Id", ""): float(d.findtext("Value") or 0) * 1e6 for d in distances}
        channels = stated.iterfind(f"{_CZI_DIMENSIONS}/Channels/Channel")
        bands = Bands(tuple(channel.get("Name", "") for channel in channels))
        if "0" in sizes:
            bands = Bands(("",) * sizes["0"], is_rgb=True, alpha=3 if sizes["0"] == 4 else None)
        elif len(bands.names) != sizes.get("C", 1):
            bands = Bands()
        spacing = _spacing(steps, axes)
        return read_in_windows(path, shape, dtype, fetch, axes, bands=bands, **spacing)


def _fetch_czi(
    path: Path, places: list[int], starts: NDArray, stops: NDArray, dtype: np.dtype, window: Window
) -> NDArray:
    """Decode only the blocks in the window. What none covers wasn't scanned, and is masked."""
    low, high = np.array([(side.start, side.stop) for side in window]).T
    values = np.ma.array(np.zeros(high - low, dtype), mask=True)
    with decoding(path, _CZI_NAME), tifffile.FileHandle(path) as file:
        for index in np.flatnonzero(((starts < high) & (stops > low)).all(axis=1)):
            start, stop = starts[index], stops[index]
            block = _decode_block(_czifile(path).Segment(file, places[index]).data())
            first, last = np.maximum(start, low), np.minimum(stop, high)
            part = block.reshape(stop - start)[tuple(map(slice, first - start, last - start))]
            values[tuple(map(slice, first - low, last - low))] = part
    return values if values.mask.any() else values.data


def _decode_block(block: Any) -> NDArray:
    """Add LZW, and Zstandard, which ZEN now writes, to what czifile decodes."""
    entry = block.directory_entry
    if entry.compression in _BY_CZIFILE:
        return block.data(resize=False)
    data = block.data(raw=True)
    header = data[: data[0] if entry.compression == _ZSTD_WITH_HEADER else 0]
    decode = imagecodecs.lzw_decode if entry.compression == _LZW else imagecodecs.zstd_decode
    raw = np.frombuffer(decode(data[len(header) :]), np.uint8)
    if len(header) == 3 and header[2] & 1:  # all low bytes, and then all high ones
        raw = raw.reshape(2, -1).T.ravel()
    values = raw.view(np.dtype(entry.dtype).base).reshape(entry.shape)
    count = values.shape[-1]
    return values[..., [2, 1, 0, 3][:count]] if count > 1 else values  # from BGR


class _LifAxis(NamedTuple):
    """The ``offsets`` of its elements in bytes, and their distance in µm."""

    letter: str
    offsets: Sequence[int]
    step: float = 0


@contextmanager
def _opened_lif(path: Path) -> Iterator[Any]:
    liffile = import_extra("liffile", "microscopes", f"The LIF file {path}")
    with decoding(path, _LIF_NAME), liffile.LifFile(path) as file:
        yield file


def _tiles_by_name(file: Any) -> dict[str, tuple[int, int]]:
    """Return the index of each member's series, and of its tile in that series."""
    found = []
    for index, image in enumerate(file.images):
        axes = [] if image.is_flim else _lif_axes(image)
        count = next((len(axis.offsets) for axis in axes if axis.letter == _TILES), 1)
        found += [(image.path + f"_tile{n + 1}" * (count > 1), (index, n)) for n in range(count)]
    return dict(zip(distinct(title for title, _ in found), (at for _, at in found), strict=True))


def series(path: Path) -> list[str]:
    with _opened_lif(path) as file:
        return list(_tiles_by_name(file))


def describe_lif(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with _opened_lif(path) as file:
        tiles = _tiles_by_name(file)
        member = chosen(path, list(tiles), member)
        index, tile = tiles[member]
        image = file.images[index]
        if image.is_flim:
            raise InputError(f"{path / member} holds raw FLIM data. Export its image from LAS X.")
        channels, bands = _lif_channels(image)
        every = [*_lif_axes(image), channels]
        start = _lif_start(path, file, image, sum(max(axis.offsets) for axis in every))
        axes = [axis for axis in every if len(axis.offsets) > 1 and axis.letter != _TILES]
        start += sum(a.offsets[tile if a.letter == _TILES else 0] for a in every if a not in axes)
        axes.sort(key=lambda axis: -abs(axis.offsets[1] - axis.offsets[0]))
        letters = "".join(axis.letter for axis in axes).translate(_AS_CHANNELS)
        shape, dtype = tuple(len(axis.offsets) for axis in axes), image.dtype
        fetch = partial(_fetch_lif, path.absolute(), start, axes, dtype)
        spacing = _spacing({axis.letter: axis.step for axis in axes}, letters)
        return read_in_windows(path, shape, dtype, fetch, letters, bands=bands, **spacing)


def _lif_axes(image: Any) -> list[_LifAxis]:
    axes = []
    for stated in image.xml_element.iterfind(f"{_LIF_DESCRIPTION}/Dimensions/DimensionDescription"):
        count, stride = int(stated.get("NumberOfElements")), int(stated.get("BytesInc"))
        if count > 1:
            step = abs(float(stated.get("Length"))) * 1e6 / (count - 1)
            letter = _LIF_LETTERS.get(int(stated.get("DimID")), "?")
            offsets = range(0, count * stride, stride)
            axes.append(_LifAxis(letter, offsets, step * (stated.get("Unit") == "m")))
    return axes


def _lif_channels(image: Any) -> tuple[_LifAxis, Bands]:
    """A camera's colors are stored in either order, and their tags tell which."""
    stated = image.xml_element.findall(f"{_LIF_DESCRIPTION}/Channels/ChannelDescription")
    stated.sort(key=lambda channel: int(channel.get("BytesInc")))
    bands = Bands(tuple(c.findtext("ChannelProperty[Key='DyeName']/Value", "") for c in stated))
    if sorted(channel.get("ChannelTag") for channel in stated) == _COLORS:
        stated.sort(key=lambda channel: channel.get("ChannelTag"))
        bands = Bands(("",) * 3, is_rgb=True)
    elif spectrum := next((a for a in "λΛ" if a in image.coords), None):
        bands = Bands(tuple(f"{meters * 1e9:.4g} nm" for meters in image.coords[spectrum]))
    return _LifAxis("C", [int(channel.get("BytesInc")) for channel in stated]), bands


def _lif_start(path: Path, file: Any, image: Any, last: int) -> int:
    """Return where a series' pixels start, if the one at the offset ``last`` is there too."""
    block = file.memory_blocks.get(image.xml_element.find("Memory").get("MemoryBlockID"))
    end = last + image.dtype.itemsize
    if block is None or end > min(block.size, path.stat().st_size - block.offset):
        raise ValueError(f"it ends before the pixels of {image.path} do")
    return block.offset


def _fetch_lif(
    path: Path, start: int, axes: list[_LifAxis], dtype: np.dtype, window: Window
) -> NDArray:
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
    with decoding(path, _LIF_NAME), path.open("rb") as file:
        for place in product(*(range(len(offsets[at])) for at in outer)):
            first = start + sum(offsets[at][n] for at, n in zip(outer, place, strict=True))
            stored = np.memmap(file, np.uint8, "r", first, size)
            planes[place] = np.ndarray(planes.shape[len(outer) :], dtype, stored, strides=strides)
    return values


@contextmanager
def _opened_nd2(path: Path) -> Iterator[Any]:
    nd2 = import_extra("nd2", "microscopes", f"The ND2 file {path}")
    with decoding(path, "Nikon ND2"), nd2.ND2File(path) as file:
        yield file


def _position_names(file: Any) -> list[str]:
    loops = [loop for loop in file.experiment if loop.type == "XYPosLoop"]
    titles = dict(enumerate(point.name for loop in loops for point in loop.parameters.points))
    return distinct(map(titles.get, range(file.sizes.get(_POSITIONS, 1))))


def positions(path: Path) -> list[str]:
    with _opened_nd2(path) as file:
        return _position_names(file)


def describe_nd2(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with _opened_nd2(path) as file:
        names = _position_names(file)
        position = names.index(chosen(path, names, member))
        sizes = {axis: n for axis, n in file.sizes.items() if axis != _POSITIONS}
        axes, shape = "".join(sizes).replace("S", "C"), tuple(sizes.values())
        channels = getattr(file.metadata, "channels", None) or []
        are_known = channels[0].volume.axesCalibrated if channels else ()
        steps = dict(compress(zip("XYZ", file.voxel_size(), strict=True), are_known))
        bands = Bands(tuple(each.channel.name for each in channels))
        if "S" in sizes:
            bands = Bands(("",) * sizes["S"], is_rgb=True)
        fetch, spacing = partial(_fetch_nd2, path.absolute(), position), _spacing(steps, axes)
        return read_in_windows(path, shape, file.dtype, fetch, axes, bands=bands, **spacing)


def _fetch_nd2(path: Path, position: int, window: Window) -> NDArray:
    with _opened_nd2(path) as file:
        sides = dict(zip((a for a in file.sizes if a != _POSITIONS), window, strict=True))
        sides[_POSITIONS] = slice(position, position + 1)
        loops = {axis: n for axis, n in file.sizes.items() if axis not in _IN_FRAME}
        numbers = np.arange(np.prod([*loops.values()], dtype=int)).reshape([*loops.values()])
        inside = tuple(sides[axis] for axis in file.sizes if axis in _IN_FRAME)
        places = product(*(range(sides[axis].start, sides[axis].stop) for axis in loops))
        # A frame is a view of the open file, so it is copied.
        frames = [np.array(_nd2_frame(file, numbers[at])[inside]) for at in places]
        return np.array(frames, file.dtype).reshape([side.stop - side.start for side in window])


def _nd2_frame(file: Any, number: int) -> NDArray:
    frame = file.read_frame(number)
    if file.is_legacy:
        return frame
    # For a frame that isn't there, nd2 makes zeros. The others are read-only views.
    if frame.flags.writeable and not frame.any():
        raise ValueError(f"its frame {number + 1} is missing, as when a recording is broken off")
    return frame[..., ::-1] if "S" in file.sizes else frame  # from BGR
