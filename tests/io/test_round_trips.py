"""What is written reads back, whole or in windows, and other software's files read right."""

import json
import pickle

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image

from vicinal.errors import InputError
from vicinal.io.images import image_file, ome_zarr, tiff
from vicinal.io.images.files import ImageReader, write_labels, write_probabilities
from vicinal.io.images.image_file import Georeference, ImageFile
from vicinal.io.images.results import Legend

LEGEND = Legend(np.array([1, 4]), 255, {1: (9, 8, 7), 4: (0, 200, 0)}, {1: "<wood>", 4: "a&b"})
GRID = (30.0, 0.0, 5e5, 0.0, -30.0, 4e6)


@pytest.fixture(params=["whole", "in windows"])
def reading(request, monkeypatch):
    if request.param == "in windows":
        for module in image_file, tiff:
            monkeypatch.setattr(module, "READ_WHOLE", 100)
        monkeypatch.setattr(tiff, "_TILE", (16, 16))
        monkeypatch.setattr(ome_zarr, "_CHUNKS", {"YX": (16, 16), "ZYX": (2, 16, 16)})


def source_of(shape, **facts):
    return ImageFile("source", shape, np.dtype("u1"), None, **facts)


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "2.ome.zarr", "3.zarr", "a.npy"])
@pytest.mark.parametrize(("n_frames", "shape"), [(1, (20, 37)), (2, (20, 37)), (2, (3, 20, 37))])
def test_results_read_back(reading, tmp_path, name, n_frames, shape):
    chances = np.random.default_rng(0).random((n_frames, *shape, 2), np.float32)
    labels, spatial = LEGEND.classes[chances.argmax(-1)], "ZYX"[-len(shape) :]
    spacing, version = (4.0, 0.5, 0.25)[-len(shape) :], 2 if name[0] == "2" else 3
    source = source_of(
        shape, spacing=spacing, unit="nm", is_timed=n_frames > 1, zarr_format=version
    )
    write_labels(tmp_path / name, list(labels), LEGEND, source)
    write_probabilities(tmp_path / f"p{name}", list(chances), LEGEND, source)
    axes = "T" * (n_frames > 1) + spatial if name == "a.npy" else None
    frames = pickle.loads(pickle.dumps(ImageReader(axes).masks(tmp_path / name)))
    np.testing.assert_array_equal([np.asarray(each.read()) for each in frames], labels)
    window = (slice(1, 3), slice(5, 19), slice(10, 33))[-len(shape) :]
    np.testing.assert_array_equal(frames[-1].read()[window], labels[-1][window])
    last = ImageReader(axes and axes + "C").frames(tmp_path / f"p{name}")[-1]
    np.testing.assert_array_equal(
        np.moveaxis(np.asarray(last.read()), last.axes.index("C"), -1), chances[-1]
    )
    if name != "a.npy":
        assert (frames[0].axes, frames[0].unit) == (spatial, "nm")
        assert frames[0].spacing == last.spacing == pytest.approx(spacing)
        assert frames[0].palette[4] == (0, 200, 0)
    if "zarr" in name:
        group = zarr.open_group(tmp_path / f"p{name}")
        channels = group.attrs.get("ome", group.attrs)["omero"]["channels"]
        assert [each["label"] for each in channels] == ["<wood>", "a&b"]
        assert group.metadata.zarr_format == version


def test_names_stay_text_in_ome_xml_and_nifti(tmp_path):
    nibabel.Nifti1Image(np.zeros((2, 3, 4), np.uint8), np.eye(4)).to_filename(tmp_path / "a.nii")
    for name in "p.ome.tif", "p.nii":
        source = ImageReader().image(tmp_path / "a.nii")
        write_probabilities(tmp_path / name, [np.zeros((2, 3, 4, 2))], LEGEND, source)
    pixels = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "p.ome.tif"))["OME"]["Image"][
        "Pixels"
    ]
    assert [channel["Name"] for channel in pixels["Channel"]] == LEGEND.titles
    (comment,) = nibabel.load(tmp_path / "p.nii").header.extensions
    assert json.loads(comment.get_content())["classes"] == LEGEND.titles


