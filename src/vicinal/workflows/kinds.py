"""The table of the kinds of model. A kind is a package of this one, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler, summarize
from vicinal.labeling.opening import open_labeler
from vicinal.tagging import Tagger
from vicinal.tagging.opening import open_tagger
from vicinal.tagging.summary import summarize as summarize_tagger
from vicinal.workflows.job import Job
from vicinal.workflows.objects.jobs import prepare_objects, score_objects
from vicinal.workflows.objects.training import read_objects
from vicinal.workflows.outputs import Batch
from vicinal.workflows.pixels.jobs import predict_images, prepare_pixels, score_pixels
from vicinal.workflows.pixels.training import read_pixels, remarks_on_classes
from vicinal.workflows.sequences.jobs import predict_sequences, prepare_sequences
from vicinal.workflows.sequences.scoring import score_sequences
from vicinal.workflows.sequences.training import read_sequences
from vicinal.workflows.tags.jobs import predict_tags, prepare_tags, score_tags
from vicinal.workflows.tags.training import read_tagged, remarks_on_tags
from vicinal.workflows.training_sets import TrainingSet


@dataclass(frozen=True)
class Kind:
    """All that the workflows ask about one ``estimator``.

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

    estimator: type
    open: Callable[[Any, int], Any]
    summarize: Callable[[Any], dict[str, Any]]
    read: Callable[..., TrainingSet]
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
        PixelLabeler,
        open_labeler,
        summarize,
        read_pixels,
        prepare_pixels,
        predict_images,
        score_pixels,
        remarks_on_classes,
        _of_pixels,
    ),
    "objects": Kind(
        ObjectLabeler,
        open_labeler,
        summarize,
        read_objects,
        prepare_objects,
        predict_images,
        score_objects,
    ),
    "sequences": Kind(
        SequenceLabeler,
        open_labeler,
        summarize,
        read_sequences,
        prepare_sequences,
        predict_sequences,
        score_sequences,
    ),
    "tags": Kind(
        Tagger,
        lambda model, _: open_tagger(model),
        summarize_tagger,
        read_tagged,
        prepare_tags,
        predict_tags,
        score_tags,
        remarks_on_tags,
        _of_tags,
    ),
}


def kind_of(model: object) -> Kind:
    """Go by the nearest class, since one kind's estimator may extend another's."""
    for ancestor in type(model).__mro__:
        for kind in KINDS.values():
            if kind.estimator is ancestor:
                return kind
    raise ValueError(f"a {type(model).__name__} is no model")
