"""Stacking on poor and on rich features."""

from collections.abc import Iterator
from itertools import pairwise

from benchmarks.thesis.contexts import multi_resolution
from benchmarks.thesis.findings import Findings
from benchmarks.thesis.scores import rows_of
from benchmarks.thesis.tasks import PixelTask
from benchmarks.thesis.verdicts import beats
from vicinal.features import Channels, DenseSIFT, Haar

_SETTINGS = {
    "color": {"features": [Channels()]},
    "color and Haar": {},  # the preset's own, whose fit the first experiment shares
    "color, Haar and SIFT": {"features": [Channels(), Haar(), DenseSIFT()]},
}


def run(horses: PixelTask) -> Iterator[Findings]:
    scores = {}
    for name, settings in _SETTINGS.items():
        stages = horses.stages(context=multi_resolution(2, 7), **settings)
        scores[f"AdaBoost on {name}"], scores[f"Stack on {name}"] = stages
    claims = [beats(scores, f"Stack on {name}", f"AdaBoost on {name}") for name in _SETTINGS]
    claims += [beats(scores, f"Stack on {b}", f"Stack on {a}") for a, b in pairwise(_SETTINGS)]
    yield Findings(f"Features on {horses.name}", rows_of(scores), claims)
