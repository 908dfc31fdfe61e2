"""Runs a fitted `Tagger` on files: to write their tags, or to score them."""

from collections.abc import Sequence
from contextlib import ExitStack
from os.path import exists
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.atomic import replacing
from vicinal.commands.job import Job
from vicinal.commands.score_files import report_assessment
from vicinal.conventions import conventions_of
from vicinal.errors import InputError, note
from vicinal.evaluation.assessment import assess_tags
from vicinal.familiarity import judge, refuses
from vicinal.io.catalog import IMAGE_SUFFIXES, TABLE_OR_TEXT_SUFFIXES, is_folder, on_disk, suffix_of
from vicinal.io.inputs import check_file, files_in, name_of
from vicinal.io.outputs import Batch, check_outputs, check_report, check_table_name, drafting
from vicinal.io.resuming import RESUMES, discard, failure_of, fingerprint, place_for, unfinished
from vicinal.io.tables.columns import PREDICTED, check_unpredicted, known_features
from vicinal.io.tables.files import check_writable, write_table
from vicinal.io.tables.table import Table
from vicinal.progress import report
from vicinal.tagging import Tagger
from vicinal.tagging.tagger import summarize, table_of
from vicinal.tagging.training_files import (
    FILE,
    TAGS,
    image_paths,
    open_picture,
    open_tagged_images,
    read_class_folders,
    read_one_table,
    read_tags,
)

_BATCH = 256
CONFIDENCE = "confidence"


