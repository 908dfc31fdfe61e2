"""Where a map lies on the ground."""

from dataclasses import replace
from os.path import isfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.io.decoding import decoding
from vicinal.io.images.image_file import IDENTITY, Georeference, ImageFile
from vicinal.io.images.meanings import upright

_UNDOING = {6: 8, 8: 6}  # Each other orientation undoes itself.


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


def sidecar_of(path: Path) -> Path | None:
    """Find the file that places a picture: GDAL's .aux.xml, which wins, or a world file."""
    notes = _beside(path, f"{path.suffix}.aux.xml")
    if notes and any(tag in notes.read_bytes() for tag in (b"<GeoTransform", b"<GCPList")):
        return notes
    suffix = path.suffix.lower()
    return _beside(path, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")


def _beside(path: Path, *suffixes: str) -> Path | None:
    names = (path.stem + each for suffix in suffixes for each in (suffix, suffix.upper()))
    return next(filter(isfile, map(path.with_name, names)), None)


def with_sidecar(image: ImageFile, path: Path) -> ImageFile:
    """Place a plane by the files beside it. Like a GeoTIFF's, they place its stored pixels."""
    is_plane = (image.axes or "").replace("C", "") == "YX"
    if image.georeference or not is_plane or not (sidecar := sidecar_of(path)):
        return image
    with decoding(sidecar, "a georeference"):
        where = _stated_by(sidecar, path)
    image = upright(image, _UNDOING.get(image.orientation, image.orientation))
    steps = np.hypot(where.transform[:2], where.transform[3:5])[::-1]
    in_degrees = where.crs and where.meters() is None  # which aren't comparable along the axes
    spacing = None if in_degrees else tuple(steps.tolist())
    return replace(image, georeference=where, spacing=spacing, unit=None, unturned=None)


def _stated_by(sidecar: Path, path: Path) -> Georeference:
    if sidecar.suffix == ".xml":
        with _rasterio(sidecar).open(path.absolute()) as file:
            where = georeference_of(file)
    else:
        words = sidecar.read_text("utf-8-sig").replace(",", ".").split()
        if len(words) < 6:
            raise ValueError(f"it has {len(words)} of a world file's six numbers")
        a, d, b, e, x, y = map(float, words[:6])
        if not abs(a * e - b * d) > 0:
            raise ValueError("its pixels have no size")
        # It states the middle of the first pixel, and a transform its corner.
        where = Georeference("", (a, b, x - (a + b) / 2, d, e, y - (d + e) / 2))
    return where if where.crs else where._replace(crs=_crs_beside(path))


def _crs_beside(path: Path) -> str:
    if notes := _beside(path, f"{path.suffix}.aux.xml"):
        with _rasterio(notes).open(path.absolute()) as file:
            if file.crs:
                return file.crs.to_wkt()
    if (stated := _beside(path, ".prj")) and not _beside(path, ".shp"):  # whose it would be
        with decoding(stated, "a map projection"):
            return _rasterio(stated).CRS.from_user_input(stated.read_text("utf-8-sig")).to_wkt()
    return ""


def _rasterio(sidecar: Path) -> Any:
    return import_extra("rasterio", "geo", f"The georeference in {sidecar}")


def to_ground(where: Georeference | None) -> NDArray | None:
    """Return the matrix (3, 3) from column and row to x and y, fitted to any control points."""
    if where is None or (where.transform == IDENTITY and len(where.points) < 3):
        return None
    if where.transform != IDENTITY:
        return np.reshape([*where.transform, 0, 0, 1], (3, 3))
    rows, columns, x, y, _ = np.transpose(where.points)
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    return np.vstack([np.linalg.lstsq(pixels, np.column_stack([x, y]), None)[0].T, [0, 0, 1]])
