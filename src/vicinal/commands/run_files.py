"""Runs a saved model of any kind on files: to label them, or to score it."""

import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from vicinal.commands.job import PIPE, Job
from vicinal.conventions import conventions_of, set_conventions
from vicinal.errors import InputError
from vicinal.familiarity import one_warning
from vicinal.io.outputs import Batch, check_outputs
from vicinal.kinds import kind_of, load_plain
from vicinal.loading import load

_NEARLY_ALL = 0.99


def predict_files(job: Job, output: Path | None, probabilities: Path | None = None) -> Batch:
    model = _prepared(load_plain(job.model_file, job.trust), job)
    outputs = [path for path in (output, probabilities) if path is not None]
    # A pipe may run for days, so its warning can't wait for the end.
    with nullcontext() if job.source == PIPE else one_warning():
        if job.measure is None and job.summary is None:
            if job.classes or job.split or job.min_size != 1:
                raise InputError("--class, --split and --min-size need --measure or --summary.")
            return kind_of(model).predict(model, job, outputs)
        return _predict_and_measure(model, job, outputs)


def _predict_and_measure(model: Any, job: Job, outputs: list[Path]) -> Batch:
    from vicinal.io.images.results import Key
    from vicinal.measuring.files import check_table, measure_pairs
    from vicinal.measuring.label_files import class_value

    # What can be wrong with the request is found before hours of labeling.
    tables = [*filter(None, [job.measure, job.summary])]
    for each in tables:
        check_table(each)
    check_outputs(tables, filter(Path.exists, [job.model_file, job.source]))
    for name in job.classes:
        key = Key(False, model.classes_.tolist(), conventions_of(model).legend.get("names", {}))
        class_value(job.model_file, name, key)
    batch = kind_of(model).predict(model, job, outputs)
    options = "summary", "classes", "split", "min_size", "n_jobs", "axes", "spacing"
    request = {name: getattr(job, name) for name in options}
    counts, failures = measure_pairs(
        outputs[0], dict(batch.delivered), job.measure, unfamiliar=batch.unfamiliar, **request
    )
    return batch._replace(failures=batch.failures + failures, counts=counts)


def evaluate_files(job: Job, report: Path | None = None) -> dict[str, Any]:
    """Return JSON-ready scores, pooled over all labeled samples."""
    from vicinal.evaluation.assessment import without_nan

    with one_warning(scoring=True):
        model = _prepared(load(job.model_file, trust=job.trust), job)
        scores = kind_of(model).score(model, job, report)
    if share := scores["training_share"]:
        part = "" if share > _NEARLY_ALL else f"about {max(share, 0.01):.0%} of "
        warnings.warn(
            f"The model was trained on {part}the labeled data of {job.source}, so this score is "
            "too high. Evaluate on data that was set aside before the fit.",
            stacklevel=2,
        )
    return without_nan(scores)


def _prepared(model: Any, job: Job) -> Any:
    """Set the model to run on this machine's cores, with the job's options."""
    kind_of(model).prepare(model, job)
    set_conventions(model, missing=(*conventions_of(model).missing, *job.missing))
    model.set_params(n_jobs=job.n_jobs)
    if job.allow_unfamiliar:
        model.set_params(allow_unfamiliar=True)
    if job.shifts:
        model.set_params(shifts=list(job.shifts))
    if job.graph_cut is not None:
        model.set_params(graph_cut=job.graph_cut)
    if job.settings:
        from vicinal.commands.settings import apply_prediction_settings

        apply_prediction_settings(model, job.settings)
    return model
