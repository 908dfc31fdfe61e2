"""Choosing and learning the smoothing of a stack that was fitted to strokes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.smoothing import Smoothing
from vicinal.labeling.stack.stack import Stack
from vicinal.labeling.stack.targets import UNLABELED
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box
from vicinal.lattice.workspace import Workspace

_OF_EACH_CLASS = 0.95
_OF_ALL = 0.975


def with_smoothing(
    stack: Stack,
    candidates: Sequence[Smoothing],
    strokes: Mapping[Scene, Field],
    totals: NDArray,
    work: Workspace,
) -> Stack:
    """End a stack of one stage with the first candidate that leaves its strokes nearly intact.

    A stronger one may erase a thin class.
    """
    scenes, (stage,) = list(strokes), stack.stages
    maps: dict[Scene, Cached] = {}
    answers: dict[Scene, Field] = {}

    def evidence(index: int) -> NDArray:
        scene = scenes[index]
        maps[scene] = next(stack.steps(scene, work)).maps
        maps[scene].prepare(work)
        return Smoothing.evidence(maps[scene], stack.shared.inputs(scene, work), work)

    def kept_strokes(smoothed: Stack, index: int) -> NDArray:
        scene = scenes[index]
        answer = stage.decided(smoothed.smoothed(scene, maps[scene], work))
        if scene.lasting:
            answer = answers[scene] = Cached(answer)
        answer.prepare(work)
        return _agreeing(answer, strokes[scene], work)

    found = np.sum(each_scene(evidence, scenes, work, "Labeling the painted images"), axis=0)
    for candidate in candidates:
        smoothed = replace(stack, smoothing=candidate.learned(found))
        check = partial(kept_strokes, smoothed)
        kept = np.sum(each_scene(check, scenes, work, "Checking the strokes"), axis=0)
        if (kept >= _OF_EACH_CLASS * totals).all() and kept.sum() >= _OF_ALL * totals.sum():
            for scene, answer in answers.items():
                scene.answers = {smoothed: answer}
            return smoothed
    return stack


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
