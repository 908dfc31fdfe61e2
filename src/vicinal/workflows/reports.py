"""Writes the pages of ``--report``, headed by what was run on which files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from vicinal.evaluation import Comparison
from vicinal.evaluation.assessment import Scores
from vicinal.evaluation.report import write_assessment, write_comparison
from vicinal.formats.images.legend import distinct_colors
from vicinal.settings import spelled
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import drafting
from vicinal.workflows.training_sets import TrainingSet


def report_assessment(
    path: Path, assessment: Scores, model: Any, job: Job, legend: Mapping[str, Any] | None = None
) -> None:
    legend = legend or {}
    facts = _facts(
        model,
        legend,
        Model=job.model_file,
        Data=job.source,
        Images=job.images,
        Labels=job.labels,
        Maps=job.maps,
    )
    shown = _in_color(legend, model.classes_) if "field" in legend else legend
    with drafting([path]) as (draft,):
        write_assessment(draft, assessment, f"Results of {job.model_file.stem}", facts, shown)


def report_comparison(path: Path, comparison: Comparison, training: TrainingSet) -> None:
    labels = None if training.labels == training.source else training.labels
    legend = training.conventions.legend
    facts = _facts(training.model, legend, Data=training.source, Labels=labels)
    if "field" in legend:
        legend = _in_color(legend, comparison.assessments[comparison.ours].by_class.index)
    with drafting([path]) as (draft,):
        write_comparison(draft, comparison, "Methods compared", facts, legend)


def _in_color(legend: Mapping[str, Any], classes: Any) -> dict[str, Any]:
    """Polygons have no colors, so show those of the map that ``predict`` writes."""
    return {**legend, "colors": distinct_colors(map(int, classes)) | legend.get("colors", {})}


def _facts(model: BaseEstimator, legend: Mapping[str, Any], **files: Path | None) -> dict[str, str]:
    facts = {name: str(path) for name, path in files.items() if path is not None}
    facts["Settings"] = spelled(model)
    if names := legend.get("names"):
        facts["Classes"] = ", ".join(f"{value} {name}" for value, name in names.items())
    return facts
