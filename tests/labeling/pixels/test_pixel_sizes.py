"""Images of another pixel size are labeled at the training's, and answered on their own grid."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import zoom
from skimage.measure import label
from skimage.transform import downscale_local_mean

from vicinal import ObjectLabeler, PixelLabeler, load
from vicinal.io.images.files import ImageReader
from vicinal.lattice import geometry

QUICK = {"stages": 2, "folds": 2, "max_samples": 6000, "n_jobs": 1}


def discs(spacing, seed=0, side=96):
    """Return an image of small and large discs, which only their size tells apart, and its mask."""
    rng, ndim = np.random.default_rng(seed), len(spacing)
    places = np.meshgrid(*(np.arange(step / 2, side, step) for step in spacing), indexing="ij")
    image, mask = np.zeros(places[0].shape), np.zeros(places[0].shape, np.uint8)
    for number, cell in enumerate(rng.permutation([*np.ndindex(*[side // 24] * ndim)])):
        center, kind = 24 * np.array(cell) + rng.uniform(11, 13, ndim), 1 + number % 2
        distance = np.sqrt(sum((each - at) ** 2 for each, at in zip(places, center, strict=True)))
        image += np.clip(5 * kind + 0.5 - distance, 0, 1)
        mask[distance < 5 * kind] = kind
    return np.float32(100 + 100 * image + rng.normal(0, 5, image.shape)), mask


def worst_recall(predicted, mask):
    assert predicted.shape == mask.shape
    return min((predicted[mask == value] == value).mean() for value in np.unique(mask))


def write(path, image, size, unit="um"):
    resolution = (1 / size, 1 / size)
    tifffile.imwrite(path, image, imagej=True, resolution=resolution, metadata={"unit": unit})
    return ImageReader().frames(path)[0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Fitted to files with pixels of 0.5 µm, which is one of the units of `discs`."""
    folder = tmp_path_factory.mktemp("discs")
    images, masks = zip(*(discs((1, 1), seed) for seed in range(4)), strict=True)
    files = [write(folder / f"{index}.tif", each, 0.5) for index, each in enumerate(images)]
    PixelLabeler(**QUICK).fit(files, masks).save(folder / "m.vicinal")
    return load(folder / "m.vicinal")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [(0.5, 0.5), (2, 2), (0.37, 0.37), (0.5, 1.5)])
def test_finer_and_coarser_images_are_labeled_on_their_own_grid(model, steps):
    (image, mask), spacing = discs(steps, seed=9), np.divide(steps, 2)
    labels = model.predict(image, spacing=spacing)
    assert worst_recall(labels, mask) > 0.85
    assert worst_recall(model.predict(image), mask) < 0.8
    probabilities = model.predict_proba(image, spacing=spacing)
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, atol=1e-5)
    np.testing.assert_array_equal(probabilities.argmax(axis=-1), labels)
    np.testing.assert_array_equal([*model.staged_predict(image, spacing=spacing)][-1], labels)
    turned = model.predict(image.T, axes="XY", spacing=spacing[::-1])
    np.testing.assert_array_equal(turned.T, labels)


def test_a_finer_image_is_seen_as_a_camera_with_larger_pixels_would(model):
    image = discs((0.25, 0.25), seed=9)[0]
    found = model.predict_proba(image, spacing=(0.125, 0.125))
    binned = model.predict_proba(downscale_local_mean(image, 4))
    expected = zoom(binned, (4, 4, 1), order=1, mode="nearest", grid_mode=True)
    assert np.abs(found - expected).mean() < 1e-4


def test_each_axis_of_a_volume_has_its_own_ratio():
    images, masks = zip(*(discs((2, 1, 1), seed, side=48) for seed in range(2)), strict=True)
    model = PixelLabeler(**QUICK).fit(images, masks, spacing=(2, 1, 1))
    for spacing in (1, 2, 2), (3, 0.6, 0.6):
        image, mask = discs(spacing, seed=9, side=48)
        assert worst_recall(model.predict(image, spacing=spacing), mask) > 0.75


