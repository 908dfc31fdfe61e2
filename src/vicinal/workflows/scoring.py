"""Scores every stage of a model on labeled files."""

from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.evaluation.assessment import Assessment, assess
from vicinal.evaluation.json import without_nan
from vicinal.formats.tables.table import Table
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.tagging import Tagger
from vicinal.workflows.inputs import pair_files
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import check_report
from vicinal.workflows.pixels.labeled_images import open_labeled
from vicinal.workflows.pixels.mask_classes import hex_code
from vicinal.workflows.reports import report_assessment
from vicinal.workflows.sequences.columns import list_tables, read_for_model
from vicinal.workflows.tags.jobs import evaluate_tags

# The arguments of `assess` by name, and the files that they come from.
TestSet = tuple[dict[str, Any], list[Path]]


def evaluate_files(
    job: Job, labels: Path | None = None, report: Path | None = None, label: str | None = None
) -> dict[str, Any]:
    """Return JSON-ready scores, pooled over all labeled samples.

    ``label`` is the field of polygons that holds their classes, if not the one of the fit.
    """
    model = job.open_model()
    legend: dict[str, Any] = {}
    if isinstance(model, Tagger):
        return evaluate_tags(model, job, labels, report)
    if isinstance(model, PixelLabeler):
        (arguments, files), legend = _images(job, labels, model, label)
    else:
        arguments, files = _tables(job, labels, model)
    if report is not None:
        check_report(report, [job.model_file, *files])
    assessment = assess(model, **arguments, with_influences=report is not None)
    if report is not None:
        report_assessment(report, assessment, model, job, labels)
    scores = _as_json(assessment, model.classes_.tolist(), len(arguments["names"]))
    meanings = {str(value): hex_code(color) for value, color in legend.get("colors", {}).items()}
    if isinstance(model, PixelLabeler):
        scores["names"] = {str(value): name for value, name in legend.get("names", {}).items()}
        meanings |= scores["names"]
    scores["unknown_classes"] = [
        f"{each} ({meanings[each]})" if each in meanings else each
        for each in scores["unknown_classes"]
    ]
    return scores


def _images(
    job: Job, labels: Path | None, model: PixelLabeler, field: str | None
) -> tuple[TestSet, dict[str, Any]]:
    """Also return the model's legend, with the colors and names that are new to it."""
    if labels is None:
        raise InputError(f"{job.model_file} labels pixels. Give the masks after {job.source}.")
    classes = [int(each) for each in model.classes_]
    labeled = open_labeled(
        job.source,
        labels,
        job.axes,
        job.spacing,
        field=field,
        legend=conventions_of(model).legend,
        classes=classes,
        as_stored=conventions_of(model).as_stored,
    )
    paths = [frame.path for frame in labeled.frames]
    map_files = {} if job.maps is None else pair_files(job.source, job.maps, "map", among=paths)
    arguments = {
        "X": labeled.images,
        "y": labeled.labels.masks,
        "names": labeled.names,
        "maps": labeled.maps(map_files) if map_files else None,
    }
    return (arguments, [*labeled.files, *map_files.values()]), labeled.labels.legend


def _tables(job: Job, labels: Path | None, model: SequenceLabeler) -> TestSet:
    if labels is not None:
        raise InputError(
            f"{job.model_file} labels tables, which hold their own labels. Leave out {labels}."
        )
    files = list_tables(job.source, model)
    read = (read_for_model(path, model) for path in files)
    X, y = zip(*((columns, _truth(table, model)) for table, columns in read), strict=True)
    return {"X": X, "y": y, "names": [path.name for path in files]}, files


def _truth(table: Table, model: SequenceLabeler) -> pd.Series:
    """Read the labels as the model's own values, which needn't be text if Python fitted it."""
    label = summarize(model)["label"] or "label"
    if model.classes_.dtype.kind in "iuf":
        return table.numbers(label)  # So that 1 and 1.0 are one class.
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    labels = table.text(label, [*model.classes_.tolist(), *ignored])
    return labels.where(~labels.isin(ignored), None)


def _as_json(assessment: Assessment, classes: list[Any], n_files: int) -> dict[str, Any]:
    final, by_class = assessment.stages[-1], assessment.by_class.rename(index=str)
    result = {
        "kind": assessment.kind,
        "metric": assessment.metric,
        "score": assessment.stage_scores[-1],
        "stage_scores": assessment.stage_scores,
        "accuracy": final.accuracy(),
        "files": n_files,
        "samples": int(final.counts.sum()),
        "unknown_classes": [str(each) for each in final.classes if each not in classes],
        "scores": assessment.scores,
        "by_class": by_class.to_dict("index"),
        "confusion": {"classes": by_class.index.tolist(), "counts": final.counts.tolist()},
    }
    if assessment.kind == "pixels":
        result["iou"] = by_class["IoU"].to_dict()
    else:
        result["error_percent"] = 100 * (1 - final.accuracy())
    return without_nan(result)
