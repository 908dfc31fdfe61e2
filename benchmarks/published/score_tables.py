"""The tables of scores, with a verdict for each set."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.published.record import Record

Rows = list[list[str]]

_TITLES = {
    "forest": "Forest",
    "autocontext": "Autocontext",
    "forest-crf": "Dense CRF",
    "unet": "U-Net",
    "probe": "Probe",
    "otsu": "Otsu",
    "core-rim": "Core and rim",
    "forest-hmm": "Forest and HMM",
    "crfsuite": "CRFsuite",
    "svc": "SVC",
    "vicinal-deep": "With `--deep`",
    "vicinal-live": "Live",
    "vicinal-paper": "As published",
}
_NOT_RUN = "–"


class Table(NamedTuple):
    """A row for each of the ``sets``. ``others`` are further models of Vicinal's."""

    metric: str
    sets: Sequence[str]
    others: Sequence[str]
    peers: Sequence[str]
    are_errors: bool = False

    def text(self, score: float | None) -> str:
        if score is None:
            return _NOT_RUN
        return f"{score:.2f}" if self.are_errors else f"{score:.3f}".removeprefix("0")

    def best(self, scores: Sequence[float]) -> float | None:
        return (min if self.are_errors else max)(scores, default=None)

    def best_peer(self, record: Record, dataset: str) -> tuple[str, float]:
        found = {score: name for name in self.peers for score in record.scores(dataset, name)}
        best = self.best(list(found))
        assert best is not None, f"No peer ran on {dataset}."
        return found[best], best

    def verdict(self, score: float, peer: float, spread: float) -> str:
        """A difference inside the seeds' spread is none."""
        lead = peer - score if self.are_errors else score - peer
        return "level" if abs(lead) <= spread else "ahead" if lead > 0 else "behind"

    def rows(self, record: Record) -> Rows:
        titles = [_TITLES[name] for name in (*self.others, *self.peers)]
        rows = [[self.metric, "Vicinal", "Spread", *titles]]
        for dataset in self.sets:
            seeds, (_, peer) = record.scores(dataset, "vicinal"), self.best_peer(record, dataset)
            spread = max(seeds) - min(seeds)
            judged = {"vicinal": fmean(seeds)}
            if deep := record.scores(dataset, "vicinal-deep"):
                judged["vicinal-deep"] = fmean(deep)
            cells = {
                name: self.text(self.best(record.scores(dataset, name)))
                for name in (*self.others, *self.peers)
            } | {
                name: f"{self.text(score)} {self.verdict(score, peer, spread)}"
                for name, score in judged.items()
            }
            rows.append([dataset, cells.pop("vicinal"), self.text(spread), *cells.values()])
        return rows


TABLES = {
    "pixels": Table(
        "Mean IoU",
        ("horses", "facades", "people", "membranes", "hippocampus", "neurites", "scribbles"),
        ("vicinal-deep",),
        ("forest", "autocontext", "forest-crf", "unet", "probe"),
    ),
    "objects": Table(
        "Object score", ("nuclei",), ("vicinal-deep",), ("otsu", "forest", "core-rim")
    ),
    "sequences": Table(
        "Error, %",
        ("email", "phone", "chest", "wells", "motion", "motion-shuffled", "words"),
        ("vicinal-live",),
        ("forest", "forest-hmm", "crfsuite"),
        are_errors=True,
    ),
    "tags": Table(
        "Micro-F1",
        ("landscapes", "figures", "xrays", "scene", "emotions"),
        ("vicinal-deep", "vicinal-paper"),
        ("svc", "forest", "probe"),
    ),
}
_HEADLINES = {
    "nuclei": "Finding nuclei",
    "neurites": "Labeling a 3-D electron micrograph",
    "membranes": "Tracing cell membranes",
    "facades": "Labeling photographs of facades",
    "motion": "Activity from a sensor, error in %",
    "motion-shuffled": "The same, with the activities in an order that it never saw",
    "landscapes": "Tagging landscapes",
}


def headlines(record: Record) -> Rows:
    rows = [["Test score", "Vicinal", _TITLES["vicinal-deep"], "Best other method that we ran"]]
    for dataset, job in _HEADLINES.items():
        table = next(each for each in TABLES.values() if dataset in each.sets)
        name, peer = table.best_peer(record, dataset)
        ours = table.text(fmean(record.scores(dataset, "vicinal")))
        deep = table.text(table.best(record.scores(dataset, "vicinal-deep")))
        rows.append([job, ours, deep, f"{table.text(peer)} ({_TITLES[name]})"])
    return rows
