"""The names by which the commands score."""

from vicinal.evaluation.scorer import Scores, without_nan
from vicinal.tagging.scoring import _scores as assess_tags

__all__ = ["Scores", "assess_tags", "without_nan"]
