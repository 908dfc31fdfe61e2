"""Every file format, with its suffixes, reader and writer, and the rules for file names.

To add a format, write its reader in `images`, `annotations` or `tables`, and add a row to
`FORMATS`. A table's reader and writer also go in `tables.files`, and a format that
`decoding._FOREIGN` refuses must be taken out of that list. Import an optional library only inside
the functions that use it.

A *collection* is a file that holds several images or layers. A path to one of its *members* goes
on after the file's name, as in ``cells.h5/raw``.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from os.path import isfile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from vicinal.errors import USERS_ERRORS, import_extra
from vicinal.io.annotations import ilastik, imagej, json_formats, vectors
from vicinal.io.annotations.json_formats import load_json
from vicinal.io.annotations.shapes import Annotations
from vicinal.io.decoding import safe
from vicinal.io.images import arrays, geotiff, microscopes, ome_zarr, pillow, tiff
from vicinal.io.images.image_file import ImageFile, Resolution
from vicinal.io.images.results import OutputImage, StoredLegend
from vicinal.io.stains import first_file, stain_files, without_stains

TEXT_SUFFIX = ".txt"  # a table, or lines of text, or just a folder's notes
_STORE_SUFFIXES = (".ome.zarr", ".zarr")  # A Zarr store is a folder that counts as one file.
_STORE_FILES = ("zarr.json", ".zgroup", ".zarray")


@dataclass(frozen=True)
class Format:
    """What every row has. Messages use the ``name``, which rows of one format share."""

    name: str
    suffixes: tuple[str, ...]  # in lower case
    _: KW_ONLY
    needs: tuple[str, str] | None = None  # the module that writes it, and the extra that has that
    # Lists a collection's members. Its reader then takes one of those names as ``member``.
    members: Callable[[Path], list[str]] | None = None

    def check_installed(self) -> None:
        if self.needs:
            import_extra(*self.needs, f"Writing {self.name}")


@dataclass(frozen=True)
class ImageFormat(Format):
    """``describe(path, as_mask=...)`` reads a header, and leaves the pixels for later.

    It decodes inside `decoding.decoding`, and usually returns `image_file.read_in_windows`.
    """

    describe: Callable[..., ImageFile]
    write: Callable[[Path, OutputImage], None] | None = None
    _: KW_ONLY
    read_resolution: Callable[[Path], Resolution | None] | None = None
    read_legend: Callable[[Path], StoredLegend] | None = (
        None  # what a label image says of its values
    )
    read_by: str = ""  # the optional module for a format that often lies beside its own exports
    has_sidecars: bool = False  # A world file beside it may place it on a map.
    holds_stacks: bool = False  # volumes and time series
    holds_probabilities: bool = False
    widest_labels: type[np.integer] = np.int64
    needs_own_header: bool = False  # so it can be written only for a source of its format
    fallback: str = ".tif"  # the suffix for those of a folder's results that it can't hold

    def can_write(self, probabilities: bool) -> bool:
        return self.write is not None and (self.holds_probabilities or not probabilities)


@dataclass(frozen=True)
class AnnotationFormat(Format):
    """A GIS layer, which GDAL reads for `vectors.read_polygons`."""


@dataclass(frozen=True)
class DrawingFormat(Format):
    """Shapes in pixels. ``read`` gets what ``load`` returned, and the field that the user named.

    Rows may share a suffix, so it returns None for a file that isn't its tool's.
    """

    read: Callable[[Path, Any, str | None], Annotations | None]
    load: Callable[[Path], Any] = lambda _: None


@dataclass(frozen=True)
class TableFormat(Format):
    """Its reader and writer are in `tables.files`, since they import pandas."""

    is_written: bool = False


_picture = partial(
    ImageFormat, describe=pillow.describe, read_resolution=pillow.read_resolution, has_sidecars=True
)
_array = partial(ImageFormat, holds_stacks=True, holds_probabilities=True)
_tiff = partial(
    _array,
    describe=tiff.describe,
    members=tiff.members,
    read_resolution=tiff.read_resolution,
    read_legend=tiff.read_legend,
    has_sidecars=True,
)
TIFF = _tiff("TIFF", (".tif", ".tiff"), write=tiff.write)
GEOTIFF = _tiff("GeoTIFF", (), write=geotiff.write, holds_stacks=False)  # TIFF, for a map's results

FORMATS: list[Format] = [
    _picture(
        "PNG",
        (".png",),
        write=pillow.write_png,
        read_legend=pillow.read_legend,
        widest_labels=np.uint16,
    ),
    _picture("JPEG", (".jpg", ".jpeg"), fallback=".png"),
    _picture("BMP", (".bmp",), fallback=".png"),
    _picture("GIF", (".gif",), fallback=".png"),
    _picture("WebP", (".webp",), fallback=".png"),
    _tiff("TIFF", (".ome.tif", ".ome.tiff"), write=partial(tiff.write, as_ome=True)),
    TIFF,
    _array(
        "NIfTI",
        (".nii", ".nii.gz"),
        arrays.describe_nifti,
        arrays.write_nifti,
        read_legend=arrays.read_nifti_key,
        needs_own_header=True,
    ),
    _array(
        "Zarr",
        _STORE_SUFFIXES,
        ome_zarr.describe,
        ome_zarr.write,
        members=ome_zarr.members,
        read_legend=ome_zarr.read_legend,
        needs=("zarr", "zarr"),
    ),
    _array(".npy", (".npy",), arrays.describe_npy, arrays.write_npy),
    ImageFormat(
        "HDF5", (".h5", ".hdf5"), arrays.describe_hdf5, members=arrays.datasets, read_by="h5py"
    ),
    ImageFormat(
        "CZI", (".czi",), microscopes.describe_czi, members=microscopes.scenes, read_by="czifile"
    ),
    ImageFormat(
        "LIF", (".lif",), microscopes.describe_lif, members=microscopes.series, read_by="liffile"
    ),
    ImageFormat(
        "ND2", (".nd2",), microscopes.describe_nd2, members=microscopes.positions, read_by="nd2"
    ),
    DrawingFormat("an ilastik project", (".ilp",), ilastik.read),
    DrawingFormat("ImageJ ROIs", (".roi", ".zip"), imagej.read, imagej.load),
    DrawingFormat("LabelMe JSON", (".json",), json_formats.read_labelme, load_json),
    DrawingFormat("COCO JSON", (".json", ".json.gz", ".zip"), json_formats.read_coco, load_json),
    DrawingFormat(
        "QuPath GeoJSON",
        (".geojson", ".json", ".geojson.gz", ".json.gz", ".geojson.zip", ".zip"),
        json_formats.read_qupath,
        load_json,
    ),
    AnnotationFormat("GIS layer", (".shp", ".gpkg", ".geojson"), members=vectors.layers),
    TableFormat("CSV", (".csv", ".csv.gz", ".tsv", ".tsv.gz"), is_written=True),
    TableFormat("Parquet", (".parquet",), is_written=True, needs=("pyarrow.parquet", "tables")),
    TableFormat("xlsx", (".xlsx",), is_written=True, needs=("openpyxl", "tables")),
    TableFormat("EDF", (".edf",)),
    TableFormat("BDF", (".bdf",)),
    TableFormat("LAS", (".las",)),
    TableFormat("CoNLL", (".conll", ".iob", ".bio")),
    TableFormat("CoNLL-U", (".conllu",)),
    TableFormat("text", (TEXT_SUFFIX,)),
]


F = TypeVar("F", bound=Format)

BY_SUFFIX = {suffix: row for row in FORMATS for suffix in row.suffixes}


def _suffixes(kind: type[Format]) -> tuple[str, ...]:
    return tuple(suffix for suffix, row in BY_SUFFIX.items() if isinstance(row, kind))


IMAGE_SUFFIXES = _suffixes(ImageFormat)
VECTOR_SUFFIXES = _suffixes(AnnotationFormat)
TABLE_OR_TEXT_SUFFIXES = _suffixes(TableFormat)
TABLE_SUFFIXES = tuple(suffix for suffix in TABLE_OR_TEXT_SUFFIXES if suffix != TEXT_SUFFIX)
WRITTEN_TABLE_SUFFIXES = tuple(
    suffix for suffix, row in BY_SUFFIX.items() if isinstance(row, TableFormat) and row.is_written
)
_IN_COLLECTION = re.compile(
    "|".join(f"{re.escape(suffix)}/" for suffix, row in BY_SUFFIX.items() if row.members), re.I
)


def format_of(path: Path, kind: type[F]) -> F | None:
    """Return the row for the path's suffix, if it is of this class."""
    row = BY_SUFFIX.get(suffix_of(path))
    return row if isinstance(row, kind) else None


