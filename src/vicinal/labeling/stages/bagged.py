"""A stage of bagged trees, on the planes that need no trial."""

from dataclasses import replace

from vicinal.labeling.stages.taps import TapLearner, TapTable
from vicinal.labeling.training.lesson import Lesson
from vicinal.labeling.training.trials import Choices
from vicinal.learners.bagging import Bagging
from vicinal.learners.learner import Examples


class BaggedLearner(TapLearner):
    """It is there to differ from the boosted trees, so it leaves out what they tried."""

    favors_mistakes = True

    def __init__(self, seed: int) -> None:
        super().__init__(Bagging(seed))

    def _examples(self, table: TapTable, lesson: Lesson) -> tuple[Examples, Choices]:
        rows = Choices().training_columns(table.varied, table.layout)
        return super()._examples(replace(table, varied=rows), lesson)
