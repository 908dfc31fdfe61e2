"""Cross-validation that keeps sequences whole."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, GroupKFold

from vicinal.labeling.sequences.rows import Rows, is_collection


class SequenceKFold(BaseCrossValidator):
    """K folds of about equal size, in which no sequence or group is on both sides.

    Parameters
    ----------
    n_splits : int, default=5
    sequence : column name, optional
        The column that says which sequence a row belongs to. Not needed for a list of sequences,
        or if `split` gets ``groups``.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"well": list("aaabb"), "density": range(5)})
    >>> [test.tolist() for _, test in SequenceKFold(2, sequence="well").split(table)]
    [[0, 1, 2], [3, 4]]
    """

    def __init__(self, n_splits: int = 5, *, sequence: Hashable | None = None) -> None:
        self.n_splits = n_splits
        self.sequence = sequence

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield training and test indices: of a table's rows, or of a list's sequences."""
        if groups is None and is_collection(X):
            groups = np.arange(len(X))
        elif groups is None:
            groups = Rows.of(X).sequence_numbers(self.sequence)
        yield from GroupKFold(self.n_splits).split(np.empty(len(X)), groups=groups)
