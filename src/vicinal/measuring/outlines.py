"""Objects' outlines, and their files: QuPath's GeoJSON in pixels, or a GeoPackage on the map."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.io.decoding import utf8_path
from vicinal.io.images.georeferences import to_ground
from vicinal.io.images.image_file import Color, Georeference
from vicinal.lattice.geometry import Shape, starts, tiles
from vicinal.measuring.objects import OBJECT, TILE, Measured
from vicinal.progress import report

PURPOSE = "Tracing outlines"
GEOJSON, GEOPACKAGE = ".geojson", ".gpkg"
_LAYER = "objects"
_HEAD, _TAIL = b'{"type": "FeatureCollection", "features": [', b"\n]}\n"
_IDENTIFIERS = ("file", "time", "object", "class", "unit")


class Outline(NamedTuple):
    """A Shapely ``shape`` in slice ``z`` of a table's ``row``. (0, 0) is the image's corner."""

    row: int
    z: int
    shape: Any


def outlines(found: Measured, lattice: Shape) -> Iterator[list[Outline]]:
    """Yield, for each tile, the objects that end in it. Only unfinished ones are held."""
    shapely = import_extra("shapely", "geo", PURPOSE)
    numbers, missing = pd.Index(found.table["object"]), found.table["size"].to_numpy(copy=True)
    parts: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    boxes = tiles(lattice, TILE)
    for done, box in enumerate(boxes, 1):
        values, (front, top, left) = found.numbers(box), starts(box)
        rows = np.full(values.shape, -1, np.int32)
        rows[values != 0] = numbers.get_indexer(values[values != 0])
        for z, plane in enumerate(rows, front):
            for row, shape in _traced(plane, left, top):
                parts[row][z].append(shape)
        seen, counts = np.unique(rows[rows >= 0], return_counts=True)
        missing[seen] -= counts
        yield [
            # Without tolerance, simplifying only drops the corners that a seam left on an edge.
            Outline(row, z, own[0] if len(own) == 1 else shapely.union_all(own).simplify(0))
            for row in seen[missing[seen] == 0].tolist()
            for z, own in sorted(parts.pop(row).items())
        ]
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


def add_to_geojson(
    path: Path, table: pd.DataFrame, batches: Iterable[list[Outline]], colors: Mapping[str, Color]
) -> None:
    """Add a detection for each outline to the file, which is made if it doesn't exist."""
    shapely = import_extra("shapely", "geo", PURPOSE)
    if not path.exists():
        path.write_bytes(_HEAD + _TAIL)
    with path.open("r+b") as file:
        comma = b"," * (file.seek(-len(_TAIL), 2) > len(_HEAD))
        try:
            for batch in batches:
                rows = table.iloc[[each.row for each in batch]].to_dict("records")
                for row, (_, z, shape) in zip(rows, batch, strict=True):
                    plane = json.dumps({"c": -1, "z": z, "t": row["time"]})
                    geometry = f'{shapely.to_geojson(shape)[:-1]},"plane":{plane}}}'
                    properties = json.dumps(_properties(row, colors))
                    feature = (
                        f'{{"type":"Feature","geometry":{geometry},"properties":{properties}}}'
                    )
                    file.write(comma + b"\n" + feature.encode())
                    comma = b","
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


def add_to_geopackage(
    path: Path, table: pd.DataFrame, batches: Iterable[list[Outline]], where: Georeference
) -> None:
    """Add the table's rows with their outlines to the file's one layer, in that layer's CRS."""
    geopandas, pyogrio = (import_extra(name, "geo", PURPOSE) for name in ("geopandas", "pyogrio"))
    ground = to_ground(where)
    assert ground is not None
    (a, b, x), (d, e, y), _ = ground
    with utf8_path(path) as alias:
        crs = pyogrio.read_info(alias)["crs"] if path.exists() else None
    for batch in batches:
        if not batch and path.exists():
            continue
        shapes = geopandas.GeoSeries([each.shape for each in batch], crs=where.crs or None)
        shapes = shapes.affine_transform([a, b, d, e, x, y])
        rows = table.iloc[np.array([each.row for each in batch], int)].reset_index(drop=True)
        rows = rows.astype({"file": str, "class": str, "unit": str})
        layer = geopandas.GeoDataFrame(rows, geometry=shapes.to_crs(crs) if crs else shapes)
        how = {"geometry_type": "MultiPolygon", "promote_to_multi": True, "append": path.exists()}
        with utf8_path(path) as alias:
            pyogrio.write_dataframe(layer, alias, _LAYER, "GPKG", **how)
