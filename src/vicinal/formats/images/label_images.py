"""Writes predicted labels and probabilities in the format that the file's name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.formats import names
from vicinal.formats.images import nifti, npy, ome_zarr, png_output
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.legend import Legend
from vicinal.formats.images.results import Result
from vicinal.formats.images.tiff import geotiff_writing as geotiff_output
from vicinal.formats.images.tiff import writing as tiff_output

_LABEL_DTYPES = (np.uint8, np.uint16, np.int16, np.int32, np.uint32)
_WRITERS: dict[str, Callable[[Path, Result], None]] = {
    ".png": png_output.write,
    ".npy": lambda path, result: npy.write(path, result.as_stored()),
    **dict.fromkeys(names.TIFF_SUFFIXES, tiff_output.write),
    **dict.fromkeys(names.NIFTI_SUFFIXES, nifti.write),
    **dict.fromkeys(names.ZARR_SUFFIXES, ome_zarr.write),
}


def default_suffix(source: Path, *, probabilities: bool = False) -> str:
    suffix = names.suffix_of(source)
    if suffix in names.PILLOW_SUFFIXES:
        return ".tif" if probabilities else ".png"
    return suffix


def check_format(path: Path, source: Path, *, probabilities: bool = False) -> None:
    """Refuse a name whose format can't hold what is predicted for ``source``."""
    suffix = names.suffix_of(path)
    if (
        suffix not in _WRITERS
        or (suffix == ".png" and probabilities)
        or (suffix in names.NIFTI_SUFFIXES and names.suffix_of(source) not in names.NIFTI_SUFFIXES)
    ):
        raise InputError(
            f"{path} doesn't name a format for the {'probabilities' if probabilities else 'labels'}"
            f" of {source}. End it in {default_suffix(source, probabilities=probabilities)}."
        )


def check_labels(
    path: Path, frames: Sequence[Any], legend: Legend, source: ImageFile, *, has_gaps: bool = False
) -> None:
    """Refuse what `write_labels` would. It needs only the shape of the ``frames``."""
    _writer(path, _labels(frames, legend, source, has_gaps))


def write_labels(
    path: Path, frames: Sequence[Any], legend: Legend, source: ImageFile, *, has_gaps: bool = False
) -> None:
    """Write labels in the smallest type that holds all classes, so that a batch has one type."""
    result = _labels(frames, legend, source, has_gaps)
    _writer(path, result)(path, result)


def write_probabilities(
    path: Path, frames: Sequence[Any], legend: Legend, source: ImageFile
) -> None:
    """Write one channel a class, from arrays with the class axis last."""
    result = Result(frames, np.dtype(np.float32), legend, source, has_classes=True)
    _writer(path, result)(path, result)


def _labels(frames: Sequence[Any], legend: Legend, source: ImageFile, has_gaps: bool) -> Result:
    values = legend.classes.astype(int).tolist()
    values += [legend.nodata] * (has_gaps or source.georeference is not None)
    low, high = min(values), max(values)
    fitting = [t for t in _LABEL_DTYPES if np.iinfo(t).min <= low and high <= np.iinfo(t).max]
    if not fitting:
        raise InputError(
            f"The labels of {source.name} run from {low} to {high}, beyond 32 bits. "
            "Fit on masks with smaller values, and with a small --set nodata_label=VALUE."
        )
    return Result(frames, np.dtype(fitting[0]), legend, source, has_classes=False)


def _writer(path: Path, result: Result) -> Callable[[Path, Result], None]:
    """Return the writer for this name, once it is known to be installed and to hold the result."""
    suffix = names.suffix_of(path)
    if result.source.georeference is not None and suffix in (".tif", ".tiff"):
        geotiff_output.check(path, result)
        return geotiff_output.write
    if suffix == ".png":
        png_output.check(path, result)
    elif suffix in names.ZARR_SUFFIXES:
        import_extra("zarr", "zarr", f"Writing {path.name}")
    return _WRITERS[suffix]
