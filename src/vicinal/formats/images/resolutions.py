"""The resolution that a picture states for print or display, which its labels keep."""

from math import isfinite

from vicinal.formats.images.image_file import Resolution
from vicinal.lattice.raster import MICROMETERS

TAG_UNITS = {1: "none", 2: "inch", 3: "centimeter"}
SIDEWAYS = (5, 6, 7, 8)  # the orientation tags that show rows as columns


def if_stated(stored: Resolution, orientation: int | None) -> Resolution | None:
    """Return it for the upright picture, unless it is only a placeholder."""
    x, y, unit = stored
    if not all(isfinite(each) and each > 0 for each in (x, y)) or stored == (1, 1, "none"):
        return None
    return Resolution(y, x, unit) if orientation in SIDEWAYS else stored


def from_pixel_size(x: float, y: float, unit: str | None) -> Resolution:
    if unit in MICROMETERS:
        per_centimeter = MICROMETERS["cm"] / MICROMETERS[unit]
        return Resolution(per_centimeter / x, per_centimeter / y, "centimeter")
    return Resolution(1 / x, 1 / y, "inch" if unit in ("inch", "in") else "none")
