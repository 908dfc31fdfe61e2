"""What learns a stage: the default trees, the thesis's classifiers, or any of scikit-learn's."""

from vicinal.learners._classifiers import AdaBoost, OutputCodes

__all__ = ["AdaBoost", "OutputCodes"]
