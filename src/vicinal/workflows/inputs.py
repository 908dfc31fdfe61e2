"""Finds the input files, and pairs images with their masks, maps and groups."""

import re
from collections.abc import Sequence
from pathlib import Path

from vicinal._errors import InputError
from vicinal.formats.names import IMAGE_SUFFIXES, is_folder, stem_of, suffix_of
from vicinal.formats.tables import read_table

_MASK_ENDING = re.compile(
    r"[-_. ](masks?|labels?|lbl|seg|segmentation|gt|groundtruth|truth|annotations?|ann|parts?)$",
    re.IGNORECASE,
)


def files_in(source: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the file itself, or a folder's visible files of these formats, sorted by name."""
    if not source.exists():
        raise InputError(f"{source} doesn't exist. Check the path.")
    if not is_folder(source):
        if suffix_of(source) not in suffixes:
            raise InputError(
                f"{source} is not in a format that fits here. Give one of: {' '.join(suffixes)}"
            )
        return [source]
    files = [
        path
        for path in sorted(source.iterdir())
        if not path.name.startswith(".") and suffix_of(path) in suffixes and not is_folder(path)
    ]
    if not files:
        raise InputError(
            f"{source} has no files of these formats: {' '.join(suffixes)}. "
            "Give the folder that holds them; subfolders aren't searched."
        )
    return files


def list_files(source: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return `files_in` the source, sorted by their stems, which must differ."""
    by_stem: dict[str, Path] = {}
    for path in files_in(source, suffixes):
        first = by_stem.setdefault(stem_of(path), path)
        if first != path:
            raise InputError(
                f"{first} and {path} have the same stem, which is how files are told apart. "
                "Move or rename one."
            )
    return [by_stem[stem] for stem in sorted(by_stem)]


def pair_files(
    images: Path,
    partners: Path,
    noun: str = "mask",
    suffixes: Sequence[str] = IMAGE_SUFFIXES,
    among: Sequence[Path] = (),
) -> dict[Path, Path]:
    """Find each image's partner: of the same stem, or else with an ending such as ``_mask``.

    Two single files are always a pair. In one folder, the endings tell partners from images.
    ``among`` are the images to pair, if not all of them.
    """
    image_files = list(among) or list_files(images, IMAGE_SUFFIXES)
    partner_files = list_files(partners, suffixes)
    if images.samefile(partners):
        stems = {stem_of(path) for path in image_files}
        partner_files = [path for path in partner_files if stem_of(path) != _bare(path) in stems]
        image_files = [path for path in image_files if path not in partner_files]
        if not partner_files:
            raise InputError(
                f"{images} is given as both images and {noun}s. Keep the {noun}s apart, or name "
                "them like a_mask.png for a.jpg."
            )
    if not is_folder(images) and not is_folder(partners):
        return {images: partners}
    stems = {stem_of(path) for path in image_files}
    found: dict[str, list[Path]] = {}
    for path in partner_files:
        found.setdefault(stem_of(path) if stem_of(path) in stems else _bare(path), []).append(path)
    unpaired = [path for path in image_files if stem_of(path) not in found]
    if unpaired:
        others = f" (nor have {len(unpaired) - 1} more)" if len(unpaired) > 1 else ""
        raise InputError(
            f"{unpaired[0]} has no {noun} in {partners}{others}. Add a {noun} with the stem "
            f"{stem_of(unpaired[0])!r}, or move the image away."
        )
    pairs = {}
    for image in image_files:
        first, *rest = found[stem_of(image)]  # By their stems' order, an equal one is first.
        if rest and stem_of(first) != stem_of(image):
            raise InputError(
                f"{first} and {rest[0]} could both be the {noun} of {image}. Move one away."
            )
        pairs[image] = first
    return pairs


def _bare(partner: Path) -> str:
    return _MASK_ENDING.sub("", stem_of(partner))


def read_groups(group_file: Path, images: Sequence[Path]) -> list[str]:
    """Look each image up, by stem, in a table with the columns ``file`` and ``group``."""
    table = read_table(group_file)
    groups: dict[str, str] = {}
    for (line, file), group in zip(
        table.identifiers("file").items(), table.identifiers("group"), strict=True
    ):
        if groups.setdefault(stem_of(Path(file)), group) != group:
            raise InputError(
                f"{group_file}, line {line}: {file} is already in another group. List it once."
            )
    for image in images:
        if stem_of(image) not in groups:
            raise InputError(f"{group_file} gives no group for {image}. Add a row for it.")
    return [groups[stem_of(image)] for image in images]