def suffix_of(path: Path) -> str:
    """Return the format's whole suffix in lower case, or nothing for an unknown format.

    A collection's member has the collection's, and a folder inside a store the store's.

    >>> suffix_of(Path("scan.1.NII.GZ")), suffix_of(Path("Thumbs.db"))
    ('.nii.gz', '')
    """
    own = _own_suffix(on_disk(path))
    if own or not _is_dir(path):
        return own
    return next((s for s in map(_own_suffix, path.absolute().parents) if s in _STORE_SUFFIXES), "")


def on_disk(path: Path) -> Path:
    """Return the file that holds a member such as ``cells.h5/raw``, and any other path as it is."""
    if not _IN_COLLECTION.search(path.as_posix()):
        return path
    return next((each for each in path.parents if isfile(each)), path)  # noqa: PTH113


def files_of(path: Path) -> list[Path]:
    """Return the files that an image is read from: one, or else one for each stain."""
    return list(stain_files(path).values()) or [on_disk(path)]


def member_of(path: Path) -> str | None:
    """Return the rest of the path after `on_disk`, if there is any."""
    file = on_disk(path)
    return None if file == path else path.relative_to(file).as_posix()


def collection_of(path: Path) -> Path | None:
    """Return the file or the store that this is a member of."""
    if not _IN_COLLECTION.search(path.as_posix()):
        return None
    stores = (each for each in path.parents if _own_suffix(each) in _STORE_SUFFIXES)
    file = next(stores, path) if _is_dir(path) else on_disk(path)
    return None if file == path else file


