"""A file's values are read as its metadata means them, whole and in windows."""

import pickle

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image, ImageOps
from skimage.color import rgb2lab

from vicinal.errors import InputError
from vicinal.io.images import image_file, tiff
from vicinal.io.images.files import ImageReader
from vicinal.napari.painting import read_image

RGB = np.random.default_rng(0).integers(1, 256, (20, 37, 3), dtype=np.uint8)
GRAY = RGB[..., 0]
GEO = [(33550, "d", 3, (10, 10, 0), True), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), True)]
plain_and_geo = pytest.mark.parametrize("tags", [[], GEO], ids=["plain", "geo"])


@pytest.fixture(params=["whole", "in windows"])
def path(request, monkeypatch, tmp_path):
    if request.param == "in windows":
        for module in image_file, tiff:
            monkeypatch.setattr(module, "READ_WHOLE", 100)
    return tmp_path / "a.tif"


def values_of(image):
    """Return the values with any channels last and NaN for no data, if the header is true."""
    array = pickle.loads(pickle.dumps(image)).read()
    values, window = array[...], tuple(slice(1, n - n // 4) for n in image.shape)
    assert (values.shape, values.dtype) == (image.shape, image.dtype)
    np.testing.assert_array_equal(array[window], values[window])
    values = np.ma.filled(values.astype(float), np.nan)
    return np.moveaxis(values, 0, -1) if image.axes == "CYX" else values


def check(path, expected, atol=0):
    np.testing.assert_allclose(values_of(ImageReader().image(path)), expected, rtol=0, atol=atol)


def check_mask(path, expected):
    np.testing.assert_array_equal(values_of(ImageReader().masks(path)[0]), expected)


@plain_and_geo
@pytest.mark.parametrize(
    ("stored", "bits", "black"),
    [
        (GRAY > 99, 1, 1),
        (GRAY, 8, 255),
        (GRAY * np.uint16(257), 16, 65535),
        (GRAY / np.float32(256), None, 1),
    ],
)
def test_white_is_zero_in_an_image_but_not_in_a_mask(path, tags, stored, bits, black):
    tifffile.imwrite(path, stored, photometric="miniswhite", bitspersample=bits, extratags=tags)
    check(path, black - stored.astype(float))
    check_mask(path, stored)


def test_boolean_maps_and_an_inverting_lut_keep_their_values(path):
    tifffile.imwrite(path, GRAY > 99)
    np.testing.assert_array_equal(
        ImageReader().maps(path, ImageReader().image(path)).read(), GRAY > 99
    )
    tifffile.imwrite(path, GRAY, photometric="miniswhite", imagej=True)
    check(path, GRAY)


@pytest.mark.parametrize("options", [{}, {"compression": "jpeg"}])
def test_cmyk_is_what_pillow_shows(path, options):
    Image.fromarray(np.dstack([RGB, GRAY[::-1] // 2]), "CMYK").save(path, **options)
    check(path, Image.open(path).convert("RGB"), atol=1)


@plain_and_geo
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)])
def test_cmyk_of_any_depth_is_rgb(path, tags, gain):
    inks = np.concatenate([255 - np.moveaxis(RGB, 2, 0), [0 * GRAY]]) * gain
    tifffile.imwrite(path, inks, photometric="separated", planarconfig="separate", extratags=tags)
    check(path, RGB * gain)


def test_other_color_spaces_are_rgb(path):
    Image.fromarray(RGB).convert("YCbCr").save(path)
    check(path, RGB, atol=3)
    lab = np.rint(rgb2lab(RGB) * (655.35, 256, 256)).astype(int).astype(np.uint16)
    tifffile.imwrite(path, lab, photometric="cielab")
    check(path, RGB * 257.0, atol=257)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_and_masks_are_upright(path, orientation):
    picture = Image.fromarray(RGB)
    picture.getexif()[274] = orientation
    shown, tags = np.asarray(ImageOps.exif_transpose(picture)), [(274, "H", 1, orientation, True)]
    tifffile.imwrite(path, RGB, extratags=tags)
    check(path, shown)
    tifffile.imwrite(path, GRAY, extratags=tags)
    check_mask(path, shown[..., 0])
    stack, metadata = np.moveaxis(RGB, 2, 0), {"axes": "ZYX", "spacing": 5, "unit": "um"}
    tifffile.imwrite(path, stack, imagej=True, resolution=(1, 2), metadata=metadata, extratags=tags)
    check(path, np.moveaxis(shown, 2, 0))
    assert ImageReader().image(path).spacing == ((5, 0.5, 1) if orientation < 5 else (5, 1, 0.5))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("place", [{}, {"transform": rasterio.Affine(9, 0, 5, 0, -9, 4)}])
def test_what_gdal_says_of_bands(path, place):
    with rasterio.open(path, "w", "GTiff", 37, 20, 3, dtype="int16", nodata=7, **place) as file:
        file.write(np.moveaxis(RGB, 2, 0))
        file.scales, file.offsets = (0.5, 1, 2), (0, -3, 1)
        file.descriptions = ("nir", "a&b", "red")
    check(path, np.where(RGB == 7, np.nan, RGB * (0.5, 1, 2) + (0, -3, 1)))
    check_mask(path, np.where(RGB == 7, np.nan, RGB))
    assert ImageReader().image(path).bands.names == ("nir", "a&b", "red")
    with rasterio.open(path, "w", "GTiff", 37, 20, 1, dtype="uint8", **place) as file:
        file.write(GRAY, 1)
        file.write_mask(GRAY > 50)
    check(path, np.where(GRAY > 50, GRAY, np.nan))


def test_imagej_calibration_and_channel_names(path):
    stack = np.stack([np.moveaxis(RGB, 2, 0)] * 2).astype(np.uint16)
    stated = {"axes": "TCYX", "cf": 0, "c0": -32768, "c1": 1, "Labels": ["a", "b", "c"] * 2}
    tifffile.imwrite(path, stack, imagej=True, metadata=stated)
    last = ImageReader().frames(path)[1]
    np.testing.assert_array_equal(values_of(last), RGB - 32768.0)
    assert last.bands.names == ("a", "b", "c")
    tifffile.imwrite(path, stack, imagej=True, metadata=stated | {"Labels": list("abcdef")})
    assert ImageReader().frames(path)[0].bands.names == ("", "", "")
    tifffile.imwrite(
        path, stack, ome=True, metadata={"axes": "ZCYX", "Channel": {"Name": [*"xyz"]}}
    )
    assert ImageReader().image(path).bands.names == ("x", "y", "z")


@plain_and_geo
@pytest.mark.parametrize(
    ("text", "value", "is_missing"),
    [
        ("-9", np.int16(-9), True),
        ("-9999.0", np.int16(-9999), True),
        ("-9999", np.uint8(241), False),
        ("-999.9", np.float32(-999.9), True),
        ("-3.4028234663852886e+38", np.finfo(np.float32).min, True),
        ("-3.40282e+38", np.finfo(np.float32).min, True),
        ("None", np.float32(5), False),
        ("nan", np.uint16(5), False),
    ],
)
def test_only_the_declared_value_is_no_data(tmp_path, tags, text, value, is_missing):
    path, stored = tmp_path / "a.tif", np.array([[value, 0], [2, 3]], value.dtype)
    tifffile.imwrite(path, stored, extratags=[*tags, (42113, "s", 0, text, True)])
    check(path, [[np.nan if is_missing else value, 0], [2, 3]])
    assert ImageReader().image(path).dtype == value.dtype
    assert np.isnan(read_image(path).values).sum() == is_missing


@plain_and_geo
def test_large_classes_stay_apart_beside_no_data(path, tags):
    classes = (2**24 + GRAY.astype(np.int32) % 3) * (GRAY > 50)
    tifffile.imwrite(path, classes, extratags=[*tags, (42113, "s", 0, "0", True)])
    check_mask(path, np.where(classes, classes, np.nan))


def test_a_nifti_slope_gives_an_image_its_values_and_a_mask_its_classes(tmp_path):
    path, classes = tmp_path / "a.nii", RGB % 4 * 1.0
    nibabel.Nifti1Image(classes, np.eye(4), dtype=np.int16).to_filename(path)
    check(path, classes, atol=1e-3)
    check_mask(path, classes)


def test_ome_zarr_names_its_channels(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=np.moveaxis(RGB, 2, 0)[:2])
    group.attrs["multiscales"] = [{"axes": list("cyx"), "datasets": [{"path": "0"}]}]
    group.attrs["omero"] = {"channels": [{"label": "DAPI"}, {}]}
    assert ImageReader().image(tmp_path / "a.zarr").bands.names == ("DAPI", "")


@plain_and_geo
def test_a_transparent_part_of_a_gray_mask_is_unlabeled(path, tags):
    stored = np.dstack([GRAY % 3, (GRAY > 50) * np.uint8(255)])
    tifffile.imwrite(path, stored, photometric="minisblack", extrasamples=[2], extratags=tags)
    check_mask(path, np.where(GRAY > 50, GRAY % 3, np.nan))
    np.testing.assert_array_equal(read_image(path).values, np.where(GRAY > 50, GRAY % 3, np.nan))


@plain_and_geo
def test_a_gray_palette_gives_its_grays(path, tags):
    grays = np.tile(np.arange(256, dtype=np.uint16)[::-1] * 257, (3, 1))
    tifffile.imwrite(path, 255 - GRAY, colormap=grays, extratags=tags)
    assert (np.atleast_3d(values_of(ImageReader().image(path))) == GRAY[..., None]).all()


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("order", ["it", "ti", "ioo", "iot"])
def test_thumbnails_and_overviews_are_passed_over(path, order, metadata):
    with tifffile.TiffWriter(path) as file:
        for step, kind in enumerate(order):
            page = {"i": GRAY, "t": RGB[::7, ::7], "o": GRAY[:: 2**step, :: 2**step]}[kind]
            file.write(page, subfiletype=int(kind != "i"), metadata=metadata)
    check(path, GRAY)


def refused(path, cause):
    with pytest.raises(InputError, match=rf"a\.tif can't be read as TIFF \(.*{cause}"):
        ImageReader().image(path)


@plain_and_geo
@pytest.mark.parametrize("layout", [{"tile": (16, 16)}, {"rowsperstrip": 4, "compression": "zlib"}])
def test_missing_tiles_and_strips_are_refused(tmp_path, tags, layout):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, GRAY, extratags=tags, metadata=None, **layout)
    whole = path.read_bytes()
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["ImageLength"].overwrite(60)
    refused(path, "tiles or strips")
    path.write_bytes(whole[:-30])
    refused(path, "ends before")


def test_missing_pages_are_refused(tmp_path):
    path, stack = tmp_path / "a.tif", np.stack([GRAY] * 5)
    for metadata in None, {}:
        tifffile.imwrite(path, stack, compression="zlib", metadata=metadata)
        with tifffile.TiffFile(path) as file:
            end = file.pages[3].offset
        path.write_bytes(path.read_bytes()[:end])
        refused(path, "breaks off")
    tifffile.imwrite(path, stack, compression="zlib")
    tifffile.tiffcomment(path, '{"shape": [6, 20, 37]}')
    refused(path, "breaks off")
    tifffile.imwrite(path, stack, ome=True, metadata={"axes": "ZYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="5"', 'SizeZ="6"'))
    refused(path, "missing")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("place", [{}, {"transform": rasterio.Affine(9, 0, 5, 0, -9, 4)}])
def test_a_sparse_file_with_overviews_is_whole(path, place):
    layout = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True, **place}
    with rasterio.open(path, "w", "GTiff", 37, 20, 1, dtype="int16", nodata=-9, **layout) as file:
        file.write(GRAY[:16, :16], 1, window=((0, 16), (0, 16)))
        file.build_overviews([2, 4])
    check(path, np.pad(GRAY[:16, :16] * 1.0, ((0, 4), (0, 21)), constant_values=np.nan))


def test_a_geotiff_of_several_pages_is_not_read_as_its_first(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GRAY] * 5), extratags=GEO)
    with pytest.raises(InputError, match="5 pages"):
        ImageReader().image(tmp_path / "a.tif")
