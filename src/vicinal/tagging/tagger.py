"""`Tagger`: features, a hierarchy and maximum margin regression, with settings that it chooses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from vicinal.archive import codec
from vicinal.archive.names import saved_as
from vicinal.conventions import Conventions
from vicinal.deep.backbone import Backbone, Placement
from vicinal.errors import InputError
from vicinal.familiarity import (
    Fingerprints,
    Ranges,
    Unfamiliarity,
    check_channels,
    of_rows,
    one_warning,
    refuse_or_warn,
    refuses,
    table_ranges,
    table_unfamiliarity,
)
from vicinal.features.tables import TableSchema
from vicinal.metrics import TagScores
from vicinal.metrics.confusion import chance_micro_f1, warn_if_at_chance
from vicinal.settings import choice, is_auto, numbers, seed_of, spelled, switch, threads_of
from vicinal.spelling import is_among, path_speller
from vicinal.tagging.features import ItemEncoder, KroneckerFeatures, are_images
from vicinal.tagging.hierarchy import Hierarchy, encode_tags, tags_by_item
from vicinal.tagging.kernel import SCALINGS, Kernel
from vicinal.tagging.pictures import count_stains
from vicinal.tagging.regression import PREIMAGES, LearnedPreimage, fit_regression, held_out_rows
from vicinal.tagging.search import SettingsSearch
from vicinal.tagging.solver import EmbeddedTargets

# The first of equal settings wins, so these start from the middle.
_SIGMAS = (0.5, 0.35, 0.7, 0.25, 1.0, 0.15, 1.4)
_DEGREES = (3, 2, 4, 1, 5, 7, 10)
_COSTS = (1.0, 4.0)
# The learned pre-image also reads Gaussians of these widths, relative to the best one.
_OTHER_WIDTHS = (0.5, 2.0)
_DECORRELATED_WIDTHS = (0.7, 1.4)
_MOST_DECORRELATED = 1000  # columns
_LARGE_TOLERANCE = 0.1  # for more rows than the exact solver takes


@saved_as("Tagger")
@dataclass(eq=False, repr=False, kw_only=True)
class Tagger(BaseEstimator):
    """Give whole images, or rows of features, any number of tags from a tree.

    Parameters
    ----------
    preset : {"default", "paper"}, default="default"
        What "auto" stands for: the best that we know, or the method as published. That is the
        leading Kronecker factor, a polynomial or Gaussian kernel, and the nearest training output.
    features : "auto" or KroneckerFeatures, default="auto"
        What describes an image.
    hierarchy : Hierarchy, optional
        By default it follows from the tags' paths.
    kernel : {"auto", "gaussian", "polynomial", "linear"}, default="auto"
    sigma, degree, C : "auto", a number or a list of them, default="auto"
        The values to choose from by cross-validation. ``sigma`` is in units of the items'
        root-mean-square distance from their mean. With "auto", the learned pre-image also gets
        Gaussians from half to twice the best width.
    preimage : {"auto", "learned", "nearest"}, default="auto"
        See `vicinal.tagging.MaxMarginRegression`.
    n_jobs : int, optional
        The number of threads; by default, all cores.
    random_state : int, RandomState or None, default=0
    deep : bool, default=False
        Describe the images by a pretrained backbone. It needs the extra "deep".
    backbone, device
        As in `vicinal.PixelLabeler`.
    allow_unfamiliar : bool, default=False
        Tag a table that is mostly unlike the training data, with a warning. Otherwise that
        raises a ValueError which names the column. It takes effect without a new fit.

    Attributes
    ----------
    hierarchy_ : Hierarchy
    classes_ : ndarray of shape (n_tags,)
        Every tag's path, ancestors included.
    class_counts_ : ndarray of shape (n_tags,)
    cv_score_ : float
        The out-of-fold micro-F1. It chose the settings, so it is not a test score.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = [{"size/big" if a > 0 else "size/small"} | ({"red"} if b > 0 else set()) for a, b in X]
    >>> [sorted(tags) for tags in Tagger().fit(X, y).predict([[1, 1], [-1, -1]])]
    [['red', 'size/big'], ['size/small']]
    """

    preset: str = "default"
    features: Any = "auto"
    hierarchy: Hierarchy | None = None
    kernel: str = "auto"
    sigma: float | Sequence[float] | str = "auto"
    degree: int | Sequence[int] | str = "auto"
    C: float | Sequence[float] | str = "auto"
    preimage: str = "auto"
    n_jobs: int | None = None
    random_state: Any = 0
    deep: bool = False
    backbone: Any = "auto"
    device: str = "auto"
    allow_unfamiliar: bool = False

    _kind = "tags"
    _STATE: ClassVar[dict[str, str]] = {  # the attributes, by their names in a model file
        "hierarchy": "hierarchy_",
        "class_counts": "class_counts_",
        "cv_score": "cv_score_",
        "items": "_items",
        "scaling": "_scaling",
        "regression": "_regression",
        "cost": "_cost",
        "n_items": "_n_items",
        "n_untagged": "_n_untagged",
        "conventions": "_conventions",
        "ranges": "_ranges",
        "fingerprints": "_fingerprints",
    }
    # Older files lack these.
    _ranges: Ranges | None = field(default=None, init=False)
    _fingerprints: Fingerprints | None = field(default=None, init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    @property
    def classes_(self) -> NDArray:
        """Every tag's path, ancestors included."""
        return np.array(self.hierarchy_.nodes)

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Learn from items and their tags.

        Parameters
        ----------
        X : list of images, or table of shape (n_items, n_columns)
            Gray or color images of any sizes, or ones of two or four stains; or a data frame or
            2-D array. Columns that aren't numeric are categories, and values may be missing.
        y : sequence of length n_items
            Each item's tags: a set of paths, or text such as ``"chart/bar|photo"``. An empty set
            means that it has none. None and NaN are unlabeled, and are left out.
        groups : array-like of shape (n_items,), optional
            ItemEncoder of one group, such as one paper's figures, stay in one inner fold.
        """
        items = encoder_for(self, X)
        search = self._search(is_table=items.table is not None)
        tree, labeled, indicator = encode_tags(y, self.hierarchy)
        if len(labeled) != len(X):
            raise InputError(f"There are {len(X)} items, but tags for {len(labeled)}.")
        if (indicator == indicator[:1]).all():
            raise InputError("The labeled items all have the same tags. Add items with others.")
        group_numbers = None if groups is None else _group_numbers(groups, labeled)
        folds = held_out_rows(len(indicator), group_numbers, search.seed)
        table = items.rows(X, self.n_jobs)[labeled]
        targets = EmbeddedTargets(indicator, tree)
        with threadpool_limits(threads_of(self.n_jobs)):
            scaling, kernel, solver = search.best(table, targets, group_numbers)
            kernels, decorrelated = [kernel], []
            if not solver.is_exact(len(table)):
                solver = replace(solver, tol=_LARGE_TOLERANCE)
            elif search.learned and kernel.name == "gaussian" and is_auto(self.sigma):
                kernels += _widened(kernel, _OTHER_WIDTHS)
                if table.shape[1] <= _MOST_DECORRELATED:
                    decorrelated = _widened(kernel, _DECORRELATED_WIDTHS)
            self._regression, _, self.cv_score_ = fit_regression(
                scaling.apply(table), targets, kernels, solver, folds, search.learned, decorrelated
            )
        self._items, self._scaling, self._cost = items, scaling, solver.C
        self.hierarchy_, self.class_counts_ = tree, indicator.sum(axis=0)
        self._n_items, self._n_untagged = len(indicator), int((~indicator.any(axis=1)).sum())
        self._conventions = Conventions()
        numeric = [name is not None for name in items.numeric_columns()]
        self._ranges = table_ranges(table.T[numeric], [len(table)]) if any(numeric) else None
        self._fingerprints = Fingerprints.learn([of_rows(table.T)])
        warn_if_at_chance(
            "micro-F1",
            self.cv_score_,
            chance_micro_f1(self.class_counts_, self._n_items),
            "the tags belong to their items and the features tell them apart",
        )
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probabilities (n_items, n_tags), in the order of ``classes_``.

        A tag's is never above its parent's. The "nearest" pre-image gives only 0 and 1.
        """
        rows = self._rows(X)
        refuse_or_warn([self._finding(rows)], refuses(self.allow_unfamiliar))
        return self._probabilities(rows)

    def decide(self, probabilities: ArrayLike) -> list[set[str]]:
        """Return what `predict` makes of `predict_proba`'s ``probabilities`` (n_items, n_tags)."""
        check_is_fitted(self)
        values = np.asarray(probabilities, float)
        if values.shape[1:] != self.classes_.shape:
            raise InputError(f"Expected a column for each of {len(self.classes_)} tags.")
        return self.hierarchy_.tag_sets(self._regression.decision.tags(values))

    def predict(self, X: Any) -> list[set[str]]:
        """Return each item's most specific tags, without their ancestors."""
        return self.decide(self.predict_proba(X))

    @one_warning(scoring=True)
    def score(self, X: Any, y: Any) -> float:
        """Return the micro-F1 over tags and their ancestors, on the labeled items."""
        predicted, truth = self.predict(X), tags_by_item(y)
        if len(truth) != len(predicted):
            raise InputError(f"There are {len(predicted)} items, but tags for {len(truth)}.")
        spell = path_speller(self.hierarchy_.nodes)
        joined = pd.Series(["|".join(tags or ()) for tags in truth])
        unlabeled = is_among(joined, self._conventions.missing)
        known = [
            (self.hierarchy_.resolved(map(spell, tags)) or set(), ours)
            for tags, ours, is_marker in zip(truth, predicted, unlabeled, strict=True)
            if tags is not None and not is_marker
        ]
        return TagScores([true for true, _ in known], [ours for _, ours in known]).micro_f1()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `vicinal.load` opens."""
        check_is_fitted(self)
        codec.write(path, self)

    def _as_published(self) -> bool:
        return choice("preset", self.preset, ("default", "paper")) == "paper"

    def _search(self, is_table: bool) -> SettingsSearch:
        paper = self._as_published()
        name = choice("kernel", self.kernel, ("auto", "gaussian", "polynomial", "linear"))
        preimage = choice("preimage", self.preimage, ("auto", *PREIMAGES))
        sigmas = _options("sigma", self.sigma, _SIGMAS)
        degrees = [int(d) if d == int(d) else d for d in _options("degree", self.degree, _DEGREES)]
        kernels = {
            "gaussian": [Kernel("gaussian", sigma) for sigma in sigmas],
            "polynomial": [Kernel("polynomial", degree=degree) for degree in degrees],
            "linear": [Kernel("linear")],
        }
        tries_both = paper or not is_auto(self.degree)
        kernels["auto"] = kernels["gaussian"] + (kernels["polynomial"] if tries_both else [])
        for_tables = ["standardized"] if paper else SCALINGS
        return SettingsSearch(
            for_tables if is_table else ["as given"],
            kernels[name],
            _options("C", self.C, _COSTS),
            learned=not paper if is_auto(preimage) else preimage == "learned",
            seed=seed_of(self.random_state),
        )

    def _rows(self, X: Any) -> NDArray:
        """Return the items' features (n_items, n_features), before scaling."""
        check_is_fitted(self)
        items = self._items
        if items.backbone is not None:
            where = Placement(self.backbone, self.device)
            items = replace(items, backbone=items.backbone.placed(where))
        return items.rows(X, self.n_jobs, self._conventions.missing)

    def _finding(self, rows: NDArray) -> Unfamiliarity | None:
        """Tell how a table's ``rows`` are unlike the training data, if they are."""
        names = self._items.numeric_columns()
        return table_unfamiliarity(
            self._ranges, rows.T, names, np.array([n is not None for n in names])
        )

    def _training_share(self, rows: NDArray) -> float:
        """Return the share of the ``rows`` that the model was trained on."""
        return self._fingerprints.overlap([of_rows(rows.T)]) if self._fingerprints else 0

    def _probabilities(self, rows: NDArray) -> NDArray:
        table = self._scaling.apply(rows)
        with threadpool_limits(threads_of(self.n_jobs)):
            return self._regression.probabilities(table)

    def _summary(self) -> dict[str, Any]:
        """Describe the model in a dict that JSON can hold."""
        regression, items = self._regression, self._items
        kernel = regression.expansions[0][0].kernel
        is_learned = isinstance(regression.preimage, LearnedPreimage)
        settings: dict[str, Any] = {"kernel": kernel.name}
        if kernel.name == "gaussian":
            settings["sigma"] = kernel.sigma
        elif kernel.name == "polynomial":
            settings["degree"] = kernel.degree
        return {
            "kind": self._kind,
            "metric": "micro-F1",
            "preset": self.preset,
            "input": "images" if items.table is None else "table",
            "columns": {} if items.table is None else items.table.kinds(),
            "missing": list(self._conventions.missing),
            "features": items.features and spelled(items.features),
            "backbone": items.backbone and items.backbone.name,
            "classes": self.classes_.tolist(),
            "class_counts": self.class_counts_.tolist(),
            "items": self._n_items,
            "untagged": self._n_untagged,
            "rare": self.classes_[self.class_counts_ == 1].tolist(),
            "cv_score": self.cv_score_,
            "scaling": self._scaling.name,
            "kernel": settings | {"C": self._cost},
            "preimage": "learned" if is_learned else "nearest",
            "solver": "exact" if len(regression.bases[0].rows) == self._n_items else "Nyström",
        }

    def _check_loaded(self, version: int) -> None:
        """Check a model from a file. Tagging a blank item fails if any shapes are inconsistent."""
        items = self._items
        if not np.array_equal(self._regression.parents, self.hierarchy_.parents):
            raise ValueError("its tags are inconsistent")
        if not isinstance(self._fingerprints, Fingerprints | None):
            raise ValueError("its fingerprints are inconsistent")
        check_channels(self._ranges, sum(name is not None for name in items.numeric_columns()))
        if items.stains not in (None, 0, 2, 4):
            raise ValueError("its number of stains is impossible")
        self._summary()
        if items.backbone is not None:  # Opening a file must not download the backbone.
            rows = np.zeros((1, len(self._scaling.center)), np.float32)
        elif items.table is None:
            rows = self._rows([np.zeros((8, 8, items.stains or 1))])
        else:
            rows = self._rows(pd.DataFrame(0, [0], items.table.columns))
        probabilities = self._probabilities(rows)
        self.decide(probabilities)
        if not np.isfinite(probabilities).all():
            raise ValueError("its coefficients are no numbers")


