"""The units that headers state, and the conversion of columns between them.

Loggers ignore case and have their own abbreviations: MV is a millivolt, F a foot and K/M3 a
density. A library for SI would misread those, so the usual spellings are listed here.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

import pandas as pd

from vicinal.errors import InputError
from vicinal.io.tables.table import Table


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
