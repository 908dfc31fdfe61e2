"""Formats for n-dimensional arrays: HDF5 with the tags of ilastik and Fiji, .npy, and NIfTI."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import chosen, decoding
from vicinal.io.images.image_file import (
    ImageFile,
    Window,
    derived,
    read_in_windows,
    reader,
    spacing_of,
)
from vicinal.io.images.results import SILENT, OutputImage, StoredLegend

_NPY_NAME = "a NumPy array"
_NIFTI_AXES = {2: "YX", 3: "ZYX", 4: "ZYXC"}
_NIFTI_UNITS = {"meter": "m", "mm": "mm", "micron": "µm"}
_NIFTI_COMMENT = 6  # the code of a header extension with free text


def _h5py(path: Path) -> Any:
    return import_extra("h5py", "hdf5", f"The HDF5 file {path}")


@contextmanager
def _opened_hdf5(path: Path) -> Iterator[Any]:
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

    with _opened_hdf5(path) as file:
        file.visititems(visit)
    return found


def describe_hdf5(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    with _opened_hdf5(path) as file:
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
    with _opened_hdf5(path) as file:
        return file[member][window]


def describe_npy(path: Path, *, as_mask: bool) -> ImageFile:
    with decoding(path, _NPY_NAME):
        array = npy_format.open_memmap(path, "r")
    return read_in_windows(path, array.shape, array.dtype, partial(_fetch_npy, path.absolute()))


def _fetch_npy(path: Path, window: Window) -> NDArray:
    with decoding(path, _NPY_NAME):
        return np.array(npy_format.open_memmap(path, "r")[window])


def write_npy(path: Path, result: OutputImage) -> None:
    """Write the array that Python's ``predict`` or ``predict_proba`` gives, with time first."""
    result = result.in_array_order()
    axes = result.axes("TZYXC")
    header = {"descr": result.dtype.str, "fortran_order": False, "shape": result.shape(axes)}
    with path.open("wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for _, values in result.slabs(axes):
            file.write(values.tobytes())


def describe_nifti(path: Path, *, as_mask: bool) -> ImageFile:
    """The array keeps the file's voxel order, so that its affine stays true."""
    nibabel = _nibabel(path)
    with decoding(path, "NIfTI"):
        volume = nibabel.load(path)
        header = volume.header
        # Vector volumes put their components after a time axis of length one.
        shape = (*volume.shape[:3], *(length for length in volume.shape[3:] if length > 1))
        is_scaled = (volume.dataobj.slope, volume.dataobj.inter) != (1, 0)
        floats = np.float64 if as_mask else np.float32  # float32 would join classes past 2**24.
        dtype = np.dtype(floats if is_scaled else header.get_data_dtype()).newbyteorder("=")
        spacing = tuple(float(size) for size in header.get_zooms()[:3])
        unit = nifti_unit(header)
        end = volume.dataobj.offset + prod(volume.shape) * header.get_data_dtype().itemsize
        if path.suffix.lower() == ".nii" and end > path.stat().st_size:
            raise ValueError("it ends before its voxels do")
    read: Callable[[], Any] = partial(_read_nifti, path.absolute(), shape, dtype)
    if path.suffix.lower() == ".nii" and shape == volume.shape:  # gzip can't skip ahead
        read = reader(shape, dtype, partial(_fetch_nifti, path.absolute(), dtype))
    image = ImageFile(
        str(path), shape, dtype, read, _NIFTI_AXES.get(len(shape)), spacing, unit, header
    )
    if as_mask and is_scaled:
        return derived(image, partial(_whole_numbers, abs(volume.dataobj.slope)))
    return image


def _whole_numbers(step: float, array: Any, window: Window) -> np.ndarray:
    """Nibabel packs floats into an integer type with a slope, so 1 comes back as 1.00002."""
    values = array[window]
    return np.where(np.abs(values - np.rint(values)) <= min(step, 0.05), np.rint(values), values)


def nifti_unit(header: Any) -> str | None:
    return _NIFTI_UNITS.get(header.get_xyzt_units()[0])


def nifti_affines(header: Any) -> list[np.ndarray]:
    """Return the usable ones of the sform and the qform, in that order."""
    forms = [header.get_sform(coded=True)[0]]
    with suppress(Exception):  # nibabel has several errors for a malformed qform
        forms.append(header.get_qform(coded=True)[0])
    stated = [form for form in forms if form is not None and np.isfinite(form).all()]
    return [form for form in stated if np.linalg.det(form)]


def is_default_affine(affine: np.ndarray) -> bool:
    """Tell whether it is what nibabel's and ITK's users write for an array with no place."""
    return any(np.array_equal(affine, np.diag([sign, sign, 1, 1])) for sign in (1, -1))


def _nibabel(path: Path) -> Any:
    return import_extra("nibabel", "nifti", f"The NIfTI file {path}")


def _read_nifti(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    with decoding(path, "NIfTI"), opened(path, "rb") as file:
        stored = _nibabel(path).load(path).from_stream(file).dataobj
        values = np.ascontiguousarray(stored, dtype).reshape(shape)
        file.read()  # Only at its end does gzip check what it has given.
        return values


def _fetch_nifti(path: Path, dtype: np.dtype, window: Window) -> np.ndarray:
    with decoding(path, "NIfTI"):
        return np.array(_nibabel(path).load(path, mmap=False).dataobj[window], dtype, order="C")


def read_nifti_key(path: Path) -> StoredLegend:
    extensions = _nibabel(path).load(path).header.extensions
    comments = [each.get_content() for each in extensions if each.get_code() == _NIFTI_COMMENT]
    return StoredLegend.parse(comments[-1]) if comments else SILENT


def write_nifti(path: Path, result: OutputImage) -> None:
    nibabel, source = _nibabel(path), result.source
    values = result.whole(result.axes(result.spatial + "TC"))
    if len(result.spatial) == 2 and values.ndim > 2:
        values = values[:, :, np.newaxis]  # The first three axes are always space.
    is_nifti2 = isinstance(source.nifti_header, nibabel.Nifti2Header)
    image_type = nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image
    volume = image_type(values, None, source.nifti_header, dtype=values.dtype)
    volume.header.set_intent("none" if result.has_classes else "label")
    titles = json.dumps({"classes": result.legend.titles})
    comment = titles if result.has_classes else result.legend.to_json()
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment.encode()))
    # The input's display range would hide the labels in a viewer.
    volume.header["cal_min"] = volume.header["cal_max"] = 0
    volume.to_filename(path)
