"""Formats that people have and Vicinal doesn't read, with the way out of each."""

from pathlib import Path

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
}
_BY_SUFFIX = {suffix: row for suffixes, row in _FOREIGN.items() for suffix in suffixes.split()}


def how_to_export(path: Path) -> str | None:
    """Say what the file is and how to convert it, if its format is a known one.

    >>> how_to_export(Path("ct.DCM"))
    "ct.DCM is a DICOM file, which Vicinal doesn't read. Convert its series to NIfTI with dcm2niix."
    """
    if row := _BY_SUFFIX.get(path.suffix.lower()):
        return f"{path} is {row[0]}, which Vicinal doesn't read. {row[1]}."
    return None
