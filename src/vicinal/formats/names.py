"""File names: the stem that pairs files, and the suffix that picks their row of the catalog."""

import re
from os.path import isfile
from pathlib import Path
from typing import TypeVar

from vicinal.errors import USERS_ERRORS
from vicinal.formats.catalog import FORMATS, TEXT
from vicinal.formats.images.georeferences import sidecar_of
from vicinal.formats.members import safe
from vicinal.formats.rows import AnnotationFormat, Format, ImageFormat, TableFormat

F = TypeVar("F", bound=Format)

BY_SUFFIX = {suffix: row for row in FORMATS for suffix in row.suffixes}


def _suffixes(kind: type[Format]) -> tuple[str, ...]:
    return tuple(suffix for suffix, row in BY_SUFFIX.items() if isinstance(row, kind))


IMAGE_SUFFIXES = _suffixes(ImageFormat)
VECTOR_SUFFIXES = _suffixes(AnnotationFormat)
TABLE_OR_TEXT_SUFFIXES = _suffixes(TableFormat)
(TEXT_SUFFIX,) = TEXT.suffixes  # a table, or lines of text, or just a folder's notes
TABLE_SUFFIXES = tuple(suffix for suffix in TABLE_OR_TEXT_SUFFIXES if suffix != TEXT_SUFFIX)
WRITTEN_TABLE_SUFFIXES = tuple(
    suffix
    for suffix, row in BY_SUFFIX.items()
    if isinstance(row, TableFormat) and row.write and row is not TEXT
)
_STORE_SUFFIXES = tuple(suffix for suffix, row in BY_SUFFIX.items() if row.store_files)
_IN_COLLECTION = re.compile(
    "|".join(f"{re.escape(suffix)}/" for suffix, row in BY_SUFFIX.items() if row.members), re.I
)


def format_of(path: Path, kind: type[F]) -> F | None:
    """Return the row that the name picks, if it is of this kind."""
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


def _own_suffix(path: Path) -> str:
    return max(filter(path.name.lower().endswith, BY_SUFFIX), key=len, default="")


def stem_of(path: Path) -> str:
    """Return the name without its format's suffix. A member's starts with its collection's.

    >>> stem_of(Path("scan.1.NII.GZ"))
    'scan.1'
    """
    if collection := collection_of(path):
        return f"{stem_of(collection)}_{safe(path.relative_to(collection).as_posix())}"
    return path.name[: len(path.name) - len(_own_suffix(path))]


def output_suffix(source: Path, probabilities: bool = False) -> str:
    """Return the source's suffix, or another if its format can't hold the results.

    >>> [output_suffix(Path(name)) for name in ("a.ome.tif", "a.jpg", "a.tsv", "a.txt")]
    ['.ome.tif', '.png', '.tsv', '.csv']
    """
    suffix = suffix_of(source)
    if (own := format_of(source, ImageFormat)) and own.has_sidecars and sidecar_of(source):
        return suffix if own.georeferenced else ".tif"
    while isinstance(row := BY_SUFFIX[suffix], ImageFormat) and not row.can_write(probabilities):
        suffix = row.fallback
    return suffix if isinstance(row, ImageFormat) or suffix in WRITTEN_TABLE_SUFFIXES else ".csv"


def is_image(path: Path) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES and not is_folder(path)


def is_folder(path: Path) -> bool:
    """A store, or a group or array in one, is an image and not a folder of them."""
    return _is_dir(path) and suffix_of(path) not in _STORE_SUFFIXES


def is_store(folder: Path) -> bool:
    """Tell whether it really is one, and isn't only named so."""
    row = format_of(folder, Format)
    return row is not None and any((folder / name).exists() for name in row.store_files)


def _is_dir(path: Path) -> bool:
    try:
        return path.is_dir()
    except PermissionError:  # a link into a closed folder, which whoever opens it will report
        return False
