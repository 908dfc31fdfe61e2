"""QuPath's GeoJSON, which is in pixels. Its objects' properties tell it from a GIS layer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vicinal.errors import InputError
from vicinal.formats.drawings.figures import dotted, filled, stroked
from vicinal.formats.drawings.shapes import Annotations, Shape, Sheet, smallest_on_top, with_regions
from vicinal.formats.images.image_file import Color

_DETECTIONS = {"detection", "cell", "PathDetectionObject", "PathCellObject"}
_OLD_IDS = ("PathAnnotationObject", "PathDetectionObject", "PathCellObject")
_CORES = ("tmaCore", "tma_core")
_REGION = "Region*"


def read(path: Path, document: Any, field: str | None) -> Annotations | None:
    features = list(_features(document))
    if isinstance(document, dict) and "crs" in document:
        return None
    is_empty = document in ([], {"type": "FeatureCollection", "features": []})
    if not is_empty and not any(map(_type_of, features)):
        return None
    if field and features and not any(field in each["properties"] for each in features):
        fields = sorted({name for each in features for name in each["properties"]})
        raise InputError(
            f"{path} has no property called {field}. Give --label one of: {', '.join(fields)}."
        )
    shapes: list[Shape] = []
    detections: list[Shape] = []
    cores: list[Shape] = []
    colors: dict[str, Color] = {}
    left_out = []
    for number, feature in enumerate(features, 1):
        properties = feature["properties"]
        label, color = _class_of(properties.get(field or "classification"))
        name = str(properties.get("name") or "")
        title = f"object {number}" + f" ({name or label})" * bool(name or label)
        own = [
            replace(shape, part_of=number, name=name)
            for shape in _shapes(feature.get("geometry") or {}, title, label)
        ]
        if not own or _type_of(feature) == "root":
            left_out.append(title)
        elif _type_of(feature) in _CORES:
            cores += [replace(shape, label="") for shape in own]
        elif label == _REGION:
            shapes += [replace(s, label="", role="region") for s in own if s.role == "area"]
        else:
            (detections if _type_of(feature) in _DETECTIONS else shapes).extend(own)
            colors |= {label: color} if color else {}
    marked = with_regions(shapes, detections)
    # A core counts only where cells were detected in all of it, and not in a region within it.
    if not any(shape.role == "region" for shape in marked):
        marked += [core for core in with_regions(cores, detections) if core.role == "region"]
    sheet = Sheet(smallest_on_top(marked + detections))
    return Annotations(path, [sheet], colors=colors, left_out=left_out)


def _features(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for each in node:
            yield from _features(each)
    elif isinstance(node, dict) and node.get("type") == "Feature":
        properties = node.get("properties") or {}
        yield {**node, "properties": properties}
        yield from _features(properties.get("childObjects"))
    elif isinstance(node, dict):
        yield from _features(node.get("features"))


def _type_of(feature: dict[str, Any]) -> str:
    """Return QuPath's type of object, as any of its versions states it, or nothing."""
    properties = feature["properties"]
    stated = properties.get("objectType") or properties.get("object_type")
    if stated in ("annotation", "detection", "cell", "tile", "root", *_CORES):
        return stated
    if feature.get("id") in _OLD_IDS:
        return feature["id"]
    return "annotation" * isinstance(properties.get("classification"), dict)


def _class_of(value: Any) -> tuple[str, Color | None]:
    if not isinstance(value, dict):
        return "" if value is None else str(value).strip(), None
    name = str(value.get("name") or ": ".join(value.get("names", []))).strip()
    color = value.get("color", value.get("colorRGB"))
    if color is None:
        return name, None
    red, green, blue = (
        (color & 0xFFFFFF).to_bytes(3) if isinstance(color, int) else bytes(color[:3])
    )
    return name, (red, green, blue)


def _shapes(geometry: dict[str, Any], title: str, label: str) -> Iterator[Shape]:
    kind, coordinates = geometry.get("type"), geometry.get("coordinates")
    plane = {axis: int(geometry.get("plane", {}).get(axis, 0)) for axis in "zt"}
    found = []
    if kind == "GeometryCollection":
        found = [s for part in geometry["geometries"] for s in _shapes(part, title, label)]
    elif not coordinates:
        return
    elif kind in ("Polygon", "MultiPolygon"):
        polygons = [coordinates] if kind == "Polygon" else coordinates
        rings = [ring for polygon in polygons for ring in polygon if ring]
        found = [Shape(title, label, filled(rings))] if rings else []
    elif kind in ("LineString", "MultiLineString"):
        lines = [coordinates] if kind == "LineString" else coordinates
        found = [Shape(title, label, stroked(line), "stroke") for line in lines]
    elif kind in ("Point", "MultiPoint"):
        found = [Shape(title, label, dotted(coordinates), "stroke")]
    yield from (replace(shape, z=plane["z"], t=plane["t"]) for shape in found)
