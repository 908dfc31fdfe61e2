"""The ROIs of ImageJ and Fiji: one in a ``.roi`` file, or the ROI Manager's in a ``.zip``."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from math import comb
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.annotations.shapes import (
    AnnotatedImage,
    Annotations,
    Shape,
    dotted,
    filled,
    mark_regions,
    rounded,
    smallest_on_top,
    stroked,
)

# The ROI Manager names a ROI after its slice and place, and numbers those of the same name.
_AUTOMATIC = re.compile(r"(?:(\d{4,})-)?\d{4,}-\d{4,}(?:-\d{1,3})?|\d+(?:-\d+)+|\d{3,}")
_REPEAT = re.compile(r"(-\d+)+$")
_LINES = ("LINE", "POLYLINE", "FREELINE", "ANGLE")
_MOST_BYTES = 2**26  # of one ROI
_MOVE, _CLOSE = 0, 4
_CURVE_STEPS = np.linspace(0, 1, 17)[1:, None]


def load(path: Path) -> list[tuple[str, bytes]] | None:
    """Return each ROI's name and bytes, or None for an archive of something else."""
    if path.suffix.lower() == ".roi":
        return [("", path.read_bytes())]
    with ZipFile(path) as archive:
        names = [each for each in archive.infolist() if each.filename.lower().endswith(".roi")]
        names = [each for each in names if not Path(each.filename).name.startswith(".")]
        if any(each.file_size > _MOST_BYTES for each in names):
            raise ValueError("an entry is too large for a ROI")
        return [(Path(each.filename).stem, archive.read(each)) for each in names] or None


def read(
    path: Path, entries: list[tuple[str, bytes]] | None, field: str | None
) -> Annotations | None:
    if entries is None:
        return None
    if field not in (None, "name", "group"):
        raise InputError(f"{path} has no field called {field}. Give --label name or group.")
    roifile = import_extra("roifile", "annotations", "Reading ImageJ ROIs")
    rois = [roifile.ImagejRoi.frombytes(_whole(data)) for _, data in entries]
    by_group = field == "group" or (field is None and any(roi.group for roi in rois))
    shapes: list[Shape] = []
    colors, left_out = {}, []
    for roi, (entry, _) in zip(rois, entries, strict=True):
        name = (roi.name or entry).strip()
        automatic = _AUTOMATIC.fullmatch(name)
        given = "" if automatic else name
        label = str(roi.group or "") if by_group else _REPEAT.sub("", given)
        title, page = f"ROI {name or path.stem}", roi.position
        if automatic and automatic[1] and not page:
            page = int(automatic[1])
        z, t, page = (at - 1 if at > 0 else None for at in (roi.z_position, roi.t_position, page))
        if (shape := _shape(roi)) is None:
            left_out.append(title)
            continue
        shape = replace(shape, title=title, label=label, name=given, z=z, t=t, page=page)
        is_counted = roi.roitype.name == "POINT" and roi.counters is not None
        shapes += _counted(roi, shape) if is_counted else [shape]
        if roi.stroke_color and roi.stroke_color[0]:
            colors[label] = tuple(roi.stroke_color[1:])
    mark_regions(shapes)
    return Annotations(
        path, [AnnotatedImage(smallest_on_top(shapes))], colors=colors, left_out=left_out
    )


def _whole(data: bytes) -> bytes:
    """Refuse a cut ROI, which roifile would read without its name, group and slice."""
    end = start = int.from_bytes(data[60:64]) if data.startswith(b"Iout") else 0
    if start:
        end += 64  # of the second header, which says where the name and the properties are
    if start and end <= len(data):
        name, letters, properties, length = struct.unpack_from(">16xii16xii", data, start)
        end = max(end, name + 2 * letters, properties + 2 * length)
    if end > len(data):
        raise ValueError(f"a ROI ends after {len(data)} of its {end} bytes")
    return data


def _shape(roi: Any) -> Shape | None:
    if roi.subtype.name in ("TEXT", "ARROW", "IMAGE"):
        return None
    kind, box = roi.roitype.name, (roi.top, roi.left, roi.bottom, roi.right)
    if roi.multi_coordinates is not None:
        return filled(_rings(roi.multi_coordinates))
    if kind in ("RECT", "OVAL"):
        corner = np.inf if kind == "OVAL" else roi.rounded_rect_arc_size
        return rounded(box, corner, corner)
    points = np.asarray(roi.coordinates(), float)
    if not len(points):
        return None
    if "SPLINE_FIT" in (roi.options.name or ""):
        points = _spline(points, is_closed=kind not in _LINES)
    # Whole coordinates are pixels' corners for areas, but their centers for lines and points.
    if kind == "POINT":
        return dotted(points + 0.5)
    if kind in _LINES:
        return stroked(points + 0.5, roi.float_stroke_width or roi.stroke_width)
    return filled([points])


def _counted(roi: Any, shape: Shape) -> Iterator[Shape]:
    """Group the multi-point tool's points by their slices, and by their counters as classes."""
    keys, points = np.column_stack([roi.counters, roi.counter_positions]), roi.coordinates() + 0.5
    for counter, page in np.unique(keys, axis=0).tolist():
        dots = dotted(points[(keys == (counter, page)).all(axis=1)])
        label = f"counter {counter}" if roi.counters.any() else shape.label
        own = replace(shape, box=dots.box, covers=dots.covers, points=dots.points, label=label)
        yield replace(own, z=None, t=None, page=page - 1) if page else own


def _rings(path: NDArray) -> list[list[NDArray]]:
    """Follow a Java path. Codes 1 to 3 are curves of that degree; roifile knows only lines."""
    rings: list[list[NDArray]] = []
    at = 0
    while at < len(path):
        code = int(path[at])
        count = 0 if code == _CLOSE else max(code, 1)
        points = path[at + 1 : at + 1 + 2 * count].astype(float).reshape(count, 2)
        at += 1 + 2 * count
        if code == _MOVE:
            rings.append([points[0]])
        elif code == 1:
            rings[-1].append(points[0])
        elif code != _CLOSE:
            t, controls = _CURVE_STEPS, enumerate([rings[-1][-1], *points])
            terms = [comb(code, k) * t**k * (1 - t) ** (code - k) * p for k, p in controls]
            rings[-1].extend(np.sum(terms, axis=0))
    return rings


def _spline(points: NDArray, is_closed: bool) -> NDArray:
    """Return the curve of "Fit Spline", of which a file has only the handles."""
    points = np.concatenate([points, points[:1]]) if is_closed else points
    steps = np.sqrt(np.hypot(*np.diff(points, axis=0).T)).clip(0.001)
    knots = np.append(0, steps.cumsum())
    curve = scipy.interpolate.CubicSpline(
        knots, points, bc_type="periodic" if is_closed else "natural"
    )
    return curve(np.linspace(0, knots[-1], max(100, int((steps**2).sum() / 2))))
