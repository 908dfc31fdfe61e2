import gzip
import json
import pickle
import struct
import zlib

import h5py
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image

from tests.io.microscope_files import czi, lif, nd2
from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader

STACK = np.random.default_rng(0).integers(0, 255, (5, 12, 14), dtype=np.uint8)
FIRST, *LATER = map(Image.fromarray, STACK)


def animation(path):
    FIRST.save(path, save_all=True, append_images=LATER)


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", data=STACK, compression="gzip")


def geotiff(path):
    with rasterio.open(
        path, "w", "GTiff", 14, 12, 1, 32617, rasterio.Affine.scale(9), "uint8"
    ) as file:
        file.write(STACK[:1])
        file.write_mask(STACK[1] > 99)


def nifti(path):
    nibabel.Nifti1Image(STACK, np.eye(4)).to_filename(path)


WRITERS = {
    **dict.fromkeys(["a.png", "a.jpg", "a.bmp", "a.gif", "a.webp"], FIRST.save),
    **dict.fromkeys(["frames.png", "frames.gif", "frames.webp", "pages.tif"], animation),
    **dict.fromkeys(["a.nii", "a.nii.gz"], nifti),
    "a.ome.tif": lambda path: tifffile.imwrite(path, STACK, metadata={"axes": "ZYX"}),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True),
    "libtiff.tif": lambda path: FIRST.save(path, compression="tiff_lzw", dpi=(9e4, 9e4)),
    "map.tif": geotiff,
    "a.npy": lambda path: np.save(path, STACK),
    "a.h5": hdf5,
    "a.lif": lambda path: lif(path, STACK, "ZYX"),
    "a.czi": lambda path: czi(path, [(plane, {"Z": z}) for z, plane in enumerate(STACK)]),
    "a.nd2": lambda path: nd2(path, STACK[..., None]),
}


def contents(path):
    return [(f.axes, f.pixel_size(), f.read()[...].tolist()) for f in ImageReader().frames(path)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_file_is_refused_unless_nothing_is_lost(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    data, whole = path.read_bytes(), contents(path)
    for length in {*range(0, len(data), len(data) // 25), len(data) - 1, len(data) - 9}:
        (cut := tmp_path / f"{length}{name}").write_bytes(data[:length])
        try:
            assert contents(cut) == whole and name.endswith((".tif", ".jpg", ".bmp")), length
        except InputError as error:
            assert cut.name in str(error) and "damaged" in str(error)


@pytest.mark.parametrize(
    "layout", [{}, {"zarr_format": 2}, {"compressors": None}, {"shards": (5, 12, 14)}]
)
def test_a_cut_chunk_is_refused(tmp_path, layout):
    zarr.create_array(path := tmp_path / "a.zarr", data=STACK, chunks=STACK.shape, **layout)
    (chunk,) = (each for each in path.rglob("0*") if each.is_file())
    chunk.write_bytes(chunk.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        contents(path)


def test_checksums_and_stated_sizes_are_checked(tmp_path):
    FIRST.save(path := tmp_path / "a.png")
    data = bytearray(path.read_bytes())
    data[20:24] = struct.pack(">I", 13)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="fewer than the 13 rows"):
        contents(path)
    volume = nibabel.Nifti1Image(np.tile(STACK, (4, 4, 4)), np.eye(4))
    data = bytearray(gzip.compress(volume.to_bytes(), 0))
    data[-100] ^= 1
    (path := tmp_path / "a.nii.gz").write_bytes(data)
    with pytest.raises(InputError, match="CRC"):
        contents(path)


def test_another_format_or_version_is_named_and_not_called_damaged(tmp_path):
    FIRST.save(tmp_path / "png.tif", "PNG")
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    FIRST.save(path := tmp_path / "deep.jpg")
    path.write_bytes(path.read_bytes().replace(b"\xff\xc0\0\x0b\x08", b"\xff\xc1\0\x0b\x0c"))
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\x09\0" + bytes(120))
    tifffile.imwrite(path := tmp_path / "a.tif", STACK[0], compression="zlib")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(32809)
    zarr.create_array(path := tmp_path / "a.zarr", data=STACK)
    stated = json.loads((path / "zarr.json").read_text())
    stated["codecs"][-1]["name"] = "novel"
    (path / "zarr.json").write_text(json.dumps(stated))
    for name, said in {
        "png.tif": "a PNG picture despite its name",
        "a.jpg": "HEIF",
        "deep.jpg": "12-bit",
        "a.npy": "version",
        "a.tif": "THUNDERSCAN",
        "a.zarr": "novel",
    }.items():
        with pytest.raises(InputError, match=said) as refusal:
            contents(tmp_path / name)
        assert "It may be damaged" not in str(refusal.value)


def test_another_file_in_place_of_a_model_is_named(tmp_path, vicinal):
    FIRST.save(image := tmp_path / "a.tif")
    np.savez(tmp_path / "a.npz", STACK)
    zarr.create_array(tmp_path / "a.zarr", data=STACK)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(STACK))
    kinds = {"a.tif": "a TIFF image", "a.zarr": "Zarr", "a.npz": "another", "a.pkl": "another"}
    for name, what in kinds.items():
        said = " ".join(
            vicinal.refuses("predict", tmp_path / name, image, "-o", tmp_path / "o.tif").split()
        )
        assert what in said and "no Vicinal model" in said and "damaged" not in said
