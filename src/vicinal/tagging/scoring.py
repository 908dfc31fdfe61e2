"""Scores a `Tagger`, and holds the usual ways to tag that it is compared with."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.model_selection import GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from vicinal.errors import InputError
from vicinal.evaluation.scorer import FoldModels, Scorer, Scores, Stopwatch, checked_names
from vicinal.lattice.axes import as_raster
from vicinal.lattice.raster import Raster
from vicinal.metrics.tags import TagScores, most_specific, with_ancestors
from vicinal.settings import seed_of, threads_of
from vicinal.tagging import Hierarchy, KroneckerFeatures, Tagger
from vicinal.tagging.features import are_images
from vicinal.tagging.hierarchy import tags_by_item
from vicinal.tagging.tagger import encoder_for

_SHOWN_IMAGES = 6  # of the best, and as many of the worst
_SHOWN_CURVES = 6
_CURVE_POINTS = 201


class TagScorer(Scorer):
    """Scores by micro-F1. A case is a labeled item.

    Methods that use the same features of images share them, and each is charged their time.
    """

    def __init__(self, model: Tagger, X: Any, y: Any, groups: Any, names: Any) -> None:
        tags = tags_by_item(y)
        for noun, values in {"sets of tags": tags, "groups": groups}.items():
            if values is not None and len(values) != len(X):
                raise InputError(f"There are {len(values)} {noun} for {len(X)} items.")
        kept = [index for index, each in enumerate(tags) if each is not None]
        if len(kept) < 2:
            raise InputError("Fewer than two items are labeled. Give more.")
        names = checked_names(names, [f"item {index}" for index in range(len(X))], "item")
        self._tree = model.hierarchy or Hierarchy(tag for each in tags for tag in each or ())
        self._truth = np.array([self._tree.resolved(tags[index]) for index in kept], object)
        self._images: list[Raster] | None = None
        if are_images(X):
            self._images = [as_raster(X[index], names[index]) for index in kept]
        else:
            self._table = X.iloc[kept] if isinstance(X, pd.DataFrame) else np.asarray(X)[kept]
        self._features: dict[tuple[str, int], _CachedFeatures] = {}
        groups = None if groups is None else pd.Series(list(groups)).iloc[kept].tolist()
        super().__init__(model, "item", [names[index] for index in kept], groups)

    @classmethod
    def evaluate(
        cls,
        model: Tagger,
        rows: NDArray,
        tags: Sequence[Any],
        names: Sequence[str],
        *,
        explain: bool = False,
        images: Sequence[Raster] | None = None,
        notes: Sequence[str] = (),
    ) -> tuple[Scores, dict[str, Any]]:
        """Score a fitted tagger on ``rows``, which are its own features of the items.

        The ``images`` are only shown, and the ``notes`` on the input go into the summary.
        """
        values, known = model._probabilities(rows), model.classes_.tolist()
        truth = [model.hierarchy_.resolved(each) or set() for each in tags]
        probabilities = pd.DataFrame(values, columns=known) if explain else None
        scores = _scores(truth, model.decide(values), known, names, probabilities, images)
        taught = set(model.classes_[model.class_counts_ > 0])
        counts = scores.by_class["items"]
        return scores, scores.summary(
            samples=len(tags),
            unknown_classes=[tag for tag, n in counts.items() if n and tag not in taught],
            scores=scores.scores,
            by_class=scores.by_class.to_dict("index"),
            notes=list(notes),
            training_share=model._training_share(rows),
        )

    def folds(self, count: int) -> list[NDArray]:
        splitter = GroupKFold(count, shuffle=True, random_state=seed_of(self.model.random_state))
        return [held_out for _, held_out in splitter.split(self.unit_of, groups=self.unit_of)]

    def units_in_words(self) -> str:
        return "shuffled items" if self.unit == "item" else super().units_in_words()

    def rivals(self) -> dict[str, Any]:
        model = self.model
        threads, seed = threads_of(model.n_jobs), model.random_state
        svc = OneVsRestClassifier(SVC(C=10), n_jobs=threads)
        forest = RandomForestClassifier(n_jobs=threads, random_state=seed)
        # The features of images are weighted already, so they aren't standardized.
        steps = [_table_encoder()] if self._images is None else []
        return {
            "paper": Tagger(
                preset="paper", hierarchy=model.hierarchy, n_jobs=model.n_jobs, random_state=seed
            ),
            "one-vs-rest SVC": _FlatTagger(make_pipeline(*steps, svc)),
            "random forest": _FlatTagger(make_pipeline(*steps, forest)),
            "most frequent tags": _CommonestTags(),
        }

    def fit(self, method: Any, cases: NDArray, stopwatch: Stopwatch) -> Any:
        if features := self._features_of(method):
            stopwatch.seconds += features.seconds_each * len(cases)
            if isinstance(method, Tagger):
                method = clone(method).set_params(features=features)
        return super().fit(method, cases, stopwatch)

    def score(
        self, models: FoldModels, stopwatch: Stopwatch, explain: bool
    ) -> tuple[Scores, list[Any]]:
        truth, predicted = self._truth, np.empty(len(self._truth), object)
        counts: list[tuple[set[str], set[str]]] = []
        probabilities = []
        for model, cases in models:
            if features := self._features_of(model):
                stopwatch.seconds += features.seconds_each * len(cases)
            with stopwatch.running():
                if explain:
                    values = model.predict_proba(self._items(model, cases))
                    tags = model.decide(values)
                    probabilities.append(pd.DataFrame(values, cases, model.classes_))
                else:
                    tags = model.predict(self._items(model, cases))
            predicted[cases] = [self._tree.resolved(each) or set() for each in tags]
            counts += zip(truth[cases], predicted[cases], strict=True)
        shown = (pd.concat(probabilities).sort_index(), self._images) if explain else ()
        scores = _scores(truth.tolist(), predicted.tolist(), self._tree.nodes, self.names, *shown)
        return scores, counts

    def pooled_score(self, counts: list[tuple[set[str], set[str]]]) -> float:
        truth, predicted = zip(*counts, strict=True)
        return TagScores(truth, predicted).micro_f1()

    def _training_data(self, model: Any, cases: NDArray) -> tuple[Any, Any, Any]:
        units = self.unit_of[cases]
        # A lone training group has to be split for the model's own, inner folds.
        groups = units if self.unit == "group" and len(set(units)) > 1 else None
        return self._items(model, cases), self._truth[cases].tolist(), groups

    def _items(self, model: Any, cases: NDArray) -> Any:
        """Return ``X`` as the model takes it. A user's own estimator gets images as arrays."""
        if self._images is None:
            return self._table.take(cases, axis=0)
        images = [self._images[case] for case in cases]
        if isinstance(model, Tagger | _CommonestTags):
            return images
        features = self._features_of(model)
        return [each.read() for each in images] if features is None else features.transform(images)

    def _features_of(self, method: Any) -> "_CachedFeatures | None":
        """Return the method's Kronecker features of all images, if it uses any."""
        if self._images is None or not isinstance(method, Tagger | _FlatTagger):
            return None
        tagger = method if isinstance(method, Tagger) else Tagger()
        if tagger.deep:
            return None
        features: Any = encoder_for(tagger, self._images).features
        key = features.method, features.size
        if key not in self._features:
            features = clone(features).set_params(n_jobs=self.model.n_jobs)
            self._features[key] = _CachedFeatures.of(features, self._images)
        return self._features[key]


