"""The training labels, as class codes on each scene's lattice."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.late import pd
from vicinal.lattice.fields import Field
from vicinal.settings import number

UNLABELED = 255
MOST_CLASSES = 255
STROKES_SHARE = 0.1  # labels on less of an image than this are taken to be strokes


@dataclass(frozen=True, eq=False)
class Targets:
    """Per scene: a field of class ``codes``, their ``counts``, and the user's ``weights``.

    ``parts`` are finer labels, which the first stage learns in place of the classes. If the
    classes are zones of ``objects``, those fields number them.
    """

    classes: NDArray
    codes: list[Field]
    counts: NDArray
    weights: list[Field] | None = None
    parts: "Targets | None" = None
    objects: list[Field] | None = None

    @property
    def totals(self) -> NDArray:
        return self.counts.sum(axis=0)

    @property
    def labeled_share(self) -> float:
        return float(self.counts.sum() / sum(prod(field.shape) for field in self.codes))


def is_labeled(labels: Any, ignore_label: Any) -> NDArray:
    """Tell labels from `ignore_label`, masked elements, None, NaN and empty text."""
    values = np.asarray(labels)
    labeled = ~(pd.isna(values) | np.ma.getmaskarray(labels if np.ma.isMA(labels) else values))
    if values.dtype.kind in "OU":
        labeled[labeled] = values[labeled] != ""
    if ignore_label is not None:
        labeled[labeled] = values[labeled] != ignore_label
    return labeled


def check_classes(classes: NDArray, where: str) -> None:
    if len(classes) == 0:
        raise InputError(f"{where}: nothing is labeled. Label samples of at least two classes.")
    if len(classes) == 1:
        raise InputError(
            f"{where}: there is only one class, {classes.tolist()[0]!r}. Label samples of at least "
            "one more, and check that the label to ignore isn't one of the classes."
        )
    check_class_count(len(classes), where)


def check_class_count(count: int, where: str) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"{where}: there are more than {MOST_CLASSES} different labels, the most classes that "
            "Vicinal takes. Give one value per class, not measurements or instance numbers."
        )


def checked_weights(weights: Any) -> NDArray:
    values = np.asarray(weights, np.float32)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    return values


def class_weights(setting: Any, targets: Targets) -> NDArray | None:
    """Return the weight of each class, by scikit-learn's conventions for ``class_weight``."""
    if setting is None:
        return None
    if isinstance(setting, str) and setting == "balanced":
        return targets.totals.mean() / targets.totals
    if not isinstance(setting, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict by class, not {setting!r}.")
    classes = targets.classes.tolist()
    unknown = [label for label in setting if label not in classes]
    if unknown and not all(label in setting for label in classes):
        raise InputError(f"class_weight names {unknown}, but the classes are {classes}.")
    return np.array([number(f"The weight of {c!r}", setting.get(c, 1), 1e-12) for c in classes])
