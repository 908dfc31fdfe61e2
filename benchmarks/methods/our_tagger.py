"""Vicinal's tagger."""

from typing import Any, Self

from benchmarks.datasets.tags import Items, TaggedItems
from benchmarks.methods.ours import evaluate
from vicinal import Tagger
from vicinal.labeling import summarize


class VicinalTags:
    """`Tagger`."""

    def __init__(self, jobs: int, arguments: str = "") -> None:
        self.tagger = Tagger(n_jobs=jobs).set_params(**evaluate(arguments, ("tagging",)))

    def fit(self, training: TaggedItems) -> Self:
        self.tagger.fit(training.items, training.tags)
        return self

    def predict(self, items: Items) -> list[set[str]]:
        return self.tagger.predict(items)

    def details(self) -> dict[str, Any]:
        summary = summarize(self.tagger)
        return summary["kernel"] | {key: summary[key] for key in ("scaling", "solver", "cv_score")}
