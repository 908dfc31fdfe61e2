"""What all readers share: messages about bad files, odd file names, and collections."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from uuid import uuid4

from vicinal.atomic import scratch_folder
from vicinal.errors import InputError, MissingDependencyError, listed

_SLIDE = (
    "a whole slide",
    "Export it from QuPath (File > Export images > OME TIFF), or convert it with bioformats2raw",
)
_FIJI = "Open it in Fiji (Plugins > Bio-Formats > Bio-Formats Importer), and save it as TIFF"
_GDAL = "Convert it to GeoTIFF with gdal_translate, or in QGIS (Export > Save As)"
_SLICER = "Open it in 3D Slicer or ITK-SNAP, and save it as NIfTI (.nii.gz)"
_SHEET = "Save it as .xlsx or CSV"
_FOREIGN = {
    ".svs .ndpi .scn .mrxs .bif .qptiff": _SLIDE,
    ".vsi .ets": ("an Olympus cellSens image", _SLIDE[1]),
    ".oib .oif .oir": ("an Olympus FluoView image", _FIJI),
    ".ims": ("an Imaris image", _FIJI),
    ".lsm .zvi": ("an older Zeiss image", _FIJI),
    ".lof .xlef .lei": ("part of a Leica project", "Save the project as .lif from LAS X"),
    ".dv .r3d .stk .nd .ics .ids .sld .dm3 .dm4 .mrc": ("a microscope's own file", _FIJI),
    ".dcm .dicom .ima": ("a DICOM file", "Convert its series to NIfTI with dcm2niix"),
    ".nrrd .nhdr .mha .mhd .mgz": ("a medical volume", _SLICER),
    ".heic .heif .avif": ("a HEIF picture", "Save it as PNG or JPEG from a photo viewer"),
    ".dng .cr2 .cr3 .nef .arw": ("a camera's raw file", "Develop it to TIFF, as darktable does"),
    ".psd .xcf .svg .pdf": ("a layered or drawn document", "Export each picture as PNG"),
    ".jp2 .ecw .sid .vrt .nc .hdf .asc": ("a GIS raster", _GDAL),
    ".kml .kmz .gdb .gml": ("a GIS layer", "Save it as GeoPackage in QGIS (Export > Save As)"),
    ".qgz .qgs": ("a QGIS project", "Give its layers' own files: GeoTIFF, and GeoPackage"),
    ".qpproj .qpdata": (
        "part of a QuPath project",
        "In QuPath, choose File > Export objects as GeoJSON for each image, and give those files",
    ),
    ".mat": ("a MATLAB file", "Save each array as HDF5 (h5write) or TIFF (imwrite)"),
    ".npz": ("an archive of arrays", "Save each array with numpy.save"),
    ".avi .mp4 .mov": ("a video", "Save its frames: ffmpeg -i VIDEO frames/%05d.png"),
    ".xls .xlsb .xlsm .ods .numbers": ("a spreadsheet", _SHEET),
    ".feather .arrow .sav .dta .rds .sas7bdat": (
        "a data frame's file",
        "Save it as Parquet or CSV",
    ),
    ".gdf .vhdr .vmrk .eeg .fif .set .cnt .xdf": ("an EEG recording", "Export it as EDF with MNE"),
    ".gt3x .cwa .agd": ("an accelerometer's own file", "Export it as CSV with its maker's program"),
    ".dlis .lis": ("a binary well log", "Export it as LAS 2.0"),
    ".boris": ("a BORIS project", "In BORIS, export the aggregated events as CSV"),
    ".jxl": ("a JPEG XL picture", "Save it as PNG or TIFF"),
    ".n5": ("an N5 store", "Export it as OME-Zarr or HDF5"),
}
_BY_SUFFIX = {suffix: row for suffixes, row in _FOREIGN.items() for suffix in suffixes.split()}
# By its first bytes: what a file is, and the suffixes that it may have.
_SIGNATURES = {
    rb"\x89PNG": ("a PNG picture", ".png"),
    rb"\xff\xd8\xff": ("a JPEG picture", ".jpg .jpeg"),
    rb"GIF8[79]a": ("a GIF picture", ".gif"),
    rb"RIFF....WEBP": ("a WebP picture", ".webp"),
    rb"BM....\0{4}": ("a BMP picture", ".bmp"),
    rb"II[*+]\0|MM\0[*+]": ("a TIFF image", ".tif .tiff"),
    rb"\x89HDF": ("an HDF5 file", ".h5 .hdf5 .ilp"),
    rb"\x93NUMPY": ("a NumPy array", ".npy"),
    rb"ZISRAWFILE": ("a CZI image", ".czi"),
    rb"\xda\xce\xbe\x0a": ("an ND2 image", ".nd2"),
    rb"\x70\0\0\0....\x2a": ("a LIF project", ".lif"),
    rb".{344}n\+1\0": ("a NIfTI volume", ".nii"),
    rb"\x0e\x03\x13\x01": ("an HDF4 file", ".hdf"),
    rb"....ftyp(hei|hev|mif1|avi[fs])": ("a HEIF or AVIF picture", ".heic"),
    rb"\0\0\0\x0cjP  ": ("a JPEG 2000 picture", ".jp2 .nd2"),
    rb"\0\0\0\x0cJXL |\xff\x0a": ("a JPEG XL picture", ".jxl"),
    rb".{128}DICM": ("a DICOM file", ".dcm"),
    rb"NRRD000": ("an NRRD volume", ".nrrd"),
    rb"%PDF-": ("a PDF document", ".pdf"),
    rb"MATLAB \d": ("a MATLAB file", ".mat"),
}
# How decoders say that a file is of a version, or has a codec, that they don't know.
_UNSUPPORTED = re.compile(
    r"not (yet )?(supported|implemented|available)|unsupported|only support|cannot handle"
    r"|unknown codec|not a known COMPRESSION|zarr_format|parent\.version",
    re.IGNORECASE,
)
_STRAY = re.compile("[\udc80-\udcff]")  # how Python holds a byte that it can't decode
_ESCAPED = re.compile(r"\\x([89a-f][0-9a-f])")
_LONGEST = 100  # bytes, so that the file's stem and a suffix fit beside it in a name


def how_to_export(path: Path) -> str | None:
    """Say what the file is and how to convert it, if its format is a known one.

    >>> how_to_export(Path("ct.DCM"))
    "ct.DCM is a DICOM file, which Vicinal doesn't read. Convert its series to NIfTI with dcm2niix."
    """
    if row := _BY_SUFFIX.get(path.suffix.lower()):
        return f"{path} is {row[0]}, which Vicinal doesn't read. {row[1]}."
    return None


def content_of(path: Path) -> tuple[str, list[str]] | None:
    """Tell a file's format by its first bytes, with the suffixes that go with it."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(512)
    for pattern, (what, suffixes) in _SIGNATURES.items():
        if re.match(pattern, start, re.DOTALL):
            return what, suffixes.split()
    return None


