"""Reads tagged items from a table or from a folder for each class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.commands.settings import apply_settings
from vicinal.commands.training import TrainingSet
from vicinal.conventions import Conventions
from vicinal.errors import InputError, listed, naming
from vicinal.io.catalog import IMAGE_SUFFIXES, TABLE_OR_TEXT_SUFFIXES, is_folder, on_disk
from vicinal.io.decoding import legible, named_in
from vicinal.io.images.files import ImageReader
from vicinal.io.inputs import (
    NO_SELECTION,
    FileSelection,
    files_in,
    list_files,
    name_of,
    subfolder_of,
)
from vicinal.io.tables.columns import (
    check_classes,
    column_notes,
    feature_names,
    markers_in,
    row_counters,
    spelling_notes,
    title_notes,
    unmet_markers,
)
from vicinal.io.tables.files import read_table
from vicinal.io.tables.instruments import units_of
from vicinal.io.tables.table import Table
from vicinal.metrics.tags import with_ancestors
from vicinal.spelling import path_speller
from vicinal.tagging import KroneckerFeatures, Tagger
from vicinal.tagging.hierarchy import Hierarchy, paths_of
from vicinal.tagging.options import TagOptions

FILE, TAGS = "file", "tags"


def read_tagged(options: TagOptions) -> TrainingSet:
    """Read items that are images, or else the table's columns without another role.

    A source that is a folder holds a folder of images for each class.
    """
    source, images, hierarchy = options.source, options.images, options.hierarchy
    selection = FileSelection.of(source, pick=options.pick, others=[images, hierarchy])
    tree = None if hierarchy is None else read_hierarchy(hierarchy, options.missing or ())
    model = Tagger(
        hierarchy=tree,
        preset=options.preset,
        deep=options.deep,
        n_jobs=options.n_jobs,
        random_state=options.random_state,
    )
    apply_settings(model, options.settings, {"features": [KroneckerFeatures.__name__]})
    files = [source] if hierarchy is None else [source, hierarchy]
    if not source.is_dir():
        table = read_one_table(source, [options.label], options.missing or (), selection)
        return _from_table(model, table, options, files)
    if images or options.file or options.group or options.drop:
        raise InputError(
            f"{source} is a folder, but --images, --file, --group and --drop go with a table. "
            "Give one table, or leave them out to learn from a folder for each class."
        )
    tags, notes = read_class_folders(source, selection, options.keep_untagged, tree)
    arguments = {"X": list(map(ImageReader().image, tags)), "y": list(tags.values())}
    names = [name_of(path, source) for path in tags]
    return TrainingSet(model, arguments, source, source, [*files, *tags], names, notes)


def _from_table(model: Tagger, table: Table, options: TagOptions, files: list[Path]) -> TrainingSet:
    source, images = options.source, options.images
    label = table.require(options.label, "Name the column of tags with --label.")
    group = None if options.group is None else table.require(options.group)
    file = table.find(FILE)
    if options.file or images:
        remedy = "Name the column of the pictures' names with --file."
        file = table.require(options.file or FILE, remedy)
    if label in (file, group):
        raise InputError(f"{source}: --label needs a column of its own.")
    taken = {label, file, group, *map(table.require, options.drop or ())}
    named = [] if images else feature_names(table, taken)
    markers = markers_in(map(table.feature, named), table.as_typed(label))
    table = replace(table, missing=(*table.missing, *markers))
    table, tags, notes = read_tags(table, label, options.keep_untagged, model.hierarchy)
    notes += title_notes(table)

    X: Any
    unmet: tuple[str, ...] = ()
    if images is not None:
        paths = distinct_images(table, file or FILE, images)
        X = list(map(ImageReader().image, paths))
        files = [*files, *paths]
    else:
        counters = row_counters(pd.DataFrame({name: table.feature(name) for name in named}))
        X = _features(table, [name for name in named if name not in counters], file)
        unmet = unmet_markers(column for _, column in X.items())
        notes += spelling_notes(X)
        if file is not None:
            notes.append(f"The column {file!r} is no feature. To learn from images, give --images.")
        notes += column_notes(table, taken, counters)
    groups = None if group is None else table.groups(group).tolist()
    lines = [f"line {line}" for line in table.index]
    columns = {"label": label, "file": file or FILE}
    return TrainingSet(
        model,
        {"X": X, "y": tags, "groups": groups},
        source,
        source,
        files,
        names=lines if images is None else table.identifiers(file or FILE).tolist(),
        notes=notes,
        naming=partial(naming, source) if images is None else nullcontext,
        conventions=Conventions(
            columns=columns,
            missing=table.missing,
            units=units_of([table], named),
            unmet_markers=unmet,
        ),
    )


def read_one_table(
    path: Path, wanted: Collection[str], missing: Iterable[str], selection: FileSelection
) -> Table:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give one table, with a row for each item.")
    files = list_files(path, TABLE_OR_TEXT_SUFFIXES, selection=selection)
    return read_table(files[0], wanted, missing=missing)


def read_hierarchy(path: Path, missing: Iterable[str] = ()) -> Hierarchy:
    """Read a column ``parent``, and the nodes in ``code`` or else the first other column."""
    table = read_one_table(path, ["parent"], missing, NO_SELECTION)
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
    notes = _doubts(set(counts))
    if not is_tagged.all() and not keep_untagged:
        lines = cells.index[~is_tagged]
        noun = "lines" if len(lines) > 1 else "line"
        notes.append(
            f"Left out as unlabeled: {noun} {listed(lines)}. "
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


def distinct_images(table: Table, column: str, folder: Path) -> list[Path]:
    """Return each row's image. A row for each tag would teach that the other tags are absent."""
    paths = image_paths(table, column, folder)
    if paths.duplicated().any():
        path = paths[paths.duplicated()].iloc[0]
        raise InputError(
            f"{table.name} has {path.name} on lines {listed(paths.index[paths == path])}. "
            "Give each image one row, with its tags joined by |."
        )
    return paths.tolist()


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


