"""Runs a fitted `Tagger` on files: to write their tags, or to score them."""

from contextlib import ExitStack
from os.path import exists
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.atomic import replacing
from vicinal.commands.options import EvaluateOptions, PredictOptions, RunOptions
from vicinal.conventions import conventions_of
from vicinal.errors import InputError, note
from vicinal.evaluation.report import write_command_report
from vicinal.familiarity import refuse_or_warn, refuses
from vicinal.io.catalog import IMAGE_SUFFIXES, TABLE_OR_TEXT_SUFFIXES, is_folder, on_disk, suffix_of
from vicinal.io.images.format1 import reader_for
from vicinal.io.images.image_file import ImageFile
from vicinal.io.inputs import check_file, files_in, name_of
from vicinal.io.outputs import check_outputs, check_report, check_table_name, drafting
from vicinal.io.resuming import (
    RESUMES,
    Outcome,
    discard,
    failure_of,
    fingerprint,
    place_for,
    unfinished,
)
from vicinal.io.tables.columns import PREDICTED, check_unpredicted, known_features
from vicinal.io.tables.files import check_writable, write_table
from vicinal.io.tables.table import Table
from vicinal.labeling.fitted import summarize
from vicinal.progress import report
from vicinal.tagging import Tagger
from vicinal.tagging.scoring import TagScorer
from vicinal.tagging.tagger import table_of
from vicinal.tagging.training_files import (
    FILE,
    TAGS,
    distinct_images,
    image_paths,
    read_class_folders,
    read_one_table,
    read_tags,
)

_BATCH = 256
_CONFIDENCE = "confidence"


def predict_tags(model: Tagger, options: PredictOptions) -> Outcome:
    """Write a table of the input's tags. A folder's bad images are left out, and listed."""
    source, outputs = options.source, options.outputs
    table, paths = _items_to_tag(model, options)
    check_unpredicted(table)
    check_outputs(outputs, filter(exists, map(on_disk, [options.model_file, source, *paths])))
    for each in outputs:
        check_table_name(each)
        check_writable(each, len(table.index))
    failures: dict[Path, str] = {}
    if is_folder(source) or (options.images is None and len(paths) > 1):
        values = _tag_folder(model, options.model_file, paths, outputs[0], failures)
        if not (paths := [path for path in paths if path not in failures]):
            return Outcome(0, list(failures.values()))
        table = _listing(source, paths)
    else:
        images = list(map(reader_for(model).image, paths))
        values = model._probabilities(_judged_rows(model, images, table, source))

    results = [pd.DataFrame({PREDICTED: ["|".join(sorted(tags)) for tags in model.decide(values)]})]
    if model.deep and _CONFIDENCE not in table.columns:
        # The least sure of its answers, so that sorting by it finds what to tag next.
        results[0][_CONFIDENCE] = np.maximum(values, 1 - values).min(axis=1).astype(float).round(4)
    if options.probabilities:
        results.append(pd.DataFrame(values, columns=model.classes_))
        if paths:
            names = table.identifiers(_file_column(model, options)).tolist()
            results[-1].insert(0, FILE, names, allow_duplicates=True)
    with ExitStack() as stack:
        for path, cells in zip(outputs, results, strict=True):
            (draft,) = stack.enter_context(drafting([path]))
            write_table(draft, table, cells, alone=path is not outputs[0])
    return Outcome(len(paths) or 1, list(failures.values()))


def _items_to_tag(model: Tagger, options: PredictOptions) -> tuple[Table, list[Path]]:
    """Return the table that gets the predictions, and its images if the model takes any."""
    source, selection = options.source, options.selection()
    is_table = suffix_of(source) in TABLE_OR_TEXT_SUFFIXES
    summary, missing = summarize(model), conventions_of(model).missing
    if summary["input"] == "table":
        if not is_table:
            raise InputError(f"{options.model_file} tags the rows of a table. Give one table.")
        return read_one_table(source, summary["columns"], missing, selection), []
    if is_table:
        column = _file_column(model, options)
        table = read_one_table(source, [column], missing, selection)
        return table, image_paths(table, column, _image_folder(options)).tolist()
    if options.images is not None:
        raise InputError(f"--images goes with a table, and {source} is none. Leave it out.")
    paths = files_in(source, IMAGE_SUFFIXES, selection=selection)
    return _listing(source, paths), paths


