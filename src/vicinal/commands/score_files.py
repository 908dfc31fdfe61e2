"""Scores every stage of a labeler on labeled files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from vicinal.commands.job import Job
from vicinal.commands.training_sets import TrainingSet
from vicinal.evaluation import Comparison
from vicinal.evaluation.assessment import Scores
from vicinal.evaluation.comparing import assess
from vicinal.evaluation.report import write_assessment, write_comparison
from vicinal.io.images.results import distinct_colors
from vicinal.io.outputs import check_report, drafting
from vicinal.settings import spelled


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


def assess_files(
    model: Any,
    job: Job,
    report: Path | None,
    files: list[Path],
    *,
    legend: Mapping[str, Any] | None = None,
    check: Callable[[Any], None] = lambda _: None,
    **arguments: Any,
) -> Any:
    """Score the ``arguments`` of `assess`, which were read from the ``files`` with a ``legend``.

    ``check`` may refuse the assessment before a report is written.
    """
    if report is not None:
        check_report(report, [job.model_file, *files])
    assessment = assess(model, **arguments, with_influences=report is not None)
    check(assessment)
    if report is not None:
        report_assessment(report, assessment, model, job, legend)
    return assessment


def score_stages(
    model: Any, job: Job, report: Path | None, files: list[Path], **arguments: Any
) -> dict[str, Any]:
    assessment = assess_files(model, job, report, files, **arguments)
    share = model._training_share(arguments["X"], arguments["y"])
    return {**stage_scores(model, assessment, len(arguments["names"])), "training_share": share}


def stage_scores(model: Any, assessment: Any, n_files: int) -> dict[str, Any]:
    final, by_class = assessment.stages[-1], assessment.by_class.rename(index=str)
    known = model.classes_.tolist()
    return {
        "kind": assessment.kind,
        "metric": assessment.metric,
        "score": assessment.stage_scores[-1],
        "stage_scores": assessment.stage_scores,
        "accuracy": final.accuracy(),
        "files": n_files,
        "samples": int(final.counts.sum()),
        "unknown_classes": [str(each) for each in final.classes if each not in known],
        "scores": assessment.scores,
        "by_class": by_class.to_dict("index"),
        "confusion": {"classes": by_class.index.tolist(), "counts": final.counts.tolist()},
    }
