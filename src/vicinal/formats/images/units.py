"""Lengths in the units that microscopes use."""

MICROMETERS = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}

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
