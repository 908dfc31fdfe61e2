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
    codes: NDArray, classes: NDArray, weights: NDArray | None, cuts: list[slice], epoch: int = 1
) -> Targets:
    """Cut the sorted rows' class codes and weights into the scenes, with one of each an epoch."""
    own = [_of_epochs(codes[rows], epoch) for rows in cuts]
    counts = np.array([np.bincount(each, minlength=UNLABELED + 1) for each in own])[
        :, : len(classes)
    ]
    if not counts.sum(axis=0).all():
        raise InputError(
            f"The class {classes[counts.sum(axis=0).argmin()]} never fills the middle of an epoch "
            f"of {epoch} rows. Set a shorter `epoch`, or None for single rows."
        )
    taken = None if weights is None else [along_x(_of_epochs(weights[r], epoch)) for r in cuts]
    return Targets(classes, list(map(along_x, own)), counts, taken)


def _of_epochs(values: NDArray, epoch: int) -> NDArray:
    return values.take(np.arange(0, len(values), epoch) + epoch // 2, mode="clip")
