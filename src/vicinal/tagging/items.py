"""Images or a table's rows, as rows of numbers."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Backbone
from vicinal.errors import InputError
from vicinal.features.tables import UNSEEN, TableSchema, as_frame
from vicinal.spelling import without_markers
from vicinal.tagging.image_features import KroneckerFeatures, described
from vicinal.tagging.stains import as_pictures

_COMMONEST = 200  # of a column's categories count however rare they are
_MOST_CATEGORIES = 5000
_MOST_CELLS = 2**26  # of one column's flags
_MISSING = -2
_TOKENS = (16, 16)  # to which a backbone squeezes an image


def are_images(X: Any) -> bool:
    if isinstance(X, list | tuple):
        if not X:
            raise InputError("The list of items is empty.")
        if isinstance(X[0], str) or hasattr(X[0], "__fspath__"):
            raise InputError("The items are paths. Read the images, or use the vicinal command.")
        return len(getattr(X[0], "shape", None) or np.shape(X[0])) > 1
    return getattr(X, "ndim", 2) > 2


@saved_as("tagged items")
@dataclass(frozen=True, eq=False)
class Items:
    """What a tagger takes: images, by their ``features`` or a ``backbone``, or a ``table``'s rows.

    Each categorical column has the codes that are ``flagged``. A model that was saved without any
    flags the commonest categories. Images have 2 or 4 ``stains``, or 0 if they are pictures.
    """

    features: KroneckerFeatures | None
    table: TableSchema | None
    flagged: list[NDArray | None] | None = None
    backbone: Backbone | None = None
    stains: int | None = None

    @classmethod
    def of_table(cls, X: Any) -> "Items":
        frame = as_frame(X)
        if 0 in frame.shape:
            raise InputError("The table has no rows, or no feature columns.")
        table = TableSchema.fit(frame, list(frame.columns), isinstance(X, pd.DataFrame))
        columns = zip(table.values(frame), table.is_numeric, strict=True)
        return cls(None, table, [None if numeric else _worth_a_flag(x) for x, numeric in columns])

    def rows(self, X: Any, n_jobs: int | None, missing: Collection[str] = ()) -> NDArray:
        """Return float32 (n, d). A category is a column of zeros and ones."""
        if are_images(X) != (self.table is None):
            wanted = "a list of images" if self.table is None else "a table of features"
            raise InputError(f"This model was fitted to {wanted}. Give it one, also for one item.")
        if self.table is None:
            return np.hstack(
                [self._described(each, n_jobs) for each in as_pictures(X, self.stains)]
            )
        frame, columns = as_frame(X), self.table.columns
        if not (self.table.named and frame is X):
            if frame.shape[1] != len(columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model takes {len(columns)}."
                )
            frame = frame.set_axis(columns, axis=1)
        frame = without_markers(frame, missing, columns)
        flagged = self._flagged(self.table)
        blocks = [
            values[None] if codes is None else np.nan_to_num(values, nan=_MISSING) == codes[:, None]
            for values, codes in zip(self.table.values(frame, UNSEEN), flagged, strict=True)
        ]
        return np.concatenate(blocks, dtype=np.float32).T

    def _described(self, pictures: Any, n_jobs: int | None) -> NDArray:
        if self.backbone is not None:
            return described(pictures, partial(_summary, self.backbone), n_jobs)
        return clone(self.features).set_params(n_jobs=n_jobs).transform(pictures)

    def numeric_columns(self) -> list[Any]:
        """Name each column of a table's `rows`, with None for a category's. Images have none."""
        if self.table is None:
            return []
        pairs = zip(self.table.columns, self._flagged(self.table), strict=True)
        return [
            n for name, codes in pairs for n in ([name] if codes is None else [None] * len(codes))
        ]

    def _flagged(self, table: TableSchema) -> list[NDArray | None]:
        return self.flagged or [
            None if names is None else np.arange(len(names[:_COMMONEST]))
            for names in table.categories
        ]


def _summary(backbone: Backbone, planes: NDArray) -> NDArray:
    return backbone.summary(np.broadcast_to(planes.clip(0, 1), (3, *planes.shape[1:])), _TOKENS)


def _worth_a_flag(codes: NDArray) -> NDArray:
    """Choose among a column's codes. An identifier's would only drown the other columns."""
    missing = np.isnan(codes)
    counts = np.bincount(codes[~missing].astype(int))
    repeated = min((counts > 1).sum(), _MOST_CATEGORIES, _MOST_CELLS // len(codes))
    chosen = np.arange(len(counts))[: max(repeated, _COMMONEST)]
    return np.append(chosen, _MISSING) if missing.any() else chosen
