"""Lists the input files that a command works on, and finds the masks, maps and groups of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from vicinal.errors import InputError, listed, note
from vicinal.io.catalog import (
    IMAGE_SUFFIXES,
    VECTOR_SUFFIXES,
    AnnotationFormat,
    ImageFormat,
    collection_of,
    folder_of,
    format_of,
    is_folder,
    members_in,
    on_disk,
    stem_of,
    suffix_of,
)
from vicinal.io.decoding import how_to_export, legible, named_in
from vicinal.io.outputs import ASIDE
from vicinal.io.pairing import candidates, named_as_masks, subject
from vicinal.io.stains import GUID, joined_path, stain_files

# These belong to another file, or to the desktop, so nobody expects them to be labeled.
_WORLD_FILES = ".tfw .tifw .tiffw .pgw .pngw .jgw .jpgw .jpegw .bpw .bmpw .gfw .gifw .wpw .wld"
_GIS_FILES = ".aux.xml .ovr .prj .dbf .shx .cpg"
_SIDECARS = (*_WORLD_FILES.split(), *_GIS_FILES.split(), "thumbs.db", "desktop.ini")
# ImageXpress and MetaMorph save a small copy of each image, and may end both names in a GUID.
_THUMBNAIL = re.compile(rf"_thumb(?=({GUID})?(_[st]\d+)*\.tiff?$)", re.IGNORECASE)
_OF_A_PLATE = re.compile(rf"_[a-z]{{1,2}}\d\d(_s\d+)?(_w\d+)?_thumb|_thumb{GUID}", re.IGNORECASE)
_OURS = re.compile(rf"{ASIDE}(-\d+)?|.*\.unfinished")


@dataclass(frozen=True, eq=False)
class FileSelection:
    """What ``--recursive``, ``--pick`` and ``--join`` ask for. Every listing of inputs takes it.

    ``given`` are all the paths on the command line, the source first. Each has a role of its own,
    so it is neither searched as a subfolder nor reported as skipped. ``patterns`` holds what to
    pick from the source and from the labels, and ``stains`` what to join among the images.
    """

    given: Sequence[Path] = ()
    recursive: bool = False
    patterns: dict[Path, list[str]] = field(default_factory=dict)
    stains: dict[Path, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        source: Path,
        labels: Path | None = None,
        *,
        recursive: bool = False,
        pick: Sequence[str] | None = None,
        others: Iterable[Path | None] = (),
        join: Sequence[str] | None = None,
    ) -> Self:
        """Each pattern picks from the source, unless it is meant for a collection of ``labels``."""
        patterns = {source: list(pick or ())}
        if pick and labels is not None and labels != source and (held := members_in(labels)):
            is_single = not is_folder(source) and len(members_in(source)) < 2
            layers = held if format_of(labels, AnnotationFormat) else []
            theirs = [p for p in pick if is_single or _matching(p, layers, labels)]
            patterns = {source: [p for p in pick if p not in theirs], labels: theirs}
        given = [path for path in (source, labels, *others) if path]
        return cls(given, recursive, patterns, {source: join or ()})

    def picked(self, items: list[Path], source: Path) -> list[Path]:
        """Return the source's items that any pattern matches. Each pattern must match one."""
        if not self.patterns.get(source):
            return items
        found: set[Path] = set()
        for pattern in self.patterns[source]:
            if not (matches := _matching(pattern, items, source)):
                names = [_within(item, source) for item in items]
                raise InputError(
                    f"--pick {pattern!r} matches nothing in {source}. It holds: {listed(names)}."
                )
            found.update(matches)
        return [item for item in items if item in found]

    def name_of(self, item: Path) -> str:
        """Return the item's name within the command's source."""
        return name_of(item, self.given[0] if self.given else item)


NO_SELECTION = FileSelection()


def _matching(pattern: str, items: list[Path], source: Path) -> list[Path]:
    """An exact name comes first, so that brackets in a name aren't read as a pattern."""
    names = {item: _names(item, source) for item in items}
    pattern = pattern.rstrip("/")
    return [item for item in items if pattern in names[item]] or [
        item
        for item in items
        if any(fnmatchcase(name.casefold(), pattern.casefold()) for name in names[item])
    ]


