"""LabelMe's JSON. Pillow draws the shapes as it does for LabelMe's own masks, outlines included."""

from base64 import b64decode
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from vicinal.errors import InputError
from vicinal.formats.drawings.figures import Figure, as_points, bitmap, box_around
from vicinal.formats.drawings.shapes import Annotations, Role, Shape, Sheet, refuse_field

_LINE_WIDTH, _POINT_RADIUS = 10, 5
_STROKES = ("line", "linestrip", "point", "points")
_FEWEST_POINTS = {"polygon": 3, "oriented_rectangle": 3, "point": 1, "points": 1}
_FEWEST_POINTS |= dict.fromkeys(("rectangle", "circle", "line", "linestrip", "mask"), 2)


def read(path: Path, document: Any, field: str | None) -> Annotations | None:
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
        shapes.append(Shape(title, label, _figure(kind, entry), role, part_of=part_of))
    height, width = document.get("imageHeight"), document.get("imageWidth")
    size = (int(height), int(width)) if height and width else None
    sheet = Sheet(shapes, str(document["imagePath"] or ""), size)
    return Annotations(path, [sheet], left_out=left_out, exhaustive=True, upright=True)


def _figure(kind: str, entry: dict[str, Any]) -> Figure:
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
