"""Checking that a stack still agrees with the strokes that it was fitted to."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.stages import Stack
from vicinal.labeling.stack.targets import UNLABELED, Targets
from vicinal.labeling.training.folds import Holdout
from vicinal.lattice.fields import Field, Kept
from vicinal.lattice.geometry import Box
from vicinal.lattice.workspace import Workspace

_OF_EACH_CLASS = 0.95
_OF_ALL = 0.975


def keeps_strokes(
    stack: Stack,
    scenes: Sequence[Scene],
    holdouts: Sequence[Holdout],
    targets: Targets,
    work: Workspace,
) -> bool:
    """Tell whether nearly all labeled pixels get their label. Smoothing may erase a thin class."""
    numbers = {scene: holdout.scene for scene, holdout in zip(scenes, holdouts, strict=True)}
    distinct, readers, n_classes = list(numbers), stack.readers(), len(targets.classes)
    lasting: dict[Scene, Field] = {}

    def of_scene(index: int) -> NDArray:
        scene = distinct[index]
        *_, answer = stack.run(scene, readers, work)
        if scene.lasting:
            answer = lasting[scene] = Kept(answer)
        answer.prepare(work)
        truth = targets.codes[numbers[scene]]

        def of_tile(box: Box) -> NDArray:
            codes = truth.read(box)[0]
            labeled = codes != UNLABELED
            if not labeled.any():
                return np.zeros(n_classes, int)
            right = answer.read(box)[:, labeled].argmax(axis=0) == codes[labeled]
            return np.bincount(codes[labeled][right], minlength=n_classes)

        return np.sum(work.map(of_tile, truth.tiles()), axis=0)

    kept = np.sum(each_scene(of_scene, distinct, work, "Checking the strokes"), axis=0)
    if (
        kept < _OF_EACH_CLASS * targets.totals
    ).any() or kept.sum() < _OF_ALL * targets.totals.sum():
        return False
    for scene, answer in lasting.items():
        scene.answers = {stack: answer}
    return True
