"""Reads the labeled polygons or points of a GIS layer, and places them on a georeferenced image."""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from vicinal.errors import InputError, import_extra
from vicinal.io.annotations.shapes import EMPTY, Drawing
from vicinal.io.decoding import chosen, decoding, distinct, utf8_path
from vicinal.io.images.image_file import IDENTITY, Color, ImageFile, Window

if TYPE_CHECKING:
    import pandas as pd

_PURPOSE = "Reading polygons"
_USUAL_FIELDS = ("label", "class")
_COLOR_FIELD = re.compile(r"(class_?|fill_?)?colou?r|rgb|fill", re.IGNORECASE)
_LABELING_TYPES = {"Polygon", "MultiPolygon", "Point", "MultiPoint"}
# rasterio silences a warning while it draws, which isn't safe in several threads at once.
_DRAWING = Lock()


@dataclass(frozen=True, eq=False)
class Polygons:
    """A file's ``shapes`` (a GeoSeries), and their ``labels``, as text, from its ``field``.

    ``n_skipped`` features had no label or no shape. Another field may give the labels ``colors``.
    """

    path: Path
    field: str
    shapes: Any
    labels: list[str]
    n_skipped: int
    colors: dict[str, Color] | None = None


def layers(path: Path) -> list[str]:
    """Name a GeoPackage's layers. The other formats have only one."""
    with decoding(path, "GeoPackage"):
        return list(_layers(path)) if path.suffix.lower() == ".gpkg" else []


def _layers(path: Path) -> dict[str, str]:
    with utf8_path(path) as alias:
        found = import_extra("geopandas", "geo", _PURPOSE).list_layers(alias)
    titles = found.dropna(subset="geometry_type")["name"].tolist()
    return dict(zip(distinct(titles), titles, strict=True))


def read_layer(path: Path, may_be_empty: bool = False) -> tuple[Any, dict[str, str]]:
    """Return a file's GeoDataFrame, which has a CRS, and the layer's metadata."""
    geopandas, pyogrio = (import_extra(name, "geo", _PURPOSE) for name in ("geopandas", "pyogrio"))
    with decoding(path, "Shapefile, GeoPackage or GeoJSON"):
        file, member = (path.parent, path.name) if path.parent.is_file() else (path, None)
        _check_length(file)
        held = _layers(file)
        layer = held[chosen(file, list(held), member, "layer")]
        with utf8_path(file) as alias:
            table = geopandas.read_file(alias, layer=layer)
            stated = pyogrio.read_info(alias, layer=layer)["layer_metadata"]
    if not may_be_empty and (table.geometry.isna() | table.geometry.is_empty).all():
        raise InputError(f"{path} holds no polygons or points. Draw some, and save the layer.")
    if table.crs is None:
        raise InputError(
            f"{path} has no coordinate reference system (CRS), so its place is unknown. "
            "Assign it one; a shapefile needs its .prj file beside it."
        )
    return table, stated or {}


def read_polygons(path: Path, field: str | None, usual: str | None = None) -> Polygons:
    """Read the labels from ``field``, or else from the ``usual`` one, or a label or class."""
    table = read_layer(path)[0]
    has_shape = ~(table.geometry.isna() | table.geometry.is_empty)
    if others := sorted(set(table.geom_type[has_shape]) - _LABELING_TYPES):
        raise InputError(
            f"{path} holds shapes of the type {', '.join(others)}, but only polygons and points "
            "label pixels. Buffer lines into polygons, or remove them."
        )
    field = field_of(path, table, field, usual)
    labels = as_text(table[field])
    kept = has_shape & (labels != "")
    if not kept.any():
        raise InputError(f"{path}: the field {field!r} is empty. Pick another with --label.")
    shapes, colors = table.geometry[kept], _colors(table[kept], labels[kept])
    return Polygons(path, field, shapes, labels[kept].tolist(), int((~kept).sum()), colors)


def _colors(table: Any, labels: "pd.Series") -> dict[str, Color]:
    """Return each label's commonest color, if a field has them as in CSS or as red,green,blue."""
    name = next((name for name in table.columns if _COLOR_FIELD.fullmatch(name)), None)
    colors: dict[str, Color] = {}
    for label, texts in as_text(table[name]).groupby(labels) if name else ():
        for text in texts.value_counts().index:
            numbers = re.fullmatch(r"(\d+)[, ]+(\d+)[, ]+(\d+)(?:[, ].*)?", text)
            spelled = f"rgb({','.join(numbers.groups())})" if numbers else text
            with suppress(ValueError):
                red, green, blue = bytes(ImageColor.getrgb(spelled)[:3])
                colors.setdefault(label, (red, green, blue))
    return colors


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


def field_of(path: Path, table: Any, given: str | None, usual: str | None = None) -> str:
    """Return the field of a layer that has its labels."""
    fields = list(table.columns.drop(table.geometry.name))
    by_name = {name.lower(): name for name in fields} | {name: name for name in fields}
    for name in [given, given.lower()] if given else [usual, *_USUAL_FIELDS]:
        if name in by_name:
            return by_name[name]
    raise InputError(
        f"{path} has no field called {given or ' or '.join(_USUAL_FIELDS)}. Name the one with the "
        f"classes with --label. Its fields are: {', '.join(fields) or 'none'}."
    )


def as_text(field: "pd.Series") -> "pd.Series":
    def spelled(label: Any) -> str:
        return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()

    return field.astype(object).map(spelled).where(field.notna(), "")


def place(polygons: Polygons, image: ImageFile, classes: NDArray, first_group: int = 0) -> Drawing:
    """Draw the polygons that reach into the image, which have these ``classes``, and a group each.

    A pixel belongs to the smallest polygon that holds its center, or to a point that lies in it.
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
    frame = shapely.box(0, 0, sizes["X"], sizes["Y"])
    is_point = shapely.get_dimensions(shapes) == 0
    inside = np.flatnonzero(shapely.intersects(np.where(is_point, frame, centers), shapes))
    inside = inside[np.argsort(-shapely.area(shapes[inside]), kind="stable")]
    shapes, rows = shapes[inside], rows[inside].astype(np.int32)
    top_shapes = partial(_rasterized, shapes, shapely.bounds(shapes).T)
    return Drawing(str(polygons.path), sizes, top_shapes, classes[rows], first_group + rows)


def _rasterized(shapes: NDArray, bounds: NDArray, window: Window) -> NDArray:
    """Let GDAL draw them, so that they cover the pixels that they do in a GIS."""
    features = import_extra("rasterio.features", "geo", _PURPOSE)
    affine = import_extra("rasterio.transform", "geo", _PURPOSE).Affine
    (y, x), (left, top, right, bottom) = window, bounds
    near = np.flatnonzero(
        (left < x.stop) & (right >= x.start) & (top < y.stop) & (bottom >= y.start)
    )
    found = np.full((y.stop - y.start, x.stop - x.start), EMPTY, np.int32)
    if len(near):
        corner = affine.translation(x.start, y.start)
        with _DRAWING:
            features.rasterize(zip(shapes[near], near, strict=True), out=found, transform=corner)
    return found
