"""Reads a table of tagged items, and sets up the `Tagger` for it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.formats.names import IMAGE_SUFFIXES
from vicinal.formats.tables.table import Table
from vicinal.tagging import KroneckerFeatures, Tagger
from vicinal.workflows.columns import (
    column_notes,
    feature_names,
    row_counters,
    title_notes,
    units_of,
)
from vicinal.workflows.messages import listed, naming
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.spellings import markers_in, spelling_notes, unmet_markers
from vicinal.workflows.tags.class_folders import read_class_folders
from vicinal.workflows.tags.tables import (
    FILE,
    open_tagged_images,
    read_hierarchy,
    read_one_table,
    read_tags,
)
from vicinal.workflows.training_sets import TrainingSet

_FEATURES = KroneckerFeatures.__name__


def read_tagged(
    source: Path,
    *,
    label: str,
    images: Path | None = None,
    file: str | None = None,
    hierarchy: Path | None = None,
    group: str | None = None,
    drop: Sequence[str] = (),
    keep_untagged: bool = False,
    settings: Sequence[str] = (),
    missing: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Read items that are ``images``, or else the table's columns without another role.

    A ``source`` that is a folder holds a folder of images for each class.
    """
    tree = None if hierarchy is None else read_hierarchy(hierarchy, missing)
    model = Tagger(hierarchy=tree, **parameters)
    apply_settings(model, settings, {"features": [_FEATURES]}, {"features": _FEATURES})
    files = [source] if hierarchy is None else [source, hierarchy]
    if source.is_dir():
        if images or file or group or drop:
            raise InputError(
                f"{source} is a folder, but --images, --file, --group and --drop go with a table. "
                "Give one table, or leave them out to learn from a folder for each class."
            )
        pictures, names, tags, notes = read_class_folders(source, keep_untagged, tree)
        files += [Path(image.name) for image in pictures]
        arguments = {"X": pictures, "y": tags, "groups": None}
        return TrainingSet(model, arguments, source, source, files, names, notes)
    table = read_one_table(source, [label], missing)
    label = table.require(label, "Name the column of tags with --label.")
    group = None if group is None else table.require(group)
    remedy = "Name the column of the pictures' names with --file."
    file = table.require(file or FILE, remedy) if file or images else table.find(FILE)
    if label in (file, group):
        raise InputError(f"{source}: --label needs a column of its own.")
    taken = {label, file, group, *map(table.require, drop)}
    named = [] if images else feature_names(table, taken)
    markers = markers_in(map(table.feature, named), table.as_typed(label))
    table = replace(table, missing=(*table.missing, *markers))
    table, tags, notes = read_tags(table, label, keep_untagged, tree)
    notes += title_notes(table)

    X: Any
    unmet: tuple[str, ...] = ()
    if images is not None:
        X = open_tagged_images(table, file or FILE, images)
        files += [Path(image.name) for image in X]
    else:
        counters = row_counters(pd.DataFrame({name: table.feature(name) for name in named}))
        X = _features(table, [name for name in named if name not in counters], file)
        unmet = unmet_markers(column for _, column in X.items())
        notes += spelling_notes(X)
        if file is not None:
            notes.append(f"The column {file!r} is no feature. To learn from images, give --images.")
        notes += column_notes(table, taken, counters)
    groups = None if group is None else table.groups(group).tolist()
    lines = [f"line {line}" for line in table.cells.index]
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


def remarks_on_tags(summary: dict[str, Any]) -> list[str]:
    if not (rare := listed([repr(tag) for tag in summary["rare"]])):
        return []
    return [f"Seen only once, so hardly learned: {rare}. Check the spelling, or add examples."]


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
