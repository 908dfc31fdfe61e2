"""The default stage: boosted trees, on rows that are altered to cover what the training lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.stack.stack import Stack
from vicinal.labeling.stages.framed import FramedMapper, learn_framing
from vicinal.labeling.stages.taps import TapLearner, TapMapper, TapTable, held_out_rows
from vicinal.labeling.training.crowding import crowded, crowding_weights
from vicinal.labeling.training.jitter import jittered
from vicinal.labeling.training.lesson import Learned, Lesson
from vicinal.labeling.training.trials import Choices, choose
from vicinal.labeling.training.turning import symmetries
from vicinal.lattice.planes import Planes
from vicinal.learners.boosting import Boosting
from vicinal.learners.fitted import Fitted
from vicinal.learners.head_start import HeadStart
from vicinal.learners.learner import Examples
from vicinal.learners.shortcuts import with_shortcut

_TRIAL_ROWS = 25_000
_SHORTCUT_ROWS = 20_000


class BoostedLearner(TapLearner):
    """``trials`` holds the margins for the planes on trial, or is None to keep them all.

    If ``crowded``, some rows get even surroundings. With ``shortcuts``, sure samples stop early.
    """

    favors_mistakes = True

    def __init__(
        self,
        trees: Boosting,
        trials: Mapping[str, float] | None = None,
        crowded: bool = False,
        shortcuts: bool = False,
    ) -> None:
        super().__init__(trees)
        self.trees, self.trials, self.crowded = trees, trials, crowded
        self.corrects, self.shortcuts = trees.corrects, shortcuts

    def _examples(self, table: TapTable, lesson: Lesson) -> tuple[Examples, Choices]:
        layout, rows, choices = table.layout, table.varied, lesson.choices
        codes, weights, is_first = lesson.sample.codes, lesson.weights, not lesson.stack.stages
        if self.trials is not None and not choices.were_tried:
            choices = self._choose(table, lesson, self.trials)
        if self.crowded:
            rows = crowded(rows, codes, layout)
            factors = crowding_weights(codes, lesson.taught.totals, choices.score)
            weights = factors if weights is None else weights * factors
        if self.trials is not None:
            rows = choices.training_columns(rows, layout)
        head_start = None
        if not is_first:
            rows = jittered(rows, layout, lesson.recipe.seed)
            head_start = _head_start(lesson.stack, layout)
        classes, decisive = lesson.taught.classes, choices.decisive_taps(layout)
        return Examples(rows, codes, weights, classes, None, head_start, decisive), choices

    def _fitted(
        self, examples: Examples, subsets: list[NDArray], lesson: Lesson, task: str
    ) -> list[Fitted]:
        fitted = super()._fitted(examples, subsets, lesson, task)
        if not self.shortcuts:
            return fitted
        rows = slice(None, None, -(-len(examples.codes) // _SHORTCUT_ROWS))
        columns, weights = examples.columns[:, rows].copy(), 1 / lesson.sample.chance[rows]
        decision = lesson.decision if lesson.wholes is None else lesson.wholes.sum(axis=0)
        return lesson.work.map(lambda each: with_shortcut(each, columns, weights, decision), fitted)

    def _completed(
        self, learned: Learned, examples: Examples, layout: list[Planes], lesson: Lesson
    ) -> Learned:
        """If position won its trial, also learn from the same rows without it.

        One set of trees could be taught to bear a wrong position, but would then do worse both
        on whole images and on crops.
        """
        final = learned.final
        if "position" not in learned.choices.kept or not isinstance(final, TapMapper):
            return learned
        is_kept = np.repeat([p.trial != "position" for p in layout], [p.n_taps for p in layout])
        decisive = [tap for tap in examples.decisive if is_kept[tap]]
        blanked = replace(examples, columns=examples.columns * is_kept[:, None], decisive=decisive)
        everything, task = np.arange(len(examples.codes)), f"{lesson.task}: for crops"
        (without,) = self._fitted(blanked, [everything], lesson, task)
        own = final.classifier, final.planes, final.quantizers
        return replace(learned, final=FramedMapper(*own, without, learn_framing(lesson, learned)))

    def _choose(self, table: TapTable, lesson: Lesson, margins: Mapping[str, float]) -> Choices:
        sample, layout, work = lesson.sample, table.layout, lesson.work
        rows = slice(None, None, -(-len(sample.codes) // _TRIAL_ROWS))
        few = np.ascontiguousarray(table.varied[:, rows])
        # Trials merge the folds into three, to save time.
        count = min(len(sample.trainable), 3)
        subsets = [
            np.flatnonzero(sample.trainable[i::count, rows].all(axis=0)) for i in range(count)
        ]
        quick = replace(self.trees, rounds=150, ample_rows=80_000, fold_effort=0.5)
        if not all(map(len, subsets)):
            return Choices(were_tried=True)

        head_start = _head_start(lesson.stack, layout) if lesson.stack.stages else None

        def score(choices: Choices) -> float:
            examples = Examples(
                choices.training_columns(few, layout),
                sample.codes[rows],
                None if lesson.weights is None else lesson.weights[rows],
                lesson.taught.classes,
                None,
                head_start,
                decisive=choices.decisive_taps(layout),
            )
            by_fold = quick.fit(examples, subsets, work, "Trying features")
            return lesson.judge(held_out_rows(by_fold, table.found, sample.owner % count, work))[0]

        geometries = [given.scene.geometry for given in lesson.inputs]
        turns = symmetries(geometries) if geometries[0].ndim > 1 else {}
        return choose(layout, turns, score, margins)


def _head_start(stack: Stack, layout: Sequence[Planes]) -> HeadStart | None:
    """Find the taps with the last stage's probabilities of the classes at a row itself."""
    if stack.hard_labels or stack.shared.compression or stack.stages[-1].wholes is not None:
        return None
    start = 0
    for planes in layout:
        center = np.flatnonzero(~planes.offsets.any(axis=1))
        if planes.kind == "probability" and planes.quantizer is not None and len(center):
            taps = start + center[0] + len(planes.offsets) * np.arange(planes.field.count)
            return HeadStart(taps, planes.quantizer.levels(0))
        start += planes.n_taps
    return None