def folder_of(path: Path) -> Path:
    """Return the folder in which the file lies, or a member's collection."""
    return (collection_of(path) or path).parent


def members_in(path: Path) -> list[Path]:
    """List a collection. A file that can't be listed has none, and its reader will say why."""
    row = format_of(path, Format)
    if row is None or row.members is None or member_of(path) or is_folder(path):
        return []
    try:
        return [path / name for name in row.members(path)]
    except USERS_ERRORS:
        return []


def stem_of(path: Path) -> str:
    """Return the name without its format's suffix. A member's starts with its collection's.

    >>> stem_of(Path("scan.1.NII.GZ"))
    'scan.1'
    """
    if collection := collection_of(path):
        return f"{stem_of(collection)}_{safe(path.relative_to(collection).as_posix())}"
    return without_stains(path, path.name[: len(path.name) - len(_own_suffix(path))])


def output_suffix(source: Path, probabilities: bool = False) -> str:
    """Return the source's suffix, or another if its format can't hold the results.

    >>> [output_suffix(Path(name)) for name in ("a.ome.tif", "a.jpg", "a.tsv", "a.txt")]
    ['.ome.tif', '.png', '.tsv', '.csv']
    """
    suffix, source = suffix_of(source), first_file(source)
    if (own := format_of(source, ImageFormat)) and own.has_sidecars and geotiff.sidecar_of(source):
        return suffix if own is TIFF else ".tif"
    while isinstance(row := BY_SUFFIX[suffix], ImageFormat) and not row.can_write(probabilities):
        suffix = row.fallback
    return suffix if isinstance(row, ImageFormat) or suffix in WRITTEN_TABLE_SUFFIXES else ".csv"


def is_image(path: Path) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES and not is_folder(path)


def is_folder(path: Path) -> bool:
    """A store, or a group or array in one, is an image and not a folder of them."""
    return _is_dir(path) and suffix_of(path) not in _STORE_SUFFIXES


def is_store(folder: Path) -> bool:
    """Tell whether it really is a Zarr store, and isn't only named like one."""
    is_named_so = suffix_of(folder) in _STORE_SUFFIXES
    return is_named_so and any((folder / name).exists() for name in _STORE_FILES)


def _own_suffix(path: Path) -> str:
    return max(filter(path.name.lower().endswith, BY_SUFFIX), key=len, default="")


def _is_dir(path: Path) -> bool:
    try:
        return path.is_dir()
    except PermissionError:  # a link into a closed folder, which whoever opens it will report
        return False
