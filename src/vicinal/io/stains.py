"""Names for an image that is several files, one for each stain or band.

Such an image has a path of its own, in the shell's notation: ``A01_{w1,w2}.tif`` stands for
``A01_w1.tif`` and ``A01_w2.tif``. So it is listed, paired and opened like any single file.
"""

import re
from collections.abc import Sequence
from glob import escape
from os.path import lexists
from pathlib import Path

from vicinal.errors import InputError

# ImageXpress ends each file's name in one, right after the stain.
GUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_ANY_GUID = "????????-????-????-????-????????????"
_STAINS = re.compile(r"\{([^{},]+(?:,[^{},]+)+)\}")
_SEPARATORS = "-_. "


def parse_stains(text: str) -> tuple[str, ...]:
    stains = tuple(each.strip(_SEPARATORS) for each in text.split(","))
    if len(set(filter(None, stains))) < max(len(stains), 2) or re.search(r"[{}/\\]", text):
        raise InputError("Give the different parts of the files' names, as in w1,w2 or DAPI,GFP.")
    return stains


def joined_path(file: Path, stains: Sequence[str]) -> Path | None:
    """Return the path of the image that a file is one of the ``stains`` of, if it is.

    >>> joined_path(Path("A01_s1_w2.tif"), ["w1", "w2"]).name
    'A01_s1_{w1,w2}.tif'
    >>> joined_path(Path("scene_B11.tif"), ["B1", "B2"])
    """
    either = "|".join(map(re.escape, sorted(stains, key=len, reverse=True)))
    starts = r"(?:(?<![A-Za-z])(?!\d)|(?<!\d)(?=\d)|(?<=[a-z])(?=[A-Z]))"
    ends = rf"(?:{GUID}|(?![A-Z\d])(?<![A-Za-z])|(?![A-Za-z\d]))"
    if not (found := list(re.finditer(f"{starts}(?:{either}){ends}", file.name))):
        return None
    start, stop = found[-1].span()
    return file.with_name(f"{file.name[:start]}{{{','.join(stains)}}}{file.name[stop:]}")


def stain_files(path: Path) -> dict[str, Path]:
    """Return a joined image's files by their stains, and nothing for any other path."""
    if not (found := _STAINS.search(path.name)) or lexists(path):
        return {}
    start, end = path.name[: found.start()], path.name[found.end() :]
    files = {}
    for stain in found[1].split(","):
        files[stain] = path.with_name(start + stain + end)
        if not lexists(files[stain]):
            others = sorted(path.parent.glob(escape(start + stain) + _ANY_GUID + escape(end)))
            if len(others) > 1:
                raise InputError(f"{others[0]} and {others[1]} are both {stain}. Move one away.")
            files[stain] = next(iter(others), files[stain])
    return files


def first_file(path: Path) -> Path:
    return next(iter(stain_files(path).values()), path)


def without_stains(path: Path, stem: str) -> str:
    """Return a joined image's ``stem`` as its outputs have it.

    >>> without_stains(Path("A01_{w1,w2}_t3.tif"), "A01_{w1,w2}_t3")
    'A01_t3'
    """
    if not (found := _STAINS.search(stem)) or lexists(path):
        return stem
    start, end = stem[: found.start()].rstrip(_SEPARATORS), stem[found.end() :]
    return (start + end).strip(_SEPARATORS) or "image"
