"""Finds the input files, and pairs images with their masks, maps and groups."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.names import IMAGE_SUFFIXES, VECTOR_SUFFIXES, is_folder, stem_of, suffix_of
from vicinal.formats.tables.files import read_table
from vicinal.spelling import Speller
from vicinal.workflows.messages import listed, note
from vicinal.workflows.pairing import candidates, named_as_masks, subject

# These belong to another file, or to the desktop, so nobody expects them to be labeled.
_SIDECARS = (".aux.xml", ".ovr", ".tfw", ".prj", ".dbf", ".shx", ".cpg", "thumbs.db", "desktop.ini")


def files_in(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path] = (),
    fits: Callable[[Path], bool] = bool,
) -> list[Path]:
    """Return the file itself, or a folder's visible files of these formats, sorted by name.

    A note names the rest of the folder, ``besides`` what the job has another use for. ``fits``
    narrows down a folder's files where a suffix says too little, unless it would leave none.
    """
    if not is_folder(source):
        check_file(source)
        if suffix_of(source) not in suffixes:
            raise InputError(
                f"{source} is not in a format that fits here. Give one of: {' '.join(suffixes)}"
            )
        return [source]
    visible = [path for path in sorted(source.iterdir()) if not path.name.startswith(".")]
    folders = {path for path in visible if is_folder(path)}
    files = [path for path in visible if path not in folders and suffix_of(path) in suffixes]
    files = list(filter(fits, files)) or files
    known = {*files, *(source / p.name for p in besides if p.parent.resolve() == source.resolve())}
    rest = [p for p in visible if p not in known and not p.name.lower().endswith(_SIDECARS)]
    if not files:
        only = f", only {listed([path.name for path in rest])}" if rest else ""
        raise InputError(
            f"{source} has no files of these formats: {' '.join(suffixes)}{only}. "
            "Give the folder that holds them; subfolders aren't searched."
        )
    _skip(source, [p for p in rest if p not in folders], "files of other formats")
    _skip(source, [p for p in rest if p in folders], "subfolders, which aren't searched")
    return files


def _skip(folder: Path, paths: Sequence[Path], what: str) -> None:
    if paths:
        note(f"In {folder}, skipped {what}: {listed([path.name for path in paths])}.")


def check_file(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} links to {path.readlink()}, which doesn't exist. Mend the link.")
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check the path.")


def list_files(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path] = (),
    fits: Callable[[Path], bool] = bool,
) -> list[Path]:
    """Return `files_in` the source, sorted by their stems, which must differ."""
    return _by_stem(files_in(source, suffixes, besides, fits))


def _by_stem(files: Sequence[Path]) -> list[Path]:
    by_stem: dict[str, Path] = {}
    for path in files:
        first = by_stem.setdefault(stem_of(path), path)
        if first != path:
            raise InputError(
                f"{first} and {path} have the same stem, which is how files are told apart. "
                "Move or rename one."
            )
    return [by_stem[stem] for stem in sorted(by_stem)]


def list_images(source: Path, besides: Collection[Path] = ()) -> list[Path]:
    """Return `list_files` of images, without the masks that lie beside them."""
    files = list_files(source, IMAGE_SUFFIXES, besides)
    return _without_masks(source, files, files)


def _without_masks(folder: Path, files: list[Path], doubtful: Collection[Path]) -> list[Path]:
    masks = named_as_masks(files).intersection(doubtful)
    found = candidates([path for path in files if path not in masks], sorted(masks))
    # An image may have masks from several tools, of which only the closest were found.
    beside = {mask for each in found.values() for mask in each}
    shown = set(map(subject, found))
    beside |= {mask for mask in masks if subject(mask) in shown}
    _skip(folder, sorted(beside), "files that are named as masks of other images there")
    return [path for path in files if path not in beside]


def pair_files(
    images: Path,
    partners: Path,
    noun: str = "mask",
    suffixes: Sequence[str] = IMAGE_SUFFIXES,
    among: Sequence[Path] = (),
) -> dict[Path, Path]:
    """Find each image's partner by its name, in another folder or the same one.

    Two single files are always a pair. ``among`` are the images to pair, if not all of them.
    """
    check_file(images)
    check_file(partners)
    image_files = list(dict.fromkeys(among))
    if images.samefile(partners):
        files = files_in(partners, suffixes)
        polygons = {path for path in files if suffix_of(path) in VECTOR_SUFFIXES}
        partner_files = _by_stem(sorted(named_as_masks(files) | polygons))
        image_files = image_files or _by_stem(sorted(set(files).difference(partner_files)))
        if not partner_files or not image_files:
            raise InputError(
                f"{images} is given as both images and {noun}s. Keep the {noun}s apart, or name "
                "them like a_mask.png for a.jpg."
            )
    else:
        image_files = image_files or list_files(images, IMAGE_SUFFIXES, [partners])
        partner_files = list_files(partners, suffixes, [images])
        if not is_folder(images) and not is_folder(partners):
            return {images: partners}
        if not is_folder(images) and images.parent.samefile(partners):
            partner_files = [path for path in partner_files if path.name != images.name]
    found = candidates(image_files, partner_files)
    if unpaired := [path for path in image_files if path not in found]:
        image_files = _without_masks(images, image_files, unpaired)
    pairs = _one_each(image_files, found, partners, noun)
    if guessed := [pair for pair in pairs.items() if subject(pair[0]) != subject(pair[1])]:
        note("Paired by the pattern of their names, as {} with {}.".format(*guessed[0]))
    if is_folder(images) and not among:
        spare = sorted(set(partner_files).difference(pairs.values()))
        _skip(partners, spare, f"{noun}s without an image of their own")
    return pairs


def _one_each(
    images: Sequence[Path], found: dict[Path, list[Path]], partners: Path, noun: str
) -> dict[Path, Path]:
    if unpaired := [path for path in images if path not in found]:
        others = f" (nor have {len(unpaired) - 1} more)" if len(unpaired) > 1 else ""
        raise InputError(
            f"{unpaired[0]} has no {noun} in {partners}{others}. Add a {noun} with the stem "
            f"{stem_of(unpaired[0])!r}, perhaps followed by _mask, or move the image away."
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


def read_groups(group_file: Path, images: Sequence[Path]) -> list[str]:
    """Look each image up, by stem, in a table with the columns ``file`` and ``group``."""
    table = read_table(group_file, ["file", "group"])
    as_stem = Speller(map(stem_of, images))
    groups: dict[str, str] = {}
    for (line, file), group in zip(
        table.identifiers("file").items(), table.groups("group"), strict=True
    ):
        if groups.setdefault(as_stem(stem_of(Path(file))), group) != group:
            raise InputError(
                f"{group_file}, line {line}: {file} is already in another group. List it once."
            )
    for image in images:
        if stem_of(image) not in groups:
            raise InputError(f"{group_file} gives no group for {image}. Add a row for it.")
    return [groups[stem_of(image)] for image in images]
