"""Reads images and their numbered objects, to fit an `ObjectLabeler` or to score one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vicinal.commands.job import Job
from vicinal.commands.score_files import assess_files
from vicinal.commands.training_sets import TrainingSet
from vicinal.conventions import Conventions, conventions_of
from vicinal.errors import InputError
from vicinal.io.annotations.labeled_images import open_labeled
from vicinal.io.inputs import read_groups
from vicinal.labeling import ObjectLabeler
from vicinal.labeling.model import predictor_of
from vicinal.labeling.pixels.training_files import set_up


def prepare_objects(model: Any, job: Job) -> None:
    job.allow_only(
        "--axes --spacing --set --memory --scheduler --unannotated --measure", "finds objects"
    )
    model.set_params(memory=job.memory)
    predictor_of(model)  # a bad value is refused once, not for each file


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


def read_objects(
    images: Path,
    labels: Path,
    *,
    unannotated: str | None = None,
    ignore_label: int | tuple[int, ...] | None = None,
    group_file: Path | None = None,
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Pair files or folders for an `ObjectLabeler`, as `read_pixels` does."""
    model = ObjectLabeler(**parameters)
    axes, legend = set_up(model, ignore_label, settings)
    labeled = open_labeled(
        images, labels, axes, legend=legend, numbered=True, unannotated=unannotated
    )
    paths = [frame.path for frame in labeled.frames]
    given = read_groups(group_file, paths) if group_file else None
    return TrainingSet(
        model,
        {"X": labeled.images, "y": labeled.labels.masks, "groups": labeled.groups(given)},
        images,
        labels,
        [*labeled.files, *filter(None, [group_file])],
        labeled.names,
        labeled.labels.notes,
        conventions=Conventions(legend=labeled.labels.legend),
    )
