"""The paper's sweep: filter size against polynomial degree and Gaussian width."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.datasets.tags import TaggedItems, TagSet, micro_f1
from benchmarks.thesis.findings import Findings
from vicinal.tagging import KroneckerFeatures, MaxMarginRegression

_FILTER_SIZES = (4, 8, 12, 20, 28, 34)
_KERNELS: dict[str, dict[str, dict[str, Any]]] = {
    "polynomial": {f"degree {degree}": {"degree": degree} for degree in (1, 2, 3, 5, 10)},
    "gaussian": {f"σ {sigma}": {"sigma": sigma} for sigma in (0.01, 0.03, 0.1, 0.3, 1, 3, 10)},
}
_NOTE = (
    "Test micro-F1 of the leading factor, with the nearest pre-image and C = 1. "
    "σ is in units of the training items' root-mean-square distance from their mean."
)


def sweep(sets: list[TagSet], jobs: int) -> list[Findings]:
    return [findings for dataset in sets for findings in _sweep_one(dataset, jobs)]


def _sweep_one(dataset: TagSet, jobs: int) -> list[Findings]:
    splits = [dataset.read_split(split) for split in ("train", "test")]
    tables = {kernel: Findings(f"{dataset.name}, {kernel}", {}, [], [_NOTE]) for kernel in _KERNELS}
    for size in _FILTER_SIZES:
        training, test = _leading_factors(splits, size, jobs)
        for kernel, columns in _KERNELS.items():
            tables[kernel].rows[f"size {size}"] = {
                name: _score(training, test, kernel=kernel, **settings)
                for name, settings in columns.items()
            }
    return list(tables.values())


def _leading_factors(splits: list[TaggedItems], size: int, jobs: int) -> list[TaggedItems]:
    features = KroneckerFeatures("leading", size=size, n_jobs=jobs)
    tables = [features.transform(split.items) for split in splits]
    # The tagger's unit, in which a σ means the same for every filter size.
    radius = np.sqrt(tables[0].var(axis=0).sum())
    return [replace(s, items=table / radius) for s, table in zip(splits, tables, strict=True)]


def _score(training: TaggedItems, test: TaggedItems, **settings: Any) -> float:
    model = MaxMarginRegression(C=1, preimage="nearest", **settings)
    return micro_f1(test.tags, model.fit(training.items, training.tags).predict(test.items))
