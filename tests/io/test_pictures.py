"""What a picture holds beyond one plane of bytes: 16 bits, frames, and a place on a map."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from vicinal import PixelLabeler
from vicinal.errors import InputError
from vicinal.features import Channels
from vicinal.io.images.files import ImageReader, stored_values

DEEP = np.random.default_rng(0).integers(0, 4096, (12, 14, 4), dtype=np.uint16)
RGB = DEEP[..., :3].astype(np.uint8)
WORLD = "10\n0\n0\n-10\n500005\n3999995\n"
TRANSFORM = (10, 0, 5e5, 0, -10, 4e6)


def png(path, values):
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    return path


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_png_keeps_its_16_bits(tmp_path, count):
    image = ImageReader().image(png(tmp_path / "a.png", DEEP[..., :count]))
    assert (image.dtype, image.bands.alpha) == (np.uint16, {2: 1, 4: 3}.get(count))
    assert_array_equal(image.read(), DEEP[..., :count], strict=True)


def test_a_16_bit_mask_keeps_its_classes(tmp_path):
    def classes(*channels):
        (mask,) = ImageReader().masks(png(tmp_path / "m.png", np.dstack(channels)))
        return stored_values(mask).read()[...]

    values = DEEP[..., 0] % 3 * 100 + 100
    assert_array_equal(classes(values, values, values), values)
    assert_array_equal(
        classes(values, (values > 100) * np.uint16(65535)).filled(0), values * (values > 100)
    )
    for blue in values // 100, values // 100 * 257:
        assert_array_equal(classes(0 * blue, 0 * blue, blue), values // 100)
    with pytest.raises(InputError, match="8-bit RGB"):
        classes(values, 0 * values, values)


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp"])
def test_an_animation_is_a_time_series(tmp_path, suffix):
    frames = [np.roll(RGB // 128 * (200 - 9 * n), n, 0) for n in range(4)]
    first, *later = map(Image.fromarray, frames)
    first.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=later, lossless=True)
    for as_mask in False, True:
        opened = ImageReader().masks(path) if as_mask else ImageReader().frames(path)
        assert len(opened) == 4
        for n in 0, 3, 1, 2:
            assert_array_equal(opened[n].read()[..., :3], frames[n])


@pytest.mark.parametrize("names", ["a.png a.pgw", "a.JPG a.JGW", "a.tif a.tfw", "a.bmp a.wld"])
def test_a_world_file_places_a_picture_as_it_does_in_gdal(tmp_path, names):
    picture, world = (tmp_path / name for name in names.split())
    Image.fromarray(RGB).save(picture)
    world.write_text("8\n1\n2\n-9\n500005\n3999995\n")
    with rasterio.open(picture) as file:
        assert ImageReader().image(picture).georeference.transform == tuple(file.transform)[:6]
    world.write_text("8\n1\n2\n")
    with pytest.raises(InputError, match=f"{world.name}.*3 of"):
        ImageReader().image(picture)


def test_a_world_file_places_stored_pixels_and_lines_up_a_mask(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    (tmp_path / "a.pgw").write_text(WORLD)
    image = ImageReader().image(tmp_path / "a.png")
    assert_array_equal(image.read()[...], RGB)
    (tmp_path / "m.pgw").write_text("10 0 0 10 500005 3999885")
    (mask,) = ImageReader().masks_on(png(tmp_path / "m.png", RGB[::-1]), image, 1)
    assert_array_equal(mask.read()[...], RGB)


@pytest.mark.parametrize("sidecar", ["a.prj", "a.png.aux.xml"])
def test_labels_keep_a_world_files_georeference(tmp_path, vicinal, sidecar):
    (folder := tmp_path / "in").mkdir()
    png(folder / "a.png", RGB)
    (folder / "a.pgw").write_text(WORLD)
    text = rasterio.CRS.from_epsg(32617).to_wkt()
    (folder / sidecar).write_text(
        f"<PAMDataset><SRS>{text}</SRS></PAMDataset>" if "xml" in sidecar else text
    )
    model = PixelLabeler(features=Channels(), stages=1).fit(RGB, RGB[..., 0] // 128)
    model.save(saved := tmp_path / "m.vicinal")
    vicinal.succeeds("predict", saved, folder, "-o", tmp_path / "out")
    with rasterio.open(tmp_path / "out" / "a.tif") as file:
        assert (file.crs.to_epsg(), tuple(file.transform)[:6]) == (32617, TRANSFORM)
    assert_array_equal(tifffile.imread(tmp_path / "out" / "a.tif"), model.predict(RGB))
    assert ".tif" in vicinal.refuses("predict", saved, folder / "a.png", "-o", tmp_path / "o.png")
