"""Annotations in JSON: COCO's instances, LabelMe's shapes and QuPath's GeoJSON."""

from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from vicinal.errors import InputError, import_extra
from vicinal.io.annotations.shapes import (
    Annotations,
    Figure,
    Role,
    Shape,
    Sheet,
    as_points,
    bitmap,
    box_around,
    dotted,
    filled,
    refuse_field,
    smallest_on_top,
    stroked,
    with_regions,
)
from vicinal.io.images.image_file import Color

_NAME = "COCO JSON"
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_STROKES = ("line", "linestrip", "point", "points")
_FEWEST_POINTS = {"polygon": 3, "oriented_rectangle": 3, "point": 1, "points": 1}
_DETECTIONS = {"detection", "cell", "PathDetectionObject", "PathCellObject"}
_OLD_IDS = ("PathAnnotationObject", "PathDetectionObject", "PathCellObject")
_CORES = ("tmaCore", "tma_core")
_REGION = "Region*"


def read_coco(path: Path, document: Any, field: str | None) -> Annotations | None:
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        return None
    if field not in (None, "name", "supercategory"):
        raise InputError(f"{path} has no field called {field}. Give --label name or supercategory.")
    entries = document["annotations"]
    if entries and not any(entry.get("segmentation") for entry in entries):
        raise InputError(
            f"{path} holds no outlines, but only boxes, keypoints or panoptic segments. "
            "Export it for instance segmentation, or give masks."
        )
    categories = _by_id(path, document.get("categories", []), "category", "name")
    images = _by_id(path, document["images"], "image", "file_name")
    for name, count in Counter(each["file_name"] for each in images.values()).items():
        if count > 1:
            raise InputError(
                f"{path} lists {name} {count} times, so its shapes may be those of different "
                "images. Give each image one entry, with a file name of its own."
            )
    # CVAT calls every brush mask a crowd. True crowds come with single objects.
    has_singles = any(each.get("segmentation") and not each.get("iscrowd") for each in entries)
    sizes = {key: (int(each["height"]), int(each["width"])) for key, each in images.items()}
    shapes: dict[Any, list[Shape]] = {key: [] for key in images}
    numbers, left_out = {}, []
    for index, entry in enumerate(entries, 1):
        category, key = entry["category_id"], str(entry["image_id"])
        label = str(categories.get(str(category), {}).get(field or "name") or category).strip()
        title = f"annotation {entry.get('id', index)} ({label})"
        if key not in images:
            left_out.append(f"{title} of the unlisted image {key}")
        elif figure := _figure_coco(entry.get("segmentation"), sizes[key]):
            may_be_crowd = has_singles and "occluded" not in (entry.get("attributes") or {})
            role: Role = "crowd" if entry.get("iscrowd") and may_be_crowd else "area"
            shapes[key].append(Shape(title, label, figure, role))
        else:
            left_out.append(f"{title}, which has no outline")
            if entry.get("bbox"):  # Something is there, so it is no background.
                x, y, width, height = entry["bbox"]
                box = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
                shapes[key].append(Shape(title, label, filled([box]), "ignored"))
        if isinstance(category, int) and field != "supercategory":
            numbers[label] = category
    sheets = [Sheet(smallest_on_top(shapes[k]), images[k]["file_name"], sizes[k]) for k in images]
    return Annotations(
        path,
        sheets,
        numbers=numbers,
        left_out=left_out,
        exhaustive=True,
        upright=True,
        lists_images=True,
    )


