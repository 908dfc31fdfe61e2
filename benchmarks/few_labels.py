"""Accuracy against the number of labeled images."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.accuracy import best_outcome
from benchmarks.datasets.pixels import DenseSet
from benchmarks.datasets.protocol import Trial
from benchmarks.methods.registry import Method
from benchmarks.thesis.findings import Findings

COUNTS = (1, 2, 5, 10)
NAMES = {
    "vicinal-deep": "Vicinal, deep",
    "vicinal": "Vicinal",
    "probe": "Probe",
    "unet": "U-Net",
    "forest": "Forest",
}


@dataclass(frozen=True)
class _Few(DenseSet):
    """The set with ``count`` of its training images, of which more always hold the fewer."""

    count: int = 1

    def read(self, *, for_peer: bool) -> list[Trial]:
        (trial,) = super().read(for_peer=for_peer)
        own = trial.training
        kept = np.random.default_rng(0).permutation(len(own.images))[: self.count]
        images, masks = ([each[index] for index in kept] for each in (own.images, own.masks))
        return [replace(trial, training=replace(own, images=images, masks=masks, groups=None))]


def run(dataset: DenseSet, methods: Sequence[Method], jobs: int, picture: Path) -> Findings:
    total = len(dataset.read(for_peer=True)[0].training.images)
    counts = [*(count for count in COUNTS if count < total), total]
    scores: dict[str, dict[str, Any]] = {NAMES[method.name]: {} for method in methods}
    for count in counts:
        few = _Few(dataset.name, dataset.folder, dataset.facts, count) if count < total else dataset
        for method in methods:
            score = best_outcome(few, replace(method, compiles=False), jobs).score
            scores[NAMES[method.name]][str(count)] = score
            print(f"{method.name} on {count} of {dataset.name}: {score:.4f}", file=sys.stderr)
    _draw(scores, counts, dataset.name).savefig(picture, dpi=130)
    return Findings(dataset.name, scores, [], [])


def _draw(scores: dict[str, dict[str, Any]], counts: list[int], name: str) -> Figure:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for label in filter(scores.__contains__, NAMES.values()):
        axes.plot(
            counts, list(scores[label].values()), "o-" if "Vicinal" in label else ".--", label=label
        )
    axes.set(xscale="log", xlabel=f"Labeled images of {name}", ylabel="Test mean IoU")
    axes.set_xticks(counts, list(map(str, counts)))
    axes.minorticks_off()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
