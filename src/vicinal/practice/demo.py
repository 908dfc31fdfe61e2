"""Shows what each stage adds, on texture mosaics that need no download."""

from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from vicinal.context import MultiScale
from vicinal.features import FilterBank
from vicinal.io.outputs import check_outputs, drafting
from vicinal.labeling import PixelLabeler
from vicinal.metrics import Confusion
from vicinal.practice.images import TEXTURES, make_mosaics

_TRAINING_MOSAICS = 36
_HELD_OUT_MOSAICS = 12
_SHOWN_MOSAICS = 2
_COLORS = ("#d55e00", "#009e73", "#56b4e9")


def run_demo(picture: Path, model_file: Path, n_jobs: int | None, seed: int) -> list[float]:
    """Write both files, and return each stage's mean IoU on the held-out mosaics."""
    check_outputs([picture, model_file], [])
    random = np.random.default_rng(seed)
    # The regions are random, so far-reaching features would only memorize their layout.
    model = PixelLabeler(
        features=FilterBank(sigmas=(0.5, 1, 2), texture=False, oriented=False, displaced=False),
        context=MultiScale(scales=4),
        stages=3,
        folds=3,
        max_samples=10_000,
        n_jobs=n_jobs,
        random_state=seed,
    )
    model.fit(*make_mosaics(_TRAINING_MOSAICS, random, held_out=False))

    images, masks = make_mosaics(_HELD_OUT_MOSAICS, random, held_out=True)
    stages = np.stack([list(model.staged_predict(image)) for image in images], axis=1)
    truth = np.ravel(masks)
    scores = [Confusion().add(truth, predicted.ravel()).mean_iou() for predicted in stages]
    with drafting([picture, model_file]) as (picture_draft, model_draft):
        _draw(images, masks, stages, scores).savefig(picture_draft)
        model.save(model_draft)
    return scores


def _draw(
    images: list[np.ndarray], masks: list[np.ndarray], stages: np.ndarray, scores: list[float]
) -> Figure:
    titles = ["Held-out input", "Truth"]
    titles += [f"Stage {stage}: IoU {score:.3f}" for stage, score in enumerate(scores, 1)]
    figure = Figure(figsize=(2.2 * len(titles), 2.2 * _SHOWN_MOSAICS + 0.7), layout="constrained")
    panels = figure.subplots(_SHOWN_MOSAICS, len(titles), subplot_kw={"xticks": [], "yticks": []})
    colors = ListedColormap(_COLORS)
    for index, row in enumerate(panels):
        row[0].imshow(images[index], cmap="gray")
        for panel, labels in zip(row[1:], [masks[index], *stages[:, index]], strict=True):
            panel.imshow(labels, cmap=colors, vmin=0, vmax=colors.N - 1, interpolation="nearest")
    for panel, title in zip(panels[0], titles, strict=True):
        panel.set_title(title)
    keys = [Patch(color=color, label=name) for color, name in zip(_COLORS, TEXTURES, strict=True)]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure
