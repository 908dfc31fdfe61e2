"""OME-Zarr 0.4 and 0.5, and bare Zarr arrays."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.image_file import ImageFile, reader
from vicinal.formats.results import Result
from vicinal.formats.units import in_unit
from vicinal.formats.windowed import Window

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
_COARSEST = 2048  # an image gets coarser levels until one is no wider than this


def _zarr(path: Path) -> Any:
    return import_extra("zarr", "zarr", f"The Zarr store {path}")


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    zarr = _zarr(path)
    with decoding(path, "Zarr"):
        node, place = zarr.open(path.absolute(), mode="r"), path.absolute()
        facts: dict[str, Any] = {}
        if isinstance(node, zarr.Group):
            stated = node.attrs.get("ome", node.attrs)
            if "multiscales" not in stated:
                raise InputError(f"{path} is a group, not an image. {_contents(path, node)}")
            scales = stated["multiscales"][0]
            place /= str(scales["datasets"][0]["path"])
            node, facts = zarr.open_array(place, mode="r"), _geometry(scales)
            colors = stated.get("image-label", {}).get("colors", []) if as_mask else []
            facts["palette"] = {
                c["label-value"]: tuple(c["rgba"][:3]) for c in colors if "rgba" in c
            } or None
        dtype = np.dtype(node.dtype).newbyteorder("=")
        read = reader(node.shape, dtype, partial(_fetch, place, dtype))
        return ImageFile(
            str(path), node.shape, dtype, read, zarr_format=node.metadata.zarr_format, **facts
        )


def _contents(path: Path, group: Any) -> str:
    nodes = sorted(group.members(max_depth=2), key=lambda member: member[0])
    images = [name for name, node in nodes if "multiscales" in node.attrs.get("ome", node.attrs)]
    found = images or [name for name, node in nodes if hasattr(node, "shape")]
    return f"Give one that it holds, such as {path / found[0]}." if found else "It holds none."


def _geometry(scales: dict[str, Any]) -> dict[str, Any]:
    """Return the axes, spacing, origin and unit. Before 0.3, the axes were always these five."""
    axes = [a if isinstance(a, dict) else {"name": a} for a in scales.get("axes", "tczyx")]
    by_type = {kind: letter for letter, kind in _TYPES.items()}
    letters = "".join(by_type.get(a.get("type", "")) or a["name"][:1].upper() for a in axes)
    steps = [
        *scales["datasets"][0].get("coordinateTransformations", []),
        *scales.get("coordinateTransformations", []),
    ]
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for step in steps:
        factor = step.get("scale", 1)
        scale, shift = scale * factor, shift * factor + step.get("translation", 0)
    spatial = [index for index, letter in enumerate(letters) if letter in "ZYX"]
    units = [_UNITS.get(axes[index].get("unit", "")) for index in spatial]
    if not steps or not spatial or not (scale[spatial] > 0).all():
        return {"axes": letters}
    spacing, origin = (
        tuple(
            in_unit((float(size), own), units[-1])
            for size, own in zip(sizes[spatial], units, strict=True)
        )
        for sizes in (scale, shift)
    )
    return {"axes": letters, "spacing": spacing, "origin": origin, "unit": units[-1]}


def _fetch(place: Path, dtype: np.dtype, window: Window) -> NDArray:
    with decoding(place, "Zarr"):
        return np.asarray(_zarr(place).open_array(place, mode="r")[window], dtype)


def write(path: Path, result: Result) -> None:
    """Write whole chunks, one after the other. Coarser levels take every other row and column."""
    version, axes = result.source.zarr_format, result.axes("TCZYX")
    group = _zarr(path).create_group(path.absolute(), zarr_format=version)
    chunks = (*[1] * (len(axes) - len(result.spatial)), *_CHUNKS[result.spatial])
    shape = result.shape(axes)
    layout: dict[str, Any] = {"dimension_names": list(axes.lower())}
    if version == 2:
        layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}

    def add_level(shape: tuple[int, ...]) -> Any:
        fitting = tuple(map(min, chunks, shape))
        name = str(len(list(group.array_keys())))
        return group.create_array(name, shape=shape, chunks=fitting, dtype=result.dtype, **layout)

    levels = [add_level(shape)]
    for window, values in result.pieces(axes, chunks):
        levels[0][window] = values
    while max(levels[-1].shape[-2:]) > _COARSEST:
        finer = levels[-1]
        levels.append(add_level((*shape[:-2], *(-(-n // 2) for n in finer.shape[-2:]))))
        for index in np.ndindex(levels[-1].cdata_shape):
            window = tuple(
                slice(i * n, (i + 1) * n) for i, n in zip(index, levels[-1].chunks, strict=True)
            )
            source = (*window[:-2], *(slice(2 * s.start, 2 * s.stop, 2) for s in window[-2:]))
            levels[-1][window] = finer[source]
    stated = _metadata(result, axes, len(levels))
    if version == 2:
        stated["multiscales"][0]["version"] = _VERSIONS[2]
    group.attrs.update(stated if version == 2 else {"ome": {"version": _VERSIONS[3], **stated}})


def _metadata(result: Result, axes: str, n_levels: int) -> dict[str, Any]:
    source, legend = result.source, result.legend
    sizes = dict(zip(result.spatial, source.spacing or (), strict=False))
    origin = dict(zip(result.spatial, source.origin or (), strict=False))
    unit = next(({"unit": name} for name, short in _UNITS.items() if short == source.unit), {})
    described = [
        {"name": letter.lower(), "type": _TYPES[letter]}
        if letter in _TYPES
        else {"name": letter.lower(), "type": "space", **unit}
        for letter in axes
    ]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {
                    "type": "scale",
                    "scale": [sizes.get(a, 1.0) * (2**level if a in "YX" else 1) for a in axes],
                },
                {"type": "translation", "translation": [origin.get(a, 0.0) for a in axes]},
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