def tag_folder(
    model: Tagger, model_file: Path, images: Sequence[Path], output: Path
) -> tuple[NDArray, dict[Path, str]]:
    """Return the probabilities of the good images, and what is wrong with each of the others."""
    batches = [images[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
    keys = [fingerprint([model_file, *batch], "tags") for batch in batches]
    values: list[NDArray] = []
    failures: dict[Path, str] = {}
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
    return np.array(values), failures


def _tag_batch(
    model: Tagger, batch: Sequence[Path], saved: Path, failures: dict[Path, str]
) -> list[NDArray]:
    if saved.exists():
        return list(np.load(saved))
    try:
        values = _probabilities(model, batch)
    except Exception:  # Going one by one tells whose fault it was.
        return _tag_each(model, batch, failures)
    with replacing(saved) as draft:
        np.save(draft, values)
    return list(values)


def _probabilities(model: Tagger, images: Sequence[Path]) -> NDArray:
    as_stored = conventions_of(model).as_stored
    return model.predict_proba([open_picture(path, as_stored) for path in images])


def _tag_each(model: Tagger, batch: Sequence[Path], failures: dict[Path, str]) -> list[NDArray]:
    values = []
    for image in batch:
        try:
            check_file(image)
            values += list(_probabilities(model, [image]))
        except Exception as error:
            failures[image] = failure_of(image, error)
    return values


def prepare_tags(model: Tagger, job: Job) -> None:
    if summarize(model)["input"] == "table":
        job.allow_only("--keep-untagged --missing", "tags the rows of a table")
    else:
        job.allow_only(
            "--keep-untagged --missing --images" + " --set" * model.deep, "tags whole images"
        )


def predict_tags(model: Tagger, job: Job, outputs: list[Path]) -> Batch:
    """Write a table of the input's tags. A folder's bad images are left out, and listed."""
    table, paths = _items_to_tag(model, job, outputs)
    check_unpredicted(table)
    check_outputs(outputs, filter(exists, map(on_disk, [job.model_file, job.source, *paths])))
    for each in outputs:
        check_table_name(each)
        check_writable(each, len(table.index))
    failures: dict[Path, str] = {}
    if is_folder(job.source) or (job.images is None and len(paths) > 1):
        values, failures = tag_folder(model, job.model_file, paths, outputs[0])
        paths = [path for path in paths if path not in failures]
        if not paths:
            return Batch(0, list(failures.values()))
        table = _listing(job, paths)
    else:
        X = [open_picture(path, conventions_of(model).as_stored) for path in paths]
        values = model._probabilities(_judged_rows(model, X or _features(table, model), job))
    predicted = ["|".join(sorted(tags)) for tags in model.decide(values)]
    results = [pd.DataFrame({PREDICTED: predicted})]
    if model.deep and CONFIDENCE not in table.columns:
        # The least sure of its answers, so that sorting by it finds what to tag next.
        results[0][CONFIDENCE] = np.maximum(values, 1 - values).min(axis=1).astype(float).round(4)
    if len(outputs) > 1:
        results.append(pd.DataFrame(values, columns=model.classes_))
        if paths:
            names = table.identifiers(_file_column(model, job)).tolist()
            results[-1].insert(0, FILE, names, allow_duplicates=True)
    with ExitStack() as stack:
        for path, cells in zip(outputs, results, strict=True):
            (draft,) = stack.enter_context(drafting([path]))
            write_table(draft, table, cells, alone=path is not outputs[0])
    return Batch(len(paths) or 1, list(failures.values()))


def _judged_rows(model: Tagger, X: Any, job: Job) -> NDArray:
    """Describe the items, and name the file if they are unfamiliar."""
    rows = model._rows(X)
    finding = model._finding(rows)
    judge([finding and finding.named(job.source)], refuses(model.allow_unfamiliar))
    return rows


def _features(table: Table, model: Tagger) -> pd.DataFrame:
    return known_features(
        table, table_of(model), summarize(model)["columns"], conventions_of(model)
    )


def _listing(job: Job, paths: list[Path]) -> Table:
    return Table(
        str(job.source), pd.DataFrame({FILE: [name_of(path, job.source) for path in paths]})
    )


def score_tags(model: Tagger, job: Job, report: Path | None) -> dict[str, Any]:
    summary, conventions = summarize(model), conventions_of(model)
    takes_images = summary["input"] == "images"
    if job.labels is not None or (job.source.is_dir() and (job.images or not takes_images)):
        raise InputError(
            f"{job.model_file} is scored on one table, which holds the tags. "
            "Give only that, and any folder of images with --images DIR."
            + " Or give only a folder that holds a folder for each class."
            * takes_images
        )
    keep_untagged, known = job.keep_untagged or summary["untagged"] > 0, summary["classes"]
    images = None
    if job.source.is_dir():
        images, names, tags, notes = read_class_folders(
            job.source, keep_untagged, known=known, as_stored=conventions.as_stored
        )
    else:
        label = conventions.columns.get("label", TAGS)
        table = read_one_table(job.source, [label], conventions.missing)
        table, tags, notes = read_tags(table, label, keep_untagged, known=known)
        names = [f"line {line}" for line in table.index]
        if takes_images:
            column = _file_column(model, job)
            images = open_tagged_images(
                table, column, _folder(job), as_stored=conventions.as_stored
            )
            names = table.identifiers(column).tolist()
    if report is not None:
        check_report(report, [job.model_file, job.source, *(Path(x.name) for x in images or ())])
    rows = _judged_rows(model, images or _features(table, model), job)
    values = model._probabilities(rows)
    assessment = assess_tags(
        [model.hierarchy_.resolved(each) or set() for each in tags],
        model.decide(values),
        summary["classes"],
        names,
        None if report is None else pd.DataFrame(values, columns=summary["classes"]),
        images,
    )
    if report is not None:
        report_assessment(report, assessment, model, job)
    counts = dict(zip(summary["classes"], summary["class_counts"], strict=True))
    by_class = assessment.by_class
    return {
        "kind": assessment.kind,
        "metric": assessment.metric,
        "score": assessment.scores[assessment.metric],
        "samples": len(tags),
        "unknown_classes": [t for t, n in by_class["items"].items() if n and not counts.get(t)],
        "scores": assessment.scores,
        "by_class": by_class.to_dict("index"),
        "notes": notes,
        "training_share": model._training_share(rows),
    }


def _items_to_tag(model: Tagger, job: Job, outputs: list[Path]) -> tuple[Table, list[Path]]:
    """Return the table that gets the predictions, and its images if the model takes any."""
    is_table = suffix_of(job.source) in TABLE_OR_TEXT_SUFFIXES
    summary, missing = summarize(model), conventions_of(model).missing
    if summary["input"] == "table":
        if not is_table:
            raise InputError(f"{job.model_file} tags the rows of a table. Give one table.")
        return read_one_table(job.source, summary["columns"], missing), []
    if is_table:
        table = read_one_table(job.source, [_file_column(model, job)], missing)
        return table, image_paths(table, _file_column(model, job), _folder(job)).tolist()
    if job.images is not None:
        raise InputError(f"--images goes with a table, and {job.source} is none. Leave it out.")
    paths = files_in(job.source, IMAGE_SUFFIXES, [*outputs, job.model_file])
    return _listing(job, paths), paths


def _file_column(model: Tagger, job: Job) -> str:
    return FILE if job.images is None else conventions_of(model).columns.get("file", FILE)


def _folder(job: Job) -> Path:
    if job.images is None:
        raise InputError(
            f"{job.model_file} tags images. Give the folder of those that {job.source} names "
            "with --images DIR."
        )
    return job.images
