import numpy as np
import pytest
import tifffile

from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader, write_labels, write_probabilities

VOLUME = np.arange(5 * 6 * 7, dtype=np.uint8).reshape(5, 6, 7)


@pytest.fixture
def stack(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 2000, "zunit": "nm", "unit": "micron"}
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, VOLUME, imagej=True, resolution=(4, 2), metadata=metadata)
    return path


def test_imagej_spacing_is_in_array_order_and_one_unit(stack):
    image = ImageReader().image(stack)
    assert (image.axes, image.unit) == ("ZYX", "µm")
    assert image.spacing == pytest.approx((2, 0.5, 0.25))


@pytest.mark.parametrize(("name", "shift"), [("a.tif", 0), ("a.ome.tif", 0), ("a.tif", -70_000)])
def test_labels_keep_values_axes_and_spacing(tmp_path, stack, name, shift, legend_of):
    labels = VOLUME.astype(int) + shift
    write_labels(
        tmp_path / name, [labels], legend_of(np.unique(labels)), ImageReader().image(stack)
    )
    written = ImageReader().masks(tmp_path / name)[0]
    np.testing.assert_array_equal(written.read(), labels)
    assert (written.axes, written.unit) == ("ZYX", "µm")
    assert written.spacing == pytest.approx((2, 0.5, 0.25))


def test_probabilities_are_named_channels(tmp_path, stack, legend_of):
    values = np.random.default_rng(0).random((*VOLUME.shape, 2), np.float32)
    write_probabilities(
        tmp_path / "p.tif", [values], legend_of([0, 255]), ImageReader().image(stack)
    )
    with tifffile.TiffFile(tmp_path / "p.tif") as file:
        assert file.series[0].axes == "ZCYX"
        assert file.imagej_metadata["Labels"][:3] == ["0", "255", "0"]
        np.testing.assert_array_equal(file.asarray()[:, 1], values[..., 1])


def test_a_plain_stack_claims_neither_axes_nor_spacing(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, resolution=(300, 300))
    image = ImageReader().image(tmp_path / "a.tif")
    assert (image.axes, image.spacing) == (None, None)


def test_time_points_are_frames_unless_time_is_called_depth(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    np.testing.assert_array_equal(
        [each.read() for each in ImageReader().frames(tmp_path / "a.tif")], VOLUME
    )
    assert ImageReader("ZYX").frames(tmp_path / "a.tif")[0].axes == "ZYX"
    assert ImageReader("ZCYX").masks(tmp_path / "a.tif")[0].axes == "ZYX"


def test_axes_of_the_wrong_length_are_refused(stack):
    with pytest.raises(InputError, match=r"stack\.tif has the shape"):
        ImageReader("YX").frames(stack)


def test_a_palette_gives_a_mask_its_indices_and_a_photograph_its_colors(tmp_path):
    colors = np.random.default_rng(0).integers(256, size=(3, 256), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[0], colormap=colors * 257)
    np.testing.assert_array_equal(ImageReader().masks(tmp_path / "a.tif")[0].read(), VOLUME[0])
    np.testing.assert_array_equal(
        ImageReader().image(tmp_path / "a.tif").read(), colors.T[VOLUME[0]]
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_thumbnail_without_a_flag_is_left_out_with_a_warning(tmp_path, order):
    image = np.arange(40 * 50, dtype=np.uint16).reshape(40, 50)
    for page in [image, image[::7, ::7].astype(np.uint8)][::order]:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, metadata=None)
    with pytest.warns(UserWarning, match="1 small picture"):
        np.testing.assert_array_equal(ImageReader().image(tmp_path / "a.tif").read(), image)
    tifffile.imwrite(tmp_path / "a.tif", image[:30, :9], append=True, metadata=None)
    with pytest.raises(InputError, match="2 separate images"):
        ImageReader().image(tmp_path / "a.tif")


def test_separate_images_in_one_file_are_refused(tmp_path):
    for page in VOLUME:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    with pytest.raises(InputError, match="5 separate images"):
        ImageReader().image(tmp_path / "a.tif")


def test_a_truncated_stack_is_not_read_as_its_first_slice(stack):
    with tifffile.TiffFile(stack) as file:
        end = file.series[0].dataoffset + 2 * VOLUME[0].nbytes
    stack.write_bytes(stack.read_bytes()[:end])
    with pytest.raises(InputError, match="can't be read as TIFF"):
        ImageReader().image(stack).read()
