"""LAS well logs. lasio reads the header, but would let a short line shift all later values."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.typed import typed_table
from vicinal.formats.tables.units import conversion
from vicinal.late import pd

_CELL = re.compile(r""""[^"]*"|'[^']*'|\S+""")
_RUN_ON = re.compile(r"(?<=\d)-(?=\d)")  # a negative number that fills its column's width
_ROUNDING = 0.5  # Headers often round STOP to a whole meter or foot.


def read(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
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
        rows = _rows(path, lines, first, log)
        cells = pd.DataFrame([*rows.values()], [*rows], [c.mnemonic for c in log.curves], object)
        null = _item(log.well, "NULL")
        values = cells.apply(_curve, null=null) if rows else cells
        table = typed_table(path, values, holds_lines)
        _check_stop(path, log, values.iloc[:, 0], is_line_whole=lines[-1].endswith("\n"))
    units = {curve.mnemonic: curve.unit for curve in log.curves}
    units[table.columns[0]] = log.curves[0].unit or _item(log.well, "STRT", "unit") or ""
    return replace(table, roles={"order": table.columns[0]}, units=units)


def _item(section: Any, name: str, part: str = "value") -> Any:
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


def _rows(path: Path, lines: list[str], first: int, log: Any) -> dict[int, list[str]]:
    """Return each depth's cells, by the line on which they start."""
    width, is_wrapped = len(log.curves), str(_item(log.version, "WRAP")).upper() == "YES"
    has_commas = str(_item(log.version, "DLM")).upper() == "COMMA"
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
    start, stop = (_item(log.well, name) for name in ("STRT", "STOP"))
    if depths.dtype.kind != "f" or not all(isinstance(x, np.number | float) for x in (start, stop)):
        return
    if stop in (start, _item(log.well, "NULL")):
        return
    factor, _ = conversion(_item(log.well, "STOP", "unit"), log.curves[0].unit) or (1, 0)
    lacking = stop * factor - depths.max() if stop > start else depths.min() - stop * factor
    step = depths.diff().abs().median() if len(depths) > 1 else 0
    if lacking > step / 2 and (lacking >= _ROUNDING or not is_line_whole):
        raise InputError(
            f"{path} is cut short: it ends at {depths.iloc[-1]:g}, but its header has STOP "
            f"{stop:g}. Copy or export it again, or correct STOP if nothing is lost."
        )
