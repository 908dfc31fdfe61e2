"""Objects' outlines, and their files: QuPath's GeoJSON in pixels, or a GeoPackage on the map."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import isfinite
from os import SEEK_END
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.io.decoding import utf8_path
from vicinal.io.images.image_file import Color, Georeference, to_ground
from vicinal.lattice.geometry import starts, tiles
from vicinal.measuring.objects import OBJECT, TILE, MeasuredObjects
from vicinal.progress import report

PURPOSE = "Tracing outlines"
GEOJSON, GEOPACKAGE = ".geojson", ".gpkg"
_LAYER = "objects"
_HEAD, _TAIL = b'{"type": "FeatureCollection", "features": [', b"\n]}\n"
_IDENTIFIERS = ("file", "time", "object", "class", "unit", "area_unit", "volume_unit")


def add_to_geojson(path: Path, found: MeasuredObjects, colors: Mapping[str, Color]) -> None:
    """Add a detection for each outline to the file, which is made if it doesn't exist."""
    shapely = import_extra("shapely", "geo", PURPOSE)
    if not path.exists():
        path.write_bytes(_HEAD + _TAIL)
    with path.open("r+b") as file:
        comma = "," if file.seek(-len(_TAIL), SEEK_END) > len(_HEAD) else ""
        try:
            for rows, slices, shapes in _outlines(found):
                for row, z, shape in zip(rows.to_dict("records"), slices, shapes, strict=True):
                    plane = json.dumps({"c": -1, "z": z, "t": row["time"]})
                    geometry = f'{shapely.to_geojson(shape)[:-1]},"plane":{plane}}}'
                    properties = json.dumps(_properties(row, colors))
                    members = f'"type":"Feature","geometry":{geometry},"properties":{properties}'
                    file.write(f"{comma}\n{{{members}}}".encode())
                    comma = ","
        finally:
            file.write(_TAIL)


def _properties(row: dict[str, Any], colors: Mapping[str, Color]) -> dict[str, Any]:
    numbers = {name: float(value) for name, value in row.items() if name not in _IDENTIFIERS}
    properties = {
        "objectType": "detection",
        "name": str(row["object"]),
        "measurements": {name: value for name, value in numbers.items() if isfinite(value)},
        "metadata": {"file": row["file"], "unit": row["unit"]},
    }
    if row["class"] != OBJECT:
        properties["classification"] = {"name": row["class"], "color": colors[row["class"]]}
    return properties


def add_to_geopackage(path: Path, found: MeasuredObjects, where: Georeference) -> None:
    """Add the table's rows with their outlines to the file's one layer, in that layer's CRS."""
    geopandas, pyogrio = (import_extra(name, "geo", PURPOSE) for name in ("geopandas", "pyogrio"))
    ground = to_ground(where)
    assert ground is not None
    (a, b, x), (d, e, y) = ground[:2]
    with utf8_path(path) as alias:
        crs = pyogrio.read_info(alias)["crs"] if path.exists() else None
    for rows, _, in_pixels in _outlines(found):
        if rows.empty and path.exists():
            continue
        shapes = geopandas.GeoSeries(in_pixels, crs=where.crs or None)
        shapes = shapes.affine_transform([a, b, d, e, x, y])
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude=["number", bool]), str))
        layer = geopandas.GeoDataFrame(rows, geometry=shapes.to_crs(crs) if crs else shapes)
        how = {"geometry_type": "MultiPolygon", "promote_to_multi": True, "append": path.exists()}
        with utf8_path(path) as alias:
            pyogrio.write_dataframe(layer, alias, _LAYER, "GPKG", **how)


def _outlines(found: MeasuredObjects) -> Iterator[tuple[pd.DataFrame, list[int], list[Any]]]:
    """Yield, for each tile, the objects that end in it, so that only unfinished ones are held.

    An object has an outline in each of its slices. For each outline there is a row of the table,
    the slice, and a Shapely shape in which (0, 0) is the image's corner.
    """
    shapely = import_extra("shapely", "geo", PURPOSE)
    numbers, missing = pd.Index(found.table["object"]), found.sizes.copy()
    parts: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    boxes = tiles(found.axes.lattice, TILE)
    for done, box in enumerate(boxes, 1):
        values, (front, top, left) = found.numbers(box), starts(box)
        rows = np.full(values.shape, -1, np.int32)
        rows[values != 0] = numbers.get_indexer(values[values != 0])
        for z, plane in enumerate(rows, front):
            for row, shape in _traced(plane, left, top):
                parts[row][z].append(shape)
        seen, counts = np.unique(rows[rows >= 0], return_counts=True)
        missing[seen] -= counts
        ended, slices, shapes = [], [], []
        for row in seen[missing[seen] == 0].tolist():
            for z, own in sorted(parts.pop(row).items()):
                ended.append(row)
                slices.append(z)
                # Without tolerance, simplifying only drops the corners that a seam left on an edge.
                shapes.append(own[0] if len(own) == 1 else shapely.union_all(own).simplify(0))
        yield found.table.iloc[ended].reset_index(drop=True), slices, shapes
        report(PURPOSE, done, len(boxes))


def _traced(rows: NDArray, left: int, top: int) -> Iterator[tuple[int, Any]]:
    shapely = import_extra("shapely", "geo", PURPOSE)
    features = import_extra("rasterio.features", "geo", PURPOSE)
    corner = import_extra("rasterio.transform", "geo", PURPOSE).Affine.translation(left, top)
    for polygon, row in features.shapes(rows, rows >= 0, transform=corner):
        shell, *holes = map(np.array, polygon["coordinates"])
        shape = shapely.polygons(shell, [shapely.linearrings(hole) for hole in holes] or None)
        # A ring may touch itself at a corner, which GIS programs and QuPath refuse.
        yield int(row), shape if shape.is_valid else shapely.make_valid(shape)
