"""Where a map lies on the ground."""

from typing import Any

from vicinal.formats.image_file import Georeference


def georeference_of(file: Any) -> Georeference:
    """Read it from a dataset that rasterio has opened."""
    return Georeference(file.crs.to_wkt() if file.crs else "", tuple(file.transform)[:6])