class TaggedImage(NamedTuple):
    """An image with its F1, its most specific true tags, and the tags that the model got wrong."""

    name: str
    score: float
    image: Raster
    true: list[str]
    missed: list[str]
    wrong: list[str]


class Curve(NamedTuple):
    """Precision against recall as the threshold falls. ``tag`` is None for all tags pooled."""

    tag: str | None
    recall: NDArray
    precision: NDArray
    average_precision: float


def _scores(
    truth: Sequence[set[str]],
    predicted: Sequence[set[str]],
    tags: Iterable[str],
    names: Sequence[str],
    probabilities: pd.DataFrame | None = None,
    images: Sequence[Raster] | None = None,
) -> Scores:
    """Score sets of paths. ``probabilities`` (n_items, n_known_tags) give the curves."""
    counted = TagScores(truth, predicted, tags)
    scores = {
        "micro-F1": counted.micro_f1(),
        "precision": counted.precision(),
        "recall": counted.recall(),
        "macro-F1": counted.macro_f1(),
        "hierarchical F1": counted.hierarchical_f1(),
        "specific F1": counted.specific_f1(),
        "Hamming loss": counted.hamming_loss(),
        "Hamming loss of no tags": counted.empty_hamming_loss(),
    }
    by_tag, shown = counted.by_tag(), []
    if images is not None:
        order = np.argsort(counted.item_f1, kind="stable").tolist()
        del order[_SHOWN_IMAGES:-_SHOWN_IMAGES]
        for i in order:
            true, said = with_ancestors(truth[i]), with_ancestors(predicted[i])
            ends = most_specific(true)
            listed = sorted(ends), sorted(ends - said), sorted(most_specific(said) - true)
            shown.append(TaggedImage(names[i], float(counted.item_f1[i]), images[i], *listed))
    n_worst = len(shown) // 2
    return Scores(
        "tags",
        "micro-F1",
        [scores["micro-F1"]],
        scores,
        by_tag,
        pd.Series(counted.item_f1, list(names)),
        best=shown[n_worst:][::-1],
        worst=shown[:n_worst],
        curves=[] if probabilities is None else _curves(truth, probabilities, by_tag["items"]),
    )


