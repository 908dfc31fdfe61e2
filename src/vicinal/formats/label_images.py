"""Writes predicted labels and probabilities in the format that the file's name asks for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vicinal._errors import InputError
from vicinal.formats import names, nifti, pillow, tiff
from vicinal.formats.image_file import ImageFile

_LABEL_DTYPES = (np.uint8, np.uint16, np.int16, np.int32, np.uint32)


def default_suffix(source: Path, *, probabilities: bool = False) -> str:
    suffix = names.suffix_of(source)
    if suffix in names.PILLOW_SUFFIXES:
        return ".tif" if probabilities else ".png"
    return suffix


def check_format(path: Path, source: Path, *, probabilities: bool = False) -> None:
    """Refuse a name whose format can't hold what is predicted for ``source``."""
    suffix = names.suffix_of(path)
    if not (
        suffix in names.TIFF_SUFFIXES
        or (suffix == ".png" and not probabilities)
        or (suffix in names.NIFTI_SUFFIXES and names.suffix_of(source) in names.NIFTI_SUFFIXES)
    ):
        raise InputError(
            f"{path} doesn't name a format for the {'probabilities' if probabilities else 'labels'}"
            f" of {source}. End it in {default_suffix(source, probabilities=probabilities)}."
        )


def write_labels(path: Path, labels: np.ndarray, classes: np.ndarray, source: ImageFile) -> None:
    """Write labels in the smallest type that holds all classes, so that a batch has one type."""
    if labels.dtype.kind not in "biuf":
        raise InputError(f"The labels of {source.name} are not numbers, which an image needs.")
    low = int(min(labels.min(), classes.min()))
    high = int(max(labels.max(), classes.max()))
    fitting = [t for t in _LABEL_DTYPES if np.iinfo(t).min <= low and high <= np.iinfo(t).max]
    if not fitting:
        raise InputError(
            f"The labels of {source.name} run from {low} to {high}, beyond 32 bits. "
            "Fit on masks with smaller values, and with a small --set nodata_label=VALUE."
        )
    labels = labels.astype(fitting[0], copy=False)
    suffix = names.suffix_of(path)
    if suffix in names.TIFF_SUFFIXES:
        tiff.write_labels(path, labels, source)
    elif suffix in names.NIFTI_SUFFIXES:
        nifti.write_labels(path, labels, source)
    elif labels.ndim == 2 and labels.dtype in (np.uint8, np.uint16):
        pillow.write_labels(path, labels)
    else:
        raise InputError(
            f"{path.name}: PNG holds 2-D labels from 0 to 65535, but those of {source.name} are "
            f"{labels.ndim}-D and run from {low} to {high}. Predict that file to a .tif name."
        )


def write_probabilities(
    path: Path, probabilities: np.ndarray, classes: Sequence[str], source: ImageFile
) -> None:
    """Write one channel a class, from an array with the class axis last."""
    if names.suffix_of(path) in names.NIFTI_SUFFIXES:
        nifti.write_probabilities(path, probabilities, source)
    else:
        tiff.write_probabilities(path, probabilities, classes, source)
