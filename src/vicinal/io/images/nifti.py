"""NIfTI. Arrays keep the file's voxel order, so that its affine stays true."""

import gzip
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from vicinal.errors import import_extra
from vicinal.io.decoding import decoding
from vicinal.io.images.image_file import ImageFile, Window, derived, reader
from vicinal.io.images.results import SILENT, Key, Result

_AXES = {2: "YX", 3: "ZYX", 4: "ZYXC"}
_UNITS = {"meter": "m", "mm": "mm", "micron": "µm"}
_COMMENT = 6  # the code of a header extension with free text


def describe(path: Path, *, as_mask: bool) -> ImageFile:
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
        unit = unit_of(header)
        end = volume.dataobj.offset + prod(volume.shape) * header.get_data_dtype().itemsize
        if path.suffix.lower() == ".nii" and end > path.stat().st_size:
            raise ValueError("it ends before its voxels do")
    read: Callable[[], Any] = partial(_read, path.absolute(), shape, dtype)
    if path.suffix.lower() == ".nii" and shape == volume.shape:  # gzip can't skip ahead
        read = reader(shape, dtype, partial(_fetch, path.absolute(), dtype))
    image = ImageFile(str(path), shape, dtype, read, _AXES.get(len(shape)), spacing, unit, header)
    if as_mask and is_scaled:
        return derived(image, partial(_whole_numbers, abs(volume.dataobj.slope)))
    return image


def _whole_numbers(step: float, array: Any, window: Window) -> np.ndarray:
    """Nibabel packs floats into an integer type with a slope, so 1 comes back as 1.00002."""
    values = array[window]
    return np.where(np.abs(values - np.rint(values)) <= min(step, 0.05), np.rint(values), values)


def unit_of(header: Any) -> str | None:
    return _UNITS.get(header.get_xyzt_units()[0])


def affines(header: Any) -> list[np.ndarray]:
    """Return the usable ones of the sform and the qform, in that order."""
    forms = [header.get_sform(coded=True)[0]]
    with suppress(Exception):  # nibabel has several errors for a malformed qform
        forms.append(header.get_qform(coded=True)[0])
    stated = [form for form in forms if form is not None and np.isfinite(form).all()]
    return [form for form in stated if np.linalg.det(form)]


def is_placeholder(affine: np.ndarray) -> bool:
    """Tell whether it is what nibabel's and ITK's users write for an array with no place."""
    return any(np.array_equal(affine, np.diag([sign, sign, 1, 1])) for sign in (1, -1))


def _nibabel(path: Path) -> ModuleType:
    return import_extra("nibabel", "nifti", f"The NIfTI file {path}")


def _read(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    with decoding(path, "NIfTI"), opened(path, "rb") as file:
        stored = _nibabel(path).load(path).from_stream(file).dataobj
        values = np.ascontiguousarray(stored, dtype).reshape(shape)
        file.read()  # Only at its end does gzip check what it has given.
        return values


def _fetch(path: Path, dtype: np.dtype, window: Window) -> np.ndarray:
    with decoding(path, "NIfTI"):
        return np.array(_nibabel(path).load(path, mmap=False).dataobj[window], dtype, order="C")


def read_key(path: Path) -> Key:
    extensions = _nibabel(path).load(path).header.extensions
    comments = [each.get_content() for each in extensions if each.get_code() == _COMMENT]
    return Key.parse(comments[-1]) if comments else SILENT


def write(path: Path, result: Result) -> None:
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
