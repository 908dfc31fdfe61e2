"""Zeiss's CZI. Each scene is a member, with its tiles put together."""

from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.images.image_file import ImageFile, reader
from vicinal.formats.images.units import in_micrometers
from vicinal.formats.images.windowed import Window
from vicinal.formats.members import chosen, distinct
from vicinal.lattice.bands import Bands

_NAME = "Zeiss CZI"
_DIMENSIONS = "Metadata/Information/Image/Dimensions"
_LZW, _ZSTD, _ZSTD_WITH_HEADER = 2, 5, 6
_BY_CZIFILE = (0, 1, 4)  # no compression, JPEG and JPEG XR


def _czifile(path: Path) -> Any:
    return import_extra("czifile.czifile", "microscopes", f"The CZI file {path}")


def _scenes(path: Path) -> tuple[dict[str, list[Any]], ElementTree.Element]:
    """Return each scene's blocks of full resolution, with those on top last, and the metadata."""
    with _czifile(path).CziFile(str(path)) as file:
        stated = ElementTree.fromstring(file.metadata() or "<none/>")
        blocks = [each for each in file.subblock_directory if each.stored_shape == each.shape]
        _check_complete(path, file)
    by_index: dict[int, list[Any]] = {}
    for block in sorted(blocks, key=lambda block: block.mosaic_index or 0):
        scene = dict(zip(block.axes, block.start, strict=True)).get("S", 0)
        by_index.setdefault(scene, []).append(block)
    titles = {s.get("Index"): s.get("Name") for s in stated.iterfind(f"{_DIMENSIONS}/S//Scene")}
    names = distinct(titles.get(str(index)) for index in sorted(by_index))
    return dict(zip(names, (by_index[i] for i in sorted(by_index)), strict=True)), stated


def _check_complete(path: Path, file: Any) -> None:
    """Without its directory, czifile would make do with the blocks that it comes across."""
    header, blocks = file.header, file.subblock_directory
    if not header.directory_position:
        raise ValueError("it has no directory, as when a recording is broken off")
    places = [block.file_position for block in blocks if not block.file_part]
    places += [header.directory_position, header.metadata_position]
    with tifffile.FileHandle(path) as handle:
        last = _czifile(path).Segment(handle, max(*places, header.attachment_directory_position))
        if last.data_offset + last.used_size > handle.size:
            raise ValueError("it ends before its last segment does")


def members(path: Path) -> list[str]:
    with decoding(path, _NAME):
        return list(_scenes(path)[0])


def describe(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with decoding(path, _NAME):
        scenes, stated = _scenes(path)
        blocks = scenes[chosen(path, list(scenes), member)]
        if any(block.file_part for block in blocks):
            raise InputError(f"{path} is split over several files. Save it as one from ZEN.")
        if other := {b.compression for b in blocks} - {
            *_BY_CZIFILE,
            _LZW,
            _ZSTD,
            _ZSTD_WITH_HEADER,
        }:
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
        fetch = partial(_fetch, path.absolute(), places, starts[:, kept], stops[:, kept], dtype)
        distances = stated.iterfind("Metadata/Scaling/Items/Distance")
        steps = {d.get("Id", ""): float(d.findtext("Value") or 0) * 1e6 for d in distances}
        channels = stated.iterfind(f"{_DIMENSIONS}/Channels/Channel")
        bands = Bands(tuple(channel.get("Name", "") for channel in channels))
        if "0" in sizes:
            bands = Bands(("",) * sizes["0"], is_rgb=True, alpha=3 if sizes["0"] == 4 else None)
        elif len(bands.names) != sizes.get("C", 1):
            bands = Bands()
        read, spacing = reader(shape, dtype, fetch), in_micrometers(steps, axes)
        return ImageFile(str(path), shape, dtype, read, axes, *spacing, bands=bands)


def _fetch(
    path: Path, places: list[int], starts: NDArray, stops: NDArray, dtype: np.dtype, window: Window
) -> NDArray:
    """Decode only the blocks in the window. What none covers wasn't scanned, and is masked."""
    low, high = np.array([(side.start, side.stop) for side in window]).T
    values = np.ma.array(np.zeros(high - low, dtype), mask=True)
    with decoding(path, _NAME), tifffile.FileHandle(path) as file:
        for index in np.flatnonzero(((starts < high) & (stops > low)).all(axis=1)):
            start, stop = starts[index], stops[index]
            block = _decoded(_czifile(path).Segment(file, places[index]).data())
            first, last = np.maximum(start, low), np.minimum(stop, high)
            part = block.reshape(stop - start)[tuple(map(slice, first - start, last - start))]
            values[tuple(map(slice, first - low, last - low))] = part
    return values if values.mask.any() else values.data


def _decoded(block: Any) -> NDArray:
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