def _how_to_rename(path: Path) -> str | None:
    """Say what the file is and what to do, if its content is another format's than its name."""
    what, suffixes = content_of(path) or ("", [])
    if not suffixes or path.suffix.lower() in suffixes:
        return None
    if row := _BY_SUFFIX.get(suffixes[0]):
        return f"{path} is {what} despite its name, and Vicinal doesn't read those. {row[1]}."
    return f"{path} is {what} despite its name. Rename it to end in {suffixes[0]}."


@contextmanager
def decoding(path: Path, format_name: str) -> Iterator[None]:
    """Turn a decoder's error into an `InputError` that names the file and says what to do."""
    try:
        yield
    except (InputError, MissingDependencyError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # On a damaged file, decoders raise errors of every type.
        advice = "It may be damaged or misnamed: copy or export it again."
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
            advice = (
                "Vicinal doesn't read this version or variant of the format. Export it again in "
                "the usual one, or in another format."
            )
        message = f"{path} can't be read as {format_name} ({error}). {advice}"
        raise InputError(_how_to_rename(path) or message) from error


def legible(text: str) -> str:
    r"""Spell out the stray bytes of any file names, which no table or page can hold.

    >>> print(legible("caf\udce9.tif"))
    caf\xe9.tif
    """
    return _STRAY.sub(lambda match: f"\\x{ord(match[0]) & 255:02x}", text)


def named_in(folder: Path, name: str) -> Path:
    """Return the file of a name that may have been made `legible`."""
    if not _ESCAPED.search(name) or os.path.lexists(folder / name):
        return folder / name
    return folder / _ESCAPED.sub(lambda match: chr(0xDC00 + int(match[1], 16)), name)


@contextmanager
def utf8_path(path: Path) -> Iterator[Path]:
    """Yield an absolute path by which GDAL, which takes only UTF-8, can read or write the file.

    For any other name this is a link. Files of the same stem, such as a shapefile's parts, get
    links beside it.
    """
    path = path.absolute()
    if not _STRAY.search(str(path)):
        yield path
        return
    with scratch_folder() as folder:
        if path.exists():
            for each in path.parent.iterdir():
                if each == path or each.name.startswith(f"{path.stem}."):
                    (folder / _STRAY.sub("_", each.name)).symlink_to(each)
            yield folder / _STRAY.sub("_", path.name)
        else:  # GDAL would follow a dangling link itself, so it writes under another name.
            (folder / "parent").symlink_to(path.parent)
            alias = folder / "parent" / (uuid4().hex + path.suffix)
            yield alias
            if alias.exists():
                alias.rename(path)


def safe(title: str) -> str:
    """Return what can be part of a file's name on any system.

    >>> safe("../Mark&Find 1/Pos: 2")
    'Mark&Find 1_Pos_ 2'
    """
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "_", title).strip("._ ")
    return name.encode(errors="replace")[-_LONGEST:].decode(errors="ignore")


def distinct(titles: Iterable[str | None]) -> list[str]:
    """Name each series by its title, or else by its number. Microscopes repeat titles.

    >>> distinct(["a", None, "A"])
    ['a', '2', 'A_2']
    """
    names: dict[str, str] = {}
    for number, title in enumerate(titles, 1):
        base = safe(title or "") or str(number)
        tries = (base + f"_{n}" * (n > 1) for n in count(1))
        name = next(each for each in tries if each.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def chosen(path: Path, names: Sequence[str], member: str | None, noun: str = "image") -> str:
    """Return the ``member`` if it is among a collection's ``names``, or for None the only one."""
    if member is not None and member in names:
        return member
    if not names:
        raise InputError(f"{path} holds no {noun}s. Check that it is the right file.")
    if member is not None:
        raise InputError(f"{path} has no {noun} called {member!r}. It holds: {listed(names)}.")
    if len(names) > 1:
        raise InputError(
            f"{path} holds {len(names)} separate {noun}s: {listed(names)}. "
            f"Give one, as in {path / names[0]}."
        )
    return names[0]