def _by_id(path: Path, entries: list[Any], noun: str, name: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in entries:
        first = found.setdefault(str(entry["id"]), entry)
        if first.get(name) != entry.get(name):
            raise InputError(
                f"{path} gives the {noun} id {entry['id']} to both {first.get(name)} and "
                f"{entry.get(name)}, so it doesn't say which shapes belong to which. If it was "
                "joined from several exports, give a folder with those."
            )
    return found


def _figure_coco(outline: Any, size: tuple[int, int]) -> Figure | None:
    if not isinstance(outline, dict):
        rings = [outline] if outline and np.isscalar(outline[0]) else outline or []
        rings = [as_points(np.reshape(ring, (-1, 2))) for ring in rings if len(ring) >= 6]
        if not rings:
            return None
        masks = import_extra("pycocotools.mask", "annotations", f"Reading {_NAME}")
        parts = masks.frPyObjects([ring.ravel().tolist() for ring in rings], *size)
        outline = masks.merge(parts) if len(parts) > 1 else parts[0]
    if tuple(outline["size"]) != size:
        raise ValueError(f"a mask has the size {outline['size']}, but its image {list(size)}")
    counts = outline["counts"]
    runs = np.array(counts if isinstance(counts, list) else _unpacked(counts), np.int64)
    if runs.sum() != size[0] * size[1] or (runs < 0).any():
        raise ValueError("a mask's run lengths don't add up to its image")
    return _covered(runs, size[0])


def _unpacked(text: str | bytes) -> list[int]:
    """Return the run lengths of COCO's compressed form, which pycocotools keeps to itself.

    A number has five bits a character, the lowest first, and a sixth says that more follow. From
    the fourth on, it is the difference from the last run of the same value.
    """
    runs: list[int] = []
    value = bits = 0
    for character in text.encode() if isinstance(text, str) else text:
        has_more, digit = divmod(character - ord("0"), 32)
        value, bits = value | digit << bits, bits + 5
        if not has_more:
            value -= (digit >= 16) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


def _covered(runs: NDArray, height: int) -> Figure:
    """Look pixels up in runs down the columns. Decoding would fill a whole image for each shape."""
    ends = runs.cumsum()
    stops, lengths = ends[1::2], runs[1::2]
    if not lengths.any():
        return Figure((0, 0, 0, 0), lambda y, x: np.zeros((0, 0), bool))
    left, top = np.divmod((stops - lengths)[lengths > 0], height)
    right, bottom = np.divmod(stops[lengths > 0] - 1, height)
    rows = (0, height) if (left < right).any() else (int(top.min()), int(bottom.max()) + 1)

    def covers(y: slice, x: slice) -> NDArray:
        places = np.arange(x.start, x.stop)[:, None] * height + np.arange(y.start, y.stop)
        return (np.searchsorted(ends, places, side="right") % 2 == 1).T

    return Figure((rows[0], int(left[0]), rows[1], int(right[-1]) + 1), covers)


_FEWEST_POINTS |= dict.fromkeys(("rectangle", "circle", "line", "linestrip", "mask"), 2)


def read_labelme(path: Path, document: Any, field: str | None) -> Annotations | None:
    if not isinstance(document, dict) or not {"shapes", "imagePath"} <= document.keys():
        return None
    refuse_field(path, field)
    shapes, left_out = [], []
    for number, entry in enumerate(document["shapes"], 1):
        label, kind = str(entry["label"]).strip(), entry.get("shape_type") or "polygon"
        title, group = f"shape {number} ({label})", entry.get("group_id")
        if kind not in _FEWEST_POINTS:
            raise InputError(
                f"{path}: {title} is a {kind}, which Vicinal doesn't read. Draw it as a polygon."
            )
        if len(entry["points"]) < _FEWEST_POINTS[kind]:
            left_out.append(title)
            continue
        role: Role = "stroke" if kind in _STROKES else "area"
        role = "ignored" if label == "__ignore__" else role
        part_of = None if group is None else (label, group)
        shapes.append(Shape(title, label, _figure_labelme(kind, entry), role, part_of=part_of))
    height, width = document.get("imageHeight"), document.get("imageWidth")
    size = (int(height), int(width)) if height and width else None
    sheet = Sheet(shapes, str(document["imagePath"] or ""), size)
    return Annotations(path, [sheet], left_out=left_out, exhaustive=True, upright=True)


def _figure_labelme(kind: str, entry: dict[str, Any]) -> Figure:
    points = as_points(entry["points"])
    if kind == "mask":
        left, top = points[0].astype(int).tolist()
        with Image.open(BytesIO(b64decode(entry["mask"])), formats=["PNG"]) as picture:
            return bitmap(np.asarray(picture.convert("L")) > 0, top, left)
    if kind == "circle":
        radius = np.hypot(*(points[1] - points[0]))
        points = np.array([points[0] - radius, points[0] + radius])
    margin = _LINE_WIDTH if kind in _STROKES else 1
    box = box_around(points, margin)
    return Figure(box, partial(_drawn, kind, points, max(box[0], 0)))


def _drawn(kind: str, points: NDArray, top: int, y: slice, x: slice) -> NDArray:
    # Only the shape's rows, but from the image's left edge, since Pillow's rounding depends on x.
    points, y = points - (0, top), slice(y.start - top, y.stop - top)
    canvas = Image.new("1", (x.stop, y.stop))
    pen, corners = ImageDraw.Draw(canvas), [*points.min(axis=0), *points.max(axis=0)]
    if kind == "circle":
        pen.ellipse(corners, fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle(corners, fill=1, outline=1)
    elif kind in ("line", "linestrip"):
        pen.line(points.ravel().tolist(), fill=1, width=_LINE_WIDTH)
    elif kind in ("point", "points"):
        for point in points:
            pen.ellipse([*(point - _POINT_RADIUS), *(point + _POINT_RADIUS)], fill=1, outline=1)
    else:
        pen.polygon(points.ravel().tolist(), fill=1, outline=1)
    return np.asarray(canvas.crop((x.start, y.start, x.stop, y.stop)))


def read_qupath(path: Path, document: Any, field: str | None) -> Annotations | None:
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
