"""Lengths in the units that microscopes use."""

from math import isclose

from vicinal.lattice.raster import MICROMETERS, PixelSize

_INCH = 25_400  # µm
_PER_RESOLUTION = {"inch": _INCH, "in": _INCH, "centimeter": 10_000}
_FINEST_PRINT = 10  # µm a pixel
_USUAL_DPI = (72, 96, 150, 300)  # which converters pass on as if they had been measured

Length = tuple[float, str | None]


def in_unit(length: Length, unit: str | None) -> float:
    size, own_unit = length
    if own_unit in MICROMETERS and unit in MICROMETERS:
        return size * (MICROMETERS[own_unit] / MICROMETERS[unit])
    return size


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
