"""EDF and BDF recordings with their annotations, through edfio."""

import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.typed import long_typed_table, typed_table
from vicinal.late import pd

TIME = "time"
SUFFIXES = (".edf", ".bdf")
NO_DATE = date(1985, 1, 1)  # what EDF+ prescribes for an anonymous recording


def read(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Read the signals at the fastest one's rate, or else a file's mere annotations."""
    return read_long(path, wanted).whole()


def read_long(path: Path, wanted: Collection[str]) -> Table:
    with decoding(path, path.suffix[1:].upper()):
        recording = _opened(path)
        intervals = _intervals(path, recording)
        if not recording.signals:
            if intervals is None:
                raise InputError(f"{path} has no signals, and no annotations with a duration.")
            return intervals
        if not recording.is_continuous:
            raise InputError(
                f"{path} is a recording with breaks (EDF+D or BDF+D), which Vicinal doesn't read. "
                "Split it at them, as EDFbrowser does."
            )
        rate = max(signal.sampling_frequency for signal in recording.signals)
        times = np.arange(round(recording.duration * rate)) / rate
        columns = [times, *(_at(times, rate, signal) for signal in recording.signals)]
        names = [TIME, *_distinct([_text(label) for label in recording.labels])]
        units = ["s", *(_text(signal.physical_dimension) for signal in recording.signals)]
    values = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(1, len(times) + 1), copy=False)
    return replace(
        long_typed_table(path, values.set_axis(names, axis=1)),
        roles={"order": TIME},
        intervals=intervals,
        units=dict(zip(names, units, strict=True)),
        start=_start(recording),
    )


def _opened(path: Path) -> Any:
    """Refuse a file that was cut, of which edfio would read what is left."""
    edfio = import_extra("edfio", "signals", "Reading EDF")
    with path.open("rb") as file:
        head = file.read(256)
        if head.startswith(b"GDF"):
            raise InputError(f"{path} is GDF, which Vicinal doesn't read. Export it as EDF or BDF.")
        is_bdf, n_records, n_signals = head[0] == 255, int(head[236:244]), int(head[252:256])
        file.seek(256 + 216 * n_signals)
        record = sum(int(file.read(8)) for _ in range(n_signals)) * (3 if is_bdf else 2)
    held, rest = divmod(path.stat().st_size - 256 * (n_signals + 1), record)
    if held < n_records or (n_records < 0 and rest):  # -1 is a count that was never filled in
        of = f" of the {n_records:,} that its header states" if n_records > 0 else ""
        raise InputError(
            f"{path} is cut short: it ends after {max(held, 0):,} whole data records{of}. "
            "Copy or export it again."
        )
    with warnings.catch_warnings(action="ignore"):  # about the count, which was just checked
        return (edfio.read_bdf if is_bdf else edfio.read_edf)(path, header_encoding="latin-1")


def _text(field: str) -> str:
    """Headers should be ASCII, but the µ of µV comes in Latin-1 and in UTF-8."""
    with suppress(UnicodeError):
        field = field.encode("latin-1").decode()
    return field.strip("\0 ")


def _distinct(labels: list[str]) -> list[str]:
    """Number the signals that share a name, as MNE does."""
    labels = [label or "signal" for label in labels]
    counts = Counter([TIME, *labels])
    return [
        f"{label}-{labels[:place].count(label)}" if counts[label] > 1 else label
        for place, label in enumerate(labels)
    ]


def _start(recording: Any) -> datetime | None:
    day = NO_DATE
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        day = recording.startdate
    with suppress(ValueError):
        return datetime.combine(day, recording.starttime)
    return None


def _at(times: np.ndarray, rate: float, signal: Any) -> np.ndarray:
    if signal.sampling_frequency == rate:
        return signal.data
    return np.interp(times, np.arange(len(signal.data)) / signal.sampling_frequency, signal.data)


def _intervals(path: Path, recording: Any) -> Table | None:
    lasting = [each for each in recording.annotations if each.duration]
    if not lasting:
        return None
    rows = [(each.onset, round(each.onset + each.duration, 9), each.text) for each in lasting]
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), ["start", "end", "label"])
    table = typed_table(path, frame, holds_lines=False)
    return replace(table, units={"start": "s", "end": "s"}, start=_start(recording))
