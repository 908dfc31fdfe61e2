"""OME-Zarr up to 0.6, and bare Zarr arrays."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import decoding
from vicinal.io.images.image_file import (
    ImageFile,
    Window,
    ZarrAxis,
    in_unit,
    read_in_windows,
    standard,
)
from vicinal.io.images.results import LEGEND_NAME, SILENT, OutputImage, StoredLegend
from vicinal.lattice.geometry import grid_of_boxes
from vicinal.lattice.raster import MICROMETERS, Bands

_UNITS = {
    "angstrom": "Å",
    "nanometer": "nm",
    "micrometer": "µm",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
}
_TYPES = {"T": "time", "C": "channel"}
_CHUNKS = {"YX": (1024, 1024), "ZYX": (64, 128, 128)}
_VERSIONS = {2: "0.4", 3: "0.5"}
_NEWEST = (0, 6)
_DEEPEST = 4  # groups in groups; a plate has its images in the third
_COARSEST = 2048  # an image gets coarser levels until one is no wider than this


def _zarr(path: Path) -> Any:
    return import_extra("zarr", "zarr", f"The Zarr store {path}")


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    zarr = _zarr(path)
    with decoding(path, "Zarr"):
        node, place = zarr.open(path.absolute(), mode="r"), path.absolute()
        facts: dict[str, Any] = {}
        if isinstance(node, zarr.Group):
            stated, scales = _ome(node), _multiscale(path, node)
            place /= str(scales["datasets"][0]["path"])
            node, facts = zarr.open_array(place, mode="r"), _geometry(scales)
            colors = stated.get("image-label", {}).get("colors", []) if as_mask else []
            palette = {c["label-value"]: tuple(c["rgba"][:3]) for c in colors if "rgba" in c}
            channels = (stated.get("omero") or {}).get("channels", [])
            names = tuple(str(each.get("label") or "") for each in channels)
            facts |= {"palette": palette or None, "bands": Bands(names)}
        facts["zarr_format"] = node.metadata.zarr_format
        return read_in_windows(path, node.shape, node.dtype, partial(_fetch, place), **facts)


def _ome(node: Any) -> Any:
    """Return OME's attributes, which have a key of their own since version 0.5."""
    return node.attrs.get("ome", node.attrs)


def _multiscale(path: Path, group: Any) -> dict[str, Any]:
    """Return the description of a group's first image, in the layout of version 0.5."""
    stated = _ome(group)
    version = str(stated.get("version", ""))
    if "ome" in group.attrs and tuple(map(int, re.findall(r"\d+", version)[:2])) > _NEWEST:
        raise _unread(path, version)
    if "multiscales" not in stated:
        found = members(path)
        hint = f"Give one that it holds, such as {path / found[0]}." if found else "It holds none."
        raise InputError(f"{path} is a group, not an image. {hint}")
    scales = stated["multiscales"][0]
    return _as_before_06(path, version, scales) if "coordinateSystems" in scales else scales


def _unread(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} is OME-Zarr {what}, which Vicinal doesn't read. Save it as OME-Zarr 0.5."
    )


def _as_before_06(path: Path, version: str, scales: dict[str, Any]) -> dict[str, Any]:
    """Version 0.6 names a coordinate system, which has the axes, as a transformation's output."""
    finest = scales["datasets"][0]
    (step,) = finest["coordinateTransformations"]
    steps = step.get("transformations", [step])
    others = [each for each in steps if each["type"] not in ("scale", "translation", "identity")]
    if others := others + scales.get("coordinateTransformations", []):
        raise _unread(path, f"{version} with a further transformation ({others[0]['type']})")
    name = step["output"]["name"] if isinstance(step["output"], dict) else step["output"]
    axes = {system["name"]: system["axes"] for system in scales["coordinateSystems"]}[name]
    return {"axes": axes, "datasets": [finest | {"coordinateTransformations": steps}]}


def members(path: Path) -> list[str]:
    """List the images in a plate, a well or any other group, or else its bare arrays."""
    with decoding(path, "Zarr"):
        found = dict(_leaves(_zarr(path).open(path.absolute(), mode="r"), ()))
    images = [name for name, node in found.items() if not hasattr(node, "shape")]
    return [name for name in images or [n for n in found if found[n].ndim > 1] if name]


