"""What a row of the catalog says of a format. Unless it says more, a format is only read."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import import_extra
from vicinal.formats.drawings.shapes import Annotations
from vicinal.formats.images.image_file import ImageFile, Resolution
from vicinal.formats.images.keys import Key
from vicinal.formats.images.results import Result
from vicinal.formats.slots import Slot
from vicinal.formats.tables.table import Table
from vicinal.formats.vectors import Polygons
from vicinal.late import pd


@dataclass(frozen=True)
class Format:
    """What every row has. Messages use the ``name``, which rows of one format share."""

    name: str
    suffixes: tuple[str, ...]  # in lower case
    _: KW_ONLY
    needs: tuple[str, str] | None = None  # the module that writes it, and the extra that has that
    slot: Slot | None = None  # for the mark of our outputs, which else goes into the file's time
    store_files: tuple[str, ...] = ()  # If a folder is the file, it holds one of these.
    # Names what a collection holds. Its reader then takes one of those names as ``member``.
    members: Callable[[Path], list[str]] | None = None

    def check_installed(self) -> None:
        if self.needs:
            import_extra(*self.needs, f"Writing {self.name}")


@dataclass(frozen=True)
class ImageFormat(Format):
    """``describe(path, as_mask=...)`` reads a header, and leaves the pixels for later."""

    describe: Callable[..., ImageFile]
    write: Callable[[Path, Result], None] | None = None
    _: KW_ONLY
    describe_as_stored: Callable[..., ImageFile] | None = None  # if the first release differed
    read_resolution: Callable[[Path], Resolution | None] | None = None
    read_by: str = ""  # the optional module for a format that often lies beside its own exports
    read_key: Callable[[Path], Key] | None = None  # what a label image says of its values
    has_sidecars: bool = False  # A world file beside it may place it on a map.
    holds_stacks: bool = False  # volumes and time series
    holds_probabilities: bool = False
    widest_labels: type[np.integer] = np.int64
    needs_own_header: bool = False  # so it can be written only for a source of its format
    georeferenced: ImageFormat | None = None  # what is written for a source on a map
    fallback: str = ".tif"  # for a folder's results that it can't hold
    remedy: str = "Predict that file to a .tif name."

    def can_write(self, probabilities: bool) -> bool:
        return self.write is not None and (self.holds_probabilities or not probabilities)


@dataclass(frozen=True)
class AnnotationFormat(Format):
    """``read`` gets the field of the labels that the user named, and the one that a model knows."""

    read: Callable[[Path, str | None, str | None], Polygons]


@dataclass(frozen=True)
class DrawingFormat(Format):
    """Shapes in pixels. ``read`` gets what ``load`` returned, and the field that the user named.

    Rows may share a suffix, so it returns None for a file that isn't its tool's.
    """

    read: Callable[[Path, Any, str | None], Annotations | None]
    load: Callable[[Path], Any] = lambda _: None


@dataclass(frozen=True)
class TableFormat(Format):
    """``read`` and ``write`` get the arguments of `files.read_table` and `files.write_table`."""

    read: Callable[[Path, Collection[str], bool], Table]
    write: Callable[[Path, Table, pd.DataFrame, bool], None] | None = None
    _: KW_ONLY
    write_values: Callable[[Path, pd.DataFrame], None] | None = None  # if ``write`` rounds
    read_long: Callable[[Path, Collection[str]], Table | None] = lambda *_: None  # if it is quicker
    most_rows: int | None = None  # below the header
