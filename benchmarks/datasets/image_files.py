"""Read images and masks, independently of the library under test."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

Spacing = tuple[float, ...] | None

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".nii", ".nii.gz")


def stem_of(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def matched_files(*folders: Path) -> list[tuple[Path, ...]]:
    """Match each image of the first folder with its namesakes in the others."""
    listings = [
        {stem_of(path): path for path in folder.iterdir() if path.name.lower().endswith(_SUFFIXES)}
        for folder in folders
    ]
    stems = sorted(listings[0])
    if not stems:
        raise FileNotFoundError(f"{folders[0]} holds no images.")
    for folder, listing in zip(folders, listings, strict=True):
        if missing := [stem for stem in stems if stem not in listing]:
            raise FileNotFoundError(f"{folder} has no file for {', '.join(missing)}.")
    return [tuple(listing[stem] for listing in listings) for stem in stems]


def read_image(path: Path) -> tuple[np.ndarray, Spacing]:
    """Return the pixels and, for a volume that states it, the voxel spacing."""
    name = path.name.lower()
    if name.endswith((".nii", ".nii.gz")):
        return _read_nifti(path)
    if name.endswith((".tif", ".tiff")):
        return _read_tiff(path)
    with Image.open(path) as image:
        return np.array(image), None


def read_mask(path: Path) -> np.ndarray:
    """Return integer labels; a palette image gives its indices."""
    mask, _ = read_image(path)
    if mask.dtype.kind == "f":
        return np.rint(mask).astype(np.min_scalar_type(round(mask.max())))
    return mask


def _read_nifti(path: Path) -> tuple[np.ndarray, Spacing]:
    import nibabel

    volume = nibabel.load(path, mmap=False)
    spacing = tuple(float(step) for step in volume.header.get_zooms()[:3])
    return np.ascontiguousarray(volume.dataobj), spacing


def _read_tiff(path: Path) -> tuple[np.ndarray, Spacing]:
    with tifffile.TiffFile(path) as tiff:
        z_step = (tiff.imagej_metadata or {}).get("spacing")
        if z_step is None or "Z" not in tiff.series[0].axes:
            return tiff.asarray(), None
        x_resolution, y_resolution = tiff.pages[0].resolution
        return tiff.asarray(), (z_step, 1 / y_resolution, 1 / x_resolution)
