"""Tables with a point on each object: plain ones, and those of napari, Fiji and QuPath."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.io.annotations.shapes import AnnotatedImage, Annotations, Shape, dotted
from vicinal.io.tables.files import read_table
from vicinal.io.tables.table import Table

_FILES = ("file", "filename", "image")
_KINDS = ("label", "class", "classification", "kind")
_NAPARI = re.compile(r"axis-\d")
_FIJI = {"Area", "Mean", "Slice", "Counter", "Label"}
_PIXELS = {"", "px", "pixel", "pixels"}


def read(path: Path, _: None, field: str | None) -> Annotations | None:
    """Return None for a table without coordinates."""
    try:
        table = read_table(path, ("x", "y"))
    except InputError:  # Among the words of QuPath's headings are those letters too.
        table = read_table(path)
    if not (axes := _axes(table)):
        return None
    is_fiji = {"X", "Y"} <= {*table.columns} and bool(_FIJI & {*table.columns})
    # Fiji's own table has the image's title as its label, and counts its planes from 1.
    is_fiji &= not any(map(table.find, _FILES)) and (
        table.header[0].strip() == "" or "Label" not in table.columns
    )
    file = table.find("Label") if is_fiji else next(filter(None, map(table.find, _FILES)), None)
    kinds = ("Counter",) if is_fiji else _KINDS
    kind = table.require(field) if field else next(filter(None, map(table.find, kinds)), None)
    if is_fiji:
        planes = {"z": "Slice", "t": "Frame"} if table.find("Frame") else {"page": "Slice"}
        axes |= {axis: column for axis, column in planes.items() if table.find(column)}
    places = pd.DataFrame({axis: table.numbers(column) for axis, column in axes.items()})
    names = table.identifiers(file) if file else pd.Series("", table.index)
    labels = table.text(kind).fillna("") if kind else pd.Series("", table.index)
    if is_fiji:
        names = names.str.partition(":")[0]
    if is_fiji and not field:
        labels = "counter " + labels if labels.nunique() > 1 else pd.Series("", table.index)

    is_blank = places[["x", "y"]].isna().all(axis=1)  # such a row lists an image without objects
    if (is_partial := places.isna().any(axis=1) & ~is_blank).any():
        raise InputError(f"{path}: line {is_partial.idxmax()} lacks a coordinate. Fill it in.")
    # QuPath counts from a pixel's corner, and the others from its center.
    shift = 0 if axes["x"].endswith("px") or {"class", "name", "color"} <= {*table.columns} else 0.5
    shapes: dict[str, list[Shape]] = defaultdict(list, {name: [] for name in names})
    for line, place in places[~is_blank].to_dict("index").items():
        point = dotted([place.pop("x") + shift, place.pop("y") + shift])
        at = {axis: round(value) - is_fiji for axis, value in place.items()}
        shapes[names[line]].append(replace(point, title=f"line {line}", label=labels[line], **at))
    if not shapes:
        raise InputError(f"{path} has no points. Give a row for each object.")
    return Annotations(
        path,
        [AnnotatedImage(own, name) for name, own in shapes.items()],
        upright=not is_fiji,
        lists_images=file is not None,
        in_pixels=not (is_fiji and np.any(places[["x", "y"]][~is_blank] % 0.5)),
    )


def _axes(table: Table) -> dict[str, str]:
    """Return the column of each coordinate, and refuse those that aren't in pixels."""
    if numbered := sorted(filter(_NAPARI.fullmatch, table.columns)):
        if "shape-type" in table.columns or not 2 <= len(numbered) <= 4:
            raise InputError(
                f"{table.name} holds napari's shapes, or points of an unknown kind of image. Save "
                "a points layer of up to four axes, or convert the shapes to labels."
            )
        return dict(zip("xyzt", numbered[::-1], strict=False))
    found = {axis: table.find(axis) or table.find(f"Centroid {axis} px") for axis in "xyzt"}
    found["t"] = found["t"] or table.find("time")
    units = {*table.text("unit")} - _PIXELS if found["x"] and table.find("unit") else set()
    if units or (not found["x"] and table.find("Centroid X µm")):
        raise InputError(
            f"{table.name} has its places in {min(units, default='µm')}. Give x and y in pixels; "
            "from QuPath, export the points as GeoJSON."
        )
    if not (found["x"] and found["y"]):
        return {}
    return {axis: column for axis, column in found.items() if column}
