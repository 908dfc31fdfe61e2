"""Lengths in the units that microscopes use."""

import re
from collections.abc import Mapping
from math import isclose

from vicinal.lattice.raster import MICROMETERS, PixelSize

_INCH = 25_400  # µm
_PER_RESOLUTION = {"inch": _INCH, "in": _INCH, "centimeter": 10_000}
_FINEST_PRINT = 10  # µm a pixel
_USUAL_DPI = (72, 96, 150, 300)  # which converters pass on as if they had been measured

_SYMBOLS = {
    "Å": "å angstrom ångström",
    "pm": "pm picometer",
    "nm": "nm nanometer",
    "µm": "um μm micron micrometer",
    "mm": "mm millimeter",
    "cm": "cm centimeter",
    "dm": "dm decimeter",
    "m": "m meter",
    "km": "km kilometer",
}
_BY_SPELLING = {word: symbol for symbol, words in _SYMBOLS.items() for word in words.split()}
_RARE = {"pm": (1e-3, "nm"), "dm": (10, "cm"), "km": (1e3, "m")}
_SIZES = MICROMETERS | {"inch": _INCH, "in": _INCH}

Length = tuple[float, str | None]


def standard(length: Length) -> Length:
    r"""Return it in a unit of `MICROMETERS`, however that is spelled. Any other unit stays.

    >>> standard((2, "Microns")), standard((2, "\\u03BCm")), standard((2, "kilometre"))
    ((2, 'µm'), (2, 'µm'), (2000.0, 'm'))
    """
    size, unit = length
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit or ""))
    word = text.strip().casefold().replace("metre", "meter")
    symbol = _BY_SPELLING.get(word.removesuffix("s") if len(word) > 3 else word, text)
    factor, symbol = _RARE.get(symbol, (1, symbol))
    return size * factor, symbol or None


def in_unit(length: Length, unit: str | None) -> float:
    size, own_unit = standard(length)
    if own_unit in _SIZES and unit in _SIZES:
        return size * (_SIZES[own_unit] / _SIZES[unit])
    return size


def spacing_of(
    lengths: Mapping[str, Length], axes: str
) -> tuple[tuple[float, ...] | None, str | None]:
    """Return a spacing in its last axis's unit, if all spatial axes have comparable lengths."""
    stated = [standard(lengths.get(axis, (0, None))) for axis in axes if axis in "ZYX"]
    units = {unit for _, unit in stated} - {None}
    if not stated or not all(size > 0 for size, _ in stated):
        return None, None
    if len(units) > 1 and not units <= _SIZES.keys():
        return None, None
    unit = stated[-1][1]
    return tuple(in_unit(length, unit) for length in stated), unit


def in_micrometers(
    steps: dict[str, float], axes: str
) -> tuple[tuple[float, ...] | None, str | None]:
    """Return a spacing and its unit, if the ``steps`` give every spatial axis a size in µm."""
    spacing = tuple(float(f"{steps.get(axis, 0):.9g}") for axis in axes if axis in "ZYX")
    return (spacing, "µm") if all(size > 0 for size in spacing) else (None, None)


def too_fine_for_print(steps: tuple[float, ...], unit: str) -> PixelSize | None:
    """Return ``steps`` in a resolution's unit as µm, unless they may be meant for a printer."""
    if unit not in _PER_RESOLUTION:
        return None
    sizes = tuple(float(f"{step * _PER_RESOLUTION[unit]:.6g}") for step in steps)
    return PixelSize(sizes, "µm") if min(sizes) < _FINEST_PRINT else None


def measured_size(spacing: tuple[float, ...], unit: str | None) -> PixelSize | None:
    """Return the pixel size that a file states, unless it is only a placeholder."""
    if unit in _PER_RESOLUTION:
        return too_fine_for_print(spacing, unit)
    if unit not in MICROMETERS:
        # A volume may still state its proportions, as 4, 1, 1.
        return None if spacing.count(1) > 1 or min(spacing) == 1 else PixelSize(spacing)
    size = PixelSize(spacing, unit)
    for dpi in _USUAL_DPI:
        if sum(isclose(step, _INCH / dpi, rel_tol=5e-4) for step in size.in_unit("µm")) > 1:
            return None
    return size
