"""Runs a fitted model of images on files, and writes their labels."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.labeling.model import predictor_of
from vicinal.labeling.pixels.model import ImageModel, PixelModel
from vicinal.labeling.predictor import BOTH, LABELS
from vicinal.lattice.cluster import connected
from vicinal.workflows.inputs import list_images, pair_files
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import Batch
from vicinal.workflows.pixels.ahead import Ahead
from vicinal.workflows.pixels.annotated_files import is_project
from vicinal.workflows.pixels.image_files import open_image
from vicinal.workflows.pixels.prediction import label_image
from vicinal.workflows.prediction import label_files

_FLAGS = (
    "--maps --axes --spacing --shift --graph-cut --set --memory --scheduler --unannotated "
    "--measure --class --split"
)


def prepare_pixels(model: PixelModel, job: Job) -> None:
    job.allow_only(_FLAGS + " --images" * is_project(job.source), "labels pixels")
    model.set_params(memory=job.memory)
    takes_maps = predictor_of(model).stack.given_maps  # also refuses a bad value, before any file
    if takes_maps and job.maps is None:
        raise InputError(
            f"{job.model_file} was fitted with a detector's maps. "
            f"Give that detector's maps of {job.source} with --maps."
        )
    if not takes_maps and job.maps is not None:
        raise InputError(f"{job.model_file} was fitted without maps. Leave out --maps.")


def predict_images(model: ImageModel[Any], job: Job, outputs: list[Path]) -> Batch:
    files = list_images(job.source, [*outputs, job.model_file, job.maps or job.source])
    map_files = map_files_of(job, files)
    predictor, wanted = predictor_of(model), BOTH if len(outputs) > 1 else LABELS
    open_file = partial(open_image, predictor, conventions_of(model).as_stored, job, map_files)
    with connected(job.scheduler) as cluster, ExitStack() as cleanup:
        ahead = Ahead(predictor, wanted, open_file, cluster, cleanup)
        label_file = partial(label_image, model, job, map_files, cluster, take=ahead.take)
        return label_files(job, files, outputs, label_file, map_files, ahead.expect)


def map_files_of(job: Job, images: list[Path]) -> dict[Path, Path]:
    return {} if job.maps is None else pair_files(job.source, job.maps, "map", among=images)