def _leaves(node: Any, steps: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if hasattr(node, "shape") or "multiscales" in _ome(node):
        yield "/".join(steps), node
    elif len(steps) < _DEEPEST:
        with warnings.catch_warnings(action="ignore"):  # of files beside the groups, such as XML
            children = dict(node.members())
        for name in sorted(children):
            yield from _leaves(children[name], (*steps, name))


def _geometry(scales: dict[str, Any]) -> dict[str, Any]:
    """Return the axes, spacing, origin and unit. Before 0.3, the axes were always these five."""
    axes = [a if isinstance(a, dict) else {"name": a} for a in scales.get("axes", "tczyx")]
    by_type = {kind: letter for letter, kind in _TYPES.items()}
    named = [by_type.get(a.get("type", "")) or a["name"][:1].upper() for a in axes]
    in_space = [index for index, axis in enumerate(axes) if axis.get("type") == "space"]
    if len(in_space) in (2, 3) and not {named[index] for index in in_space} <= set("ZYX"):
        for index, letter in zip(in_space, "ZYX"[-len(in_space) :], strict=True):
            named[index] = letter  # names such as row and column
    letters = "".join(named)
    steps = [
        *scales["datasets"][0].get("coordinateTransformations", []),
        *scales.get("coordinateTransformations", []),
    ]
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for step in steps:
        factor = step.get("scale", 1)
        scale, shift = scale * factor, shift * factor + step.get("translation", 0)
    spatial = [index for index, letter in enumerate(letters) if letter in "ZYX"]
    units = [axes[index].get("unit") for index in spatial]
    is_placed = any("translation" in step for step in steps)
    stated = {
        letter: ZarrAxis(axis, float(size), float(start) if is_placed else None)
        for letter, axis, size, start in zip(letters, axes, scale, shift, strict=True)
    }
    facts = {"axes": letters, "zarr_axes": stated}
    if not steps or not spatial or not (abs(scale[spatial]) > 0).all():
        return facts
    unit = standard((1, units[-1]))[1]
    unit = unit if unit in MICROMETERS else None
    spacing, origin = (
        tuple(
            in_unit((float(size), own), unit)
            for size, own in zip(sizes[spatial], units, strict=True)
        )
        for sizes in (abs(scale), shift)
    )
    return facts | {"spacing": spacing, "origin": origin, "unit": unit}


def _fetch(place: Path, window: Window) -> NDArray:
    with decoding(place, "Zarr"):
        return _zarr(place).open_array(place, mode="r")[window]


def read_legend(path: Path) -> StoredLegend:
    node = _zarr(path).open(path.absolute(), mode="r")
    if LEGEND_NAME in node.attrs:
        return StoredLegend.parse(node.attrs[LEGEND_NAME])
    entries = _ome(node).get("image-label", {}).get("properties", [])
    names = {each["label-value"]: str(each["name"]) for each in entries if "name" in each}
    return SILENT._replace(names=names)


def write(path: Path, result: OutputImage) -> None:
    """Write whole chunks, one after the other. Coarser levels take every other row and column."""
    version, described = result.source.zarr_format, _output_axes(result)
    group, axes = _zarr(path).create_group(path.absolute(), zarr_format=version), "".join(described)
    sides = dict(zip(result.axes("ZYX"), _CHUNKS[result.axes("ZYX")], strict=True))
    chunks, strides = [sides.get(a, 1) for a in axes], [2 if a in "YX" else 1 for a in axes]
    layout: dict[str, Any] = {"dimension_names": [a.entry["name"] for a in described.values()]}
    if version == 2:
        layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}

    def add_level(shape: tuple[int, ...]) -> Any:
        fitting = tuple(map(min, chunks, shape))
        name = str(len(list(group.array_keys())))
        return group.create_array(name, shape=shape, chunks=fitting, dtype=result.dtype, **layout)

    levels = [add_level(result.shape(axes))]
    for window, values in result.pieces(axes, chunks):
        levels[0][window] = values
    while max(levels[-1].shape[axes.index(letter)] for letter in "YX") > _COARSEST:
        finer = levels[-1]
        shape = tuple(-(-n // k) for n, k in zip(finer.shape, strides, strict=True))
        levels.append(add_level(shape))
        for window in grid_of_boxes(shape, levels[-1].chunks):
            steps = zip(window, strides, strict=True)
            levels[-1][window] = finer[tuple(slice(k * s.start, k * s.stop, k) for s, k in steps)]
    stated = _metadata(result, described, len(levels))
    if version == 2:
        stated["multiscales"][0]["version"] = _VERSIONS[2]
    group.attrs.update(stated if version == 2 else {"ome": {"version": _VERSIONS[3], **stated}})
    if not result.has_classes:
        group.attrs[LEGEND_NAME] = result.legend.to_json()


def _output_axes(result: OutputImage) -> dict[str, ZarrAxis]:
    """Keep the order, names, scales and places of an OME-Zarr source's axes."""
    source, sizes = result.source, result.steps
    own = {} if source.is_renamed else source.zarr_axes or {}
    order = result.axes("".join(own))
    if set(order) != set(result.sizes):
        order = result.axes("TC" + result.spatial)
    origin = dict(zip(result.spatial, source.origin or (), strict=False))
    unit = next(({"unit": name} for name, short in _UNITS.items() if short == source.unit), {})
    is_respaced = bool(sizes) and not origin  # by --spacing
    axes = {}
    for letter in order:
        entry = own[letter].entry if letter in own else {}
        usual = {"name": entry.get("name", letter.lower()), "type": _TYPES.get(letter, "space")}
        if letter in own and letter != "C" and not (is_respaced and letter in sizes):
            axes[letter] = own[letter]._replace(entry=usual | entry)
        elif letter in _TYPES:
            axes[letter] = ZarrAxis(usual, 1.0, None)
        else:
            axes[letter] = ZarrAxis(usual | unit, sizes.get(letter, 1.0), origin.get(letter))
    return axes


def _metadata(result: OutputImage, axes: dict[str, ZarrAxis], n_levels: int) -> dict[str, Any]:
    legend, described = result.legend, [axis.entry for axis in axes.values()]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {
                    "type": "scale",
                    "scale": [a.scale * 2 ** (level * (name in "YX")) for name, a in axes.items()],
                },
                {"type": "translation", "translation": [a.shift or 0.0 for a in axes.values()]},
            ],
        }
        for level in range(n_levels)
    ]
    stated: dict[str, Any] = {"multiscales": [{"axes": described, "datasets": datasets}]}
    if result.has_classes:
        shown = {"color": "FFFFFF", "window": {"min": 0, "max": 1, "start": 0, "end": 1}}
        return stated | {"omero": {"channels": [{"label": t, **shown} for t in legend.titles]}}
    key = {
        "colors": [{"label-value": v, "rgba": [*color, 255]} for v, color in legend.colors.items()],
        "properties": [{"label-value": v, "name": name} for v, name in legend.names.items()],
    }
    return stated | {"image-label": {name: entries for name, entries in key.items() if entries}}
