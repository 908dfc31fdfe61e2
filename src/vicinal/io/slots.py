"""Where formats have room for a remark that their readers pass over."""

import zlib
from collections.abc import Callable
from typing import BinaryIO, NamedTuple


class Slot(NamedTuple):
    """The ``wrap``ped remark takes the place of ``replaced`` bytes.

    ``end`` is given the file and its size, and says where both end; without it, they come first.
    """

    wrap: Callable[[bytes], bytes]
    end: Callable[[BinaryIO, int], int] | None
    replaced: int = 0


def _png_text(mark: bytes) -> bytes:
    chunk = b"tEXtSoftware\0" + mark
    return (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)


def _parquet_footer(file: BinaryIO, size: int) -> int:
    file.seek(max(size - 8, 0))
    return size - 8 - int.from_bytes(file.read(4), "little")


def _last(file: BinaryIO, size: int) -> int:
    return size


TRAILER = Slot(bytes, _last)
HTML = Slot(lambda mark: b"<!-- %b -->\n" % mark, _last)
PNG = Slot(_png_text, lambda file, size: size - 12)  # before the closing chunk
PARQUET = Slot(bytes, _parquet_footer)
# A zip's comment, and a gzip header with a comment in place of one with nothing.
ZIP = Slot(lambda mark: len(mark).to_bytes(2, "little") + mark, _last, 2)
GZIP = Slot(lambda mark: b"\x1f\x8b\x08\x10\0\0\0\0\0\xff%b\0" % mark, None, 10)
