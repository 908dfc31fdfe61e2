"""Every format, with its suffixes, reader and writer, and what it can hold.

To add one, write a module for it and add a row. Import an optional library only where it is used.
"""

from functools import partial

import numpy as np

from vicinal.formats import slots, vectors
from vicinal.formats.drawings import coco, ilastik, imagej, labelme, qupath
from vicinal.formats.drawings.shapes import load_json
from vicinal.formats.images import czi, hdf5, keys, lif, nd2, nifti, npy, ome_zarr, pillow
from vicinal.formats.images.tiff import geotiff_writing
from vicinal.formats.images.tiff import reading as tiff_reading
from vicinal.formats.images.tiff import writing as tiff_writing
from vicinal.formats.rows import AnnotationFormat, DrawingFormat, Format, ImageFormat, TableFormat
from vicinal.formats.tables import conll, csv, edf, las, long_csv, parquet, xlsx

_picture = partial(
    ImageFormat,
    describe=pillow.describe,
    describe_as_stored=partial(pillow.describe, as_stored=True),
    read_resolution=pillow.read_resolution,
    has_sidecars=True,
)
_array = partial(ImageFormat, holds_stacks=True, holds_probabilities=True)
_tiff = partial(
    _array,
    describe=tiff_reading.describe,
    describe_as_stored=partial(tiff_reading.describe, as_stored=True),
    read_resolution=tiff_reading.read_resolution,
    has_sidecars=True,
    read_key=keys.of_tiff,
    members=tiff_reading.members,
    slot=slots.TRAILER,
)
_nifti = partial(
    _array,
    describe=nifti.describe,
    write=nifti.write,
    read_key=keys.of_nifti,
    needs_own_header=True,
)
_GEOTIFF = _tiff(
    "GeoTIFF",
    (),
    write=geotiff_writing.write,
    holds_stacks=False,
    remedy="Its bands can only be channels, so leave out --axes.",
)
_delimited = partial(
    TableFormat,
    read=csv.read_table,
    read_long=long_csv.read,
    write=long_csv.write,
    write_values=csv.write_values,
)
TEXT = _delimited("text", (".txt",))

FORMATS: list[Format] = [
    _picture(
        "PNG",
        (".png",),
        write=pillow.write_png,
        read_key=keys.of_png,
        widest_labels=np.uint16,
        slot=slots.PNG,
    ),
    _picture("JPEG", (".jpg", ".jpeg"), fallback=".png"),
    _picture("BMP", (".bmp",), fallback=".png"),
    _picture("GIF", (".gif",), fallback=".png"),
    _picture("WebP", (".webp",), fallback=".png"),
    _tiff("TIFF", (".ome.tif", ".ome.tiff"), write=partial(tiff_writing.write, as_ome=True)),
    _tiff("TIFF", (".tif", ".tiff"), write=tiff_writing.write, georeferenced=_GEOTIFF),
    _nifti("NIfTI", (".nii",), slot=slots.TRAILER),
    _nifti("NIfTI", (".nii.gz",), slot=slots.GZIP),
    _array(
        "Zarr",
        (".ome.zarr", ".zarr"),
        ome_zarr.describe,
        ome_zarr.write,
        read_key=keys.of_zarr,
        needs=("zarr", "zarr"),
        store_files=("zarr.json", ".zgroup", ".zarray"),
        members=ome_zarr.members,
    ),
    _array(".npy", (".npy",), npy.describe, npy.write),
    ImageFormat("HDF5", (".h5", ".hdf5"), hdf5.describe, members=hdf5.members, read_by="h5py"),
    ImageFormat("CZI", (".czi",), czi.describe, members=czi.members, read_by="czifile"),
    ImageFormat("LIF", (".lif",), lif.describe, members=lif.members, read_by="liffile"),
    ImageFormat("ND2", (".nd2",), nd2.describe, members=nd2.members, read_by="nd2"),
    DrawingFormat("an ilastik project", (".ilp",), ilastik.read),
    DrawingFormat("ImageJ ROIs", (".roi", ".zip"), imagej.read, imagej.load),
    DrawingFormat("LabelMe JSON", (".json",), labelme.read, load_json),
    DrawingFormat("COCO JSON", (".json", ".json.gz", ".zip"), coco.read, load_json),
    DrawingFormat(
        "QuPath GeoJSON",
        (".geojson", ".json", ".geojson.gz", ".json.gz", ".geojson.zip", ".zip"),
        qupath.read,
        load_json,
    ),
    AnnotationFormat(
        "GIS layer", (".shp", ".gpkg", ".geojson"), vectors.read_polygons, members=vectors.layers
    ),
    _delimited("CSV", (".csv", ".csv.gz", ".tsv", ".tsv.gz")),
    TableFormat(
        "Parquet",
        (".parquet",),
        parquet.read,
        parquet.write,
        read_long=parquet.read_long,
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
    TableFormat("EDF", (".edf",), edf.read, read_long=edf.read_long),
    TableFormat("BDF", (".bdf",), edf.read, read_long=edf.read_long),
    TableFormat("LAS", (".las",), las.read),
    TableFormat("CoNLL", (".conll", ".iob", ".bio"), conll.read),
    TableFormat("CoNLL-U", (".conllu",), conll.read_universal),
    TEXT,
]
