"""Runs a saved model of any kind on files: to label them, or to score it."""

from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of, set_conventions
from vicinal.evaluation.json import without_nan
from vicinal.workflows.job import Job
from vicinal.workflows.kinds import kind_of
from vicinal.workflows.models import load
from vicinal.workflows.outputs import Batch
from vicinal.workflows.settings import apply_prediction_settings


def predict_files(job: Job, output: Path | None, probabilities: Path | None = None) -> Batch:
    model = _open_model(job)
    outputs = [path for path in (output, probabilities) if path is not None]
    return kind_of(model).predict(model, job, outputs)


def evaluate_files(job: Job, report: Path | None = None) -> dict[str, Any]:
    """Return JSON-ready scores, pooled over all labeled samples."""
    model = _open_model(job)
    return without_nan(kind_of(model).score(model, job, report))


def _open_model(job: Job) -> Any:
    """Load the model to run on this machine's cores, with the job's options."""
    model = load(job.model_file, trust=job.trust)
    kind_of(model).prepare(model, job)
    set_conventions(model, missing=(*conventions_of(model).missing, *job.missing))
    model.set_params(n_jobs=job.n_jobs)
    if job.shifts:
        model.set_params(shifts=list(job.shifts))
    if job.graph_cut is not None:
        model.set_params(graph_cut=job.graph_cut)
    apply_prediction_settings(model, job.settings)
    return model
