"""What learns a stage: the default trees, the thesis's classifiers, or any of scikit-learn's."""

from vicinal.learners.classifiers import AdaBoost, OutputCodes

__all__ = ["AdaBoost", "OutputCodes"]
