import io
from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image

from vicinal.errors import InputError
from vicinal.io.annotations import mask_checks
from vicinal.io.annotations.masks import read_classes
from vicinal.io.images.files import ImageReader
from vicinal.labeling.pixels.options import PixelOptions
from vicinal.labeling.pixels.training_files import read_pixels
from vicinal.lattice.geometry import tiles

LABELS = np.array([[0, 1, 2], [2, 1, 0]], np.uint8)
COLORS = np.array([[0, 0, 0], [0, 0, 99], [200, 0, 0]], np.uint8)


@pytest.fixture
def read(tmp_path):
    """Saves arrays or pictures as PNG, and reads them as one set of masks."""

    def run(*pictures, legend=None, **options):
        files = []
        for index, each in enumerate(pictures):
            picture = Image.fromarray(each) if isinstance(each, np.ndarray) else each
            picture.save(tmp_path / f"{index}.png")
            files += ImageReader().masks(tmp_path / f"{index}.png")
        labels = read_classes(files, legend or {}, **options)
        return [mask.read()[...].tolist() for mask in labels.masks], labels.legend

    return run


def indexed(values, colors):
    picture = Image.fromarray(values)
    picture.putpalette(colors.tobytes())
    return picture


def squares(values, side=8):
    return np.pad(np.kron(values, np.ones((side, side), int)), 9).astype(np.uint8)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (LABELS > 0, (LABELS > 0) * 1),
        (LABELS * np.uint16(300), LABELS * np.uint16(300)),
        (np.dstack([LABELS * 7] * 3), LABELS * 7),
        (np.dstack([LABELS * 7] * 3 + [255 + 0 * LABELS]), LABELS * 7),
    ],
)
def test_gray_masks_keep_their_values(read, saved, expected):
    assert read(saved) == ([expected.tolist()], {})


def test_a_palette_keeps_its_indices_and_colors(read):
    (mask,), legend = read(indexed(LABELS, COLORS[::-1]))
    assert mask == LABELS.tolist()
    assert legend == {"colors": {0: (200, 0, 0), 1: (0, 0, 99), 2: (0, 0, 0)}}


def test_palettes_in_different_orders_are_read_by_color(read):
    masks, _ = read(indexed(LABELS, COLORS), indexed(2 - LABELS, COLORS[::-1]))
    assert masks == [LABELS.tolist()] * 2


def test_colors_are_numbered_over_all_masks(read):
    truth = [LABELS & 2, 0 * LABELS, LABELS]
    masks, legend = read(*(COLORS[each] for each in truth))
    assert masks == [each.tolist() for each in truth]
    assert legend["colors"] == dict(enumerate(map(tuple, COLORS.tolist())))


def test_transparent_and_ignored_colors_are_unlabeled(read):
    picture = np.dstack([COLORS[LABELS], np.uint8(255) * (LABELS != 1)])
    (mask,), legend = read(picture, legend={"ignored_color": (0, 0, 0)})
    assert mask == [[None, None, 1], [1, None, None]]
    assert legend["colors"] == {1: (200, 0, 0)}


def test_new_masks_are_read_through_a_legend(read):
    _, legend = read(COLORS[LABELS])
    new = np.array([[[200, 0, 0], [0, 9, 0]]], np.uint8)
    masks, extended = read(new, LABELS, legend=legend, classes=[0, 1, 2])
    assert masks == [[[2, 3]], LABELS.tolist()]
    assert extended["colors"][3] == (0, 9, 0)
    with pytest.raises(InputError, match="knows no class's color"):
        read(new, classes=[0, 1])


def test_floats_must_be_whole_and_nodata_is_unlabeled(tmp_path):
    values = np.array([[1, 2, -9]], np.float32)
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "-9")])
    (mask,) = read_classes(ImageReader().masks(tmp_path / "a.tif"), {}).masks
    np.testing.assert_array_equal(mask.read()[...], [[1, 2, np.nan]])
    tifffile.imwrite(tmp_path / "b.tif", values / 2)
    with pytest.raises(InputError, match="fractional"):
        read_classes(ImageReader().masks(tmp_path / "b.tif"), {})


