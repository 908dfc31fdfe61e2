"""What learns a stage: the default trees, the thesis's classifiers, or any of scikit-learn's."""

from typing import TYPE_CHECKING

from vicinal import late

if TYPE_CHECKING:
    from vicinal.learners.classifiers import AdaBoost, OutputCodes

__all__ = ["AdaBoost", "OutputCodes"]

__getattr__ = late.exports(__name__, {"AdaBoost": "classifiers", "OutputCodes": "classifiers"})