def _doubts(paths: Iterable[str]) -> list[str]:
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


def read_class_folders(
    source: Path,
    selection: FileSelection,
    keep_untagged: bool,
    hierarchy: Hierarchy | None = None,
    known: Iterable[str] = (),
) -> tuple[dict[Path, set[str]], list[str]]:
    """Tag each image with its folder's path, or several if it is linked. Also return notes."""
    spell = path_speller(known if hierarchy is None else hierarchy.nodes)
    firsts: dict[Path, Path] = {}
    tags: dict[Path, set[str]] = {}
    for path in files_in(source, IMAGE_SUFFIXES, selection=replace(selection, recursive=True)):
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
    notes = _doubts(set().union(*tags.values()))
    if not keep_untagged and (loose := [path for path in tags if not tags[path]]):
        notes.append(
            f"Left out as unlabeled, being in no class's folder: "
            f"{listed([name_of(path, source) for path in loose])}. "
            "If no tag applies to them, give --keep-untagged."
        )
        tags = {path: own for path, own in tags.items() if own}
    return tags, notes


def _features(table: Table, names: list[str], file: str | None) -> pd.DataFrame:
    features = pd.DataFrame({name: table.feature(name) for name in names})
    if features.select_dtypes("number").empty:
        for name in names if file is None else [file]:
            if table.text(name).fillna("").str.lower().str.endswith(IMAGE_SUFFIXES).any():
                option = "" if name == file else f" --file {name}"
                raise InputError(
                    f"{table.name} names images in its column {name!r}, and has no numeric "
                    f"features. Give their folder with --images DIR{option}."
                )
    if features.empty:
        raise InputError(
            f"{table.name} has no feature columns. Add some, or name images in a column "
            f"{file or FILE!r} and give their folder with --images DIR."
        )
    return features
