"""Scores every stage of a model on labeled files, one file in memory at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vicinal._errors import InputError
from vicinal._progress import report
from vicinal.formats.csv import read_table
from vicinal.formats.images import open_image, open_mask
from vicinal.formats.names import TABLE_SUFFIXES
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.metrics import Confusion
from vicinal.workflows.columns import columns_for_model, naming
from vicinal.workflows.inputs import list_files, pair_files
from vicinal.workflows.opening import open_model

# For one file, each stage's true and predicted labels of the samples that count.
Outcomes = Iterator[tuple[np.ndarray, np.ndarray]]


def evaluate_files(
    model_file: Path,
    source: Path,
    labels: Path | None = None,
    *,
    axes: str | None = None,
    spacing: tuple[float, ...] | None = None,
    n_jobs: int | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """Return JSON-ready scores, pooled over all labeled samples."""
    model = open_model(model_file, n_jobs=n_jobs, trust=trust, axes=axes, spacing=spacing)
    if isinstance(model, PixelLabeler):
        if labels is None:
            raise InputError(f"{model_file} labels pixels. Give the masks after {source}.")
        files = [
            _image_outcomes(model, image, mask, axes, spacing)
            for image, mask in pair_files(source, labels)
        ]
    else:
        if labels is not None:
            raise InputError(
                f"{model_file} labels tables, which hold their own labels. Leave out {labels}."
            )
        files = [_table_outcomes(model, path) for path in list_files(source, TABLE_SUFFIXES)]

    stages = _pool(files, model.n_stages_)
    final = stages[-1]
    samples = int(np.sum(final.counts))
    if samples == 0:
        raise InputError(f"{labels or source} has no labeled samples to score. Add labels.")
    summary = summarize(model)
    is_pixels = summary["kind"] == "pixels"
    scores = [float(stage.mean_iou() if is_pixels else stage.accuracy()) for stage in stages]
    result = {
        "kind": summary["kind"],
        "metric": summary["metric"],
        "score": scores[-1],
        "stage_scores": scores,
        "accuracy": float(final.accuracy()),
        "files": len(files),
        "samples": samples,
        "unknown_classes": _unknown(final.classes, summary["classes"]),
    }
    if is_pixels:
        return {**result, "iou": {str(label): float(iou) for label, iou in final.iou().items()}}
    return {**result, "error_percent": 100 * (1 - scores[-1])}


def _pool(files: list[Outcomes], n_stages: int) -> list[Confusion]:
    stages = [Confusion() for _ in range(n_stages)]
    for done, outcomes in enumerate(files):
        report("Scoring files", done, len(files))
        for confusion, (truth, predicted) in zip(stages, outcomes, strict=True):
            if truth.size:
                confusion.add(truth, predicted)
    report("Scoring files", len(files), len(files))
    return stages


def _unknown(found: Iterable[Any], classes: list[Any]) -> list[str]:
    return [str(each) for each in found if each not in classes and each not in map(str, classes)]


def _image_outcomes(
    model: PixelLabeler,
    image_file: Path,
    mask_file: Path,
    axes: str | None,
    spacing: tuple[float, ...] | None,
) -> Outcomes:
    mask = open_mask(mask_file, axes).read()
    labeled = ~np.isnan(mask)
    if model.ignore_label is not None:
        labeled &= mask != model.ignore_label
    if mask.dtype.kind == "f" and (mask[labeled] != np.round(mask[labeled])).any():
        raise InputError(f"{mask_file} has fractional values. Give each class a whole number.")
    for predicted in model.staged_predict(open_image(image_file, axes, spacing)):
        if predicted.shape != mask.shape:
            raise InputError(
                f"{mask_file} has the size {mask.shape}, but {image_file} has {predicted.shape}. "
                "Give each image a mask of its own size."
            )
        scored = labeled & np.isin(predicted, model.classes_)  # The rest is no data.
        yield mask[scored].astype(np.int64), predicted[scored].astype(np.int64)


def _table_outcomes(model: SequenceLabeler, path: Path) -> Outcomes:
    table = read_table(path)
    label = summarize(model)["label"] or "label"
    # A model that was fitted in Python may have numbers for classes, which 1 and 1.0 both match.
    is_numeric = model.classes_.dtype.kind in "iuf"
    truth = table.numbers(label) if is_numeric else table.text(label)
    ignored = model.ignore_label
    labeled = (
        truth.notna() & ~truth.isin([] if ignored is None else [ignored, str(ignored)])
    ).to_numpy()
    dtype = float if is_numeric else str
    columns = columns_for_model(table, model)
    with naming(table):
        for predicted in model.staged_predict(columns):
            yield truth.to_numpy()[labeled].astype(dtype), predicted[labeled].astype(dtype)
