"""LAS well logs, through lasio."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.typed import typed_table
from vicinal.late import pd


def read(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Read a column for each curve. The first, the depth, orders the rows."""
    lasio = import_extra("lasio", "signals", "Reading LAS")
    # Only the curves are used, so the header's text may be in any encoding.
    with decoding(path, "LAS"), path.open(encoding="utf-8-sig", errors="replace") as file:
        if file.read(4) == "LASF":
            raise InputError(f"{path} is a point cloud, not a well log. Rasterize it to GeoTIFF.")
        file.seek(0)
        log = lasio.read(file, mnemonic_case="preserve", engine="normal")
        values = pd.DataFrame({curve.mnemonic: curve.data for curve in log.curves})
    table = typed_table(path, values.set_axis(range(1, len(values) + 1)), holds_lines)
    return replace(table, roles={"order": table.columns[0]})
