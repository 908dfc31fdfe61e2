"""What Pillow leaves undone for PNG: it checks few of the bytes, and cuts colors to 8 bits."""

import struct
import zlib
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by color type
_HEADER = struct.Struct(">16xIIBB")  # width, height, bits and color type
_PIECE = 2**14  # bytes, which inflate to at most a thousand times that


def check_complete(data: bytes) -> None:
    """Raise if a chunk is cut or changed, or if there are fewer rows than the header says."""
    width, height, bits, kind = _HEADER.unpack_from(data)
    missing = height * (1 + -(-width * bits * _SAMPLES[kind] // 8))  # or more, if interlaced
    view, start, name, stream = memoryview(data), 8, b"", zlib.decompressobj()
    while name != b"IEND":
        end = start + 8 + int.from_bytes(view[start : start + 4])
        if end + 4 > len(data):
            raise ValueError("it ends before its last chunk does")
        name = data[start + 4 : start + 8]
        if zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
            if name in (b"IDAT", b"fdAT"):
                raise ValueError("its pixels don't match their checksum")
        elif name == b"IDAT":
            for at in range(start + 8, end, _PIECE):
                missing -= len(stream.decompress(view[at : min(at + _PIECE, end)]))
        start = end + 4
    if missing > 0:
        raise ValueError(f"it holds fewer than the {height} rows that it states")


def deep_samples(path: Path, has_clear_color: bool) -> int:
    """Count the channels of a 16-bit file that has several, and return 0 for any other."""
    with path.open("rb") as file:
        *_, bits, kind = _HEADER.unpack(file.read(_HEADER.size))
    count = _SAMPLES[kind] + has_clear_color
    return count if bits == 16 and count > 1 else 0


def decode_deep(data: bytes, clear: Any) -> NDArray:
    """Return (height, width, channels), with an alpha for the color that is ``clear``, if any."""
    values = np.atleast_3d(imagecodecs.png_decode(data))[
        ..., : _SAMPLES[_HEADER.unpack_from(data)[3]]
    ]
    if clear is None:
        return values
    return np.dstack([values, (values != clear).any(axis=-1) * np.uint16(65535)])
