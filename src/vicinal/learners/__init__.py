"""What learns a stage: the default trees, the thesis's classifiers, or any of scikit-learn's."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from vicinal.learners.classifiers import AdaBoost, OutputCodes

__all__ = ["AdaBoost", "OutputCodes"]

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"classifiers": __all__})
