"""The linear-chain conditional random field."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from vicinal.baselines.chains import Chains
from vicinal.baselines.log_linear import LogLinearBaseline, Weights
from vicinal.errors import import_extra

_TRAINER_SETTINGS = {
    "c2": 1.0,
    "max_iterations": 100,
    "feature.possible_states": True,
    "feature.possible_transitions": True,
    # The default of 0 drops every attribute whose values sum to less than zero.
    "feature.minfreq": -1e30,
}


class LinearChainCRF(LogLinearBaseline):
    """A linear-chain conditional random field, trained by CRFsuite on one thread.

    `predict` is the likeliest path, and `predict_proba` each row's marginal. Fitting needs the
    extra ``crf``.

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
        crfsuite = import_extra("pycrfsuite", "crf", "LinearChainCRF")
        trainer = crfsuite.Trainer("lbfgs", _TRAINER_SETTINGS, verbose=False)
        for start, stop in pairwise(chains.bounds):
            trainer.append(_items(attributes[start:stop]), codes[start:stop].astype(str).tolist())
        with TemporaryDirectory() as folder:
            path = str(Path(folder, "model.crfsuite"))
            trainer.train(path)
            with crfsuite.Tagger().open(path) as tagger:
                learned = tagger.info()
        # Plain arrays can be pickled, and score all rows at once.
        n_classes = len(self.classes_)
        weights = _table(learned.state_features, attributes.shape[1], n_classes)
        return weights, _table(learned.transitions, n_classes, n_classes)


def _items(attributes: NDArray) -> list[dict[str, float]]:
    names = np.arange(attributes.shape[1]).astype(str).astype(object)
    return [dict(zip(names[row != 0], row[row != 0].tolist(), strict=True)) for row in attributes]


def _table(weights: dict[tuple[str, str], float], n_rows: int, n_classes: int) -> NDArray:
    table = np.zeros((n_rows, n_classes))
    for (row, label), weight in weights.items():
        table[int(row), int(label)] = weight
    return table
