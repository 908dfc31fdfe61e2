"""Reads images that are sorted into a folder for each class. Nested folders are the hierarchy."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from vicinal.errors import InputError
from vicinal.formats.byte_names import legible
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.names import IMAGE_SUFFIXES
from vicinal.spelling import path_speller
from vicinal.tagging.hierarchy import Hierarchy, paths_of
from vicinal.workflows.listing import files_in
from vicinal.workflows.messages import listed, naming
from vicinal.workflows.selection import name_of, subfolder_of
from vicinal.workflows.tags.pictures import open_picture
from vicinal.workflows.tags.tables import doubts


class Sorted(NamedTuple):
    """The ``images``, with the ``names`` and ``tags`` of each, and ``notes`` on the folder."""

    images: list[ImageFile]
    names: list[str]
    tags: list[set[str]]
    notes: list[str]


def read_class_folders(
    source: Path,
    keep_untagged: bool,
    hierarchy: Hierarchy | None = None,
    known: Iterable[str] = (),
    *,
    as_stored: bool = False,
) -> Sorted:
    """Tag each image with its folder's path. One that is linked into several gets them all."""
    spell = path_speller(known if hierarchy is None else hierarchy.nodes)
    firsts: dict[Path, Path] = {}
    tags: dict[Path, set[str]] = {}
    for path in files_in(source, IMAGE_SUFFIXES, recursive=True):
        folder = subfolder_of(path, source)
        if "|" in str(folder):
            raise InputError(f"{source / folder} has a | in its name, as no tag can. Rename it.")
        tag = spell(legible("/".join(folder.parts)))
        with naming(source / folder):
            if hierarchy is not None and tag:
                hierarchy.indicator([tag])
            own = paths_of(tag) or set()
        tags.setdefault(firsts.setdefault(path.resolve(), path), set()).update(own)
    if not any(tags.values()):
        raise InputError(
            f"{source} has no images in subfolders. Sort them into a folder for each class, or "
            "give a table of their tags, and this folder with --images DIR."
        )
    notes = doubts(set().union(*tags.values()))
    if not keep_untagged and (loose := [path for path in tags if not tags[path]]):
        notes.append(
            f"Left out as unlabeled, being in no class's folder: "
            f"{listed([name_of(path, source) for path in loose])}. "
            "If no tag applies to them, give --keep-untagged."
        )
        tags = {path: own for path, own in tags.items() if own}
    images = [open_picture(path, as_stored) for path in tags]
    return Sorted(images, [name_of(path, source) for path in tags], list(tags.values()), notes)
