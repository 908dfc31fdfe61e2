"""Scores a fitted `PixelLabeler` on labeled files."""

from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler
from vicinal.workflows.job import Job
from vicinal.workflows.pixels.annotated_files import is_project, sources_of
from vicinal.workflows.pixels.jobs import map_files_of
from vicinal.workflows.pixels.labeled_images import open_labeled
from vicinal.workflows.pixels.mask_classes import hex_code
from vicinal.workflows.scoring import score_stages


def score_pixels(model: PixelLabeler, job: Job, report: Path | None) -> dict[str, Any]:
    if job.labels is None and not is_project(job.source):
        raise InputError(f"{job.model_file} labels pixels. Give the masks after {job.source}.")
    labeled = open_labeled(
        *sources_of(job.source, job.labels, job.images),
        job.axes,
        job.spacing,
        field=job.label,
        unannotated=job.unannotated,
        legend=conventions_of(model).legend,
        classes=[int(each) for each in model.classes_],
        as_stored=conventions_of(model).as_stored,
    )
    map_files = map_files_of(job, [frame.path for frame in labeled.frames])
    scores = score_stages(
        model,
        job,
        report,
        [*labeled.files, *map_files.values()],
        X=labeled.images,
        y=labeled.labels.masks,
        names=labeled.names,
        maps=labeled.maps(map_files) if map_files else None,
    )
    legend = labeled.labels.legend  # the model's, with the colors and names that are new to it
    names = {str(value): name for value, name in legend.get("names", {}).items()}
    meanings = {str(value): hex_code(c) for value, c in legend.get("colors", {}).items()} | names
    unknown = [f"{c} ({meanings[c]})" if c in meanings else c for c in scores["unknown_classes"]]
    iou = {each: row["IoU"] for each, row in scores["by_class"].items()}
    return {**scores, "unknown_classes": unknown, "iou": iou, "names": names}
