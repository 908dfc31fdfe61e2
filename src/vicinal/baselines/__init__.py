"""The classic ways to label with context, for comparison with the labelers.

They take the labelers' data, but can't be saved to a model file. Context stops where ``order``
jumps by more than ten median steps. Unlabeled rows lend their columns to windows, and transitions
are learned across them. The windows pass missing values on as NaN, the HMM skips them, and the
MEMM and the CRF use the mean and a flag. For those last three, ``predict`` is the Viterbi path and
``predict_proba`` the marginals, so the two can disagree on a row.
"""

from vicinal.baselines.images import GraphCut
from vicinal.baselines.markov import HMM, MEMM, LinearChainCRF
from vicinal.baselines.windows import RecurrentSlidingWindow, SlidingWindow

__all__ = [
    "HMM",
    "MEMM",
    "GraphCut",
    "LinearChainCRF",
    "RecurrentSlidingWindow",
    "SlidingWindow",
]
