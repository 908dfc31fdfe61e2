"""Where a map lies on the ground."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.image_file import IDENTITY, Georeference


def georeference_of(file: Any) -> Georeference:
    """Read it from a dataset that rasterio has opened."""
    points, their_crs = file.gcps
    crs = file.crs or their_crs
    return Georeference(
        crs.to_wkt() if crs else "",
        tuple(file.transform)[:6],
        tuple((point.row, point.col, point.x, point.y, point.z) for point in points),
        file.tags(ns="RPC") or None,
    )


def to_ground(where: Georeference | None) -> NDArray | None:
    """Return the matrix (3, 3) from column and row to x and y, fitted to any control points."""
    if where is None or (where.transform == IDENTITY and len(where.points) < 3):
        return None
    if where.transform != IDENTITY:
        return np.reshape([*where.transform, 0, 0, 1], (3, 3))
    rows, columns, x, y, _ = np.transpose(where.points)
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    return np.vstack([np.linalg.lstsq(pixels, np.column_stack([x, y]), None)[0].T, [0, 0, 1]])
