"""File names: the stem that pairs files, and the suffix that tells their format."""

from pathlib import Path

PILLOW_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
OME_SUFFIXES = (".ome.tif", ".ome.tiff")
TIFF_SUFFIXES = (*OME_SUFFIXES, ".tif", ".tiff")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
ZARR_SUFFIXES = (".ome.zarr", ".zarr")
IMAGE_SUFFIXES = (*PILLOW_SUFFIXES, *TIFF_SUFFIXES, *NIFTI_SUFFIXES, *ZARR_SUFFIXES, ".npy")
VECTOR_SUFFIXES = (".shp", ".gpkg", ".geojson")
TABLE_SUFFIXES = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet", ".xlsx")
TEXT_SUFFIX = ".txt"
_SUFFIXES = (*IMAGE_SUFFIXES, *VECTOR_SUFFIXES, *TABLE_SUFFIXES, TEXT_SUFFIX)


def suffix_of(path: Path) -> str:
    """Return the format's whole suffix in lower case, or nothing for an unknown format.

    >>> suffix_of(Path("scan.1.NII.GZ")), suffix_of(Path("Thumbs.db"))
    ('.nii.gz', '')
    """
    name = path.name.lower()
    return next((each for each in _SUFFIXES if name.endswith(each)), "")


def stem_of(path: Path) -> str:
    """Return the name without its format's suffix.

    >>> stem_of(Path("scan.1.NII.GZ"))
    'scan.1'
    """
    return path.name[: len(path.name) - len(suffix_of(path))]
