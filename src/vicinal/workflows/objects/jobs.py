"""Prepares a fitted model of objects to run on files."""

from vicinal.labeling.model import predictor_of
from vicinal.labeling.objects.model import ObjectModel
from vicinal.workflows.job import Job


def prepare_objects(model: ObjectModel, job: Job) -> None:
    job.allow_only(
        "--axes --spacing --set --memory --scheduler --unannotated --measure", "finds objects"
    )
    model.set_params(memory=job.memory)
    predictor_of(model)  # a bad value is refused once, not for each file
