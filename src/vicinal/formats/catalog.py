"""Every format, with its suffixes, reader and writer, and what it can hold.

To add one, write a module for it and add a row. Import an optional library only where it is used.
"""

from functools import partial

import numpy as np

from vicinal.formats import slots, vectors
from vicinal.formats.images import hdf5, nifti, npy, ome_zarr, pillow
from vicinal.formats.images.tiff import geotiff_writing
from vicinal.formats.images.tiff import reading as tiff_reading
from vicinal.formats.images.tiff import writing as tiff_writing
from vicinal.formats.rows import AnnotationFormat, Format, ImageFormat, TableFormat
from vicinal.formats.tables import csv, parquet, xlsx

_picture = partial(
    ImageFormat,
    describe=pillow.describe,
    describe_as_stored=partial(pillow.describe, as_stored=True),
    read_resolution=pillow.read_resolution,
)
_array = partial(ImageFormat, holds_stacks=True, holds_probabilities=True)
_tiff = partial(
    _array,
    describe=tiff_reading.describe,
    describe_as_stored=partial(tiff_reading.describe, as_stored=True),
    read_resolution=tiff_reading.read_resolution,
    slot=slots.TRAILER,
)
_nifti = partial(_array, describe=nifti.describe, write=nifti.write, needs_own_header=True)
_GEOTIFF = _tiff(
    "GeoTIFF",
    (),
    write=geotiff_writing.write,
    holds_stacks=False,
    remedy="Its bands can only be channels, so leave out --axes.",
)
TEXT = TableFormat("text", (".txt",), csv.read_table, csv.write_results)

FORMATS: list[Format] = [
    _picture("PNG", (".png",), write=pillow.write_png, widest_labels=np.uint16, slot=slots.PNG),
    _picture("JPEG", (".jpg", ".jpeg"), fallback=".png"),
    _picture("BMP", (".bmp",), fallback=".png"),
    _tiff("TIFF", (".ome.tif", ".ome.tiff"), write=partial(tiff_writing.write, as_ome=True)),
    _tiff("TIFF", (".tif", ".tiff"), write=tiff_writing.write, georeferenced=_GEOTIFF),
    _nifti("NIfTI", (".nii",), slot=slots.TRAILER),
    _nifti("NIfTI", (".nii.gz",), slot=slots.GZIP),
    _array(
        "Zarr",
        (".ome.zarr", ".zarr"),
        ome_zarr.describe,
        ome_zarr.write,
        needs=("zarr", "zarr"),
        store_files=("zarr.json", ".zgroup", ".zarray"),
    ),
    _array(".npy", (".npy",), npy.describe, npy.write),
    ImageFormat("HDF5", (".h5", ".hdf5"), hdf5.describe, members=hdf5.members),
    AnnotationFormat("GIS layer", (".shp", ".gpkg", ".geojson"), vectors.read_polygons),
    TableFormat("CSV", (".csv", ".csv.gz", ".tsv", ".tsv.gz"), csv.read_table, csv.write_results),
    TableFormat(
        "Parquet",
        (".parquet",),
        parquet.read,
        parquet.write,
        needs=("pyarrow.parquet", "tables"),
        slot=slots.PARQUET,
    ),
    TableFormat(
        "xlsx",
        (".xlsx",),
        xlsx.read,
        xlsx.write,
        needs=("openpyxl", "tables"),
        slot=slots.ZIP,
        most_rows=2**20 - 1,
    ),
    TEXT,
]