def _names(item: Path, source: Path) -> set[str]:
    """Return what a pattern may match: the name, the stem, the path and each start of that."""
    names = {item.name, stem_of(item)}
    for top in {source, collection_of(item) or source}:
        steps = _within(item, top).split("/")
        names |= {"/".join(steps[: n + 1]) for n in range(len(steps))}
    return names | set(map(legible, names))


def _within(item: Path, source: Path) -> str:
    return item.relative_to(source).as_posix() if source in item.parents else item.name


def subfolder_of(item: Path, source: Path) -> Path:
    """Return the way from the source to the folder in which the item, or its collection, lies."""
    folder = folder_of(item)
    return folder.relative_to(source) if folder.is_relative_to(source) else Path()


def name_of(item: Path, source: Path) -> str:
    """Tell an item from the others of its source.

    >>> name_of(Path("scans/day 1/a.tif"), Path("scans"))
    'day 1/a.tif'
    """
    file = collection_of(item) or item
    return legible((subfolder_of(item, source) / file.name / item.relative_to(file)).as_posix())


def files_in(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path] = (),
    fits: Callable[[Path], bool] = bool,
    *,
    selection: FileSelection = NO_SELECTION,
    picks: bool = True,
) -> list[Path]:
    """Return the file itself, or a folder's visible files of these formats, sorted by name.

    A collection, such as a plate, stands for its members. A note names the rest of the folder,
    ``besides`` what the caller has another use for. ``fits`` narrows down a folder's files where a
    suffix says too little, unless it would leave none. Without ``picks``, ``--pick`` is left to
    the caller.
    """
    if is_folder(source):
        besides = [*besides, *selection.given]
        files = _folder(source, suffixes, besides, fits, selection.recursive)
        files = _without_thumbnails(source, files, selection.patterns.get(source, []))
    else:
        check_file(source)
        if suffix_of(source) not in suffixes:
            raise InputError(
                how_to_export(source)
                or f"{source} is not in a format that fits here. Give one of: {' '.join(suffixes)}"
            )
        files = [source]
    if stains := selection.stains.get(source):
        files = _joined(source, files, stains)
    held = {file: members_in(file) for file in files}
    items = [item for file in files for item in held[file] or [file]]
    items = selection.picked(items, source) if picks else items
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
    taken = {path.resolve() for path in besides} - {source.resolve()}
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
        deeper = "" if recursive else ", or --recursive to search subfolders"
        raise InputError(
            f"{source} has no files of these formats: {' '.join(suffixes)}{only}. "
            + (" ".join(known.values()) or f"Give the folder that holds them{deeper}.")
        )
    _skip(source, others, "files of other formats")
    for way in known.values():
        note(way)
    why = "links that lead back up" if recursive else "subfolders, which only --recursive searches"
    _skip(source, [path for path in rest if path in folders], why)
    return files


def _joined(source: Path, files: list[Path], stains: Sequence[str]) -> list[Path]:
    """Put one path in place of each image's files. Files that all name no stain are whole."""
    masks = named_as_masks(files)
    images = {file: joined_path(file, stains) for file in files if file not in masks}
    if not any(images.values()):
        return files
    others = [file for file, image in images.items() if image is None]
    _skip(source, others, f"files that are none of {listed(stains)}")
    return sorted({*filter(None, images.values()), *masks})


def _without_thumbnails(source: Path, files: list[Path], patterns: list[str]) -> list[Path]:
    """Leave out thumbnails, unless they are all there is, or --pick asks for them."""
    every = set(files)
    small = {
        path
        for path in files
        if (name := _THUMBNAIL.sub("", path.name)) != path.name
        and (_OF_A_PLATE.search(path.name) or path.with_name(name) in every)
    }
    if small == every or any("_thumb" in pattern.lower() for pattern in patterns):
        return files
    _skip(source, sorted(small), "thumbnails")
    return [path for path in files if path not in small]