def encoder_for(model: Tagger, X: Any) -> ItemEncoder:
    """Return the encoder that a fit of the model to ``X`` would use."""
    features = model.features
    if switch("deep", model.deep):
        if not are_images(X) or not is_auto(features):
            raise InputError("deep=True describes images. Give images, and leave out features.")
        backbone = Backbone.named(model.backbone, model.device)
        return ItemEncoder(None, None, backbone=backbone, stains=count_stains(X))
    if not are_images(X):
        if not is_auto(features):
            raise InputError("features describe images, but X is a table. Leave them out.")
        return ItemEncoder.of_table(X)
    if is_auto(features):
        features = KroneckerFeatures("leading" if model._as_published() else "multiscale")
    if not isinstance(features, KroneckerFeatures):
        raise InputError(
            f"features must be 'auto' or a KroneckerFeatures, not {features!r}. For features "
            "of your own, give the Tagger their table."
        )
    return ItemEncoder(clone(features), None, stains=count_stains(X))


def table_of(model: Tagger) -> TableSchema:
    """Return the columns of a model that tags a table's rows."""
    assert model._items.table is not None
    return model._items.table


def _options(name: str, setting: Any, automatic: Sequence[float]) -> Sequence[Any]:
    values = automatic if is_auto(setting) else numbers(name, setting, 1e-6, 1e6)
    if not values:
        raise InputError(f"{name} is an empty list. Give at least one value, or 'auto'.")
    return values


def _group_numbers(groups: Any, labeled: NDArray) -> NDArray:
    codes = pd.factorize(pd.Series(list(groups), dtype=object))[0]
    if len(codes) != len(labeled) or (codes[labeled] < 0).any():
        raise InputError(f"groups needs a value for each of the {len(labeled)} items.")
    return codes[labeled]


def _widened(kernel: Kernel, factors: Sequence[float]) -> list[Kernel]:
    return [replace(kernel, sigma=kernel.sigma * factor) for factor in factors]
