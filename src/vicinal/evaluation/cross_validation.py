"""Cross-validation: `compare` for methods on the same folds, and a splitter for sequences."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, GroupKFold

from vicinal.errors import InputError, MissingDependencyError
from vicinal.evaluation.comparison import Comparison, MethodResult, tabulate
from vicinal.evaluation.scorer import FoldModels, Scorer, Stopwatch
from vicinal.familiarity import one_warning
from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
from vicinal.labeling.objects.scoring import ObjectScorer
from vicinal.labeling.pixels.scoring import PixelScorer
from vicinal.labeling.sequences.rows import Rows, is_collection
from vicinal.labeling.sequences.scoring import SequenceScorer
from vicinal.learners.forest import import_lightgbm
from vicinal.progress import report
from vicinal.settings import choice, whole_number
from vicinal.tagging import Tagger
from vicinal.tagging.scoring import TagScorer

_OURS = "Vicinal"
_TASK = "Comparing methods"


def compare(
    model: PixelLabeler | ObjectLabeler | SequenceLabeler | Tagger,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    cv: int | str = 3,
    names: Sequence[Any] | None = None,
    parts: Any = None,
) -> Comparison:
    """Find out which method labels this data best, and whether the differences are significant.

    Parameters
    ----------
    model : PixelLabeler, ObjectLabeler, SequenceLabeler or Tagger
        The method that the others are tested against, called "Vicinal" in the result. The
        built-in methods share its data settings, such as ``ignore_label`` and ``sequence``. Only
        copies of it are fitted.
    X, y, groups
        As for the model's ``fit``. No group, image or sequence is ever on both sides of a fold,
        except that a lone sequence is cut into blocks.
    methods : list of str, or dict of estimators by name, optional
        By default "base classifier", "plain SSL" and "paper"; for pixels also "graph cut"; for
        sequences also "sliding window", "recurrent sliding window", "HMM", "MEMM" and "CRF".
        For objects, "base classifier", "pixels + watershed" and "threshold + watershed".
        For tags, "paper", "one-vs-rest SVC", "random forest" and "most frequent tags".
        One that fails on the data is listed in the result's ``skipped``.
    cv : int or "leave-one-out", default=3
        The number of folds, at most one per group, image, sequence or item.
    names : sequence, optional
        What to call each image or tagged item, or each table of a list.
    parts : like ``y``, optional
        Part labels, for every `PixelLabeler` of more than one stage.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = [np.repeat(rng.integers(2, size=5), 20) for _ in range(6)]
    >>> X = [labels[:, None] + rng.normal(size=(100, 1)) for labels in y]
    >>> result = compare(SequenceLabeler(stages=1, neighbors=0, folds=2), X, y, methods=["HMM"])
    >>> result.verdict[0]
    'Vicinal loses: HMM has the best accuracy, ...'
    """
    scorer = _scorer_class(model, parts)(model, X, y, groups, names)
    n_units = len(scorer.unit_names)
    if n_units < 2:
        remedy = "leave out the groups" if scorer.unit == "group" else "cut it into tiles"
        raise InputError(
            f"There is only one {scorer.unit}, so none can be held out to compare on. "
            f"Give more, or {remedy}."
        )
    contenders = {_OURS: model, **_rivals(scorer, methods)}
    if isinstance(cv, str) and cv == "leave-one-out":
        cv = n_units
    n_folds = min(whole_number("cv must be 'leave-one-out', or it", cv, 2), n_units)
    folds, total = scorer.folds(n_folds), len(contenders) * n_folds

    def progress(index: int, fold: int) -> None:
        report(_TASK, index * n_folds + fold, total)

    with suppress(MissingDependencyError):
        import_lightgbm()  # or the first method's time would include loading it
    results: dict[str, MethodResult] = {}
    skipped: dict[str, str] = {}
    for index, (name, method) in enumerate(contenders.items()):
        on_fold = partial(progress, index)
        try:
            with one_warning(scoring=True, silent=True):
                results[name] = _cross_validate(scorer, method, folds, on_fold, name == _OURS)
        except Exception as error:
            if name == _OURS:
                raise
            is_plain = isinstance(error, InputError | MissingDependencyError)
            skipped[name] = str(error) if is_plain else f"{type(error).__name__}: {error}"
    report(_TASK, total, total)
    scheme = "Leave-one-out" if n_folds == n_units else f"{n_folds}-fold"
    protocol = f"{scheme} cross-validation over {n_units} {scorer.units_in_words()}."
    return tabulate(results, skipped, _OURS, protocol, scorer.unit)


def _scorer_class(model: Any, parts: Any) -> Callable[..., Scorer]:
    if isinstance(model, PixelLabeler):
        return partial(PixelScorer, parts=parts)
    if not isinstance(model, Tagger | ObjectLabeler | SequenceLabeler):
        raise InputError(
            "model must be a Tagger, a PixelLabeler, an ObjectLabeler or a SequenceLabeler, not "
            f"{type(model).__name__}. Pass other estimators in `methods`."
        )
    if parts is not None:
        raise InputError("Only a PixelLabeler takes parts. Leave them out.")
    if isinstance(model, Tagger):
        return TagScorer
    return ObjectScorer if isinstance(model, ObjectLabeler) else SequenceScorer


def _rivals(scorer: Scorer, methods: Iterable[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        if _OURS in methods:
            raise InputError(f"{_OURS!r} is the name of `model`. Give the other method another.")
        return {str(name): method for name, method in methods.items()}
    built_in = scorer.rivals()
    wanted = built_in if methods is None else [methods] if isinstance(methods, str) else methods
    known = [_OURS, *built_in]
    return {name: built_in[name] for name in wanted if choice("A method", name, known) != _OURS}


def _cross_validate(
    scorer: Scorer, method: Any, folds: list[NDArray], on_fold: Callable[[int], None], explain: bool
) -> MethodResult:
    """Fit a copy of the method without each fold, and score it on that fold."""
    fitting, predicting, cases = Stopwatch(), Stopwatch(), np.concatenate(folds)

    def models() -> FoldModels:
        for fold, held_out in enumerate(folds):
            on_fold(fold)
            yield scorer.fit(method, np.setdiff1d(cases, held_out), fitting), held_out

    scores, counts = scorer.score(models(), predicting, explain)

    def scores_by(keys: NDArray) -> pd.Series:
        groups = defaultdict(list)
        for key, own in zip(keys, counts, strict=True):
            if own is not None:
                groups[key].append(own)
        return pd.Series({key: scorer.pooled_score(groups[key]) for key in sorted(groups)})

    by_fold = scores_by(np.repeat(np.arange(len(folds)), [len(each) for each in folds]))
    by_unit = scores_by(scorer.unit_of[cases]).rename(scorer.unit_names.__getitem__)
    return MethodResult(
        scores,
        by_fold.std(),
        by_unit,
        fitting.seconds / len(folds),
        predicting.seconds / len(folds),
    )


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