@pytest.mark.parametrize("graph_cut", [None, 1])
@pytest.mark.parametrize("step", [0.4, 1.7])
def test_no_data_is_kept_and_tiled_equals_whole(model, step, graph_cut, monkeypatch):
    monkeypatch.setattr(model, "graph_cut", graph_cut)
    image, spacing = discs((step, step), seed=9)[0], (step / 2, step / 2)
    image[5:30, 11:24] = image[40, 41] = np.nan
    image[17, 18] = 100
    labels, probabilities = (
        f(image, spacing=spacing) for f in (model.predict, model.predict_proba)
    )
    np.testing.assert_array_equal(labels == model.nodata_label_, np.isnan(image))
    np.testing.assert_array_equal(np.isnan(probabilities).any(axis=-1), np.isnan(image))
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 1500)
    np.testing.assert_array_equal(model.predict_proba(image, spacing=spacing), probabilities)
    np.testing.assert_array_equal(model.predict(image, spacing=spacing), labels)


def test_a_lazy_image_is_resampled_too(model):
    arrays = pytest.importorskip("dask.array")
    image = discs((0.5, 0.5), seed=9)[0]
    lazy = model.predict(arrays.from_array(image, 50), spacing=(0.25, 0.25))
    np.testing.assert_array_equal(lazy.compute(), model.predict(image, spacing=(0.25, 0.25)))


def test_units_are_converted(model, tmp_path):
    image = discs((0.5, 0.5), seed=9)[0]
    expected = model.predict(image, spacing=(0.25, 0.25))
    for size, unit in (0.25, "micron"), (250, "nm"), (0.00025, "mm"):
        file = write(tmp_path / "a.tif", image, size, unit)
        np.testing.assert_array_equal(model.predict(file), expected)
    tifffile.imwrite(tmp_path / "b.tif", image, resolution=(4e4, 4e4), resolutionunit="CENTIMETER")
    np.testing.assert_array_equal(
        model.predict(ImageReader().frames(tmp_path / "b.tif")[0]), expected
    )


def test_placeholders_and_near_sizes_change_nothing(model, tmp_path):
    image = np.uint8(discs((1, 1), seed=9)[0])
    expected = model.predict_proba(image)
    stated = [(0.53, "um"), (1, "pixel"), (1 / 72, "inch"), (0.26458, "mm"), (2.54 / 300, "cm")]
    files = [write(tmp_path / f"{n}.tif", image, *each) for n, each in enumerate(stated)]
    for name in "a.png", "a.tif":
        Image.fromarray(image).save(tmp_path / name, dpi=(96, 96))
        files += ImageReader().frames(tmp_path / name)
    for file in files:
        np.testing.assert_array_equal(model.predict_proba(file), expected, err_msg=file.name)


def test_maps_are_compared_in_meters_and_never_in_degrees(tmp_path):
    rasterio = pytest.importorskip("rasterio")

    def geotiff(image, size, crs):
        path, place = tmp_path / f"{crs}.tif", rasterio.Affine(size, 0, 10, 0, -size, 50)
        layout = {"dtype": "float32", "crs": f"EPSG:{crs}", "transform": place}
        with rasterio.open(path, "w", "GTiff", *image.shape, 1, **layout) as file:
            file.write(image, 1)
        return ImageReader().frames(path)[0]

    image, mask = discs((1, 1))
    model = PixelLabeler(**QUICK | {"stages": 1}).fit(geotiff(image, 30, 32615), mask)
    expected = model.predict_proba(image)
    for same in geotiff(image, 98.425, 2264), geotiff(image, 0.0003, 4326):  # feet, degrees
        np.testing.assert_array_equal(model.predict_proba(same), expected)
    finer, truth = discs((0.5, 0.5))
    assert worst_recall(model.predict(geotiff(finer, 15, 32616)), truth) > 0.85