def test_a_large_zarr_gets_coarser_levels_in_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(ome_zarr, "_COARSEST", 10)
    monkeypatch.setattr(ome_zarr, "_CHUNKS", {"YX": (8, 8)})
    labels = np.random.default_rng(0).choice([1, 4], (21, 37))
    source = source_of(labels.shape, spacing=(2.0, 3.0), origin=(10.0, -5.0))
    write_labels(tmp_path / "a.zarr", [labels], LEGEND, source)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a.zarr/2"), labels[::4, ::4])
    assert ImageReader().image(tmp_path / "a.zarr").origin == (10, -5)


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "zlib", "rowsperstrip": 4}]
)
def test_windows_of_a_tiff_or_nifti(reading, tmp_path, options):
    values = np.random.default_rng(0).integers(2**16, size=(5, 20, 30), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    nibabel.Nifti1Image(values, np.eye(4)).to_filename(tmp_path / "a.nii")
    for name in "a.tif", "a.nii":
        window = ImageReader().image(tmp_path / name).read()[1:4, 3:11, 7:]
        np.testing.assert_array_equal(window, values[1:4, 3:11, 7:], strict=True)


def test_a_geotiff_keeps_its_place_nodata_and_colors(reading, tmp_path):
    labels = np.random.default_rng(0).choice([1, 4, 255], (20, 37))
    where = Georeference(rasterio.CRS.from_epsg(32633).to_wkt(), GRID)
    source = source_of(labels.shape, georeference=where)
    write_labels(tmp_path / "a.tif", [labels], LEGEND, source, has_gaps=True)
    write_probabilities(tmp_path / "p.tif", [np.ones((20, 37, 2))], LEGEND, source)
    with rasterio.open(tmp_path / "a.tif") as file, rasterio.open(tmp_path / "p.tif") as chances:
        assert (file.crs.to_epsg(), tuple(file.transform)[:6], file.nodata) == (32633, GRID, 255)
        assert file.colormap(1)[4][:3] == (0, 200, 0)
        assert chances.descriptions == ("<wood>", "a&b")
    read = ImageReader().image(tmp_path / "a.tif").read()[2:9, 5:30]
    read = read.astype(float).filled(np.nan)
    np.testing.assert_array_equal(read, np.where(labels == 255, np.nan, labels)[2:9, 5:30])


def test_a_huge_header_and_a_pickle_are_refused(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(2**22, 2**22), chunks=(64, 64), dtype="u1")
    with pytest.raises(InputError, match=r"2\*\*42 values"):
        ImageReader().image(tmp_path / "a.zarr")
    zarr.create_array(tmp_path / "b.zarr", shape=(9, 9), dtype="u1", zarr_format=2)
    header = tmp_path / "b.zarr" / ".zarray"
    stated = json.loads(header.read_text())
    for change in {"filters": [{"id": "pickle"}]}, {"compressor": {"id": "pickle"}}:
        header.write_text(json.dumps(stated | change))
        with pytest.raises(InputError, match=r"can't be read as Zarr.*pickle"):
            ImageReader().image(tmp_path / "b.zarr")
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="can't be read as a NumPy array"):
        ImageReader().image(tmp_path / "a.npy")


def only_slice(path):
    return zarr.open_array(path / "0", mode="r")[...].squeeze(-3)


def masked_band(path):
    stored = tifffile.imread(path)
    return np.ma.array(stored, mask=np.isin(stored, (-32768, -99999)))


@pytest.mark.parametrize(
    ("name", "axes", "n_frames", "expected"),
    [
        ("imagej_cyx.tif", "CYX", 1, tifffile.imread),
        ("imagej_zcyx.tif", "ZCYX", 1, tifffile.imread),
        ("imagej_tcyx_6ch_lut.tif", "CYX", None, tifffile.imread),
        ("imagej_tcyx_tiny.tif", "CYX", None, tifffile.imread),
        ("multi_channel_z.ome.tif", "CZYX", 1, tifffile.imread),
        ("real_microscope.ome.tif", "YX", 1, tifffile.imread),
        ("nuclei_16bit.tif", "YX", 1, tifffile.imread),
        ("geotiff_int16_nodata.tif", "YX", 1, masked_band),
        ("geotiff_float_dem.tif", "YX", 1, masked_band),
        ("mri.nii.gz", "ZYX", 1, lambda path: nibabel.load(path).get_fdata()),
        ("exif1_landscape.jpg", "YXC", 1, Image.open),
        ("exif5_landscape.jpg", "YXC", 1, lambda path: np.swapaxes(Image.open(path), 0, 1)),
        ("exif6_landscape.jpg", "YXC", 1, lambda path: np.rot90(Image.open(path), -1)),
        ("palette_mask_image.jpg", "YXC", 1, Image.open),
        ("rgba_colour_mask_image.jpg", "YXC", 1, Image.open),
        ("plate.ome.zarr/B/03/0", "CYX", 1, only_slice),
        ("plate.ome.zarr/B/03/0/labels/organoids", "YX", 1, only_slice),
    ],
)
def test_files_from_other_software(shared_data, reading, name, axes, n_frames, expected):
    path = shared_data / "formats" / name
    frames, values = ImageReader().frames(path), np.asanyarray(expected(path))
    assert {frame.axes for frame in frames} == {axes}
    read = [frame.read()[...] for frame in frames]
    assert np.ma.count_masked(read[0]) == np.ma.count_masked(values)
    np.testing.assert_array_equal(read, [values] if n_frames else values)
    assert (frames[0].shape, frames[0].dtype) == (read[0].shape, read[0].dtype)


def test_a_plate_is_refused_with_the_path_of_an_image(shared_data):
    plate = shared_data / "formats" / "plate.ome.zarr"
    with pytest.raises(InputError, match=r"not an image.*plate\.ome\.zarr.B.03.0\.$"):
        ImageReader().image(plate)
    image = ImageReader().image(plate / "B/03/0")
    assert (image.spacing, image.unit, image.zarr_format) == ((0.1625, 0.1625), "µm", 2)


def test_labels_without_colors_are_gray_to_other_readers(tmp_path, legend_of):
    labels = np.resize(np.arange(3, dtype=np.uint8), (8, 8))
    np.save(tmp_path / "image.npy", labels)
    source = ImageReader().image(tmp_path / "image.npy")
    write_labels(tmp_path / "out.tif", [labels], legend_of(range(3)), source)
    np.testing.assert_array_equal(Image.open(tmp_path / "out.tif").convert("L"), labels)
