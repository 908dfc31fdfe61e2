"""Annotations in JSON: COCO's instances, LabelMe's shapes and QuPath's GeoJSON."""

import gzip
import json
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from vicinal.errors import InputError, import_extra
from vicinal.io.annotations.shapes import (
    AnnotatedImage,
    Annotations,
    Shape,
    as_points,
    bitmap,
    box_around,
    dotted,
    filled,
    mark_regions,
    refuse_field,
    smallest_on_top,
    stroked,
)
from vicinal.io.images.image_file import Color

# LabelMe's types of shape, and the sizes at which it draws strokes into its own masks.
_FEWEST_POINTS = {"polygon": 3, "oriented_rectangle": 3, "point": 1, "points": 1}
_FEWEST_POINTS |= dict.fromkeys(("rectangle", "circle", "line", "linestrip", "mask"), 2)
_STROKES = ("line", "linestrip", "point", "points")
_LINE_WIDTH, _POINT_RADIUS = 10, 5
# QuPath's types of object, as its versions have called them, and its class for regions.
_DETECTIONS = {"detection", "cell", "PathDetectionObject", "PathCellObject"}
_OLD_IDS = ("PathAnnotationObject", "PathDetectionObject", "PathCellObject")
_CORES = ("tmaCore", "tma_core")
_REGION = "Region*"


