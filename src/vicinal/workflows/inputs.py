"""Finds the input files, and pairs images with their masks, maps and groups."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.byte_names import legible, named_in
from vicinal.formats.names import (
    IMAGE_SUFFIXES,
    VECTOR_SUFFIXES,
    folder_of,
    is_folder,
    stem_of,
    suffix_of,
)
from vicinal.formats.tables.files import read_table
from vicinal.spelling import Speller
from vicinal.workflows.listing import check_file, files_in, skip
from vicinal.workflows.messages import note
from vicinal.workflows.pairing import candidates, named_as_masks, subject
from vicinal.workflows.selection import current, name_of, picked, subfolder_of


def list_files(
    source: Path,
    suffixes: Sequence[str],
    besides: Collection[Path] = (),
    fits: Callable[[Path], bool] = bool,
) -> list[Path]:
    """Return `files_in` the source, sorted by their stems, which must differ."""
    return _by_stem(files_in(source, suffixes, besides, fits))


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


def list_images(source: Path, besides: Collection[Path] = ()) -> list[Path]:
    """Return `list_files` of images, without the masks that lie beside them."""
    files = list_files(source, IMAGE_SUFFIXES, besides)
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
    skip(folder, sorted(beside), "files that are named as masks of other images there")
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
        files = files_in(partners, suffixes, picks=False)
        polygons = {path for path in files if suffix_of(path) in VECTOR_SUFFIXES}
        partner_files = _by_stem(sorted(named_as_masks(files) | polygons))
        rest = sorted(set(files).difference(partner_files))
        image_files = image_files or _by_stem(picked(rest, images))
        if not partner_files or not image_files:
            raise InputError(
                f"{images} is given as both images and {noun}s. Keep the {noun}s apart, or name "
                "them like a_mask.png for a.jpg."
            )
    else:
        image_files = image_files or list_files(images, IMAGE_SUFFIXES, [partners])
        partner_files = list_files(partners, suffixes, [images])
        is_single = not is_folder(images) and len(image_files) == 1
        if is_single and not is_folder(partners) and len(partner_files) == 1:
            return {image_files[0]: partner_files[0]}
        if is_folder(partners) and not is_folder(images) and folder_of(images).samefile(partners):
            own = {named_in(partners, name_of(path, images)) for path in (images, *image_files)}
            partner_files = [path for path in partner_files if path not in own]
    found = candidates_in_trees(image_files, images, partner_files, partners)
    if unpaired := [path for path in image_files if path not in found]:
        image_files = _without_masks(images, image_files, unpaired)
    is_all = is_folder(images) and not among and not current().patterns.get(images)
    spare = sorted(set(partner_files).difference(*found.values()))
    if some and found and not (is_all and spare):
        skip(
            images, [path for path in image_files if path not in found], f"images without a {noun}"
        )
        image_files = [path for path in image_files if path in found]
    pairs = _one_each(image_files, images, found, partners, noun)
    if guessed := [pair for pair in pairs.items() if subject(pair[0]) != subject(pair[1])]:
        note("Paired by the pattern of their names, as {} with {}.".format(*guessed[0]))
    if is_all:
        skip(partners, spare, f"{noun}s without an image of their own")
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


def read_groups(group_file: Path, images: Sequence[Path]) -> list[str]:
    """Look each image up, by path or stem, in a table with the columns ``file`` and ``group``."""
    table = read_table(group_file, ["file", "group"])
    as_stem = Speller(legible(stem_of(image)) for image in images)
    nested = {name for name in map(name_of, images) if "/" in name}
    groups: dict[str, str] = {}
    for (line, file), group in zip(
        table.identifiers("file").items(), table.groups("group"), strict=True
    ):
        key = file if file in nested else as_stem(stem_of(Path(file)))
        if groups.setdefault(key, group) != group:
            raise InputError(
                f"{group_file}, line {line}: {file} is already in another group. List it once."
            )
    keys = [name_of(each) if name_of(each) in groups else legible(stem_of(each)) for each in images]
    for image, key in zip(images, keys, strict=True):
        if key not in groups:
            raise InputError(f"{group_file} gives no group for {image}. Add a row for it.")
    return [groups[key] for key in keys]
