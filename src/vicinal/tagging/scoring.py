"""Cross-validating a `Tagger` and the usual ways to tag."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from vicinal.errors import InputError
from vicinal.evaluation.assessment import assess_tags, checked_names
from vicinal.evaluation.problem import Findings, Fits, Problem, Stopwatch
from vicinal.lattice.axes import as_raster
from vicinal.lattice.raster import Raster
from vicinal.metrics import TagScores
from vicinal.settings import seed_of, threads_of
from vicinal.tagging import Hierarchy, KroneckerFeatures, Tagger
from vicinal.tagging.hierarchy import tags_by_item
from vicinal.tagging.image_features import are_images
from vicinal.tagging.tagger import items_for


class Described(KroneckerFeatures):
    """Looks up the features of known images. They are learned from nothing, so nothing leaks."""

    by_image: dict[int, NDArray]
    seconds_each: float

    @classmethod
    def of(cls, features: KroneckerFeatures, images: list[Raster]) -> Self:
        described, stopwatch = cls(**features.get_params()), Stopwatch()
        with stopwatch.running():
            rows = features.transform(images)
        described.by_image = dict(zip(map(id, images), rows, strict=True))
        described.seconds_each = stopwatch.seconds / len(images)
        return described

    def transform(self, X: Iterable[Any]) -> NDArray[np.float32]:
        return np.stack([self.by_image[id(image)] for image in X])

    def __sklearn_clone__(self) -> Self:
        return self


class FlatTagger(BaseEstimator):
    """A multi-label ``classifier`` with an output for every tag and ancestor that varies."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Any, y: list[set[str]]) -> Self:
        self.hierarchy_ = Hierarchy(set().union(*y))
        indicator = self.hierarchy_.indicator(y)
        self.always_ = indicator.all(axis=0)
        outputs = indicator[:, ~self.always_].squeeze()
        with parallel_config("threading"):
            self.classifier_ = clone(self.classifier).fit(_numbered(X), outputs)
        return self

    def predict(self, X: Any) -> list[set[str]]:
        indicator = np.tile(self.always_, (len(X), 1))
        indicator[:, ~self.always_] = self.classifier_.predict(_numbered(X)).reshape(len(X), -1)
        return self.hierarchy_.tag_sets(indicator)


class CommonestTags(BaseEstimator):
    """Gives every item the most frequent set of tags."""

    def fit(self, X: Any, y: list[set[str]]) -> Self:
        self.tags_ = Counter(map(frozenset, y)).most_common(1)[0][0]
        return self

    def predict(self, X: Any) -> list[set[str]]:
        return [set(self.tags_) for _ in range(len(X))]


def tag_rivals(model: Tagger, is_table: bool) -> dict[str, Any]:
    """Return the rivals by name. Images' features are weighted already, so aren't standardized."""
    threads, seed = threads_of(model.n_jobs), model.random_state
    classifiers = {
        "one-vs-rest SVC": OneVsRestClassifier(SVC(C=10), n_jobs=threads),
        "random forest": RandomForestClassifier(n_jobs=threads, random_state=seed),
    }
    steps = _table_steps() if is_table else []
    return {
        "paper": Tagger(
            preset="paper", hierarchy=model.hierarchy, n_jobs=model.n_jobs, random_state=seed
        ),
        **{name: FlatTagger(make_pipeline(*steps, each)) for name, each in classifiers.items()},
        "most frequent tags": CommonestTags(),
    }


def _table_steps() -> list[Any]:
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False)
    columns = ColumnTransformer([("numbers", numbers, _is_numeric)], remainder=categories)
    return [columns]


def _numbered(table: Any) -> pd.DataFrame:
    """Number the columns, since scikit-learn refuses names of mixed types."""
    frame = pd.DataFrame(table).infer_objects()
    return frame.set_axis(range(frame.shape[1]), axis=1)


def _is_numeric(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]


