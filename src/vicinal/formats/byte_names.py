"""File names that aren't UTF-8, as old Windows shares and zip files leave them on Linux."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from vicinal.atomic import scratch_folder

_STRAY = re.compile("[\udc80-\udcff]")  # how Python holds a byte that it can't decode
_ESCAPED = re.compile(r"\\x([89a-f][0-9a-f])")


def legible(text: str) -> str:
    r"""Spell out the stray bytes of any file names, which no table or page can hold.

    >>> print(legible("caf\udce9.tif"))
    caf\xe9.tif
    """
    return _STRAY.sub(lambda match: f"\\x{ord(match[0]) & 255:02x}", text)


def named_in(folder: Path, name: str) -> Path:
    """Return the file of a name that may have been made `legible`."""
    if not _ESCAPED.search(name) or os.path.lexists(folder / name):
        return folder / name
    return folder / _ESCAPED.sub(lambda match: chr(0xDC00 + int(match[1], 16)), name)


@contextmanager
def utf8_path(path: Path) -> Iterator[Path]:
    """Yield an absolute path to read or write it by, for GDAL, which takes only UTF-8.

    If need be, that is a link, beside links to the files of its stem, such as a shapefile's parts.
    """
    path = path.absolute()
    if not _STRAY.search(str(path)):
        yield path
        return
    with scratch_folder() as folder:
        if path.exists():
            for each in path.parent.iterdir():
                if each == path or each.name.startswith(f"{path.stem}."):
                    (folder / _STRAY.sub("_", each.name)).symlink_to(each)
            yield folder / _STRAY.sub("_", path.name)
        else:  # GDAL would follow a dangling link itself, so it writes under another name.
            (folder / "parent").symlink_to(path.parent)
            alias = folder / "parent" / (uuid4().hex + path.suffix)
            yield alias
            if alias.exists():
                alias.rename(path)
