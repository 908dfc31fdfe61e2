"""The table of the kinds of model. A kind is a package of this one, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vicinal import late, loading
from vicinal.archive.container import read_header
from vicinal.commands.job import Job
from vicinal.io.outputs import Batch
from vicinal.labeling.fitted import summarize

if TYPE_CHECKING:
    from vicinal.commands.training_sets import TrainingSet


@dataclass(frozen=True)
class Kind:
    """All that the workflows ask about a kind of model. Its code is imported when it is used.

    Attributes
    ----------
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
        late.function("labeling.pixels.training_files:read_pixels"),
        late.function("labeling.pixels.predict_files:prepare_pixels"),
        late.function("labeling.pixels.predict_files:predict_images"),
        late.function("labeling.pixels.training_files:score_pixels"),
        could_be_deeper=_of_pixels,
    ),
    "objects": Kind(
        late.function("labeling.objects.files:read_objects"),
        late.function("labeling.objects.files:prepare_objects"),
        late.function("labeling.pixels.predict_files:predict_images"),
        late.function("labeling.objects.files:score_objects"),
    ),
    "sequences": Kind(
        late.function("labeling.sequences.training_files:read_sequences"),
        late.function("labeling.sequences.predict_files:prepare_sequences"),
        late.function("labeling.sequences.predict_files:predict_sequences"),
        late.function("labeling.sequences.training_files:score_sequences"),
    ),
    "tags": Kind(
        late.function("tagging.training_files:read_tagged"),
        late.function("tagging.predict_files:prepare_tags"),
        late.function("tagging.predict_files:predict_tags"),
        late.function("tagging.predict_files:score_tags"),
        late.function("tagging.training_files:remarks_on_tags"),
        _of_tags,
    ),
}


def kind_of(model: object) -> Kind:
    if type(model).__name__ == "Tagger":
        return KINDS["tags"]
    if not hasattr(model, "_kind"):
        raise ValueError(f"a {type(model).__name__} is no model")
    return KINDS[model._kind]


load = loading.load


def load_plain(path: Path, trust: bool) -> Any:
    with late.importing():  # The first kernel that checks it brings most of Numba.
        return loading.load_plain(path, trust)


def describe_model(path: Path, *, trust: bool = False) -> dict[str, Any]:
    return {**summarize(load_plain(path, trust)), **read_header(path)}
