"""Finding people, with body parts in the first stage and a graph cut after the last."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from sklearn.base import clone

from benchmarks.thesis.findings import Findings
from benchmarks.thesis.scores import rows_of
from benchmarks.thesis.tasks import PixelTask
from benchmarks.thesis.verdicts import beats
from vicinal import PixelLabeler
from vicinal.learners import AdaBoost, OutputCodes

_CUT_WEIGHTS = (0.5, 1, 2, 4, 8, 16)
_DECODINGS = {"Parts": "loss-weighted", "Parts, Euclidean": "euclidean"}

Masks = list[np.ndarray]


def run(people: PixelTask) -> Iterator[Findings]:
    part_masks = people.dataset.read_masks("train", "parts")
    methods: dict[str, tuple[PixelLabeler, Masks | None]] = {"Stack": (people.labeler(), None)}
    for name, decoding in _DECODINGS.items():
        detectors = OutputCodes(AdaBoost(), code="tree", decoding=decoding)
        methods[name] = people.labeler(classifier=[detectors, AdaBoost()]), part_masks
    scores, notes = {}, []
    for name, (model, parts) in methods.items():
        weight = _cut_weight(people, clone(model), parts)
        scores[name] = people.test(people.fit(model, parts=parts))
        scores[f"{name} and graph cut"] = people.test(model.set_params(graph_cut=weight))
        notes.append(f"{name}: the graph cut's weight is {weight:g}.")
    for name, parts in {"Default": None, "Default with parts": part_masks}.items():
        scores[name] = people.test(people.fit(people.labeler(preset="default"), parts=parts))
    claims = [
        *(beats(scores, name, "Stack") for name in _DECODINGS),
        *(beats(scores, f"{name} and graph cut", "Stack and graph cut") for name in _DECODINGS),
        *(beats(scores, f"{name} and graph cut", name) for name in methods),
        beats(scores, "Default with parts", "Default"),
    ]
    yield Findings(f"Parts on {people.name}", rows_of(scores), claims, notes)


def _cut_weight(task: PixelTask, pilot: PixelLabeler, parts: Masks | None) -> float:
    """Choose on the first training group, with a model that learns from the other groups."""
    training = task.training
    groups = np.array(training.groups)
    held = groups == groups[0]

    def taught(values: list | None) -> list | None:
        return values and list(compress(values, ~held))

    pilot.fit(*map(taught, (training.images, training.masks, training.groups)), parts=taught(parts))
    images, masks = (list(compress(each, held)) for each in (training.images, training.masks))
    return max(_CUT_WEIGHTS, key=lambda w: pilot.set_params(graph_cut=w).score(images, masks))
