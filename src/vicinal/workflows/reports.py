"""Writes the pages of ``--report``, headed by what was run on which files."""

from pathlib import Path

from sklearn.base import BaseEstimator

from vicinal.conventions import conventions_of
from vicinal.evaluation import Comparison
from vicinal.evaluation.assessment import Scores
from vicinal.evaluation.report import write_assessment, write_comparison
from vicinal.settings import spelled
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import drafting
from vicinal.workflows.training_sets import TrainingSet


def report_assessment(path: Path, assessment: Scores, model: BaseEstimator, job: Job) -> None:
    facts = _facts(
        model,
        Model=job.model_file,
        Data=job.source,
        Images=job.images,
        Labels=job.labels,
        Maps=job.maps,
    )
    if names := conventions_of(model).legend.get("names"):
        facts["Classes"] = ", ".join(f"{value} {name}" for value, name in names.items())
    with drafting([path]) as (draft,):
        write_assessment(draft, assessment, f"Results of {job.model_file.stem}", facts)


def report_comparison(path: Path, comparison: Comparison, training: TrainingSet) -> None:
    labels = None if training.labels == training.source else training.labels
    facts = _facts(training.model, Data=training.source, Labels=labels)
    with drafting([path]) as (draft,):
        write_comparison(draft, comparison, "Methods compared", facts)


def _facts(model: BaseEstimator, **files: Path | None) -> dict[str, str]:
    facts = {name: str(path) for name, path in files.items() if path is not None}
    return {**facts, "Settings": spelled(model)}
