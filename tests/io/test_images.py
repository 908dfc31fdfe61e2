from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader, check_format, write_labels


@pytest.fixture
def photograph(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "photograph.png")
    return tmp_path / "photograph.png"


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.nii", "a.nii.gz", "a.npy"])
@pytest.mark.parametrize("content", [b"", b"not an image" * 50])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} can't be read"):
        ImageReader().image(tmp_path / name)


def test_damage_past_the_header_is_named_on_reading(photograph):
    with pytest.raises(InputError, match=r"photograph\.png can't be read"):
        photograph.write_bytes(photograph.read_bytes()[:500])
        ImageReader().image(photograph).read()


@pytest.mark.parametrize(("top", "dtype"), [(255, np.uint8), (256, np.uint16)])
def test_png_depth_follows_the_classes_not_one_image(tmp_path, photograph, top, dtype, legend_of):
    labels = np.array([[0, 3]])
    write_labels(
        tmp_path / "a.png",
        [labels],
        legend_of(np.array([0, 3, top])),
        ImageReader().image(photograph),
    )
    written = ImageReader().masks(tmp_path / "a.png")[0].read()
    assert (written.tolist(), written.dtype) == ([[0, 3]], dtype)


@pytest.mark.parametrize("labels", [[[0, -1]], [[0, 70_000]], [[[0, 1]]]])
def test_what_png_cannot_hold_is_refused(tmp_path, photograph, labels, legend_of):
    with pytest.raises(InputError, match=r"\.tif"):
        write_labels(
            tmp_path / "a.png",
            [np.array(labels)],
            legend_of(np.unique(labels)),
            ImageReader().image(photograph),
        )


@pytest.mark.parametrize("name", ["labels.jpg", "labels", "labels.nii"])
def test_an_unfit_output_format_is_refused(name):
    with pytest.raises(InputError, match=r"End it in \.png"):
        check_format(Path(name), Path("photograph.jpg"))


def test_a_labelme_mask(shared_data):
    mask = ImageReader().masks(shared_data / "formats" / "palette_mask.png")[0]
    assert np.unique(mask.read()).tolist() == [0, 5, 15, 255]
