"""The classic ways to label with context, for comparison with the labelers."""

from vicinal.baselines._crf import LinearChainCRF
from vicinal.baselines._graph_cut import GraphCut
from vicinal.baselines._hmm import HMM
from vicinal.baselines._memm import MEMM
from vicinal.baselines._recurrent import RecurrentSlidingWindow
from vicinal.baselines._sliding import SlidingWindow

__all__ = [
    "HMM",
    "MEMM",
    "GraphCut",
    "LinearChainCRF",
    "RecurrentSlidingWindow",
    "SlidingWindow",
]
