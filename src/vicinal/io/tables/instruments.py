"""EDF and BDF recordings, and LAS well logs.

Loggers ignore case and have their own abbreviations: MV is a millivolt, F a foot and K/M3 a
density. A library for SI would misread those, so the usual spellings are listed here.
"""

import re
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import decoding
from vicinal.io.tables.table import Table
from vicinal.io.tables.typed import typed_table

EDF_SUFFIXES = (".edf", ".bdf")
NO_DATE = date(1985, 1, 1)  # what EDF+ prescribes for an anonymous recording
_TIME = "time"
_CELL = re.compile(r""""[^"]*"|'[^']*'|\S+""")
_RUN_ON = re.compile(r"(?<=\d)-(?=\d)")  # a negative number that fills its column's width
_ROUNDING = 0.5  # Headers often round STOP to a whole meter or foot.


class _Unit(NamedTuple):
    quantity: str
    size: float
    zero: float = 0


_SIZES: dict[str, dict[str, float]] = {
    "voltage": {"v volt volts": 1, "mv millivolt": 1e-3, "uv microv microvolt": 1e-6, "nv": 1e-9},
    "length": {
        "m meter meters metre metres": 1,
        "km": 1e3,
        "dm": 0.1,
        "cm": 0.01,
        "mm": 1e-3,
        "um": 1e-6,
        "f ft feet foot": 0.3048,
        "in inch inches": 0.0254,
        ".1in 0.1in": 0.00254,
    },
    "time": {
        "s sec secs second seconds": 1,
        "ms msec": 1e-3,
        "us usec": 1e-6,
        "ns": 1e-9,
        "min minutes": 60,
        "h hr hours": 3600,
    },
    "share": {
        "v/v dec decp frac fraction cfcf": 1,
        "% pu p.u. pct perc percent": 0.01,
        "ppm": 1e-6,
    },
    "mass": {"kg k": 1, "g gm gr": 1e-3, "mg": 1e-6, "lb lbs lbm": 0.45359237},
    "volume": {
        "m3": 1,
        "l": 1e-3,
        "cm3 c3 cc ml": 1e-6,
        "ft3 f3": 0.3048**3,
        "gal": 3.785411784e-3,
    },
    "mass/volume": {"k/m": 1},  # as the LAS 2.0 standard's own example has it
    "acceleration": {"m/s2 m/s/s": 1, "g": 9.80665, "mg": 9.80665e-3},
    "pressure": {
        "pa": 1,
        "hpa mbar": 100,
        "kpa": 1e3,
        "mpa": 1e6,
        "bar": 1e5,
        "psi": 6894.757,
        "mmhg torr": 133.3224,
        "cmh2o": 98.0665,
    },
    "resistance": {"ohm ohms": 1, "kohm": 1e3},
    "resistivity": {"ohmm ohm.m ohm-m ohm*m ohm_m ohm/m": 1, "ohmcm ohm.cm": 0.01},
    "conductance": {"s mho": 1, "ms mmho": 1e-3, "us umho": 1e-6},
    "frequency": {"hz 1/s cps": 1, "khz": 1e3, "bpm rpm cpm 1/min": 1 / 60},
    "angle": {"deg degree degrees dega": 1, "rad": 57.29577951308232},
    "gamma ray": {"api gapi": 1},
    "photoelectric factor": {"b/e b/elec barn/e barns/e": 1},
    "permeability": {"d darcy": 1, "md": 1e-3},
}
_TEMPERATURES = {
    "degc c celsius": (1, 273.15),
    "degf f fahrenheit": (5 / 9, 273.15 - 32 * 5 / 9),
    "degk k kelvin": (1, 0),
}
_UNSTATED = ("", "-", "--", "?", "none", "n/a", "na", "unitless", "unknown")


