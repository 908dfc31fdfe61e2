"""The labels of a table's rows as training targets."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.sequences.series import along_x
from vicinal.labeling.stack.targets import UNLABELED, Targets, check_classes, is_labeled
from vicinal.spelling import Speller, is_among


def labels_of_rows(rows: Rows, y: Any) -> NDArray:
    is_column = rows.lengths is None and np.asarray(y).ndim == 2
    return rows.per_row("y", column_or_1d(y, warn=True) if is_column else y)


def true_labels(rows: Rows, y: Any, model: Any) -> NDArray:
    """Return labels to score by. Where they or the classes are text, 1, 1.0 and "1" are one."""
    labels, classes = labels_of_rows(rows, y), model.classes_
    if markers := conventions_of(model).missing:
        labels = (
            pd.Series(labels, dtype=object).mask(lambda each: is_among(each, markers)).to_numpy()
        )
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        return labels
    spelled = Speller(classes.tolist()).column(pd.Series(labels, dtype=object))
    return spelled.where(is_labeled(labels, model.ignore_label), None).to_numpy()


def encoded_labels(labels: NDArray, ignore_label: Any) -> tuple[NDArray, NDArray]:
    """Return each row's class code, or `UNLABELED`, and the sorted classes."""
    labeled = is_labeled(labels, ignore_label)
    given = labels[labeled]
    kind = pd.api.types.infer_dtype(given)
    if given.dtype == object and kind != "string":
        if kind.startswith("mixed") and kind != "mixed-integer-float":
            raise InputError("The labels mix text and numbers. Convert them all to text.")
        given = np.array(given.tolist())
    if given.dtype.kind == "f" and not all(map(float.is_integer, np.unique(given).tolist())):
        raise InputError("Unknown label type: continuous. Labels must be text or whole numbers.")
    codes = np.full(len(labels), UNLABELED, np.uint8)
    found, classes = pd.factorize(given, sort=True)
    check_classes(classes, "The labels")
    codes[labeled] = found
    return codes, classes.astype(given.dtype)


def row_targets(
    labels: NDArray, weights: NDArray | None, stretches: list[slice], ignore_label: Any
) -> Targets:
    """Cut the sorted rows' labels and weights into the scenes' ``stretches``."""
    codes, classes = encoded_labels(labels, ignore_label)
    counts = [np.bincount(codes[rows], minlength=UNLABELED + 1) for rows in stretches]
    return Targets(
        classes,
        [along_x(codes[rows]) for rows in stretches],
        np.array(counts)[:, : len(classes)],
        None if weights is None else [along_x(weights[rows]) for rows in stretches],
    )
