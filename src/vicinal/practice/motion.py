"""Simulated raw recordings of an accelerometer, with intervals of what its wearer was doing."""

from pathlib import Path

import numpy as np
import pandas as pd

CONTENTS = {
    "train.csv": "6 people's acceleration at 50 Hz: person, time in seconds, x, y and z",
    "train-intervals.csv": "What they did: person, start, end and label",
    "test.csv": "2 other people's acceleration",
    "test-intervals.csv": "What those did",
}
# The trunk's tilt in radians, the steps a second, and their strength in g.
_ACTIVITIES = {
    "sitting": (0.45, 0, 0),
    "standing": (0.05, 0, 0),
    "walking": (0.1, 1.8, 0.25),
    "stairs": (0.1, 1.35, 0.25),
    "running": (0.15, 2.7, 0.7),
}
_BOUTS, _SHORTEST, _LONGEST = 12, 10, 30  # the last two in seconds


def write(folder: Path, random: np.random.Generator) -> None:
    for split, numbers in ("train", range(1, 7)), ("test", range(7, 9)):
        rows, intervals = zip(*(make_recording(f"p{n}", random) for n in numbers), strict=True)
        pd.concat(rows).to_csv(folder / f"{split}.csv", index=False)
        pd.concat(intervals).to_csv(folder / f"{split}-intervals.csv", index=False)


def make_recording(
    person: str, random: np.random.Generator, rate: int = 50, bouts: int = _BOUTS
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows, ``rate`` to a second, and the intervals of their labels."""
    kinds = random.integers(1, len(_ACTIVITIES), bouts).cumsum() % len(_ACTIVITIES)
    seconds = random.integers(_SHORTEST, _LONGEST, bouts)
    habits = np.array([*_ACTIVITIES.values()])[kinds] * random.normal(1, 0.05, (bouts, 3))
    tilt, pace, strength = habits.repeat(seconds * rate, axis=0).T
    tilt, phase = tilt + random.normal(0, 0.05), 2 * np.pi * pace.cumsum() / rate
    sway = strength * np.array([np.sin(phase + 1) / 2, np.sin(phase / 2) / 3, np.sin(phase)])
    gravity = np.array([np.sin(tilt), 0 * tilt, np.cos(tilt)])
    x, y, z = (gravity + sway + random.normal(0, 0.12, sway.shape)).round(3)
    rows = {"person": person, "time": np.arange(len(x)) / rate, "x": x, "y": y, "z": z}
    ends, labels = seconds.cumsum(), np.array([*_ACTIVITIES])[kinds]
    intervals = {"person": person, "start": ends - seconds, "end": ends, "label": labels}
    return pd.DataFrame(rows), pd.DataFrame(intervals)
