"""Reads the labeled polygons of a GIS layer, and places them on a georeferenced image."""

import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.annotations.shapes import EMPTY, Drawing
from vicinal.io.decoding import chosen, decoding, distinct, utf8_path
from vicinal.io.images.image_file import IDENTITY, ImageFile, Window

_PURPOSE = "Reading polygons"
_USUAL_FIELDS = ("label", "class")
# rasterio silences a warning while it draws, which isn't safe in several threads at once.
_DRAWING = Lock()


@dataclass(frozen=True, eq=False)
class Polygons:
    """A file's ``shapes`` (a GeoSeries), and their ``labels``, as text, from its ``field``.

    ``n_skipped`` features had no label or no shape.
    """

    path: Path
    field: str
    shapes: Any
    labels: list[str]
    n_skipped: int


def layers(path: Path) -> list[str]:
    """Name a GeoPackage's layers. The other formats have only one."""
    with decoding(path, "GeoPackage"):
        return list(_layers(path)) if path.suffix.lower() == ".gpkg" else []


def _layers(path: Path) -> dict[str, str]:
    with utf8_path(path) as alias:
        found = import_extra("geopandas", "geo", _PURPOSE).list_layers(alias)
    titles = found.dropna(subset="geometry_type")["name"].tolist()
    return dict(zip(distinct(titles), titles, strict=True))


def read_polygons(path: Path, field: str | None, usual: str | None = None) -> Polygons:
    """Read the labels from ``field``, or else from the ``usual`` one, or a label or class."""
    geopandas = import_extra("geopandas", "geo", _PURPOSE)
    with decoding(path, "Shapefile, GeoPackage or GeoJSON"):
        file, member = (path.parent, path.name) if path.parent.is_file() else (path, None)
        _check_length(file)
        held = _layers(file)
        layer = held[chosen(file, list(held), member, "layer")]
        with utf8_path(file) as alias:
            table = geopandas.read_file(alias, layer=layer)
    has_shape = ~(table.geometry.isna() | table.geometry.is_empty)
    if not has_shape.any():
        raise InputError(f"{path} holds no polygons. Draw some, and save the layer.")
    if others := sorted(set(table.geom_type[has_shape]) - {"Polygon", "MultiPolygon"}):
        raise InputError(
            f"{path} holds shapes of the type {', '.join(others)}, but only polygons label "
            "pixels. Buffer points and lines into polygons, or remove them."
        )
    if table.crs is None:
        raise InputError(
            f"{path} has no coordinate reference system (CRS), so its place is unknown. "
            "Assign it one; a shapefile needs its .prj file beside it."
        )
    field = _field(path, list(table.columns.drop(table.geometry.name)), field, usual)
    labels = table[field].astype(object).map(_as_text).where(table[field].notna(), "")
    kept = has_shape & (labels != "")
    if not kept.any():
        raise InputError(f"{path}: the field {field!r} is empty. Pick another with --label.")
    return Polygons(path, field, table.geometry[kept], labels[kept].tolist(), int((~kept).sum()))


def _check_length(path: Path) -> None:
    """Refuse files that are shorter than their headers say. GDAL would read what is left."""
    suffixes = {".shp": (".shp", ".shx", ".dbf"), ".gpkg": (".gpkg",)}.get(path.suffix.lower(), ())
    for suffix in suffixes:
        part = path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
        if not part.exists():
            continue
        with part.open("rb") as file:
            head = file.read(100)
        if suffix == ".dbf":
            records, start, width = struct.unpack_from("<4xIHH", head)
            stated = start + records * width
        elif suffix == ".gpkg":
            page, pages = struct.unpack_from(">16xH10xI", head)
            stated = page * pages
        else:
            stated = 2 * struct.unpack_from(">24xI", head)[0]
        if (size := part.stat().st_size) < stated:
            raise ValueError(f"{part.name} ends after {size:,} of its {stated:,} bytes")


def _field(path: Path, fields: list[str], given: str | None, usual: str | None) -> str:
    by_name = {name.lower(): name for name in fields} | {name: name for name in fields}
    for name in [given, given.lower()] if given else [usual, *_USUAL_FIELDS]:
        if name in by_name:
            return by_name[name]
    raise InputError(
        f"{path} has no field called {given or ' or '.join(_USUAL_FIELDS)}. Name the one with the "
        f"classes with --label. Its fields are: {', '.join(fields) or 'none'}."
    )


def _as_text(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()


def place(polygons: Polygons, image: ImageFile, classes: NDArray, first_group: int = 0) -> Drawing:
    """Draw the polygons that reach into the image, which have these ``classes``, and a group each.

    A pixel belongs to the smallest polygon that holds its center.
    """
    shapely = import_extra("shapely", "geo", _PURPOSE)
    where = image.georeference
    if where is None or not where.crs:
        raise InputError(
            f"{image.name} has no georeference, so the polygons of {polygons.path} can't be placed "
            "on it. Give a GeoTIFF with a coordinate reference system, or a mask of its size."
        )
    if where.transform == IDENTITY:
        raise InputError(
            f"{image.name} isn't rectified, so the polygons of {polygons.path} can't be placed on "
            "it. Warp it to a map grid, for instance with gdalwarp, or give a mask of its size."
        )
    if (image.axes or "").replace("C", "") != "YX":
        raise InputError(f"{image.name} has the axes {image.axes}, but polygons label Y and X.")
    (a, b, x), (d, e, y), _ = np.linalg.inv(np.reshape([*where.transform, 0, 0, 1], (3, 3)))
    projected = polygons.shapes.to_crs(where.crs)
    # What lies outside a projection's range gets infinite coordinates.
    rows = np.flatnonzero(np.isfinite(projected.bounds).all(axis=1))
    shapes = projected.iloc[rows].affine_transform([a, b, d, e, x, y]).to_numpy()
    sizes = {letter: image.shape[str(image.axes).index(letter)] for letter in "YX"}
    centers = shapely.box(0.5, 0.5, sizes["X"] - 0.5, sizes["Y"] - 0.5)
    inside = np.flatnonzero(shapely.intersects(centers, shapes))
    inside = inside[np.argsort(-shapely.area(shapes[inside]), kind="stable")]
    shapes, rows = shapes[inside], rows[inside].astype(np.int32)
    top_shapes = partial(_rasterized, shapes, shapely.bounds(shapes).T)
    return Drawing(str(polygons.path), sizes, top_shapes, classes[rows], first_group + rows)


def _rasterized(shapes: NDArray, bounds: NDArray, window: Window) -> NDArray:
    """Let GDAL draw them, so that they cover the pixels that they do in a GIS."""
    features = import_extra("rasterio.features", "geo", _PURPOSE)
    affine = import_extra("rasterio.transform", "geo", _PURPOSE).Affine
    (y, x), (left, top, right, bottom) = window, bounds
    near = np.flatnonzero((left < x.stop) & (right > x.start) & (top < y.stop) & (bottom > y.start))
    found = np.full((y.stop - y.start, x.stop - x.start), EMPTY, np.int32)
    if len(near):
        corner = affine.translation(x.start, y.start)
        with _DRAWING:
            features.rasterize(zip(shapes[near], near, strict=True), out=found, transform=corner)
    return found