def entries_of(folder: Path, *, selection: FileSelection = NO_SELECTION) -> list[Path]:
    """List all that is visible in the folder, and in its subfolders if the command takes those."""
    if not selection.recursive:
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
    advice = "To use those instead, give --pick '*{}'."
    for suffix in sorted(set(map(suffix_of, twins))):
        alike = sorted({files[item] for item in twins if suffix_of(item) == suffix})
        _skip(source, alike, "files that are named like other images there", advice.format(suffix))
    closed = {item for item in originals if others and not find_spec(rows[item].read_by)} - twins
    _skip(source, sorted(closed), "files that need the extra hdf5 or microscopes")
    return [item for item in items if item not in twins and item not in closed]


def _starts(path: Path) -> list[Path]:
    stem = stem_of(path)
    return [path.parent / stem[: gap.start()] for gap in re.finditer(r"(?<=.)[-_. ]", stem)]


def _skip(folder: Path, paths: Sequence[Path], what: str, advice: str = "") -> None:
    if paths:
        names = listed([name_of(path, folder) for path in paths])
        note(f"In {folder}, skipped {what}: {names}. {advice}".rstrip())


def check_file(path: Path) -> None:
    """Check that it is there. Whether it lacks a member or a stain is for its reader to say."""
    if stain_files(path):
        return
    path = on_disk(path)
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} links to {path.readlink()}, which doesn't exist. Mend the link.")
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check the path.")


def list_files(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path] = (),
    fits: Callable[[Path], bool] = bool,
    *,
    selection: FileSelection = NO_SELECTION,
) -> list[Path]:
    """Return `files_in` the source, sorted by their stems, which must differ."""
    return _by_stem(files_in(source, suffixes, besides, fits, selection=selection))


def _by_stem(files: Sequence[Path]) -> list[Path]:
    by_stem: dict[tuple[Path, str], Path] = {}
    for path in files:
        first = by_stem.setdefault((folder_of(path), stem_of(path)), path)
        if first != path:
            raise InputError(
                f"{first} and {path} have the same stem, which is how files are told apart. "
                "Move or rename one."
            )
    return [by_stem[stem] for stem in sorted(by_stem)]


def list_images(
    source: Path, besides: Collection[Path] = (), *, selection: FileSelection = NO_SELECTION
) -> list[Path]:
    """Return `list_files` of images, without the masks that lie beside them."""
    files = list_files(source, IMAGE_SUFFIXES, besides, selection=selection)
    return _without_masks(source, files, files)


def _without_masks(folder: Path, files: list[Path], doubtful: Collection[Path]) -> list[Path]:
    masks = named_as_masks(files).intersection(doubtful)
    found = candidates_in_trees(
        [path for path in files if path not in masks], folder, sorted(masks), folder
    )
    # An image may have masks from several tools, of which only the closest were found.
    beside = {mask for each in found.values() for mask in each}
    shown = {(folder_of(image), subject(image)) for image in found}
    beside |= {mask for mask in masks if (folder_of(mask), subject(mask)) in shown}
    _skip(folder, sorted(beside), "files that are named as masks of other images there")
    return [path for path in files if path not in beside]


