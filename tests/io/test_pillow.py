import numpy as np
import pytest
from PIL import ExifTags, Image

from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader

LABELS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)
PALETTE = np.array([[10, 20, 30], [200, 0, 0], [0, 0, 99]], np.uint8)


def save(path, values, **options):
    Image.fromarray(values).save(path, **options)
    return path


@pytest.mark.parametrize(
    ("mode", "suffix", "shape", "dtype"),
    [
        ("1", ".png", (2, 3), np.uint8),
        ("L", ".BMP", (2, 3), np.uint8),
        ("LA", ".png", (2, 3, 2), np.uint8),
        ("I;16", ".png", (2, 3), np.uint16),
        ("RGB", ".JPG", (2, 3, 3), np.uint8),
        ("CMYK", ".jpeg", (2, 3, 3), np.uint8),
        ("RGBA", ".png", (2, 3, 4), np.uint8),
    ],
)
def test_the_header_describes_what_is_read(tmp_path, mode, suffix, shape, dtype):
    Image.new(mode, (3, 2)).save(tmp_path / f"a{suffix}")
    image = ImageReader().image(tmp_path / f"a{suffix}")
    values = image.read()
    assert (image.shape, image.dtype) == (values.shape, values.dtype) == (shape, dtype)


def test_a_palette_gives_a_mask_its_indices_and_a_photograph_its_colors(tmp_path):
    picture = Image.fromarray(LABELS)
    picture.putpalette(PALETTE.tobytes())
    picture.save(tmp_path / "a.png", transparency=bytes([0, 128, 255]))
    np.testing.assert_array_equal(ImageReader().masks(tmp_path / "a.png")[0].read(), LABELS)
    shown = np.column_stack([PALETTE, [0, 128, 255]])[LABELS]
    np.testing.assert_array_equal(ImageReader().image(tmp_path / "a.png").read(), shown)


def test_a_one_bit_mask_has_the_classes_zero_and_one(tmp_path):
    mask = ImageReader().masks(save(tmp_path / "a.png", LABELS > 0))[0].read()
    assert mask.tolist() == [[0, 1, 1], [1, 1, 0]]


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = ImageReader().image(save(tmp_path / "a.png", LABELS, exif=exif))
    assert image.shape == (3, 2)
    np.testing.assert_array_equal(image.read(), np.rot90(LABELS, -1))


def test_a_jpeg_mask_is_refused(tmp_path):
    with pytest.raises(InputError, match="smears"):
        ImageReader().masks(save(tmp_path / "a.jpg", LABELS))[0]


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2)
    with pytest.raises(InputError, match="Save it as TIFF"):
        ImageReader().image(save(tmp_path / "a.png", LABELS))
