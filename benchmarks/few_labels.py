"""Accuracy against the number of labeled images."""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure

from benchmarks.datasets.pixels import DenseSet
from benchmarks.datasets.protocol import Trial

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


def with_count(dataset: DenseSet, count: int) -> DenseSet:
    return _Few(dataset.name, dataset.folder, dataset.facts, count)


def draw(scores: dict[str, dict[int, float]], name: str) -> Figure:
    """Draw each method's scores, by the number of images."""
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, by_count in scores.items():
        style = "o-" if method.startswith("vicinal") else ".--"
        axes.plot(list(by_count), list(by_count.values()), style, label=NAMES[method])
        axes.set(xscale="log", xlabel=f"Labeled images of {name}", ylabel="Test mean IoU")
        axes.set_xticks(list(by_count), list(map(str, by_count)))
    axes.minorticks_off()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
