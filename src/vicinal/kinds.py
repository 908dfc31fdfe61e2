"""The table of the kinds of model. A kind is a package of this one, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from vicinal import late
from vicinal.archive import codec
from vicinal.archive.container import NoModelError, read_header, reporting_damage
from vicinal.archive.names import NAMES, Finder, SavedName
from vicinal.commands.job import Job
from vicinal.io.catalog import Format, format_of
from vicinal.io.decoding import content_of
from vicinal.io.outputs import Batch
from vicinal.labeling.objects.model import ObjectModel
from vicinal.labeling.opening import open_labeler
from vicinal.labeling.pixels.model import PixelModel
from vicinal.labeling.summary import summarize
from vicinal.stack import stages

if TYPE_CHECKING:
    from vicinal.commands.training_sets import TrainingSet

_PLAIN: dict[str, type] = {"PixelLabeler": PixelModel, "ObjectLabeler": ObjectModel}
# A class declares its name when its module is imported. These bring all that the above don't.
_OTHERS = (
    *(f"labeling.{kind}.labeler" for kind in ("pixels", "objects", "sequences")),
    *(f"stack.stages.{each.name}" for each in iter_modules(stages.__path__)),
    "tagging",
)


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
        late.function("labeling.pixels.training_files:read_pixels"),
        late.function("labeling.pixels.predict_files:prepare_pixels"),
        late.function("labeling.pixels.predict_files:predict_images"),
        late.function("labeling.pixels.training_files:score_pixels"),
        could_be_deeper=_of_pixels,
    ),
    "objects": Kind(
        "vicinal.labeling.objects.model:ObjectModel",
        open_labeler,
        summarize,
        late.function("labeling.objects.files:read_objects"),
        late.function("labeling.objects.files:prepare_objects"),
        late.function("labeling.pixels.predict_files:predict_images"),
        late.function("labeling.objects.files:score_objects"),
    ),
    "sequences": Kind(
        "vicinal.labeling.sequences.labeler:SequenceLabeler",
        open_labeler,
        summarize,
        late.function("labeling.sequences.training_files:read_sequences"),
        late.function("labeling.sequences.predict_files:prepare_sequences"),
        late.function("labeling.sequences.predict_files:predict_sequences"),
        late.function("labeling.sequences.training_files:score_sequences"),
    ),
    "tags": Kind(
        "vicinal.tagging.tagger:Tagger",
        late.function("tagging.tagger:open_tagger"),
        late.function("tagging.tagger:summarize"),
        late.function("tagging.training_files:read_tagged"),
        late.function("tagging.predict_files:prepare_tags"),
        late.function("tagging.predict_files:predict_tags"),
        late.function("tagging.predict_files:score_tags"),
        late.function("tagging.training_files:remarks_on_tags"),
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


def find(name: str) -> SavedName:
    for module in () if name in NAMES else _OTHERS:
        import_module(f"vicinal.{module}")
    return NAMES[name]


def find_plain(name: str) -> SavedName:
    """Like `find`, but an estimator of images becomes a model that can only be run."""
    return SavedName(name, name, lambda: _PLAIN[name]) if name in _PLAIN else find(name)


def load(path: str | PathLike[str], *, trust: bool = False) -> Any:
    """Open a model that ``save`` wrote, with this or any earlier version of Vicinal.

    Parameters
    ----------
    path : path-like
    trust : bool, default=False
        Also open a file that holds other libraries' estimators or your own classes. That can run
        code, so do it only for files whose source you trust.

    Returns
    -------
    PixelLabeler, ObjectLabeler, SequenceLabeler or Tagger

    Raises
    ------
    ValueError
        If the file is damaged, too large, from a newer version, or needs ``trust``.
    """
    return _opened(Path(path), trust, find)


def load_plain(path: Path, trust: bool) -> Any:
    """Open a model to run or describe. One of images then starts without scikit-learn."""
    with late.importing():  # The first kernel that checks it brings most of Numba.
        return _opened(path, trust, find_plain)


def _opened(path: Path, trust: bool, finder: Finder) -> Any:
    try:
        model, version = codec.read(path, trust, finder)
    except (NoModelError, IsADirectoryError) as error:
        raise NoModelError(
            f"{path} is {_what(path)}, and no Vicinal model. Give the file that `vicinal fit` or "
            "`save` wrote. In a command, the model comes before the data."
        ) from error
    with reporting_damage(path):
        return kind_of(model).open(model, version)


def _what(path: Path) -> str:
    if content := content_of(path):
        return content[0]
    if row := format_of(path, Format):
        return f"a data file ({row.name})"
    return "a folder" if path.is_dir() else "a file of another program"


def summary_of(model: object) -> dict[str, Any]:
    return kind_of(model).summarize(model)


def describe_model(path: Path, *, trust: bool = False) -> dict[str, Any]:
    return {**summary_of(load_plain(path, trust)), **read_header(path)}
