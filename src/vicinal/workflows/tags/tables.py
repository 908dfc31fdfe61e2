"""Reads what a table says about tagged items: their tags, their images, and the tags' tree."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from vicinal.errors import InputError
from vicinal.formats.byte_names import named_in
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.names import TABLE_OR_TEXT_SUFFIXES, is_folder, on_disk
from vicinal.formats.tables.files import read_table
from vicinal.formats.tables.table import Table
from vicinal.metrics.tags import with_ancestors
from vicinal.spelling import path_speller
from vicinal.tagging.hierarchy import Hierarchy, paths_of
from vicinal.workflows.inputs import list_files
from vicinal.workflows.messages import listed, naming
from vicinal.workflows.spellings import check_classes
from vicinal.workflows.tags.pictures import open_picture

FILE, TAGS = "file", "tags"


def read_one_table(path: Path, wanted: Collection[str], missing: Iterable[str] = ()) -> Table:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give one table, with a row for each item.")
    return read_table(list_files(path, TABLE_OR_TEXT_SUFFIXES)[0], wanted, missing=missing)


def read_hierarchy(path: Path, missing: Iterable[str] = ()) -> Hierarchy:
    """Read a column ``parent``, and the nodes in ``code`` or else the first other column."""
    table = read_one_table(path, ["parent"], missing)
    parent = table.require("parent")
    others = [name for name in table.columns if name != parent]
    others.sort(key=table.index_columns.__contains__)
    node = table.find("code") or next(iter(others), "code")
    nodes = table.groups(node)
    if not nodes.is_unique:  # 1.0 may be the first section of 1
        nodes = table.identifiers(node)
    pairs = list(zip(nodes, table.text(parent, nodes), strict=True))
    with naming(path):
        return Hierarchy.from_parents(pairs)


def read_tags(
    table: Table,
    label: str,
    keep_untagged: bool,
    hierarchy: Hierarchy | None = None,
    known: Iterable[str] = (),
) -> tuple[Table, list[set[str]], list[str]]:
    """Return the labeled rows, their tags, and notes. Tags must be in the ``hierarchy``, if any.

    Each step of a path is spelled as in the hierarchy or the ``known`` paths, so that 1.0 is 1.
    """
    paths = list(known) if hierarchy is None else hierarchy.nodes
    cells = table.as_typed(label, paths).map(path_speller(paths))
    parsed: dict[str, set[str]] = {}
    for line, cell in cells.drop_duplicates().items():
        try:
            parsed[cell] = paths_of(cell) or set()
            if hierarchy is not None:
                hierarchy.indicator([cell])
        except InputError as error:
            raise InputError(f"{table.name}, line {line}, column {label!r}: {error}") from error
    is_tagged = cells.map(lambda cell: bool(parsed[cell]))
    if not is_tagged.any():
        raise InputError(f"{table.name} has no tags in its column {label!r}. Fill them in.")
    counts = Counter(path for cell in cells for path in parsed[cell])
    if hierarchy is None and not paths:  # A tag that occurs once is hardly learned.
        _check_tags(table.name, {path for path in counts if counts[path] > 1}, not is_tagged.all())
    notes = doubts(set(counts))
    if not is_tagged.all() and not keep_untagged:
        lines = cells.index[~is_tagged]
        notes.append(
            f"Left out as unlabeled: line{'s' * (len(lines) > 1)} {listed(lines)}. "
            "If an empty cell means that no tag applies, give --keep-untagged."
        )
        table, cells = table.with_rows(is_tagged), cells[is_tagged]
    return table, [parsed[cell] for cell in cells], notes


def image_paths(table: Table, column: str, folder: Path) -> pd.Series:
    """Return each line's image, having checked that they all exist."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give --images the folder of the images.")
    names = table.identifiers(column)
    paths = names.map(lambda name: named_in(folder, name))
    missing = names[~paths.map(lambda path: on_disk(path).exists() and not is_folder(path))]
    if len(missing):
        every = ", ".join(f"{name} (line {line})" for line, name in missing.items())
        raise InputError(
            f"{folder} lacks {len(missing):,} of the {len(names):,} images in {table.name}: "
            f"{every}. Check --images, add the files, or remove the rows."
        )
    return paths


def open_tagged_images(
    table: Table, column: str, folder: Path, *, as_stored: bool = False
) -> list[ImageFile]:
    """Open each row's image. A row for each tag would teach that the other tags are absent."""
    paths = image_paths(table, column, folder)
    if paths.duplicated().any():
        path = paths[paths.duplicated()].iloc[0]
        raise InputError(
            f"{table.name} has {path.name} on lines {listed(paths.index[paths == path])}. "
            "Give each image one row, with its tags joined by |."
        )
    return [open_picture(path, as_stored) for path in paths]


def _check_tags(source: str, paths: set[str], has_blanks: bool) -> None:
    """Refuse to learn a tag that is other tags in a list, or another in other letters."""
    tags = sorted(with_ancestors(paths))
    check_classes(source, [*tags, None] if has_blanks else tags)
    for path in sorted(paths):
        parts = [part.strip() for part in re.split(r"[,;\n]", path)]
        if len(parts) > 1 and any(part in tags for part in parts):
            raise InputError(
                f"{source} has {path!r}, which seems to be several tags. Put | between them, or "
                "if it is one, give it a name without a comma or semicolon."
            )


def doubts(paths: Iterable[str]) -> list[str]:
    """Remark on tags that are valid, but may not be what was meant."""
    spellings = defaultdict(list)
    for tag in sorted(with_ancestors(paths)):
        spellings[tag.casefold()].append(tag)
    notes = []
    if joined := sorted(repr(path) for path in paths if set(path) & set(",;\n")):
        notes.append(
            f"Only | separates tags, so each of these is one tag: {listed(joined)}. "
            "If they are several, put | between them and fit again."
        )
    if alike := [" and ".join(each) for each in spellings.values() if len(each) > 1]:
        notes.append(f"These differ only in case, and count as different tags: {listed(alike)}.")
    return notes
