"""Finds the input files, and pairs images with their masks, maps and groups."""

from collections.abc import Sequence
from pathlib import Path

from vicinal._errors import InputError
from vicinal.formats.csv import read_table
from vicinal.formats.names import IMAGE_SUFFIXES, stem_of, suffix_of


def files_in(source: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the file itself, or a folder's visible files of these formats, sorted by name."""
    if not source.exists():
        raise InputError(f"{source} doesn't exist. Check the path.")
    if not source.is_dir():
        if suffix_of(source) not in suffixes:
            raise InputError(
                f"{source} is not in a format that fits here. Give one of: {' '.join(suffixes)}"
            )
        return [source]
    files = [
        path
        for path in sorted(source.iterdir())
        if not path.name.startswith(".") and suffix_of(path) in suffixes and not path.is_dir()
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


def pair_files(images: Path, partners: Path, noun: str = "mask") -> dict[Path, Path]:
    """Find each image's partner of the same stem. Two single files are always a pair."""
    image_files = list_files(images, IMAGE_SUFFIXES)
    by_stem = {stem_of(path): path for path in list_files(partners, IMAGE_SUFFIXES)}
    if images.samefile(partners):
        raise InputError(f"{images} is given as both images and {noun}s. Keep the {noun}s apart.")
    if not images.is_dir() and not partners.is_dir():
        return {images: partners}
    unpaired = [path for path in image_files if stem_of(path) not in by_stem]
    if unpaired:
        others = f" (nor have {len(unpaired) - 1} more)" if len(unpaired) > 1 else ""
        raise InputError(
            f"{unpaired[0]} has no {noun} in {partners}{others}. Add a {noun} with the stem "
            f"{stem_of(unpaired[0])!r}, or move the image away."
        )
    return {path: by_stem[stem_of(path)] for path in image_files}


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
