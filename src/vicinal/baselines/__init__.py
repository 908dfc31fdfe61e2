"""The classic ways to label with context, for comparison with the labelers."""

from vicinal.baselines.crf import LinearChainCRF
from vicinal.baselines.graph_cut import GraphCut
from vicinal.baselines.hmm import HMM
from vicinal.baselines.memm import MEMM
from vicinal.baselines.recurrent import RecurrentSlidingWindow
from vicinal.baselines.sliding import SlidingWindow

__all__ = [
    "HMM",
    "MEMM",
    "GraphCut",
    "LinearChainCRF",
    "RecurrentSlidingWindow",
    "SlidingWindow",
]
