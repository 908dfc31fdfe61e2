"""The usual ways to tag rows of features, which a `Tagger` is compared with."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from vicinal.runtime import threads_of
from vicinal.tagging import Hierarchy, Tagger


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
