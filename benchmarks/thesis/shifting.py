"""Shifting the scales, to win back what a change of size loses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.thesis.contexts import multi_resolution
from benchmarks.thesis.findings import Claim, Findings
from benchmarks.thesis.tasks import PixelTask
from benchmarks.thesis.verdicts import held_if
from vicinal import PixelLabeler

_SIZES = {"half size": -1, "same size": 0, "double size": 1}  # and the shift that suits each
_POOLED = list(_SIZES.values())
_LEAST_SHARE = 0.5
_THINNING = 4  # Each test image is labeled about twenty times, up to four times as large.


def run(horses: PixelTask) -> Iterator[Findings]:
    thinned = replace(horses, inputs=horses.inputs[::_THINNING], truth=horses.truth[::_THINNING])
    # Starting at the second scale leaves a finer one to shift down to.
    paper = horses.fit(horses.labeler(context=multi_resolution(2, 6, first_scale=2)))
    yield _shifted("the thesis's method", paper, thinned)
    yield _shifted("the same, features too", paper.set_params(shift_features=True), thinned)
    yield _shifted("the default model", horses.fit(horses.labeler(preset="default")), thinned)


def _shifted(name: str, model: PixelLabeler, task: PixelTask) -> Findings:
    rows: dict[str, dict[str, float]] = {}
    for size, shift in _SIZES.items():
        resized = _resized(task, 2**shift)
        for way, settings in _ways(shift).items():
            overlap = resized.test(model.set_params(**settings)).headline
            rows.setdefault(way, {})[size] = overlap
    unshifted, claims = rows["No shift"], []
    for way in list(rows)[1:]:
        for size in (size for size, shift in _SIZES.items() if shift):
            lost, won = unshifted["same size"] - unshifted[size], rows[way][size] - unshifted[size]
            statement = f"{way} wins back half the loss at {size}"
            evidence = f"{won:+.2f} of {lost:.2f} points of overlap"
            if lost > 0:
                verdict = held_if(won >= _LEAST_SHARE * lost)
                claims.append(Claim(statement, verdict, f"{evidence}, {won / lost:.0%}"))
            else:
                claims.append(Claim(statement, "nothing was lost", evidence))
    note = f"Overlap on {len(task.inputs)} test images."
    return Findings(f"Shifting on {task.name}: {name}", rows, claims, [note])


def _ways(shift: int) -> dict[str, dict[str, Any]]:
    return {
        "No shift": {"shifts": None},
        **({"The right shift": {"shifts": [shift]}} if shift else {}),
        "The maximum of three": {"shifts": _POOLED, "shift_pooling": "max"},
        "The mean of three": {"shifts": _POOLED, "shift_pooling": "mean"},
    }


def _resized(task: PixelTask, factor: float) -> PixelTask:
    def each(arrays: list[np.ndarray], method: Image.Resampling) -> list[np.ndarray]:
        images = map(Image.fromarray, arrays)
        return [np.array(ImageOps.scale(image, factor, method)) for image in images]

    inputs = each(task.inputs, Image.Resampling.BICUBIC)
    return replace(task, inputs=inputs, truth=each(task.truth, Image.Resampling.NEAREST))
