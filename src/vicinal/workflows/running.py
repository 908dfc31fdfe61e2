"""Runs a saved model of any kind on files: to label them, or to score it."""

from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of, set_conventions
from vicinal.workflows.job import Job
from vicinal.workflows.kinds import kind_of
from vicinal.workflows.models import load, load_plain
from vicinal.workflows.outputs import Batch, check_outputs


def predict_files(job: Job, output: Path | None, probabilities: Path | None = None) -> Batch:
    model = _prepared(load_plain(job.model_file, job.trust), job)
    outputs = [path for path in (output, probabilities) if path is not None]
    if job.measure is None:
        return kind_of(model).predict(model, job, outputs)
    from vicinal.workflows.measuring.job import check_table, measure_pairs

    check_table(job.measure)
    check_outputs([job.measure], filter(Path.exists, [job.model_file, job.source]))
    batch = kind_of(model).predict(model, job, outputs)
    request: dict[str, Any] = {"n_jobs": job.n_jobs, "axes": job.axes, "spacing": job.spacing}
    _, failures = measure_pairs(outputs[0], dict(batch.delivered), job.measure, **request)
    return batch._replace(failures=batch.failures + failures)


def evaluate_files(job: Job, report: Path | None = None) -> dict[str, Any]:
    """Return JSON-ready scores, pooled over all labeled samples."""
    from vicinal.evaluation.json import without_nan

    model = _prepared(load(job.model_file, trust=job.trust), job)
    return without_nan(kind_of(model).score(model, job, report))


def _prepared(model: Any, job: Job) -> Any:
    """Set the model to run on this machine's cores, with the job's options."""
    kind_of(model).prepare(model, job)
    set_conventions(model, missing=(*conventions_of(model).missing, *job.missing))
    model.set_params(n_jobs=job.n_jobs)
    if job.shifts:
        model.set_params(shifts=list(job.shifts))
    if job.graph_cut is not None:
        model.set_params(graph_cut=job.graph_cut)
    if job.settings:
        from vicinal.workflows.settings import apply_prediction_settings

        apply_prediction_settings(model, job.settings)
    return model
