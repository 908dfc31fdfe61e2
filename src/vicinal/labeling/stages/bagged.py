"""A stage of bagged trees, which bear noisy labels better than boosted ones."""

from dataclasses import replace

from vicinal.labeling.stages.taps import TapLearner, TapTable
from vicinal.labeling.training.lesson import Lesson
from vicinal.labeling.training.trials import Choices
from vicinal.learners.bagging import Bagging
from vicinal.learners.learner import Examples


class BaggedLearner(TapLearner):
    """Of the planes on trial, it takes those that the lesson has chosen."""

    favors_mistakes = True

    def __init__(self, seed: int) -> None:
        super().__init__(Bagging(seed))

    def _examples(self, table: TapTable, lesson: Lesson) -> tuple[Examples, Choices]:
        rows = lesson.choices.training_columns(table.varied, table.layout)
        return super()._examples(replace(table, varied=rows), lesson)
