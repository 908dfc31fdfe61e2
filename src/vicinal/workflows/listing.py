"""Lists what a folder, a tree of folders or a collection holds, and says what it leaves out."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.foreign import how_to_export
from vicinal.formats.names import (
    format_of,
    is_folder,
    members_in,
    on_disk,
    stem_of,
    suffix_of,
)
from vicinal.formats.rows import AnnotationFormat, ImageFormat
from vicinal.workflows.messages import listed, note
from vicinal.workflows.outputs import ASIDE
from vicinal.workflows.pairing import named_as_masks
from vicinal.workflows.selection import current, name_of, picked

# These belong to another file, or to the desktop, so nobody expects them to be labeled.
_WORLD_FILES = ".tfw .tifw .tiffw .pgw .pngw .jgw .jpgw .jpegw .bpw .bmpw .gfw .gifw .wpw .wld"
_SIDECARS: tuple[str, ...] = (
    ".aux.xml",
    ".ovr",
    ".prj",
    ".dbf",
    ".shx",
    ".cpg",
    "thumbs.db",
    "desktop.ini",
)
_SIDECARS += tuple(_WORLD_FILES.split())
# ImageXpress and MetaMorph save a small copy of each image, and may end both names in a GUID.
_GUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_THUMBNAIL = re.compile(rf"_thumb(?=({_GUID})?(_[st]\d+)*\.tiff?$)", re.IGNORECASE)
_OF_A_PLATE = re.compile(rf"_[a-z]{{1,2}}\d\d(_s\d+)?(_w\d+)?_thumb|_thumb{_GUID}", re.IGNORECASE)
_OURS = re.compile(rf"{ASIDE}(-\d+)?|.*\.unfinished")


def files_in(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path] = (),
    fits: Callable[[Path], bool] = bool,
    *,
    recursive: bool = False,
    picks: bool = True,
) -> list[Path]:
    """Return the file itself, or a folder's visible files of these formats, sorted by name.

    A collection stands for its members, and the command's `selection` applies.
    A note names the rest of the folder, ``besides`` what the job has another use for. ``fits``
    narrows down a folder's files where a suffix says too little, unless it would leave none.
    """
    if is_folder(source):
        files = _folder(source, suffixes, besides, fits, recursive or current().recursive)
        files = _without_thumbnails(source, files)
    else:
        check_file(source)
        if suffix_of(source) not in suffixes:
            raise InputError(
                how_to_export(source)
                or f"{source} is not in a format that fits here. Give one of: {' '.join(suffixes)}"
            )
        files = [source]
    held = {file: members_in(file) for file in files}
    items = [item for file in files for item in held[file] or [file]]
    items = picked(items, source) if picks else items
    if format_of(source, AnnotationFormat) and len(items) > 1:
        raise InputError(
            f"{source} has several layers: {listed([item.name for item in items])}. "
            "Choose the one with the labels with --pick NAME."
        )
    # A file of one image is just that, but a plate of one well is still a plate.
    whole = {each[0]: file for file, each in held.items() if len(each) == 1 and file.is_file()}
    return _without_exported(source, [whole.get(item, item) for item in items])


def _folder(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path],
    fits: Callable[[Path], bool],
    recursive: bool,
) -> list[Path]:
    taken = {path.resolve() for path in (*besides, *current().given)} - {source.resolve()}
    visible = list(_entries(source, taken, {source.resolve()}) if recursive else _visible(source))
    folders = {path for path in visible if is_folder(path)}
    files = [path for path in visible if path not in folders and suffix_of(path) in suffixes]
    files = list(filter(fits, files)) or files
    rest = sorted(set(visible).difference(files))
    rest = [p for p in rest if p.resolve() not in taken and not p.name.lower().endswith(_SIDECARS)]
    others = [path for path in rest if path not in folders]
    known = {path.suffix.lower(): way for path in others[::-1] if (way := how_to_export(path))}
    if not files:
        only = f", only {listed([name_of(path, source) for path in rest])}" if rest else ""
        deeper = ", or --recursive to search subfolders" * (not recursive)
        raise InputError(
            f"{source} has no files of these formats: {' '.join(suffixes)}{only}. "
            + (" ".join(known.values()) or f"Give the folder that holds them{deeper}.")
        )
    skip(source, others, "files of other formats")
    for way in known.values():
        note(way)
    why = "links that lead back up" if recursive else "subfolders, which only --recursive searches"
    skip(source, [path for path in rest if path in folders], why)
    return files


def _without_thumbnails(source: Path, files: list[Path]) -> list[Path]:
    """Leave them out, unless they are all there is or are picked as such."""
    every, patterns = set(files), current().patterns.get(source, [])
    small = {
        path
        for path in files
        if (name := _THUMBNAIL.sub("", path.name)) != path.name
        and (_OF_A_PLATE.search(path.name) or path.with_name(name) in every)
    }
    if small == every or any("_thumb" in pattern.lower() for pattern in patterns):
        return files
    skip(source, sorted(small), "thumbnails")
    return [path for path in files if path not in small]


def entries_of(folder: Path) -> list[Path]:
    """List all that is visible in the folder, and in its subfolders if the command takes those."""
    if not current().recursive:
        return _visible(folder)
    return list(_entries(folder, set(), {folder.resolve()}))


def _visible(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]


def _entries(folder: Path, taken: set[Path], above: set[Path]) -> Iterator[Path]:
    """Yield the files of a tree, and any link to a folder that would lead in a circle."""
    for path in _visible(folder):
        if not is_folder(path) or any(each.is_relative_to(path.resolve()) for each in above):
            yield path
        elif path.resolve() not in taken and not _OURS.fullmatch(path.name):
            yield from _entries(path, taken, above | {path.resolve()})


def _without_exported(source: Path, items: list[Path]) -> list[Path]:
    """Leave out a microscope's file that lies beside its exports, so that nothing counts twice.

    Beside other images, one that can't be opened for lack of a package is left out too.
    """
    rows = {item: row for item in items if (row := format_of(item, ImageFormat))}
    originals = [item for item, row in rows.items() if row.read_by]
    if len(originals) in (0, len(rows)):
        return items
    others = rows.keys() - set(originals) - named_as_masks(list(rows))
    wholes = {path.parent / stem_of(path) for path in others}
    starts = wholes | {start for path in others for start in _starts(path)}
    files = {item: on_disk(item) for item in originals}
    twins = {
        item
        for item, file in files.items()
        if file.parent / stem_of(file) in starts or wholes.intersection(_starts(file))
    }
    advice = "To use those instead, give --pick '*{}'"
    for suffix in sorted(set(map(suffix_of, twins))):
        alike = sorted({files[item] for item in twins if suffix_of(item) == suffix})
        skip(source, alike, "files that are named like other images there", advice.format(suffix))
    closed = {item for item in originals if others and not find_spec(rows[item].read_by)} - twins
    skip(source, sorted(closed), "files that need the extra hdf5 or microscopes")
    return [item for item in items if item not in twins and item not in closed]


def _starts(path: Path) -> list[Path]:
    stem = stem_of(path)
    return [path.parent / stem[: gap.start()] for gap in re.finditer(r"(?<=.)[-_. ]", stem)]


def skip(folder: Path, paths: Sequence[Path], what: str, advice: str = "") -> None:
    if paths:
        names = listed([name_of(path, folder) for path in paths])
        note(f"In {folder}, skipped {what}: {names}." + f" {advice}." * bool(advice))


def check_file(path: Path) -> None:
    """Check that it is there. Whether a collection has a member is for its reader to say."""
    path = on_disk(path)
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} links to {path.readlink()}, which doesn't exist. Mend the link.")
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check the path.")
