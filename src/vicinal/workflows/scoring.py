"""Scores every stage of a labeler on labeled files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from vicinal.evaluation.kinds import assess
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import check_report
from vicinal.workflows.reports import report_assessment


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
