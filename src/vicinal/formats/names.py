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
TEXT_SUFFIX = ".txt"  # a table, or lines of text, or just a folder's notes
TABLE_OR_TEXT_SUFFIXES = (*TABLE_SUFFIXES, TEXT_SUFFIX)
_SUFFIXES = (*IMAGE_SUFFIXES, *VECTOR_SUFFIXES, *TABLE_OR_TEXT_SUFFIXES)


def suffix_of(path: Path) -> str:
    """Return the format's whole suffix in lower case, or nothing for an unknown format.

    A folder inside a Zarr store has the store's.

    >>> suffix_of(Path("scan.1.NII.GZ")), suffix_of(Path("Thumbs.db"))
    ('.nii.gz', '')
    """
    own = _own_suffix(path)
    if own or not _is_dir(path):
        return own
    return next((s for s in map(_own_suffix, path.absolute().parents) if s in ZARR_SUFFIXES), "")


def _own_suffix(path: Path) -> str:
    name = path.name.lower()
    return next((each for each in _SUFFIXES if name.endswith(each)), "")


def is_image(path: Path) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES and not is_folder(path)


def is_folder(path: Path) -> bool:
    """A Zarr store, or a group or array in one, is an image and not a folder of them."""
    return _is_dir(path) and suffix_of(path) not in ZARR_SUFFIXES


def _is_dir(path: Path) -> bool:
    try:
        return path.is_dir()
    except PermissionError:  # a link into a closed folder, which whoever opens it will report
        return False


def stem_of(path: Path) -> str:
    """Return the name without its format's suffix.

    >>> stem_of(Path("scan.1.NII.GZ"))
    'scan.1'
    """
    return path.name[: len(path.name) - len(_own_suffix(path))]
