"""Runs a fitted `PixelLabeler` on files: to write their labels, or to score them."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler, summarize
from vicinal.labeling.labeler import predictor_of
from vicinal.labeling.pixels.image_labeler import ImageLabeler
from vicinal.labeling.predictor import BOTH, LABELS
from vicinal.lattice.cluster import connected
from vicinal.workflows.inputs import list_images, pair_files
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import Batch
from vicinal.workflows.pixels.ahead import Ahead
from vicinal.workflows.pixels.annotated_files import is_project, sources_of
from vicinal.workflows.pixels.image_files import open_image
from vicinal.workflows.pixels.labeled_images import open_labeled
from vicinal.workflows.pixels.mask_classes import hex_code
from vicinal.workflows.pixels.prediction import label_image
from vicinal.workflows.prediction import label_files
from vicinal.workflows.scoring import score_stages

_FLAGS = "--maps --axes --spacing --shift --graph-cut --set --memory --scheduler --unannotated"


def prepare_pixels(model: PixelLabeler, job: Job) -> None:
    job.allow_only(_FLAGS + " --images" * is_project(job.source), "labels pixels")
    model.set_params(memory=job.memory)
    predictor_of(model)  # a bad value is refused once, not for each file
    takes_maps = summarize(model)["maps"]
    if takes_maps and job.maps is None:
        raise InputError(
            f"{job.model_file} was fitted with a detector's maps. "
            f"Give that detector's maps of {job.source} with --maps."
        )
    if not takes_maps and job.maps is not None:
        raise InputError(f"{job.model_file} was fitted without maps. Leave out --maps.")


def predict_images(model: ImageLabeler[Any], job: Job, outputs: list[Path]) -> Batch:
    files = list_images(job.source, [*outputs, job.model_file, job.maps or job.source])
    map_files = _map_files(job, files)
    predictor, wanted = predictor_of(model), BOTH if len(outputs) > 1 else LABELS
    open_file = partial(open_image, predictor, conventions_of(model).as_stored, job, map_files)
    with connected(job.scheduler) as cluster, ExitStack() as cleanup:
        ahead = Ahead(predictor, wanted, open_file, cluster, cleanup)
        label_file = partial(label_image, model, job, map_files, cluster, take=ahead.take)
        return label_files(job, files, outputs, label_file, map_files, ahead.expect)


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
    map_files = _map_files(job, [frame.path for frame in labeled.frames])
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


def _map_files(job: Job, images: list[Path]) -> dict[Path, Path]:
    return {} if job.maps is None else pair_files(job.source, job.maps, "map", among=images)
