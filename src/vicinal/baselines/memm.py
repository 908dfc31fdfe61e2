"""The maximum-entropy Markov model."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from vicinal.baselines.chains import Chains, indicators
from vicinal.baselines.log_linear import LogLinearBaseline, Weights


class MEMM(LogLinearBaseline):
    """A logistic regression of each label on the one before it and the columns around it.

    `predict` is the likeliest path, and `predict_proba` each row's marginal.

    Parameters
    ----------
    radius : int, default=3
        How many rows each way also lend a row their columns.
    sequence, order, text, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    """

    def _learn_weights(self, attributes: NDArray, codes: NDArray, chains: Chains) -> Weights:
        n_classes = len(self.classes_)
        inputs = np.hstack([attributes, indicators(chains.history(codes, 1), n_classes)])
        regression = LogisticRegression(fit_intercept=False, max_iter=1000).fit(inputs, codes)
        # With two classes, there are only the second one's weights.
        weights = np.pad(regression.coef_.T, [(0, 0), (n_classes - len(regression.coef_), 0)])
        return weights[:-n_classes], weights[-n_classes:].copy()

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        scores = super()._scores(values, chains)
        # A row's normalizer depends only on the label before it, so it counts against that label.
        normalizers = np.column_stack([logsumexp(scores + to, axis=1) for to in self._transitions])
        normalizers[chains.starts] = 0
        scores[:-1] -= normalizers[1:]
        return scores
