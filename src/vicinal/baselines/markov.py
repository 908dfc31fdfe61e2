"""What the models share in which a label depends on the one before it."""

from numpy.typing import NDArray

from vicinal.baselines.base import SequenceBaseline
from vicinal.baselines.chains import Chains
from vicinal.kernels.chains import forward_backward, viterbi


class MarkovBaseline(SequenceBaseline):
    """A labeling's log-probability is its rows' `_scores` plus `_transitions` (previous, next)."""

    _transitions: NDArray

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        raise NotImplementedError

    def _codes(self, values: NDArray, chains: Chains) -> NDArray:
        return viterbi(self._scores(values, chains), self._transitions, chains.bounds)

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        return forward_backward(self._scores(values, chains), self._transitions, chains.bounds)
