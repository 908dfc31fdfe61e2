"""Choosing and learning the smoothing of a stack that was fitted to strokes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.smoothing import Smoothing
from vicinal.labeling.stack.stages import Stack
from vicinal.labeling.stack.targets import UNLABELED, Targets
from vicinal.lattice.fields import Field, Kept
from vicinal.lattice.geometry import Box
from vicinal.lattice.workspace import Workspace

_OF_EACH_CLASS = 0.95
_OF_ALL = 0.975


def add_smoothing(
    stack: Stack,
    candidates: Sequence[Smoothing],
    strokes: Mapping[Scene, Field],
    targets: Targets,
    work: Workspace,
) -> None:
    """End a stack of one stage with the first candidate that leaves its strokes nearly intact.

    A stronger one may erase a thin class.
    """
    scenes, readers, (stage,) = list(strokes), stack.readers(), stack.stages
    maps: dict[Scene, Kept] = {}
    answers: dict[Scene, Field] = {}

    def evidence(index: int) -> NDArray:
        scene = scenes[index]
        maps[scene] = next(stack.steps(scene, readers, work)).maps
        maps[scene].prepare(work)
        return Smoothing.evidence(maps[scene], stack.inputs(scene, work), work)

    def kept_strokes(index: int) -> NDArray:
        scene = scenes[index]
        answer = stage.decided(stack.smoothed(scene, maps[scene], work))
        if scene.lasting:
            answer = answers[scene] = Kept(answer)
        answer.prepare(work)
        return _agreeing(answer, strokes[scene], work)

    found = np.sum(each_scene(evidence, scenes, work, "Labeling the painted images"), axis=0)
    totals = targets.totals
    for candidate in candidates:
        stack.smoothing = candidate.learned(found)
        kept = np.sum(each_scene(kept_strokes, scenes, work, "Checking the strokes"), axis=0)
        if (kept >= _OF_EACH_CLASS * totals).all() and kept.sum() >= _OF_ALL * totals.sum():
            for scene, answer in answers.items():
                scene.answers = {stack: answer}
            return
    stack.smoothing = None


def _agreeing(answer: Field, truth: Field, work: Workspace) -> NDArray:
    """Count, by class, the labeled pixels that get their own label."""

    def of_tile(box: Box) -> NDArray:
        codes = truth.read(box)[0]
        labeled = codes != UNLABELED
        if not labeled.any():
            return np.zeros(answer.count, int)
        right = answer.read(box)[:, labeled].argmax(axis=0) == codes[labeled]
        return np.bincount(codes[labeled][right], minlength=answer.count)

    return np.sum(work.map(of_tile, truth.tiles()), axis=0)