class TagProblem(Problem):
    """A case is a labeled item. Methods that share features each pay for computing them."""

    def __init__(
        self, model: Tagger, X: Any, y: Any, groups: Any, names: Sequence[Any] | None
    ) -> None:
        self._model, tags = model, tags_by_item(y)
        for noun, values in {"sets of tags": tags, "groups": groups}.items():
            if values is not None and len(values) != len(X):
                raise InputError(f"There are {len(values)} {noun} for {len(X)} items.")
        kept = [index for index, each in enumerate(tags) if each is not None]
        if len(kept) < 2:
            raise InputError("Fewer than two items are labeled. Give more.")
        names = checked_names(names, [f"item {index}" for index in range(len(X))], "item")
        self._names = [names[index] for index in kept]
        self._tree = model.hierarchy or Hierarchy(tag for each in tags for tag in each or ())
        self._truth = np.array([self._tree.resolved(tags[index]) for index in kept], object)
        self._images: list[Raster] | None = None
        if not are_images(X):
            self._table = X.iloc[kept] if isinstance(X, pd.DataFrame) else np.asarray(X)[kept]
        else:
            self._images = [as_raster(X[index], names[index]) for index in kept]
        self._described: dict[tuple[str, int], Described] = {}
        groups = None if groups is None else pd.Series(list(groups)).iloc[kept].tolist()
        super().__init__("item", self._names, [1] * len(kept), groups)

    def folds(self, count: int) -> list[NDArray]:
        splitter = GroupKFold(count, shuffle=True, random_state=seed_of(self._model.random_state))
        return [held_out for _, held_out in splitter.split(self.unit_of, groups=self.unit_of)]

    def units_in_words(self) -> str:
        return "shuffled items" if self.unit == "item" else super().units_in_words()

    def methods(self) -> dict[str, Any]:
        return tag_rivals(self._model, is_table=self._images is None)

    def _fitted(self, method: Any, cases: NDArray, stopwatch: Stopwatch) -> Any:
        features = self._features_of(method)
        if features is not None and isinstance(method, Tagger):
            method = clone(method).set_params(features=features)
        stopwatch.seconds += self._describing_seconds(method, cases)
        return super()._fitted(method, cases, stopwatch)

    def _score(self, fits: Fits, stopwatch: Stopwatch, explained: bool) -> Findings:
        truth, predicted = self._truth, np.empty(len(self._truth), object)
        folds, probabilities = [], []
        for model, cases in fits:
            stopwatch.seconds += self._describing_seconds(model, cases)
            with stopwatch.running():
                if explained:
                    values = model.predict_proba(self._items(model, cases))
                    tags = model.decide(values)
                else:
                    tags = model.predict(self._items(model, cases))
            predicted[cases] = [self._tree.resolved(each) or set() for each in tags]
            folds.append(cases)
            if explained:
                probabilities.append(pd.DataFrame(values, cases, model.classes_))

        def score_of(cases: NDArray) -> float:
            return TagScores(truth[cases], predicted[cases]).micro_f1()

        details = (pd.concat(probabilities).sort_index(), self._images) if explained else ()
        units = pd.Series(self.unit_of).groupby(self.unit_of).indices.values()
        return (
            assess_tags(
                truth.tolist(), predicted.tolist(), self._tree.nodes, self._names, *details
            ),
            [score_of(cases) for cases in folds],
            pd.Series([score_of(cases) for cases in units], self.unit_names),
        )

    def _fit(self, model: Any, cases: NDArray) -> None:
        units = self.unit_of[cases]
        # A lone training group has to be split for the model's own, inner folds.
        is_grouped = self.unit == "group" and len(set(units)) > 1
        options = {"groups": units} if is_grouped and has_fit_parameter(model, "groups") else {}
        model.fit(self._items(model, cases), self._truth[cases].tolist(), **options)

    def _items(self, model: Any, cases: NDArray) -> Any:
        """A user's own estimator gets arrays; ours get what stands for them."""
        if self._images is None:
            return self._table.take(cases, axis=0)
        images = [self._images[case] for case in cases]
        if isinstance(model, Tagger | CommonestTags):
            return images
        features = self._features_of(model)
        return [each.read() for each in images] if features is None else features.transform(images)

    def _features_of(self, method: Any) -> Described | None:
        if self._images is None or not isinstance(method, Tagger | FlatTagger):
            return None
        tagger = method if isinstance(method, Tagger) else Tagger()
        if tagger.deep:
            return None
        features: Any = items_for(tagger, self._images).features
        key = features.method, features.size
        if key not in self._described:
            features = clone(features).set_params(n_jobs=self._model.n_jobs)
            self._described[key] = Described.of(features, self._images)
        return self._described[key]

    def _describing_seconds(self, model: Any, cases: NDArray) -> float:
        features = self._features_of(model)
        return 0 if features is None else features.seconds_each * len(cases)