@pytest.mark.parametrize("quality", [60, 95])
@pytest.mark.parametrize("colors", [np.array([0, 255, 128], np.uint8), COLORS])
def test_a_jpeg_that_was_saved_as_png_is_refused(read, blobs, colors, quality):
    file = io.BytesIO()
    Image.fromarray(colors[blobs((96, 96), n_classes=3)[1]]).save(file, "JPEG", quality=quality)
    with pytest.raises(InputError, match="JPEG compression smears"):
        read(Image.open(file))


@pytest.mark.parametrize("tile", [200, 10_000])
def test_instance_numbers_are_refused_unless_overridden(read, monkeypatch, tile):
    monkeypatch.setattr(mask_checks, "tiles", partial(tiles, samples=tile))
    instances = squares(np.arange(1, 26).reshape(5, 5))
    with pytest.raises(InputError, match=r"instance numbers.*mask > 0.*--many-classes"):
        read(instances)
    assert read(instances, many_classes=True)[0] == [instances.tolist()]
    assert read(instances, classes=range(26))[0] == [instances.tolist()]


def test_many_true_classes_are_accepted(read):
    rng = np.random.default_rng(0)
    regions = np.arange(1, 26).reshape(5, 5)
    points = np.zeros((60, 60), np.uint8)
    points[::4, ::4] = rng.integers(1, 10, (15, 15))
    for masks in (
        [squares(rng.integers(40, size=(12, 12)))],
        [squares(regions), squares(regions, 7)],
        [points],
    ):
        assert read(*masks)[0] == [mask.tolist() for mask in masks]


def test_numbered_objects_are_refused_and_true_classes_are_not(tmp_path, blobs):
    def read_set(mask, other=None, **options):
        for name, each in ("a", mask), ("b", mask if other is None else other):
            np.save(tmp_path / f"{name}.npy", each)
            np.save(tmp_path / f"{name}_mask.npy", each)
        read_pixels(PixelOptions(tmp_path, tmp_path, **options))

    numbers = np.arange(1, 26).reshape(5, 5)
    nuclei = np.kron(numbers, np.pad(np.ones((4, 4), int), 3))
    atlas = np.pad(np.kron(numbers, np.ones((4, 4), int)), 9)
    for masks in (
        [nuclei],
        [nuclei * (nuclei <= 8)],
        [np.stack([0 * nuclei, nuclei, nuclei, 0 * nuclei])],
        [atlas * (atlas <= 15), atlas * (atlas <= 10)],  # touching, and counted to other numbers
    ):
        with pytest.raises(InputError, match=r"a_mask\.npy.*number objects.*mask > 0"):
            read_set(*masks)
    organs = np.hstack([np.pad(np.full((n, n), n), (2, 20 - n)) for n in range(2, 16)])
    for mask in atlas, organs, nuclei % 4, blobs(n_classes=12)[1]:
        read_set(mask)
    read_set(nuclei, many_classes=True)
    read_set(nuclei, ignore_label=0)  # scribbles


def test_masks_from_other_software(shared_data):
    def of(name):
        labels = read_classes(ImageReader().masks(shared_data / "formats" / name), {})
        return np.unique(np.asarray(labels.masks[0].read())).tolist(), labels.legend.get("colors")

    values, colors = of("palette_mask.png")
    assert (values, colors[15]) == ([0, 5, 15, 255], (192, 128, 128))
    values, colors = of("rgba_colour_mask.png")
    assert (values, colors[7]) == (list(range(8)), (128, 128, 0))
    assert of("mri_labels.nii.gz")[0][:2] == [0, 1]
    with pytest.raises(InputError, match="instance numbers"):
        of("nuclei_16bit_instances.tif")


def test_one_grid_under_two_epsg_codes_is_accepted(shared_data):
    folder = shared_data / "pixels" / "landsat"
    (mask,), image = (
        ImageReader().masks(folder / "labels.tif"),
        ImageReader().image(folder / "image.tif"),
    )
    assert mask.georeference.crs != image.georeference.crs
    (lined_up,) = ImageReader(image.axes).masks_on(folder / "labels.tif", image, 1)
    np.testing.assert_array_equal(lined_up.read(), mask.read())