def _curves(
    truth: Sequence[set[str]], probabilities: pd.DataFrame, counts: pd.Series
) -> list[Curve]:
    if not counts.any():
        return []
    tags = probabilities.columns.union(counts.index)
    values = probabilities.reindex(columns=tags).fillna(0).to_numpy()  # Unknown tags come last.
    is_true = np.zeros(values.shape, bool)
    for row, paths in zip(is_true, truth, strict=True):
        row[[tags.get_loc(node) for node in with_ancestors(paths)]] = True
    curves = [_curve(None, is_true.ravel(), values.ravel())]
    for tag in counts[counts > 0].nlargest(_SHOWN_CURVES).index:
        curves.append(_curve(tag, is_true[:, tags.get_loc(tag)], values[:, tags.get_loc(tag)]))
    return curves


def _curve(tag: str | None, is_true: NDArray, values: NDArray) -> Curve:
    precision, recall, _ = precision_recall_curve(is_true, values)
    # Without the last point, which no threshold gives, and from the highest threshold down.
    precision, recall = precision[-2::-1], recall[-2::-1]
    kept = np.unique(np.searchsorted(recall, np.linspace(0, 1, _CURVE_POINTS)))
    return Curve(tag, recall[kept], precision[kept], average_precision_score(is_true, values))


class _CachedFeatures(KroneckerFeatures):
    """Looks up the features of known images. Nothing is learned for them, so nothing leaks."""

    by_image: dict[int, NDArray]
    seconds_each: float

    @classmethod
    def of(cls, features: KroneckerFeatures, images: list[Raster]) -> Self:
        cached, stopwatch = cls(**features.get_params()), Stopwatch()
        with stopwatch.running():
            rows = features.transform(images)
        cached.by_image = dict(zip(map(id, images), rows, strict=True))
        cached.seconds_each = stopwatch.seconds / len(images)
        return cached

    def transform(self, X: Iterable[Any]) -> NDArray[np.float32]:
        return np.stack([self.by_image[id(image)] for image in X])

    def __sklearn_clone__(self) -> Self:
        return self


class _FlatTagger(BaseEstimator):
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


class _CommonestTags(BaseEstimator):
    """Gives every item the most frequent set of tags."""

    def fit(self, X: Any, y: list[set[str]]) -> Self:
        self.tags_ = Counter(map(frozenset, y)).most_common(1)[0][0]
        return self

    def predict(self, X: Any) -> list[set[str]]:
        return [set(self.tags_) for _ in range(len(X))]


def _table_encoder() -> ColumnTransformer:
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False)
    return ColumnTransformer([("numbers", numbers, _is_numeric)], remainder=categories)


def _numbered(table: Any) -> pd.DataFrame:
    """Number the columns, since scikit-learn refuses names of mixed types."""
    frame = pd.DataFrame(table).infer_objects()
    return frame.set_axis(range(frame.shape[1]), axis=1)


def _is_numeric(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
