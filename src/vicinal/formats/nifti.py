"""NIfTI. Arrays keep the file's voxel order, so that its affine stays true."""

from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

from vicinal._errors import import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.image_file import ImageFile

_AXES = {2: "YX", 3: "ZYX", 4: "ZYXC"}
_UNITS = {"meter": "m", "mm": "mm", "micron": "µm"}


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    nibabel = _nibabel(path)
    with decoding(path, "NIfTI"):
        volume = nibabel.load(path)
        header = volume.header
        # Vector volumes put their components after a time axis of length one.
        shape = (*volume.shape[:3], *(length for length in volume.shape[3:] if length > 1))
        is_scaled = (volume.dataobj.slope, volume.dataobj.inter) != (1, 0)
        dtype = np.dtype(np.float32 if is_scaled else header.get_data_dtype()).newbyteorder("=")
        spacing = tuple(float(size) for size in header.get_zooms()[:3])
        unit = _UNITS.get(header.get_xyzt_units()[0])
    read = partial(_read, path, shape, dtype)
    return ImageFile(str(path), shape, dtype, read, _AXES.get(len(shape)), spacing, unit, header)


def write_labels(path: Path, labels: np.ndarray, source: ImageFile) -> None:
    _write(path, labels, source, intent="label")


def write_probabilities(path: Path, probabilities: np.ndarray, source: ImageFile) -> None:
    if probabilities.ndim == 3:
        probabilities = probabilities[:, :, np.newaxis]  # The first three axes are always space.
    _write(path, probabilities, source, intent="none")


def _nibabel(path: Path) -> ModuleType:
    return import_extra("nibabel", "nifti", f"The NIfTI file {path}")


def _read(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    with decoding(path, "NIfTI"):
        stored = _nibabel(path).load(path, mmap=False).dataobj
        return np.ascontiguousarray(stored, dtype).reshape(shape)


def _write(path: Path, values: np.ndarray, source: ImageFile, intent: str) -> None:
    nibabel = _nibabel(path)
    is_nifti2 = isinstance(source.nifti_header, nibabel.Nifti2Header)
    image_type = nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image
    volume = image_type(values, None, source.nifti_header, dtype=values.dtype)
    volume.header.set_intent(intent)
    # The input's display range would hide the labels in a viewer.
    volume.header["cal_min"] = volume.header["cal_max"] = 0
    volume.to_filename(path)
