"""Simulated recordings of a wearable sensor, a row a second, with what its wearer was doing."""

from pathlib import Path

import numpy as np
import pandas as pd

CONTENTS = {
    "train.csv": "12 people's recordings: person, time, tilt, motion, cadence, pulse and activity",
    "test.csv": "4 other people's",
}
_MEANS = pd.DataFrame(
    {
        "sitting": (35, 0.10, 10, 72),
        "standing": (15, 0.15, 14, 78),
        "walking": (12, 0.55, 100, 96),
        "stairs": (20, 0.70, 88, 108),
    },
    index=["tilt", "motion", "cadence", "pulse"],
).T
_NOISE = np.array([8, 0.14, 15, 8])
_SECONDS = 900
_SHORTEST, _LONGEST = 60, 160  # seconds of one activity
_MOMENT = 6


def write(folder: Path, random: np.random.Generator) -> None:
    recordings = [_recording(number, random) for number in range(1, 17)]
    pd.concat(recordings[:12]).to_csv(folder / "train.csv", index=False)
    pd.concat(recordings[12:]).to_csv(folder / "test.csv", index=False)


def _recording(number: int, random: np.random.Generator) -> pd.DataFrame:
    bouts = _SECONDS // _SHORTEST
    kinds = random.integers(1, len(_MEANS), bouts).cumsum() % len(_MEANS)  # never twice in a row
    activities = kinds.repeat(random.integers(_SHORTEST, _LONGEST, bouts))[:_SECONDS]
    # A walker waits at a crossing and a sitter fidgets: for moments, it looks like something else.
    moments = _SECONDS // _MOMENT
    is_odd = (random.random(moments) < 0.4).repeat(_MOMENT)
    looks = np.where(is_odd, random.integers(len(_MEANS), size=moments).repeat(_MOMENT), activities)
    means = _MEANS.iloc[looks]
    habit = random.normal(0, 0.2, len(_NOISE))
    readings = means + _NOISE * (habit + random.standard_normal(means.shape))
    table = readings.abs().round(2).assign(activity=_MEANS.index[activities])
    table.insert(0, "time", pd.date_range(f"2024-05-{number:02} 09:00", periods=_SECONDS, freq="s"))
    table.insert(0, "person", f"p{number:02}")
    return table