def load_json(path: Path) -> Any:
    """Read plain or compressed JSON. Return None for an archive that holds none."""
    if path.suffix.lower() == ".gz":
        return json.loads(gzip.decompress(path.read_bytes()))
    if path.suffix.lower() != ".zip":
        return json.loads(path.read_bytes())
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
        names = [name for name in names if name.lower().endswith((".json", ".geojson"))]
        if len(names) > 1:
            raise InputError(f"{path} holds {len(names)} JSON files. Unpack it, and give those.")
        return json.loads(archive.read(names[0])) if names else None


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
        elif shape := _coco_shape(entry.get("segmentation"), sizes[key]):
            may_be_crowd = has_singles and "occluded" not in (entry.get("attributes") or {})
            shape.role = "crowd" if entry.get("iscrowd") and may_be_crowd else "area"
            shapes[key].append(replace(shape, title=title, label=label))
        else:
            left_out.append(f"{title}, which has no outline")
            if entry.get("bbox"):  # Something is there, so it is no background.
                x, y, width, height = entry["bbox"]
                box = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
                shapes[key].append(replace(filled([box]), role="ignored", title=title, label=label))
        if isinstance(category, int) and field != "supercategory":
            numbers[label] = category
    return Annotations(
        path,
        [
            AnnotatedImage(smallest_on_top(shapes[k]), images[k]["file_name"], sizes[k])
            for k in images
        ],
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


def _coco_shape(outline: Any, size: tuple[int, int]) -> Shape | None:
    if not isinstance(outline, dict):
        rings = [outline] if outline and np.isscalar(outline[0]) else outline or []
        rings = [as_points(np.reshape(ring, (-1, 2))) for ring in rings if len(ring) >= 6]
        if not rings:
            return None
        masks = import_extra("pycocotools.mask", "annotations", "Reading COCO JSON")
        parts = masks.frPyObjects([ring.ravel().tolist() for ring in rings], *size)
        outline = masks.merge(parts) if len(parts) > 1 else parts[0]
    if tuple(outline["size"]) != size:
        raise ValueError(f"a mask has the size {outline['size']}, but its image {list(size)}")
    counts = outline["counts"]
    runs = np.array(counts if isinstance(counts, list) else _run_lengths(counts), np.int64)
    if runs.sum() != size[0] * size[1] or (runs < 0).any():
        raise ValueError("a mask's run lengths don't add up to its image")
    return _from_runs(runs, size[0])


def _run_lengths(text: str | bytes) -> list[int]:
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


def _from_runs(runs: NDArray, height: int) -> Shape:
    """Look pixels up in runs down the columns. Decoding would fill a whole image for each shape."""
    ends = runs.cumsum()
    stops, lengths = ends[1::2], runs[1::2]
    if not lengths.any():
        return Shape((0, 0, 0, 0), lambda y, x: np.zeros((0, 0), bool))
    left, top = np.divmod((stops - lengths)[lengths > 0], height)
    right, bottom = np.divmod(stops[lengths > 0] - 1, height)
    rows = (0, height) if (left < right).any() else (int(top.min()), int(bottom.max()) + 1)

    def covers(y: slice, x: slice) -> NDArray:
        places = np.arange(x.start, x.stop)[:, None] * height + np.arange(y.start, y.stop)
        return (np.searchsorted(ends, places, side="right") % 2 == 1).T

    return Shape((rows[0], int(left[0]), rows[1], int(right[-1]) + 1), covers)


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
        shape = replace(_labelme_shape(kind, entry), title=title, label=label)
        shape.part_of = None if group is None else (label, group)
        shapes.append(replace(shape, role="ignored") if label == "__ignore__" else shape)
    height, width = document.get("imageHeight"), document.get("imageWidth")
    size = (int(height), int(width)) if height and width else None
    image = AnnotatedImage(shapes, str(document["imagePath"] or ""), size)
    return Annotations(path, [image], left_out=left_out, exhaustive=True, upright=True)


def _labelme_shape(kind: str, entry: dict[str, Any]) -> Shape:
    points = as_points(entry["points"])
    if kind == "mask":
        left, top = points[0].astype(int).tolist()
        with Image.open(BytesIO(b64decode(entry["mask"])), formats=["PNG"]) as picture:
            return bitmap(np.asarray(picture.convert("L")) > 0, top, left)
    if kind == "circle":
        radius = np.hypot(*(points[1] - points[0]))
        points = np.array([points[0] - radius, points[0] + radius])
    box = box_around(points, _LINE_WIDTH if kind in _STROKES else 1)
    covers = partial(_drawn_by_pillow, kind, points, max(box[0], 0))
    clicked = points if kind in ("point", "points") else None
    return Shape(box, covers, "stroke" if kind in _STROKES else "area", points=clicked)


def _drawn_by_pillow(kind: str, points: NDArray, top: int, y: slice, x: slice) -> NDArray:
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
        title = f"object {number} ({name or label})" if name or label else f"object {number}"
        geometry = feature.get("geometry") or {}
        z, t = (int(geometry.get("plane", {}).get(axis, 0)) for axis in "zt")
        own = [
            replace(shape, title=title, label=label, name=name, part_of=(path, number), z=z, t=t)
            for shape in _qupath_shapes(geometry)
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
    mark_regions(shapes, detections)
    # A core counts only where cells were detected in all of it, and not in a region within it.
    if not any(shape.role == "region" for shape in shapes):
        mark_regions(cores, detections)
        shapes += [core for core in cores if core.role == "region"]
    image = AnnotatedImage(smallest_on_top(shapes + detections))
    return Annotations(path, [image], colors=colors, left_out=left_out)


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
    return "annotation" if isinstance(properties.get("classification"), dict) else ""


def _class_of(value: Any) -> tuple[str, Color | None]:
    if not isinstance(value, dict):
        return "" if value is None else str(value).strip(), None
    name = str(value.get("name") or ": ".join(value.get("names", []))).strip()
    color = value.get("color", value.get("colorRGB"))
    if color is None:
        return name, None
    r, g, b = (color & 0xFFFFFF).to_bytes(3) if isinstance(color, int) else bytes(color[:3])
    return name, (r, g, b)


def _qupath_shapes(geometry: dict[str, Any]) -> list[Shape]:
    kind, coordinates = geometry.get("type"), geometry.get("coordinates")
    if kind == "GeometryCollection":
        return [shape for part in geometry["geometries"] for shape in _qupath_shapes(part)]
    if not coordinates:
        return []
    parts = [coordinates] if kind in ("Polygon", "LineString") else coordinates
    if kind in ("Polygon", "MultiPolygon"):
        rings = [ring for polygon in parts for ring in polygon if ring]
        return [filled(rings)] if rings else []
    if kind in ("LineString", "MultiLineString"):
        return [stroked(line) for line in parts]
    return [dotted(coordinates)] if kind in ("Point", "MultiPoint") else []
