"""COCO's JSON of instances. pycocotools turns the polygons into run lengths."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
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
        elif figure := _figure(entry.get("segmentation"), sizes[key]):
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


def _figure(outline: Any, size: tuple[int, int]) -> Figure | None:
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