def candidates_in_trees(
    images: Sequence[Path], source: Path, partners: Sequence[Path], their_source: Path
) -> dict[Path, list[Path]]:
    """Look for an image's partner only at the same place in the other tree."""
    sides: dict[Path, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for image in images:
        sides[subfolder_of(image, source)][0].append(image)
    for partner in partners:
        sides[subfolder_of(partner, their_source)][1].append(partner)
    return {image: each for side in sides.values() for image, each in candidates(*side).items()}


def pair_files(
    images: Path,
    partners: Path,
    noun: str = "mask",
    suffixes: Sequence[str] = IMAGE_SUFFIXES,
    among: Sequence[Path] = (),
    *,
    some: bool = False,
    selection: FileSelection = NO_SELECTION,
) -> dict[Path, Path]:
    """Find each image's partner by its name, in another folder or the same one.

    Two single files are always a pair. ``among`` are the images to pair, if not all of them.
    If ``some`` will do, the others are skipped, unless a spare partner may be a misnamed one.
    """
    check_file(images)
    check_file(partners)
    image_files = list(dict.fromkeys(among))
    if images == partners or (images.exists() and partners.exists() and images.samefile(partners)):
        partners = images
        files = files_in(partners, suffixes, selection=selection, picks=False)
        polygons = {path for path in files if suffix_of(path) in VECTOR_SUFFIXES}
        partner_files = _by_stem(sorted(named_as_masks(files) | polygons))
        rest = sorted(set(files).difference(partner_files))
        image_files = image_files or _by_stem(selection.picked(rest, images))
        if not partner_files or not image_files:
            raise InputError(
                f"{images} is given as both images and {noun}s. Keep the {noun}s apart, or name "
                "them like a_mask.png for a.jpg."
            )
    else:
        image_files = image_files or list_files(
            images, IMAGE_SUFFIXES, [partners], selection=selection
        )
        partner_files = list_files(partners, suffixes, [images], selection=selection)
        is_single = len(image_files) == 1 and (not is_folder(images) or images in selection.stains)
        if is_single and not is_folder(partners) and len(partner_files) == 1:
            return {image_files[0]: partner_files[0]}
        if is_folder(partners) and not is_folder(images) and folder_of(images).samefile(partners):
            own = {named_in(partners, name_of(path, images)) for path in (images, *image_files)}
            partner_files = [path for path in partner_files if path not in own]
    found = candidates_in_trees(image_files, images, partner_files, partners)
    if unpaired := [path for path in image_files if path not in found]:
        image_files = _without_masks(images, image_files, unpaired)
    is_all = is_folder(images) and not among and not selection.patterns.get(images)
    spare = sorted(set(partner_files).difference(*found.values()))
    if some and found and not (is_all and spare):
        _skip(
            images, [path for path in image_files if path not in found], f"images without a {noun}"
        )
        image_files = [path for path in image_files if path in found]
    pairs = _one_each(image_files, images, found, partners, noun)
    if guessed := [pair for pair in pairs.items() if subject(pair[0]) != subject(pair[1])]:
        note("Paired by the pattern of their names, as {} with {}.".format(*guessed[0]))
    if is_all:
        _skip(partners, spare, f"{noun}s without an image of their own")
    return pairs


def _one_each(
    images: Sequence[Path], source: Path, found: dict[Path, list[Path]], partners: Path, noun: str
) -> dict[Path, Path]:
    if unpaired := [path for path in images if path not in found]:
        others = f" ({len(unpaired):,} images have none)" if len(unpaired) > 1 else ""
        place = partners / subfolder_of(unpaired[0], source) if is_folder(partners) else partners
        raise InputError(
            f"{unpaired[0]} has no {noun} in {place}{others}. Add a {noun} that is called "
            f"{stem_of(unpaired[0])!r}, perhaps followed by _mask, or choose the other images, as "
            "in --pick 'A01*' --pick 'A02*'."
        )
    owners: dict[Path, Path] = {}
    for image in images:
        first, *rest = found[image]
        if rest:
            raise InputError(
                f"{first} and {rest[0]} could both be the {noun} of {image}. Move one away."
            )
        if owners.setdefault(first, image) != image:
            raise InputError(
                f"{first} could be the {noun} of {owners[first]} or of {image}. Give it that "
                "image's stem, followed by _mask, and move any image without one away."
            )
    return {image: partner for partner, image in owners.items()}


def read_groups(
    group_file: Path, images: Sequence[Path], *, selection: FileSelection = NO_SELECTION
) -> list[str]:
    """Look each image up, by path or stem, in a table with the columns ``file`` and ``group``."""
    from vicinal.io.tables.files import read_table
    from vicinal.spelling import Speller

    table = read_table(group_file, ["file", "group"])
    as_stem = Speller(legible(stem_of(image)) for image in images)
    names = [selection.name_of(image) for image in images]
    nested = {name for name in names if "/" in name}
    groups: dict[str, str] = {}
    for (line, file), group in zip(
        table.identifiers("file").items(), table.groups("group"), strict=True
    ):
        key = file if file in nested else as_stem(stem_of(Path(file)))
        if groups.setdefault(key, group) != group:
            raise InputError(
                f"{group_file}, line {line}: {file} is already in another group. List it once."
            )
    keys = []
    for image, name in zip(images, names, strict=True):
        keys.append(name if name in groups else legible(stem_of(image)))
        if keys[-1] not in groups:
            raise InputError(f"{group_file} gives no group for {image}. Add a row for it.")
    return [groups[key] for key in keys]
