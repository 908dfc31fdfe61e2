"""Writes predicted labels and probabilities in the format that the file's name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.io.catalog import GEOTIFF, TIFF, ImageFormat, format_of, output_suffix
from vicinal.io.images.geotiff import sidecar_of
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.results import Legend, Result

_LABEL_DTYPES = (np.uint8, np.uint16, np.int16, np.int32, np.uint32)
_OBJECT_DTYPES = (np.uint16, np.uint32)


def check_format(path: Path, source: Path, *, probabilities: bool = False) -> None:
    """Refuse a name whose format can't hold what is predicted for ``source``."""
    row, own = format_of(path, ImageFormat), format_of(source, ImageFormat)
    if (
        row is None
        or not row.can_write(probabilities)
        or (row.needs_own_header and not (own and own.name == row.name))
    ):
        raise InputError(
            f"{path} doesn't name a format for the {'probabilities' if probabilities else 'labels'}"
            f" of {source}. End it in {output_suffix(source, probabilities)}."
        )
    is_picture = own and own.has_sidecars and row.has_sidecars and row is not TIFF
    if is_picture and (sidecar := sidecar_of(source)):
        raise InputError(
            f"{path} would lose the georeference in {sidecar}. Give it the suffix .tif."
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
    dtypes = _OBJECT_DTYPES if legend.are_objects else _LABEL_DTYPES
    fitting = [t for t in dtypes if np.iinfo(t).min <= low and high <= np.iinfo(t).max]
    if not fitting:
        raise InputError(
            f"The labels of {source.name} run from {low} to {high}, beyond 32 bits. "
            "Fit on masks with smaller values, and with a small --set nodata_label=VALUE."
        )
    return Result(frames, np.dtype(fitting[0]), legend, source, has_classes=False)


def _writer(path: Path, result: Result) -> Callable[[Path, Result], None]:
    """Return the writer for this name, once it is known to be installed and to hold the result."""
    row = format_of(path, ImageFormat)
    assert row, "The name is checked first."
    remedy = "Predict that file to a .tif name."
    if row is TIFF and result.source.georeference is not None:
        row, remedy = GEOTIFF, "Its bands can only be channels, so leave out --axes."
    if misfit := _misfit(row, result):
        raise InputError(f"{path.name}: {row.name} holds {misfit}. {remedy}")
    row.check_installed()
    assert row.write
    return row.write


def _misfit(row: ImageFormat, result: Result) -> str | None:
    """Say what the format holds, if the result is beyond that."""
    name, limits = result.source.name, np.iinfo(row.widest_labels)
    if not row.holds_stacks and (result.source.is_timed or len(result.spatial) > 2):
        stack = "a time series" if result.source.is_timed else "a volume"
        return f"one 2-D image, but the labels of {name} are {stack}"
    if not result.has_classes and not np.can_cast(result.dtype, row.widest_labels):
        if result.legend.are_objects:
            return f"up to {limits.max:,} objects, but {name} has {result.legend.classes.max():,}"
        return (
            f"labels from {limits.min} to {limits.max}, "
            f"but those of {name} have values outside that range"
        )
    return None