def test_a_size_that_cannot_be_right_is_refused_and_spacing_overrules_it(model, vicinal, tmp_path):
    image, mask = discs((2, 2), seed=9)
    model.save(tmp_path / "m.vicinal")
    write(tmp_path / "a.tif", image, 1, "mm")
    command = "predict", tmp_path / "m.vicinal", tmp_path / "a.tif", "-o", tmp_path / "out.tif"
    message = " ".join(vicinal.refuses(*command).split())
    for part in "a.tif", "1 × 1 mm", "0.5 × 0.5 µm", "2,000 times coarser", "--spacing":
        assert part in message
    vicinal.succeeds(*command, "--spacing", "1,1")
    assert worst_recall(tifffile.imread(tmp_path / "out.tif"), mask) > 0.85


def test_files_are_measured_and_scored_on_their_own_grid(model, vicinal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.vicinal")
    image, mask = discs((0.5, 0.5), seed=9)
    write(tmp_path / "a.tif", image, 250, "nm")
    tifffile.imwrite("mask.tif", mask)
    options = "--measure", "t.csv", "--class", 2, "--min-size", 200
    vicinal.succeeds("predict", "m.vicinal", "a.tif", "-o", "out.tif", *options)
    assert ImageReader().frames(tmp_path / "out.tif")[0].spacing == pytest.approx((250, 250))
    areas = pd.read_csv("t.csv").filter(like="area").iloc[:, 0]
    assert areas.tolist() == pytest.approx([np.pi * 5000**2] * 8, rel=0.1)
    assert vicinal.reports("evaluate", "m.vicinal", "a.tif", "mask.tif")["score"] > 0.85


def test_a_shift_for_the_same_purpose_is_not_applied_twice(model, monkeypatch):
    image, mask = discs((0.5, 0.5), seed=9)
    monkeypatch.setattr(model, "shifts", [1])
    np.testing.assert_array_equal(model.predict(image, spacing=(0.25, 0.25)), model.predict(image))
    monkeypatch.setattr(model, "shifts", [-0.1, 0, 0.1])
    assert worst_recall(model.predict(image, spacing=(0.25, 0.25)), mask) > 0.85


def test_training_images_are_brought_to_one_size(tmp_path):
    stated = [(2, 1, "um"), (0.5, 250, "nm"), (1, 0.5, "um"), (1, 500, "nm")]
    files, masks = [], []
    for seed, (step, *size) in enumerate(stated):
        image, mask = discs((step, step), seed)
        files.append(write(tmp_path / f"{seed}.tif", image, *size))
        masks.append(mask)
    by_pixel = {"sample_weight": [np.ones(mask.shape) for mask in masks]}
    by_pixel["groups"] = [np.full(mask.shape, index) for index, mask in enumerate(masks)]
    model = PixelLabeler(**QUICK).fit(files, masks, **by_pixel)
    assert model.class_counts_.sum() == 4 * 96**2
    for step in 0.5, 1, 2:
        image, mask = discs((step, step), seed=9)
        assert worst_recall(model.predict(write(tmp_path / "a.tif", image, step / 2)), mask) > 0.85


def test_given_maps_are_resampled_with_their_image():
    image, mask = discs((1, 1))
    model = PixelLabeler(**QUICK | {"stages": 1}, spacing=(1, 1))
    model.fit(image, mask, maps=np.float32(mask == 2))
    image, mask = discs((0.5, 0.5), seed=9)
    found = model.predict(image, spacing=(0.5, 0.5), maps=np.float32(mask == 2))
    assert worst_recall(found, mask) > 0.85


def test_objects_keep_their_number_and_size(tmp_path):
    files, masks = [], []
    for seed, step in enumerate([1, 2, 1, 0.5]):
        image, mask = discs((step, step), seed)
        files.append(write(tmp_path / f"{seed}.tif", image, step))
        masks.append(label(mask == 2))
    model = ObjectLabeler(**QUICK).fit(files, masks)
    for step in 0.4, 2:
        image, mask = discs((step, step), seed=9)
        image[:2] = np.nan
        numbers = model.predict(image, spacing=(step, step))
        assert (numbers.shape, numbers[:2].any()) == (mask.shape, False)
        areas = np.bincount(numbers.ravel())[1:] * step**2
        assert areas.tolist() == pytest.approx([np.pi * 10**2] * 8, rel=0.12)
