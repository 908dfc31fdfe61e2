"""Fitting to strokes with any masks among them, and to the kinds of the marked objects."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vicinal.errors import InputError
from vicinal.labeling.objects import cutting, labels
from vicinal.labeling.objects.candidates import BACKGROUND, CORE
from vicinal.labeling.objects.kinds import KindClassifier, ShellSums, learn_kinds
from vicinal.labeling.objects.labels import MarkedImage
from vicinal.labeling.objects.predictor import ObjectCutter
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice.fields import ArrayField
from vicinal.lattice.workspace import Workspace
from vicinal.metrics import ObjectScores
from vicinal.stack.fit import StackFit
from vicinal.stack.scene import UNLABELED, Targets, each_scene

# Masks take over from strokes that score less on them, if they have enough objects and clearly win.
_GOOD_ENOUGH, _FEWEST, _CLEAR_WIN = 0.6, 50, 0.15
_SAYS_OF_MASKS = (0.25, 4)  # their samples against those of the strokes, in two attempts
_MOST_KINDS = 64
Learned = tuple[StackFit, Targets, ObjectCutter]


class _Attempt(NamedTuple):
    """What was ``learned`` under a ``schema``, the ``objects`` it leads to, and its ``score``."""

    learned: Learned
    schema: ImageSchema
    objects: list[MarkedImage]
    score: float


def from_strokes(
    learn: Callable[[str, Sequence[MarkedImage], float], Learned],
    scenes: list[ImageScene],
    marked: list[MarkedImage],
    radius: float,
    work: Workspace,
) -> tuple[Learned, list[MarkedImage]]:
    """Learn from strokes. Return the marks too, as whole objects if those are needed for kinds.

    A mask would drown the strokes, so it adds only what they get wrong. If they still part its
    objects badly, the masks take over, since only they show the stages where objects meet.
    """
    masks = [index for index, each in enumerate(marked) if each.are_outlined]
    taught = [labels.without_zones(each) if each.are_outlined else each for each in marked]
    if not masks and not has_kinds(marked):
        return learn("strokes", marked, radius), marked

    def attempt() -> _Attempt:
        fit, _, cutter = learned = learn("strokes", taught, radius)
        cuts, scores = (
            cutting.touched_objects(cutter, fit.stack, scenes, marked, work),
            ObjectScores(),
        )
        for i in masks:
            scores.add(marked[i].numbers, cuts[i].numbers, marked[i].zones != UNLABELED)
        return _Attempt(learned, scenes[0].schema, cuts, scores.score())

    def adopted(chosen: _Attempt) -> tuple[Learned, list[MarkedImage]]:
        scenes[:] = [scene.with_schema(chosen.schema) for scene in scenes]
        return chosen.learned, chosen.objects

    best = None
    if not masks or {BACKGROUND, CORE} <= {z for each in taught for z in np.unique(each.zones)}:
        best = attempt()
        if not masks:
            return best.learned, best.objects
        found, n_painted = best.objects, best.learned[1].totals.min()
        for say in _SAYS_OF_MASKS:
            most = 1 + int(say * n_painted / len(masks))
            for i in masks:
                taught[i] = labels.corrections(
                    marked[i], found[i].numbers, scenes[i].geometry, most
                )
            best = max(attempt(), best, key=lambda each: each.score)
        if best.score >= _GOOD_ENOUGH or sum(len(marked[i].kinds) for i in masks) < _FEWEST:
            return adopted(best)
    for i, objects in enumerate(best.objects if best else marked):
        taught[i] = marked[i] if i in masks else labels.without_zones(objects)
    of_masks = learn("masks", taught, radius)
    if best and (of_masks[2].score or 0) < best.score + _CLEAR_WIN:
        return adopted(best)
    warnings.warn(
        "The strokes aren't enough to part these objects, so their outlines are learned only from "
        "the images in which all are numbered.",
        stacklevel=3,
    )
    return of_masks, taught


def has_kinds(marked: Sequence[MarkedImage]) -> bool:
    return len({kind for each in marked for kind in each.kinds if kind}) > 1


def fit_kinds(
    scenes: Sequence[ImageScene],
    marked: Sequence[MarkedImage],
    radius: float,
    balanced: bool,
    seed: int,
    work: Workspace,
) -> KindClassifier | None:
    """Learn the kinds from whole objects. A lone kind is kept only if it has a name."""
    counts = Counter(kind for each in marked for kind in each.kinds if kind)
    if len(counts) > _MOST_KINDS:
        raise InputError(
            f"The labels name {len(counts)} kinds of object, but {_MOST_KINDS} is the limit. "
            "If those are the objects' own names, leave them out."
        )
    if len(counts) < 2:
        is_named = counts and not next(iter(counts)).isdigit()
        return KindClassifier(tuple(counts), tuple(counts.values())) if is_named else None

    def of_scene(index: int) -> tuple[ShellSums, Sequence[str]] | None:
        marks = marked[index]
        if not any(marks.kinds):
            return None
        sums = ShellSums.of(ArrayField(marks.numbers[None]), scenes[index], radius, work)
        return sums, [kind or "" for kind in marks.kinds[: sums.sums.shape[1]]]

    by_image = [each for each in each_scene(of_scene, scenes, work, "Learning kinds") if each]
    return learn_kinds(by_image, scenes[0].schema, radius, balanced, seed)
