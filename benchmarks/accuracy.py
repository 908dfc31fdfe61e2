"""Fit and score one method on one set."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.datasets.protocol import Dataset, Trial
from benchmarks.measuring import best_timed, in_fresh_process, peak_memory_mb, timed
from benchmarks.methods.registry import Method, Model

_PREDICT_BUDGET_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    """One method's figures on one set. Times are summed over the set's trials.

    ``changed`` has the same fit's score under each change of the test input.
    """

    method: str
    settings: Mapping[str, Any]
    score: float
    fit_seconds: float
    predict_seconds: float
    n_elements: int
    peak_memory_mb: float
    details: list[dict[str, Any]]
    changed: dict[str, float]


def best_outcome(dataset: Dataset, method: Method, jobs: int) -> Outcome:
    """Run each of the method's candidates in its own process, and keep the best."""
    outcomes = [
        in_fresh_process(_measure, dataset, method, settings, jobs, jobs=jobs)
        for settings in method.candidates
    ]
    best = max if dataset.metric.higher_is_better else min
    return best(outcomes, key=lambda outcome: outcome.score)


def changed_scores(dataset: Dataset, trial: Trial, model: Model) -> dict[str, float]:
    return {
        name: dataset.score(truth, model.predict(inputs))
        for name, (inputs, truth) in trial.changed.items()
    }


def _measure(dataset: Dataset, method: Method, settings: Mapping[str, Any], jobs: int) -> Outcome:
    trials = dataset.read(for_peer=method.is_peer)
    if method.compiles:
        method.build(jobs, settings).fit(trials[0].training.excerpt()).predict(trials[0].inputs)

    predictions, details = [], []
    fit_seconds = predict_seconds = 0.0
    for trial in trials:
        model = method.build(jobs, settings)
        fit_seconds += timed(model.fit, trial.training)[1]
        predicted, seconds = best_timed(
            model.predict, trial.inputs, budget_seconds=_PREDICT_BUDGET_SECONDS / len(trials)
        )
        predict_seconds += seconds
        predictions.append(predicted)
        if hasattr(model, "details"):
            details.append(model.details())

    peak = peak_memory_mb()  # Read before scoring, whose memory isn't the method's.
    score = fmean(map(dataset.score, (trial.truth for trial in trials), predictions))
    n_elements = sum(trial.n_elements for trial in trials)
    changed = changed_scores(dataset, trial, model)
    return Outcome(
        method.name,
        settings,
        score,
        fit_seconds,
        predict_seconds,
        n_elements,
        peak,
        details,
        changed,
    )
