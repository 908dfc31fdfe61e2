"""Lengths in the units that microscopes use."""

MICROMETERS = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}

Length = tuple[float, str | None]


def in_unit(length: Length, unit: str | None) -> float:
    size, own_unit = length
    if own_unit in MICROMETERS and unit in MICROMETERS:
        return size * (MICROMETERS[own_unit] / MICROMETERS[unit])
    return size
