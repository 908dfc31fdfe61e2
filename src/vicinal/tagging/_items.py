"""Images or a table's rows, as rows of numbers."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from vicinal._errors import InputError
from vicinal._spelling import without_markers
from vicinal.features._tables import TableSchema, as_frame
from vicinal.tagging._image_features import KroneckerFeatures

_MOST_CATEGORIES = 200


def are_images(X: Any) -> bool:
    if isinstance(X, list | tuple):
        if not X:
            raise InputError("The list of items is empty.")
        if isinstance(X[0], str) or hasattr(X[0], "__fspath__"):
            raise InputError("The items are paths. Read the images, or use the vicinal command.")
        return len(getattr(X[0], "shape", None) or np.shape(X[0])) > 1
    return getattr(X, "ndim", 2) > 2


@dataclass(frozen=True, eq=False)
class Items:
    """What a tagger takes: images, described by their ``features``, or a ``table``'s rows."""

    features: KroneckerFeatures | None
    table: TableSchema | None

    @classmethod
    def of_table(cls, X: Any) -> "Items":
        frame = as_frame(X)
        if 0 in frame.shape:
            raise InputError("The table has no rows, or no feature columns.")
        return cls(None, TableSchema.fit(frame, list(frame.columns), isinstance(X, pd.DataFrame)))

    def rows(self, X: Any, n_jobs: int | None, missing: Collection[str] = ()) -> NDArray:
        """Return float32 (n, d). A category is a column of zeros and ones."""
        if are_images(X) != (self.table is None):
            wanted = "a list of images" if self.table is None else "a table of features"
            raise InputError(f"This model was fitted to {wanted}. Give it one, also for one item.")
        if self.table is None:
            return clone(self.features).set_params(n_jobs=n_jobs).transform(X)
        frame, columns = as_frame(X), self.table.columns
        if not (self.table.named and frame is X):
            if frame.shape[1] != len(columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model takes {len(columns)}."
                )
            frame = frame.set_axis(columns, axis=1)
        frame = without_markers(frame, missing, columns)
        blocks = [
            values[None]
            if names is None
            else values == np.arange(min(len(names), _MOST_CATEGORIES))[:, None]
            for values, names in zip(self.table.values(frame), self.table.categories, strict=True)
        ]
        return np.concatenate(blocks, dtype=np.float32).T
