"""Scores a fitted `ObjectLabeler` on labeled files."""

from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.labeling import ObjectLabeler
from vicinal.workflows.job import Job
from vicinal.workflows.pixels.labeled_images import open_labeled
from vicinal.workflows.scoring import assess_files


def score_objects(model: ObjectLabeler, job: Job, report: Path | None) -> dict[str, Any]:
    if job.labels is None:
        raise InputError(f"{job.model_file} finds objects. Give the masks after {job.source}.")
    legend = conventions_of(model).legend
    labeled = open_labeled(
        job.source,
        job.labels,
        job.axes,
        job.spacing,
        field=job.label,
        legend=legend,
        numbered=True,
        unannotated=job.unannotated,
    )
    data: dict[str, Any] = {"X": labeled.images, "y": labeled.labels.masks, "names": labeled.names}
    assessment = assess_files(model, job, report, labeled.files, **data)
    return {
        "kind": assessment.kind,
        "metric": assessment.metric,
        "score": assessment.stage_scores[-1],
        "files": len(labeled.names),
        "true_objects": int(assessment.by_image["true"].sum()),
        "predicted_objects": int(assessment.by_image["predicted"].sum()),
        "scores": assessment.scores,
        "by_iou": assessment.by_class.to_dict("index"),
        "by_image": assessment.by_image.rename_axis("name").reset_index().to_dict("records"),
        "training_share": model._training_share(data["X"], data["y"]),
    }