def _listing(source: Path, paths: list[Path]) -> Table:
    return Table(str(source), pd.DataFrame({FILE: [name_of(path, source) for path in paths]}))


def _tag_folder(
    model: Tagger, model_file: Path, images: list[Path], output: Path, failures: dict[Path, str]
) -> NDArray:
    """Return the probabilities of the good images, and add the others to the ``failures``."""
    batches = [images[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
    keys = [fingerprint([model_file, *batch], "tags") for batch in batches]
    values: list[NDArray] = []
    with unfinished(place_for(output, False), keys) as folder:
        try:
            for done, (batch, key) in enumerate(zip(batches, keys, strict=True)):
                report("Tagging images", done, len(batches))
                values += _tag_batch(model, batch, folder / key / "probabilities.npy", failures)
        except BaseException:
            if values:
                note(f"Stopped with {len(values):,} of the {len(images):,} images done. {RESUMES}")
            raise
        report("Tagging images", len(batches), len(batches))
        discard(folder)
    return np.array(values)


def _tag_batch(
    model: Tagger, batch: list[Path], saved: Path, failures: dict[Path, str]
) -> list[NDArray]:
    """A batch without a bad image is ``saved``, and a later run takes it from there."""
    if saved.exists():
        return list(np.load(saved))
    reader, values = reader_for(model), []
    try:
        values = list(model.predict_proba([reader.image(path) for path in batch]))
    except Exception:  # Going one by one tells whose fault it was.
        for path in batch:
            try:
                check_file(path)
                values += list(model.predict_proba([reader.image(path)]))
            except Exception as error:
                failures[path] = failure_of(path, error)
    else:
        with replacing(saved) as draft:
            np.save(draft, values)
    return values


def score_tags(model: Tagger, options: EvaluateOptions) -> dict[str, Any]:
    """Return what ``evaluate --json`` prints, and write any report."""
    source, selection, reader = options.source, options.selection(), reader_for(model)
    summary, conventions = summarize(model), conventions_of(model)
    takes_images = summary["input"] == "images"
    if options.labels is not None or (source.is_dir() and (options.images or not takes_images)):
        or_folders = " Or give only a folder that holds a folder for each class."
        raise InputError(
            f"{options.model_file} is scored on one table, which holds the tags. Give only that, "
            f"and any folder of images with --images DIR.{or_folders if takes_images else ''}"
        )
    keep_untagged, known = options.keep_untagged or summary["untagged"] > 0, summary["classes"]
    images, table = None, None
    if source.is_dir():
        by_path, notes = read_class_folders(source, selection, keep_untagged, known=known)
        images, tags = list(map(reader.image, by_path)), list(by_path.values())
        names = [name_of(path, source) for path in by_path]
    else:
        label = conventions.columns.get("label", TAGS)
        table = read_one_table(source, [label], conventions.missing, selection)
        table, tags, notes = read_tags(table, label, keep_untagged, known=known)
        names = [f"line {line}" for line in table.index]
        if takes_images:
            column = _file_column(model, options)
            images = list(map(reader.image, distinct_images(table, column, _image_folder(options))))
            names = table.identifiers(column).tolist()
    if options.report:
        files = [Path(image.name) for image in images or ()]
        check_report(options.report, [options.model_file, source, *files])
    rows, explain = _judged_rows(model, images, table, source), options.report is not None
    scores, result = TagScorer.evaluate(
        model, rows, tags, names, explain=explain, images=images, notes=notes
    )
    if options.report:
        write_command_report(options.report, scores, model, options.files_by_title())
    return result


def _judged_rows(
    model: Tagger, images: list[ImageFile] | None, table: Table | None, source: Path
) -> NDArray:
    """Describe the ``images``, or else the table's rows. Name the file if they are unfamiliar."""
    X: Any = images
    if table is not None and not images:
        columns = summarize(model)["columns"]
        X = known_features(table, table_of(model), columns, conventions_of(model))
    rows = model._rows(X)
    finding = model._finding(rows)
    refuse_or_warn([finding and finding.named(source)], refuses(model.allow_unfamiliar))
    return rows


def _file_column(model: Tagger, options: RunOptions) -> str:
    return FILE if options.images is None else conventions_of(model).columns.get("file", FILE)


def _image_folder(options: RunOptions) -> Path:
    if options.images is None:
        raise InputError(
            f"{options.model_file} tags images. Give the folder of those that {options.source} "
            "names with --images DIR."
        )
    return options.images