def units_of(tables: Iterable[Table], names: Iterable[str]) -> dict[str, str]:
    """Return the first unit that any of the tables states for each of these columns."""
    tables, units = list(tables), {}
    for name in names:
        stated = (table.units.get(table.find(name) or name, "") for table in tables)
        if unit := next(filter(_is_stated, stated), None):
            units[name] = unit
    return units


def converted(table: Table, values: pd.Series, unit: str | None) -> pd.Series:
    """Return a column of the table in this ``unit``. If either is unknown, they count as one."""
    own = table.units.get(str(values.name), "")
    if not unit or not _is_stated(own) or values.dtype.kind not in "iuf":
        return values
    found = conversion(own, unit)
    if found is None:
        raise InputError(
            f"{table.name} has {values.name!r} in {own}, which Vicinal can't convert to {unit}. "
            f"Export it in {unit}, or correct the unit in the header if they are the same."
        )
    return values if found == (1, 0) else values * found[0] + found[1]


def conversion(unit: str, wanted: str) -> tuple[float, float] | None:
    """Return the factor and the offset that give the ``wanted`` unit, or None if none are known.

    >>> conversion("G/C3", "kg/m3"), conversion("MV", "µV"), conversion("CPS", "GAPI")
    ((1000.0, 0.0), (1000.0, 0.0), None)
    """
    unit, wanted = _plain(unit), _plain(wanted)
    if unit == wanted:
        return 1.0, 0.0
    for own in _meanings(unit):
        for other in _meanings(wanted):
            if own.quantity == other.quantity:
                return float(f"{own.size / other.size:.14g}"), (own.zero - other.zero) / other.size
    return None


def _plain(unit: str) -> str:
    text = normalize("NFKC", unit).casefold().replace("μ", "u").replace("°", "deg")
    return re.sub(r"[\s^()\[\]]", "", text).replace("ω", "ohm").replace("·", ".")


def _meanings(unit: str) -> list[_Unit]:
    """A spelling may have several, of which the other unit picks one."""
    found = [
        _Unit(quantity, size)
        for quantity, sizes in _SIZES.items()
        for spellings, size in sizes.items()
        if unit in spellings.split()
    ]
    found += [_Unit("temperature", *v) for key, v in _TEMPERATURES.items() if unit in key.split()]
    if found or "/" not in unit:
        return found
    above, below = map(_meanings, unit.split("/", 1))
    return [
        _Unit(
            "share" if a.quantity == b.quantity else f"{a.quantity}/{b.quantity}", a.size / b.size
        )
        for a in above
        for b in below
    ]


def _is_stated(unit: str) -> bool:
    return _plain(unit) not in _UNSTATED


