"""Opens other tools' annotations, of whichever format they turn out to be."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.catalog import FORMATS
from vicinal.formats.decoding import decoding
from vicinal.formats.drawings.canvas import sizes_of
from vicinal.formats.drawings.shapes import Annotations, Sheet
from vicinal.formats.images import hdf5
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.opening import frames_of, open_frames, squeezed
from vicinal.formats.names import suffix_of
from vicinal.formats.rows import DrawingFormat

_PLAIN_ARRAYS = (".h5", ".hdf5", ".npy")  # whose axes are whatever a project says


def _rows(path: Path) -> list[DrawingFormat]:
    suffix = suffix_of(path)
    return [row for row in FORMATS if isinstance(row, DrawingFormat) and suffix in row.suffixes]


def tools_for(path: Path) -> str:
    """Name the formats that a file of this name could have, if any."""
    return " or ".join(row.name for row in _rows(path))


def read_annotations(path: Path, field: str | None = None) -> Annotations | None:
    """Return None for a file that none of the tools wrote."""
    load = cache(lambda loader: loader(path))
    for row in _rows(path):
        with decoding(path, tools_for(path)):
            content = load(row.load)
        with decoding(path, row.name):
            if annotations := row.read(path, content, field):
                return annotations
    return None


def open_annotated(
    file: Annotations,
    sheet: Sheet,
    path: Path,
    axes: str | None,
    spacing: tuple[float, ...] | None,
    as_stored: bool,
) -> list[ImageFile]:
    """Open a sheet's image at ``path``, with the axes that it has in its project, if any."""

    def opened(letters: str | None) -> list[ImageFile]:
        if sheet.dataset is None:
            return open_frames(path, letters, spacing, as_stored=as_stored)
        image = hdf5.describe(file.path, as_mask=False, member=sheet.dataset)
        return frames_of(replace(image, name=str(path)), letters, spacing)

    if axes or not sheet.axes:
        return opened(axes)
    stated = ["".join(a for a, n in sheet.axes.items() if n != 1 or a in "YX"), "".join(sheet.axes)]
    is_plain = sheet.dataset or suffix_of(path) in _PLAIN_ARRAYS
    # ilastik puts channels last, wherever a picture's file has them.
    for letters in stated if is_plain else [None, *stated]:
        with suppress(InputError):
            frames = [squeezed(frame) for frame in opened(letters)]
            sizes = {"T": len(frames), "C": 1, **sizes_of(frames[0])}
            if all(sheet.axes.get(letter, 1) in (0, sizes[letter]) for letter in "TZYX"):
                return frames
    shape = ", ".join(f"{letter} {length or '?'}" for letter, length in sheet.axes.items())
    frames = opened(None)  # If it can't be opened at all, that is the message.
    raise InputError(
        f"{path} has {len(frames)} time point(s) of the shape {frames[0].shape}, but its strokes "
        f"in {file.path} were painted on {shape}. Give the image as it was then."
    )
