"""The tables of scores, with a verdict for each set."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.datasets.land import BRIGHTNESS
from benchmarks.datasets.objects import COUNT_ERROR, EXPOSURES
from benchmarks.datasets.sequences import REORDERED
from benchmarks.datasets.signals import SHUFFLED
from benchmarks.datasets.tracks import DIVISIONS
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
    "laptrack": "laptrack",
    "vicinal-deep": "With `--deep`",
    "vicinal-live": "Live",
    "vicinal-paper": "As published",
}
_NOT_RUN = "–"


class Table(NamedTuple):
    """A row for each of the ``sets``. ``others`` are further models of Vicinal's.

    The ``second`` of the sets' scores, if there is one, gets a further row.
    """

    metric: str
    sets: Sequence[str]
    others: Sequence[str]
    peers: Sequence[str]
    are_errors: bool = False
    second: str = ""

    def text(self, score: float | None) -> str:
        if score is None:
            return _NOT_RUN
        return f"{score:.2f}" if self.are_errors else f"{score:.3f}".removeprefix("0")

    def best(self, scores: Sequence[float]) -> float | None:
        return (min if self.are_errors else max)(scores, default=None)

    def best_peer(self, record: Record, dataset: str, change: str = "") -> tuple[str, float | None]:
        found = {
            score: name for name in self.peers for score in record.scores(dataset, name, change)
        }
        best = self.best(list(found))
        return "" if best is None else found[best], best

    def verdict(self, score: float, peer: float, spread: float) -> str:
        """A difference inside the seeds' spread is none."""
        lead = peer - score if self.are_errors else score - peer
        return "level" if abs(lead) <= spread else "ahead" if lead > 0 else "behind"

    def cells(
        self, record: Record, dataset: str, methods: Sequence[str], change: str = ""
    ) -> list[str]:
        """Return Vicinal's score with its verdict, its spread, and the scores of ``methods``."""
        scores = {name: record.scores(dataset, name, change) for name in ("vicinal", *methods)}
        cells = {name: self.text(self.best(found)) for name, found in scores.items()}
        seeds, (_, peer) = scores["vicinal"], self.best_peer(record, dataset, change)
        spread = max(seeds) - min(seeds) if seeds else None
        for name in "vicinal", "vicinal-deep":
            if scores.get(name) and spread is not None and peer is not None:
                score = fmean(scores[name])
                cells[name] = f"{self.text(score)} {self.verdict(score, peer, spread)}"
        return [cells.pop("vicinal"), self.text(spread), *cells.values()]

    def rows(self, record: Record) -> Rows:
        methods = (*self.others, *self.peers)
        header = [self.metric, "Vicinal", "Spread", *(_TITLES[name] for name in methods)]
        rows, other = [header], self._replace(are_errors=self.second == COUNT_ERROR)
        for name in self.sets:
            rows.append([name, *self.cells(record, name, methods)])
            if self.second:
                rows.append(
                    [f"Its {self.second}", *other.cells(record, name, methods, self.second)]
                )
        return rows


TABLES = {
    "pixels": Table(
        "Mean IoU",
        ("horses", "facades", "people", "membranes", "hippocampus", "neurites", "scribbles"),
        ("vicinal-deep",),
        ("forest", "autocontext", "forest-crf", "unet", "probe"),
    ),
    "objects": Table(
        "Object score",
        ("nuclei", "bacteria", "nuclei3d"),
        ("vicinal-deep",),
        ("otsu", "forest", "core-rim"),
    ),
    "painted": Table(
        "Object score", ("nuclei-painted",), (), ("otsu", "forest"), second=COUNT_ERROR
    ),
    "points": Table("F1", ("breast", "marrow"), (), ("forest",)),
    "tracks": Table("F1 of links", ("skin", "simulated"), (), ("laptrack",), second=DIVISIONS),
    "land": Table("Accuracy", ("landsat", "chiapas"), (), ("forest",)),
    "sequences": Table(
        "Error, %",
        ("email", "phone", "chest", "wells", "sleep", "motion", "gaze", "words"),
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
_CHANGES = {
    "nuclei-painted": tuple(EXPOSURES),
    "landsat": tuple(BRIGHTNESS),
    "chiapas": tuple(BRIGHTNESS),
    "phone": (REORDERED,),
    "chest": (REORDERED,),
    "motion": (SHUFFLED,),
}
_HEADLINES = {
    ("nuclei-painted", ""): "Finding nuclei from a few strokes",
    ("nuclei-painted", "gain 2.5"): "The same, at 2.5 times the exposure",
    ("breast", ""): "Finding three kinds of nuclei from clicks",
    ("landsat", ""): "Mapping land cover from polygons",
    ("nuclei", ""): "Finding nuclei from full outlines",
    ("neurites", ""): "Labeling a 3-D electron micrograph",
    ("membranes", ""): "Tracing cell membranes",
    ("facades", ""): "Labeling photographs of facades",
    ("motion", ""): "Activity from a sensor, error in %",
    ("motion", SHUFFLED): "The same, with the activities in an order that it never saw",
    ("landscapes", ""): "Tagging landscapes",
}


def _table_of(dataset: str) -> Table:
    return next(each for each in TABLES.values() if dataset in each.sets)


def another_day(record: Record) -> Rows:
    """Each set as it is, and then under each change of its test input."""
    peers = ("otsu", "forest", "forest-hmm", "crfsuite")
    rows = [["Set and score", "Change", "Vicinal", "Spread", *(_TITLES[name] for name in peers)]]
    for dataset, changes in _CHANGES.items():
        table = _table_of(dataset)
        title = f"{dataset} ({table.metric.lower()})"
        rows.append([title, "none", *table.cells(record, dataset, peers)])
        rows += [["", change, *table.cells(record, dataset, peers, change)] for change in changes]
    return rows


def headlines(record: Record) -> Rows:
    rows = [["Test score", "Vicinal", _TITLES["vicinal-deep"], "Best other method that we ran"]]
    for (dataset, change), job in _HEADLINES.items():
        table = _table_of(dataset)
        name, peer = table.best_peer(record, dataset, change)
        ours = table.text(fmean(record.scores(dataset, "vicinal", change)))
        deep = table.text(table.best(record.scores(dataset, "vicinal-deep", change)))
        rows.append([job, ours, deep, f"{table.text(peer)} ({_TITLES[name]})"])
    return rows
