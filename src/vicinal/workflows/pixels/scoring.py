"""Scores a fitted `PixelLabeler` on labeled files."""

from pathlib import Path
from typing import Any

import numpy as np

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler
from vicinal.workflows.job import Job
from vicinal.workflows.messages import listed
from vicinal.workflows.pixels.annotated_files import is_project, sources_of
from vicinal.workflows.pixels.class_names import check_codes
from vicinal.workflows.pixels.jobs import map_files_of
from vicinal.workflows.pixels.labeled_images import open_labeled
from vicinal.workflows.pixels.mask_classes import hex_code
from vicinal.workflows.scoring import score_stages


def score_pixels(model: PixelLabeler, job: Job, report: Path | None) -> dict[str, Any]:
    if job.labels is None and not is_project(job.source):
        raise InputError(f"{job.model_file} labels pixels. Give the masks after {job.source}.")
    source, labels = sources_of(job.source, job.labels, job.images)
    classes, learned = [int(each) for each in model.classes_], conventions_of(model).legend
    labeled = open_labeled(
        source,
        labels,
        job.axes,
        job.spacing,
        field=job.label,
        unannotated=job.unannotated,
        legend=learned,
        classes=classes,
        as_stored=conventions_of(model).as_stored,
    )
    map_files = map_files_of(job, [frame.path for frame in labeled.frames])
    legend = labeled.labels.legend  # the model's, with the colors and names that are new to it

    def check(assessment: Any) -> None:
        final = assessment.stages[-1]
        if labeled.labels.are_codes:
            check_codes(labels, final, classes, learned.get("names", {}))
        elif not final.counts[np.isin(final.classes, classes)].any():
            theirs = [_title(each, legend) for each in final.classes if each not in classes]
            raise InputError(
                f"{labels} has only classes that the model never saw: {listed(theirs)}. Give them "
                f"the model's names or colors: {listed([_title(c, legend) for c in classes])}."
            )

    scores = score_stages(
        model,
        job,
        report,
        [*labeled.files, *map_files.values()],
        legend=legend,
        check=check,
        X=labeled.images,
        y=labeled.labels.masks,
        names=labeled.names,
        maps=labeled.maps(map_files) if map_files else None,
    )
    names = {str(value): name for value, name in legend.get("names", {}).items()}
    meanings = {str(value): hex_code(c) for value, c in legend.get("colors", {}).items()} | names
    unknown = [f"{c} ({meanings[c]})" if c in meanings else c for c in scores["unknown_classes"]]
    iou = {each: row["IoU"] for each, row in scores["by_class"].items()}
    return {**scores, "unknown_classes": unknown, "iou": iou, "names": names}


def _title(value: int, legend: dict[str, Any]) -> str:
    color = legend.get("colors", {}).get(value)
    return legend.get("names", {}).get(value) or (hex_code(color) if color else str(value))
