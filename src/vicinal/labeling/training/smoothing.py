"""Choosing and learning the smoothing of a stack that was fitted to strokes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stack.scene import Scene, each_scene, every_class
from vicinal.labeling.stack.smoothing import Smoothing
from vicinal.labeling.stack.stack import Stack
from vicinal.labeling.stack.targets import UNLABELED
from vicinal.labeling.training.lesson import HeldOut
from vicinal.labeling.training.sampling import read_at
from vicinal.lattice.fields import Cached, Field, Local
from vicinal.lattice.geometry import Box
from vicinal.lattice.workspace import Workspace

# The shares of the painted pixels that may lose their label.
_OF_EACH_CLASS, _OF_ALL = 0.05, 0.02


def keeps_strokes(after: NDArray, before: NDArray, totals: NDArray) -> bool:
    """Compare the counts, by class, of painted pixels that get their own label."""
    lost = before - after
    return bool((lost <= _OF_EACH_CLASS * totals).all() and lost.sum() <= _OF_ALL * totals.sum())


def with_smoothing(
    stack: Stack, score: float, held_out: HeldOut, candidates: Sequence[Smoothing]
) -> tuple[Stack, float]:
    """End a stack of one stage with the first candidate that leaves its strokes nearly intact.

    A stronger one may erase a thin class. Also return the out-of-fold ``score`` with it.
    """
    lesson, (stage,) = held_out.lesson, stack.stages
    work, totals = lesson.work, lesson.taught.totals
    pairs = zip(lesson.inputs, lesson.holdouts, strict=True)
    strokes = {given.scene: lesson.taught.codes[holdout.scene] for given, holdout in pairs}
    scenes = list(strokes)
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

    def unsmoothed(index: int) -> NDArray:
        classes = Local(every_class, [maps[scenes[index]]], len(totals))
        return _agreeing(stage.decided(classes), strokes[scenes[index]], work)

    found = np.sum(each_scene(evidence, scenes, work, "Labeling the painted images"), axis=0)
    before = np.sum(each_scene(unsmoothed, scenes, work), axis=0)
    choices = held_out.learned.choices
    for candidate in (replace(each, spared=choices.thin) for each in candidates):
        smoothed = replace(stack, smoothing=candidate.learned(found))
        check = partial(kept_strokes, smoothed)
        kept = np.sum(each_scene(check, scenes, work, "Checking the strokes"), axis=0)
        if choices.needs_smoothing or keeps_strokes(kept, before, totals):
            for scene, answer in answers.items():
                scene.answers = {smoothed: answer}
            # What it has learned comes from all strokes, so the folds use the candidate as it was.
            return smoothed, _score(replace(stack, smoothing=candidate), held_out)
    return stack, score


def _score(stack: Stack, held_out: HeldOut) -> float:
    lesson = held_out.lesson
    scenes = [given.scene for given in lesson.inputs]

    def answer(index: int) -> Field:
        maps = stack.passed_on(held_out.class_maps(index))
        return stack.smoothed(scenes[index], maps, lesson.work)

    return lesson.judge(read_at(scenes, lesson.sample, answer, lesson.work))[0]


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
