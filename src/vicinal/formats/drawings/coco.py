"""COCO's JSON of instances. pycocotools decodes the polygons and run lengths."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.drawings.figures import Figure, as_points, filled
from vicinal.formats.drawings.shapes import Annotations, Role, Shape, Sheet, smallest_on_top

_NAME = "COCO JSON"


def read(path: Path, document: Any, field: str | None) -> Annotations | None:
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
    categories = {each["id"]: each for each in document.get("categories", [])}
    images = {each["id"]: each for each in document["images"]}
    sizes = {key: (int(each["height"]), int(each["width"])) for key, each in images.items()}
    shapes: dict[Any, list[Shape]] = {key: [] for key in images}
    numbers, left_out = {}, []
    for index, entry in enumerate(entries, 1):
        category, key = entry["category_id"], entry["image_id"]
        label = str(categories.get(category, {}).get(field or "name") or category).strip()
        title = f"annotation {entry.get('id', index)} ({label})"
        if key not in images:
            left_out.append(f"{title} of the unlisted image {key}")
        elif figure := _figure(path, entry.get("segmentation"), sizes[key]):
            role: Role = "crowd" if entry.get("iscrowd") else "area"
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


def _figure(path: Path, outline: Any, size: tuple[int, int]) -> Figure | None:
    masks = import_extra("pycocotools.mask", "annotations", f"Reading {_NAME}")
    if isinstance(outline, dict):
        if tuple(outline["size"]) != size:
            raise ValueError(f"a mask has the size {outline['size']}, but its image {list(size)}")
        is_listed = isinstance(outline["counts"], list)
        if is_listed and sum(outline["counts"]) != size[0] * size[1]:
            raise ValueError("a mask's run lengths don't add up to its image")
        runs = masks.frPyObjects(outline, *size) if is_listed else outline
    else:
        rings = [outline] if outline and np.isscalar(outline[0]) else outline or []
        rings = [as_points(np.reshape(ring, (-1, 2))) for ring in rings if len(ring) >= 6]
        if not rings:
            return None
        runs = masks.merge(masks.frPyObjects([ring.ravel().tolist() for ring in rings], *size))
    left, top, width, height = map(int, masks.toBbox(runs))
    return Figure((top, left, top + height, left + width), partial(_decoded, path, masks, runs))


def _decoded(path: Path, masks: Any, runs: dict[str, Any], y: slice, x: slice) -> NDArray:
    with decoding(path, _NAME):
        return masks.decode(runs)[y, x] > 0