def read_edf(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Read the signals at the fastest one's rate, or else a file's mere annotations."""
    (table,) = read_edf_pieces(path, sys.maxsize)
    return table


def read_edf_pieces(path: Path, cells: int) -> Iterator[Table]:
    with decoding(path, path.suffix[1:].upper()):
        recording = _open_edf(path)
        intervals = _annotations(path, recording)
        if not recording.signals:
            if intervals is None:
                raise InputError(f"{path} has no signals, and no annotations with a duration.")
            yield intervals
            return
        if not recording.is_continuous:
            raise InputError(
                f"{path} is a recording with breaks (EDF+D or BDF+D), which Vicinal doesn't read. "
                "Split it at them, as EDFbrowser does."
            )
        rate = max(signal.sampling_frequency for signal in recording.signals)
        names = [_TIME, *_distinct_labels([_header_text(label) for label in recording.labels])]
        units = ["s", *(_header_text(signal.physical_dimension) for signal in recording.signals)]
        n_rows, start = round(recording.duration * rate), _start_of(recording)
        step = max(cells // len(names), 1)
        for first in range(0, n_rows or 1, step):
            # The file is mapped into memory, and what was read stays there until it is closed.
            recording = _open_edf(path) if first and path.suffix.lower() == ".edf" else recording
            rows = pd.RangeIndex(first, min(first + step, n_rows))
            times = rows.to_numpy() / rate
            columns = [
                times,
                *(
                    _resampled(times, rate, signal, recording.duration)
                    for signal in recording.signals
                ),
            ]
            values = pd.DataFrame(dict(enumerate(columns)), rows + 1, copy=False)
            yield replace(
                typed_table(path, values.set_axis(names, axis=1)),
                is_digitized=True,
                roles={"order": _TIME},
                intervals=intervals,
                units=dict(zip(names, units, strict=True)),
                start=start,
                seconds=(n_rows - 1) / rate,
            )


def _open_edf(path: Path) -> Any:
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


def _header_text(field: str) -> str:
    """Headers should be ASCII, but the µ of µV comes in Latin-1 and in UTF-8."""
    with suppress(UnicodeError):
        field = field.encode("latin-1").decode()
    return field.strip("\0 ")


def _distinct_labels(labels: list[str]) -> list[str]:
    """Number the signals that share a name, as MNE does."""
    labels = [label or "signal" for label in labels]
    counts = Counter([_TIME, *labels])
    return [
        f"{label}-{labels[:place].count(label)}" if counts[label] > 1 else label
        for place, label in enumerate(labels)
    ]


def _start_of(recording: Any) -> datetime | None:
    day = NO_DATE
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        day = recording.startdate
    with suppress(ValueError):
        return datetime.combine(day, recording.starttime)
    return None


def _resampled(times: np.ndarray, rate: float, signal: Any, duration: float) -> np.ndarray:
    if not len(times):
        return times
    own = signal.sampling_frequency
    first = int(times[0] * own + 1e-6)
    stop = first + len(times) if own == rate else int(times[-1] * own) + 2
    values = signal.get_data_slice(first / own, min(stop / own, duration))
    if own == rate:
        return values
    return np.interp(times, np.arange(first, first + len(values)) / own, values)


def _annotations(path: Path, recording: Any) -> Table | None:
    lasting = [each for each in recording.annotations if each.duration]
    if not lasting:
        return None
    rows = [(each.onset, round(each.onset + each.duration, 9), each.text) for each in lasting]
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), ["start", "end", "label"])
    table = typed_table(path, frame)
    return replace(table, units={"start": "s", "end": "s"}, start=_start_of(recording))


def read_las(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Read a column for each curve. The first, the depth, orders the rows."""
    lasio = import_extra("lasio", "signals", "Reading LAS")
    # Only the curves are used, so the header's text may be in any encoding.
    with decoding(path, "LAS"), path.open(encoding="utf-8-sig", errors="replace") as file:
        if file.read(4) == "LASF":
            raise InputError(f"{path} is a point cloud, not a well log. Rasterize it to GeoTIFF.")
        file.seek(0)
        lines = list(file)
        first = _data_section(path, lines)
        log = lasio.read(
            StringIO("".join(lines[:first])), mnemonic_case="preserve", ignore_data=True
        )
        rows = _las_rows(path, lines, first, log)
        cells = pd.DataFrame([*rows.values()], [*rows], [c.mnemonic for c in log.curves], object)
        null = _header_item(log.well, "NULL")
        values = cells.apply(_curve, null=null) if rows else cells
        table = typed_table(path, values, holds_lines)
        _check_stop(path, log, values.iloc[:, 0], is_line_whole=lines[-1].endswith("\n"))
    units = {curve.mnemonic: curve.unit for curve in log.curves}
    units[table.columns[0]] = log.curves[0].unit or _header_item(log.well, "STRT", "unit") or ""
    return replace(table, roles={"order": table.columns[0]}, units=units)


def _header_item(section: Any, name: str, part: str = "value") -> Any:
    return next((getattr(each, part) for each in section if each.mnemonic.upper() == name), None)


def _data_section(path: Path, lines: list[str]) -> int:
    """Return the number of the line that starts it."""
    titles = {n: line.strip().upper() for n, line in enumerate(lines, 1) if "~" in line[:9]}
    data = [number for number, title in titles.items() if title.startswith("~A")]
    is_third = any(re.match(r"\s*VERS\s*\.\s+3", line, re.IGNORECASE) for line in lines[:50])
    # What has only the sections of version 2 reads as that.
    if is_third and (len(data) != 1 or any(re.match(r"~\w+_D", t) for t in titles.values())):
        raise InputError(
            f"{path} is LAS 3.0, which Vicinal doesn't read. Export it as LAS 2.0 or CSV."
        )
    if len(data) != 1:
        raise InputError(
            f"{path} has {len(data)} data sections (~A), where a LAS file has one. "
            "Export each log again, to a file of its own."
        )
    return data[0]


def _las_rows(path: Path, lines: list[str], first: int, log: Any) -> dict[int, list[str]]:
    """Return each depth's cells, by the line on which they start."""
    width, is_wrapped = len(log.curves), str(_header_item(log.version, "WRAP")).upper() == "YES"
    has_commas = str(_header_item(log.version, "DLM")).upper() == "COMMA"
    rows: dict[int, list[str]] = {}
    start, is_depth_alone = 0, False

    def check(is_right: bool) -> None:
        if not is_right:
            raise InputError(
                f"{path}, line {start}: this depth doesn't have one value for each of the {width} "
                "curves. The file is damaged or cut short: copy or export it again."
            )

    for number, line in enumerate(lines[first:], first + 1):
        text = line.strip().strip("\x1a")
        if text.startswith("~"):
            break
        if not text or text.startswith("#"):
            continue
        cells = [cell.strip() for cell in text.split(",")] if has_commas else _CELL.findall(text)
        if len(cells) != width and (not is_wrapped or re.search(r"\.\d+-\d", text)):
            cells = _CELL.findall(_RUN_ON.sub(" -", text))
        if rows and len(rows[start]) < width:
            rows[start] += cells
        else:
            is_depth_alone = is_depth_alone if rows else is_wrapped and len(cells) == 1
            check(len(cells) == 1 or not is_depth_alone)
            start, rows[number] = number, cells
        check(len(rows[start]) <= width if is_wrapped else len(cells) == width)
    check(not rows or len(rows[start]) == width)
    if is_wrapped:  # Values that slipped by whole lines show as depths that turn around.
        depths = _curve(pd.Series([row[0] for row in rows.values()], [*rows], object), None)
        signs = np.sign(pd.to_numeric(depths, errors="coerce").diff())
        is_turn = signs * signs.median() < 0
        start = is_turn.idxmax() if rows else 0
        check(not is_turn.any())
    return rows


def _curve(cells: pd.Series, null: Any) -> pd.Series:
    try:
        values = cells.str.replace(",", ".").replace("", "nan").astype(float)
    except ValueError:
        is_null = pd.to_numeric(cells, errors="coerce") == null
        return cells.str.strip("\"'").mask(is_null)
    return values.mask(values == null)


def _check_stop(path: Path, log: Any, depths: pd.Series, is_line_whole: bool) -> None:
    start, stop = (_header_item(log.well, name) for name in ("STRT", "STOP"))
    if depths.dtype.kind != "f" or not all(isinstance(x, np.number | float) for x in (start, stop)):
        return
    if stop in (start, _header_item(log.well, "NULL")):
        return
    factor, _ = conversion(_header_item(log.well, "STOP", "unit"), log.curves[0].unit) or (1, 0)
    lacking = stop * factor - depths.max() if stop > start else depths.min() - stop * factor
    step = depths.diff().abs().median() if len(depths) > 1 else 0
    if lacking > step / 2 and (lacking >= _ROUNDING or not is_line_whole):
        raise InputError(
            f"{path} is cut short: it ends at {depths.iloc[-1]:g}, but its header has STOP "
            f"{stop:g}. Copy or export it again, or correct STOP if nothing is lost."
        )
