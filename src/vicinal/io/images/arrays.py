"""Formats for plain arrays: HDF5, with the tags of ilastik and Fiji, and NumPy's own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import chosen, decoding
from vicinal.io.images.image_file import ImageFile, Window, read_in_windows, spacing_of
from vicinal.io.images.results import Result

_NPY_NAME = "a NumPy array"


def _h5py(path: Path) -> Any:
    return import_extra("h5py", "hdf5", f"The HDF5 file {path}")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with decoding(path, "HDF5"):
        path.open("rb").close()  # h5py's own errors don't carry the file's name.
        with _h5py(path).File(path, "r") as file:
            yield file


def datasets(path: Path) -> list[str]:
    """List the datasets that could be images: numbers on at least two axes."""
    found = []

    def visit(name: str, node: Any) -> None:
        if len(getattr(node, "shape", None) or ()) > 1 and node.dtype.kind in "biuf":
            found.append(name)

    with _opened(path) as file:
        file.visititems(visit)
    return found


def describe_hdf5(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with _opened(path) as file:
        if member is None or not isinstance(file.get(member), _h5py(path).Dataset):
            member = chosen(path, datasets(path), member)
        dataset = file[member]
        _check_filters(path, dataset)
        fetch = partial(_fetch_hdf5, path.absolute(), member)
        return read_in_windows(path, dataset.shape, dataset.dtype, fetch, **_geometry(dataset))


def _check_filters(path: Path, dataset: Any) -> None:
    layout = dataset.id.get_create_plist()
    for code, _, _, name in map(layout.get_filter, range(layout.get_nfilters())):
        if not _h5py(path).h5z.filter_avail(code):
            raise InputError(
                f"{path} is compressed by an HDF5 plugin ({name.decode() or code}) that isn't "
                "installed. Save it with gzip, or with no compression."
            )


def _geometry(dataset: Any) -> dict[str, Any]:
    """Return the axes, spacing and unit, as far as they are stated."""
    tags = json.loads(dataset.attrs["axistags"])["axes"] if "axistags" in dataset.attrs else []
    keys = [tag["key"].upper() for tag in tags] or [dim.label.upper() for dim in dataset.dims]
    axes = "".join(keys) if len(keys) == dataset.ndim and {*keys} <= {*"TZYXC"} else None
    if axes is None and dataset.ndim == 5 and dataset.shape[-1] < min(dataset.shape[2:4]):
        axes = "TZYXC"  # the order of ilastik and of its Fiji plugin
    spatial = [a for a in axes or "ZYX"[-dataset.ndim :] if a in "ZYX"]
    voxel = np.ravel(dataset.attrs.get("element_size_um", ()))[::-1]
    in_fiji = {a: (float(size), "µm") for a, size in zip("XYZ", voxel, strict=False)}
    units = json.loads(dataset.attrs.get("axis_units", "{}")) if tags else {}
    in_tags = {
        tag["key"].upper(): (float(tag.get("resolution", 0)), units.get(tag["key"])) for tag in tags
    }
    is_flat = dict(zip(axes or "", dataset.shape, strict=False)).get("Z") == 1
    for lengths in in_fiji, in_tags:
        if is_flat and "X" in lengths:  # One slice needs no thickness, and is dropped later.
            lengths = lengths | {"Z": lengths["X"]}
        spacing, unit = spacing_of(lengths, "".join(spatial))
        if spacing and (axes or dataset.ndim <= len(lengths)):
            return {"axes": axes or "".join(spatial), "spacing": spacing, "unit": unit}
    return {"axes": axes}


def _fetch_hdf5(path: Path, member: str, window: Window) -> NDArray:
    with _opened(path) as file:
        return file[member][window]


def describe_npy(path: Path, *, as_mask: bool) -> ImageFile:
    with decoding(path, _NPY_NAME):
        array = npy_format.open_memmap(path, "r")
    return read_in_windows(path, array.shape, array.dtype, partial(_fetch_npy, path.absolute()))


def _fetch_npy(path: Path, window: Window) -> NDArray:
    with decoding(path, _NPY_NAME):
        return np.array(npy_format.open_memmap(path, "r")[window])


def write_npy(path: Path, result: Result) -> None:
    """Write the array that Python's ``predict`` or ``predict_proba`` gives, with time first."""
    result = result.in_array_order()
    axes = result.axes("TZYXC")
    header = {"descr": result.dtype.str, "fortran_order": False, "shape": result.shape(axes)}
    with path.open("wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for _, values in result.slabs(axes):
            file.write(values.tobytes())
