"""Every method, by name."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, Protocol, Self

from benchmarks.datasets.protocol import Kind, Trait


class Model(Protocol):
    """A method's class, built as ``Class(jobs, **settings)``.

    It may also have a ``details()`` that returns a dict of facts about the fit.
    """

    def fit(self, training: Any) -> Self:
        """Learn from `LabeledImages`, a `LabeledTable` or `TaggedItems`."""

    def predict(self, inputs: Any) -> Any:
        """Label a list of images or a table."""


@dataclass(frozen=True)
class Method:
    """A recipe for a model.

    Attributes
    ----------
    target
        ``module:Class`` in this package. It is imported on use, so that no method's memory
        includes another's libraries.
    candidates
        Settings to run in turn. The one with the best test score is reported, which favors the
        method, so only peers have several.
    compiles
        Whether the first call compiles code, and so needs a warm-up.
    requires
        The optional module that it imports.
    unsuited_to
        Sets with any of these traits are skipped.
    """

    name: str
    kind: Kind
    target: str
    candidates: tuple[Mapping[str, Any], ...] = ({},)
    is_peer: bool = True
    compiles: bool = False
    requires: str | None = None
    unsuited_to: tuple[Trait, ...] = ()

    def build(self, jobs: int, settings: Mapping[str, Any]) -> Model:
        return resolve_name(f"{__package__}.{self.target}")(jobs, **settings)


_WINDOWS = ({"window": 1}, {"window": 7})
# From gentle, for thin structures, to strong, for large objects of one color.
_COLOR_KERNELS = (
    {"reach": 5, "weight": 3},
    {"reach": 20, "weight": 5},
    # Stronger kernels wipe out thin classes.
    {"reach": 5, "weight": 1, "smoothing": 1},
    {"reach": 3, "weight": 0.3, "smoothing": 0.5},
)
_MARGINS = tuple({"C": C, "threshold": threshold} for C in (1, 10) for threshold in (0, -0.25))
_PENALTIES = ({"c1": 0.1, "c2": 0.1}, {"c1": 0, "c2": 0.1})
_PROBES = ({"C": 0.01, "balance": 0}, {"C": 0.001, "balance": 0.5})
_VOTE_SHARES = ({"threshold": 0.5}, {"threshold": 0.4}, {"threshold": 0.3})


def _deep(kind: Kind, target: str) -> Method:
    method = Method("vicinal-deep", kind, target, ({"arguments": "deep=True"},), is_peer=False)
    return replace(method, requires="transformers", unsuited_to=("tables",))


METHODS = (
    Method("vicinal", "pixels", "ours:VicinalPixels", is_peer=False, compiles=True),
    Method("forest", "pixels", "pixel_forest:PixelForest"),
    Method("autocontext", "pixels", "autocontext:Autocontext"),
    Method(
        "forest-crf",
        "pixels",
        "forest_crf:ForestCrf",
        _COLOR_KERNELS,
        requires="pydensecrf",
        unsuited_to=("volumes",),
    ),
    Method("unet", "pixels", "unet:UNet", requires="torch", unsuited_to=("volumes", "scribbles")),
    Method(
        "probe",
        "pixels",
        "probe:PixelProbe",
        _PROBES,
        requires="transformers",
        unsuited_to=("volumes",),
    ),
    _deep("pixels", "ours:VicinalPixels"),
    _deep("objects", "ours:VicinalObjects"),
    Method("vicinal", "objects", "ours:VicinalObjects", is_peer=False, compiles=True),
    Method("otsu", "objects", "object_peers:OtsuWatershed"),
    Method("forest", "objects", "object_peers:ForestWatershed"),
    Method("core-rim", "objects", "object_peers:CoreAndRim"),
    Method("vicinal", "painted", "ours:VicinalPainted", is_peer=False, compiles=True),
    Method("otsu", "painted", "object_peers:PaintedOtsu"),
    Method("forest", "painted", "object_peers:PaintedForest"),
    Method("vicinal", "points", "ours:VicinalPoints", is_peer=False, compiles=True),
    Method("forest", "points", "point_peers:ForestPeaks", ({"radius": 3}, {"radius": 4.5})),
    Method("vicinal", "tracks", "ours:VicinalTracks", is_peer=False, requires="laptrack"),
    Method("laptrack", "tracks", "overlap_tracker:OverlapTracker", requires="laptrack"),
    Method("vicinal", "land", "ours:VicinalPixels", is_peer=False, compiles=True),
    Method("forest", "land", "band_forest:BandForest"),
    Method("vicinal", "sequences", "ours:VicinalSequences", is_peer=False, compiles=True),
    Method("forest", "sequences", "row_forest:RowForest", _WINDOWS),
    Method("forest-hmm", "sequences", "forest_hmm:ForestHmm", _WINDOWS, compiles=True),
    Method("crfsuite", "sequences", "chain_crf:ChainCrf", _WINDOWS, requires="pycrfsuite"),
    Method(
        "vicinal-live",
        "sequences",
        "ours:VicinalSequences",
        ({"arguments": "lookahead=0"},),
        is_peer=False,
        compiles=True,
    ),
    Method("vicinal", "signals", "ours:VicinalSequences", is_peer=False, compiles=True),
    Method("forest", "signals", "window_forest:WindowForest", _WINDOWS),
    Method("forest-hmm", "signals", "window_forest:WindowForestHmm", _WINDOWS, compiles=True),
    Method("vicinal", "gaze", "ours:VicinalSequences", is_peer=False, compiles=True),
    Method("forest", "gaze", "speed_forest:SpeedForest"),
    Method("forest-hmm", "gaze", "speed_forest:SpeedForestHmm", compiles=True),
    Method("vicinal", "words", "ours:VicinalSequences", is_peer=False, compiles=True),
    Method("crfsuite", "words", "chain_crf:WordCrf", _PENALTIES, requires="pycrfsuite"),
    Method("vicinal", "tags", "our_tagger:VicinalTags", is_peer=False, compiles=True),
    Method(
        "vicinal-paper",
        "tags",
        "our_tagger:VicinalTags",
        ({"arguments": "preset='paper'"},),
        is_peer=False,
        compiles=True,
    ),
    _deep("tags", "our_tagger:VicinalTags"),
    Method("probe", "tags", "probe:TagProbe", requires="transformers", unsuited_to=("tables",)),
    Method("svc", "tags", "tag_peers:TagSvc", _MARGINS),
    Method("forest", "tags", "tag_peers:TagForest", _VOTE_SHARES),
)

# Speed ratios are relative to this peer, where a kind of set has it.
REFERENCE_PEER = "forest"


def method_named(name: str, kind: Kind) -> Method:
    return next(method for method in METHODS if (method.name, method.kind) == (name, kind))


def installed(methods: Iterable[Method]) -> list[Method]:
    """Return the methods that can run here, and say what the others lack."""
    usable = []
    for method in methods:
        if method.requires is None or find_spec(method.requires):
            usable.append(method)
        else:
            print(f"Skipping {method.name}: {lacking(method.requires)}", file=sys.stderr)
    return usable


def lacking(module: str | None) -> str:
    return f"there is no module {module}. Run: pip install -e '.[benchmark]'"


def vicinal_variant(name: str, arguments: str) -> list[Method]:
    """Return Vicinal, for each kind of set, with keyword arguments such as ``"stages=1"``."""
    return [
        replace(method, name=name, candidates=({"arguments": arguments},))
        for method in METHODS
        if method.name == "vicinal"
    ]
