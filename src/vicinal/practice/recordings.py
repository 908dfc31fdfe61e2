"""Simulated recordings of wearable sensors, with what their wearers were doing."""

from pathlib import Path

import numpy as np
import pandas as pd

MOTION_CONTENTS = {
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
_BOUTS, _MOTION_SHORTEST, _MOTION_LONGEST = 12, 10, 30  # the last two in seconds


def write_motion(folder: Path, random: np.random.Generator) -> None:
    for split, numbers in ("train", range(1, 7)), ("test", range(7, 9)):
        rows, intervals = zip(*(make_recording(f"p{n}", random) for n in numbers), strict=True)
        pd.concat(rows).to_csv(folder / f"{split}.csv", index=False)
        pd.concat(intervals).to_csv(folder / f"{split}-intervals.csv", index=False)


def make_recording(
    person: str, random: np.random.Generator, rate: int = 50, bouts: int = _BOUTS
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows, ``rate`` to a second, and the intervals of their labels."""
    kinds = random.integers(1, len(_ACTIVITIES), bouts).cumsum() % len(_ACTIVITIES)
    seconds = random.integers(_MOTION_SHORTEST, _MOTION_LONGEST, bouts)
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


SENSORS_CONTENTS = {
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
_SENSORS_SHORTEST, _SENSORS_LONGEST = 60, 160  # seconds of one activity
_MOMENT = 6


def write_sensors(folder: Path, random: np.random.Generator) -> None:
    recordings = [_sensor_readings(number, random) for number in range(1, 17)]
    pd.concat(recordings[:12]).to_csv(folder / "train.csv", index=False)
    pd.concat(recordings[12:]).to_csv(folder / "test.csv", index=False)


def _sensor_readings(number: int, random: np.random.Generator) -> pd.DataFrame:
    bouts = _SECONDS // _SENSORS_SHORTEST
    kinds = random.integers(1, len(_MEANS), bouts).cumsum() % len(_MEANS)  # never twice in a row
    seconds = random.integers(_SENSORS_SHORTEST, _SENSORS_LONGEST, bouts)
    activities = kinds.repeat(seconds)[:_SECONDS]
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
