"""EDF and EDF+ recordings with their annotations, through edfio."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.typed import long_typed_table, typed_table
from vicinal.late import pd

TIME = "time"


def read(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Read the signals at the fastest one's rate, or else a file's mere annotations."""
    return read_long(path, wanted).whole()


def read_long(path: Path, wanted: Collection[str]) -> Table:
    edfio = import_extra("edfio", "signals", "Reading EDF")
    with decoding(path, "EDF"):
        recording = edfio.read_edf(path)
        intervals = _intervals(path, recording.annotations)
        if not recording.signals:
            if intervals is None:
                raise InputError(f"{path} has no signals, and no annotations with a duration.")
            return intervals
        if not recording.is_continuous:
            raise InputError(f"{path} has breaks (EDF+D). Split it at them, as EDFbrowser does.")
        rate = max(signal.sampling_frequency for signal in recording.signals)
        times = np.arange(round(recording.duration * rate)) / rate
        columns = [times, *(_at(times, rate, signal) for signal in recording.signals)]
    values = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(1, len(times) + 1), copy=False)
    table = long_typed_table(path, values.set_axis([TIME, *recording.labels], axis=1))
    return replace(table, roles={"order": TIME}, intervals=intervals)


def _at(times: np.ndarray, rate: float, signal: Any) -> np.ndarray:
    if signal.sampling_frequency == rate:
        return signal.data
    return np.interp(times, np.arange(len(signal.data)) / signal.sampling_frequency, signal.data)


def _intervals(path: Path, annotations: Any) -> Table | None:
    rows = [(a.onset, round(a.onset + a.duration, 9), a.text) for a in annotations if a.duration]
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), ["start", "end", "label"])
    return typed_table(path, frame, holds_lines=False) if rows else None
