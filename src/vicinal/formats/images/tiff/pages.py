"""Finds the image among a TIFF's pages, and checks that all of it is there."""

import struct
import warnings
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vicinal.formats.members import chosen, distinct

# What slide scanners call the pictures that they add.
_EXTRAS = {"thumbnail", "overview", "label", "macro", "label image", "macro image"}
_BY_PAGES = ("generic", "uniform", "shaped")  # kinds of series that only their pages make up
_THUMBNAIL = 1 / 4  # of the image's height and width, at most


def separate_series(file: tifffile.TiffFile) -> tuple[dict[str, int], int]:
    """Return the index of each image by its name, and the number of unflagged thumbnails."""
    found = [
        index
        for index, series in enumerate(file.series)
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and not (index and series.name.casefold() in _EXTRAS)
    ] or list(range(len(file.series)))
    # Each file of an OME dataset may list the series of all the others too.
    found = [index for index in found if file.series[index].keyframe.parent is file] or found
    largest = max((file.series[index] for index in found), key=lambda series: series.size)
    kept = [i for i in found if not _may_be_thumbnail(file.series[i], largest)]
    names = distinct(file.series[index].name for index in kept)
    return dict(zip(names, kept, strict=True)), len(found) - len(kept)


def main_series(file: tifffile.TiffFile, path: Path, member: str | None = None) -> int:
    """Return the index of the ``member``, or of the only series that is an image."""
    series, n_thumbnails = separate_series(file)
    index = series[chosen(path, list(series), member)]
    if n_thumbnails:
        warnings.warn(
            f"{path} also holds {n_thumbnails} small picture(s), left out as thumbnails. "
            "To label one, save it in a file of its own.",
            stacklevel=2,
        )
    return index


def _may_be_thumbnail(series: Any, image: Any) -> bool:
    """Not every writer flags one."""
    small, large = series.keyframe, image.keyframe
    share = max(small.imagelength / large.imagelength, small.imagewidth / large.imagewidth)
    return series.kind in _BY_PAGES and series.size == small.size and share <= _THUMBNAIL


def check_complete(file: tifffile.TiffFile, series: Any) -> None:
    """Raise where decoders would fill in zeros, or make do with the pages that they can reach."""
    if series.kind != "imagej" and (file.imagej_metadata or {}).get("images", 1) > 1:
        raise ValueError("the stack is incomplete")
    if series.kind in _BY_PAGES and (links_to_a_lost_page(file) or _leaves_out_pages(file, series)):
        raise ValueError(f"it breaks off after {len(file.pages)} page(s)")
    for page in series:
        if page is None:
            raise ValueError("some of the planes that it lists are missing")
        check_page(page)


def check_tags(file: tifffile.TiffFile) -> None:
    """Many writers put the metadata last, and tifffile passes over a tag that was cut off."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    entries = handle.read(count * layout.tagsize)
    entry = layout.tagformat1 + layout.tagformat2.lstrip("<>")
    for code, kind, length, value in struct.iter_unpack(entry, entries):
        size = length * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS.get(kind, ""))
        (start,) = struct.unpack(layout.offsetformat, value)
        name = tifffile.TIFF.TAGS.get(int(code), "")
        if name and size > layout.offsetsize and start + size > handle.size:
            raise ValueError(f"it ends before its tag {name} does")


def check_page(page: Any) -> None:
    """A sparse file lists all its tiles too, some with a length of 0."""
    needed = prod(page.keyframe.chunked)
    held = min(len(page.dataoffsets), len(page.databytecounts))
    if held < needed:
        raise ValueError(f"it holds {held} of the {needed} tiles or strips that its size needs")
    ends = np.add(page.dataoffsets[:needed], page.databytecounts[:needed])
    if ends.max(initial=0) > page.parent.filehandle.size:
        raise ValueError("it ends before its pixels do")


def links_to_a_lost_page(file: tifffile.TiffFile) -> bool:
    file.filehandle.seek(file.pages.next_page_offset or 0)
    link = file.filehandle.read(file.tiff.offsetsize)
    return len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link) != (0,)


def _leaves_out_pages(file: tifffile.TiffFile, series: Any) -> bool:
    """Where a stack has fewer pages than its stated shape, tifffile falls back on the first."""
    if series.kind != "shaped" or len(series) > 1:
        return False
    pages = (page.aspage() for page in file.pages)
    alike = sum(page.shape == series.keyframe.shape and not page.is_mask for page in pages)
    return alike * series.keyframe.size > series.size
