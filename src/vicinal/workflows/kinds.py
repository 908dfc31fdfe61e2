"""The table of the kinds of model. A kind is a package of this one, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vicinal import late
from vicinal.labeling.opening import open_labeler
from vicinal.labeling.summary import summarize
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import Batch

if TYPE_CHECKING:
    from vicinal.workflows.training_sets import TrainingSet


@dataclass(frozen=True)
class Kind:
    """All that the workflows ask about the class ``model``. Its code is imported when it is used.

    Attributes
    ----------
    open : (model, format version) -> model
        Checks a model from a file.
    summarize : (model) -> dict
        Describes it for ``info``. Its ``"kind"``, like the scores', is the key in `KINDS`.
    read : (**options) -> TrainingSet
        Reads labeled files for ``fit`` and ``compare``.
    prepare : (model, job)
        Refuses the options that don't suit the model, and applies those of this kind alone.
    predict : (model, job, outputs) -> Batch
        Lists the inputs, and writes their labels to the first output and probabilities to a second.
    score : (model, job, report) -> dict
    remarks : (summary) -> list of str
        What to tell the user after a fit.
    could_be_deeper : (summary) -> bool
        Whether ``--deep`` would likely help.
    """

    model: str
    open: Callable[[Any, int], Any]
    summarize: Callable[[Any], dict[str, Any]]
    read: Callable[..., "TrainingSet"]
    prepare: Callable[[Any, Job], None]
    predict: Callable[[Any, Job, list[Path]], Batch]
    score: Callable[[Any, Job, Path | None], dict[str, Any]]
    remarks: Callable[[dict[str, Any]], list[str]] = lambda _: []
    could_be_deeper: Callable[[dict[str, Any]], bool] = lambda _: False


_GOOD = 0.93


def _of_pixels(summary: dict[str, Any]) -> bool:
    is_plain = not summary["deep"] and set(summary["classifiers"]) == {"boosted trees"}
    return is_plain and summary["dimensions"] == 2 and max(summary["stage_scores"]) < _GOOD


def _of_tags(summary: dict[str, Any]) -> bool:
    return summary["features"] is not None and summary["cv_score"] < _GOOD


KINDS = {
    "pixels": Kind(
        "vicinal.labeling.pixels.model:PixelModel",
        open_labeler,
        summarize,
        late.function("workflows.pixels.training:read_pixels"),
        late.function("workflows.pixels.jobs:prepare_pixels"),
        late.function("workflows.pixels.jobs:predict_images"),
        late.function("workflows.pixels.scoring:score_pixels"),
        could_be_deeper=_of_pixels,
    ),
    "objects": Kind(
        "vicinal.labeling.objects.model:ObjectModel",
        open_labeler,
        summarize,
        late.function("workflows.objects.training:read_objects"),
        late.function("workflows.objects.jobs:prepare_objects"),
        late.function("workflows.pixels.jobs:predict_images"),
        late.function("workflows.objects.scoring:score_objects"),
    ),
    "sequences": Kind(
        "vicinal.labeling.sequences.labeler:SequenceLabeler",
        open_labeler,
        summarize,
        late.function("workflows.sequences.training:read_sequences"),
        late.function("workflows.sequences.jobs:prepare_sequences"),
        late.function("workflows.sequences.jobs:predict_sequences"),
        late.function("workflows.sequences.scoring:score_sequences"),
    ),
    "tags": Kind(
        "vicinal.tagging.tagger:Tagger",
        late.function("tagging.opening:open_tagger"),
        late.function("tagging.summary:summarize"),
        late.function("workflows.tags.training:read_tagged"),
        late.function("workflows.tags.jobs:prepare_tags"),
        late.function("workflows.tags.jobs:predict_tags"),
        late.function("workflows.tags.jobs:score_tags"),
        late.function("workflows.tags.training:remarks_on_tags"),
        _of_tags,
    ),
}


def kind_of(model: object) -> Kind:
    """Go by the nearest class, since one kind's estimator may extend another's."""
    for ancestor in type(model).__mro__:
        for kind in KINDS.values():
            if kind.model == f"{ancestor.__module__}:{ancestor.__name__}":
                return kind
    raise ValueError(f"a {type(model).__name__} is no model")
