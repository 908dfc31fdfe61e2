"""A label depends on its surroundings and on the model, and not on what else is in the image."""

import warnings

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter
from tifffile import imread, imwrite

from vicinal import PixelLabeler, load
from vicinal.context import Appearance, EdgeAware
from vicinal.features import FilterBank

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.xdist_group("plate")]


def well(cells, seed=7, exposure=1):
    """Round cells on a dim background, with shot noise and the camera's offset."""
    rng = np.random.default_rng(seed)
    elsewhere = np.ones((128, 128), bool)
    elsewhere.flat[rng.integers(elsewhere.size, size=cells)] = False
    mask = distance_transform_edt(elsewhere) < 6.5 if cells else ~elsewhere
    light = exposure * (150 + 450 * gaussian_filter(mask.astype(float), 1.2))
    return (rng.poisson(light) + 20).astype(np.uint16), mask


def with_debris(image, mask):
    image[40:56, 70:90], mask[40:56, 70:90] = 50_000, True
    return image, mask


def error(model, image, mask):
    return (model.predict(image) != mask).mean()


@pytest.fixture(scope="module")
def fitted():
    images, masks = zip(*(well(count, seed) for seed, count in enumerate([9, 12, 0])), strict=True)
    return PixelLabeler(max_samples=20_000).fit(images, masks)


@pytest.fixture
def model(fitted):
    return fitted.set_params(scaling="auto")


@pytest.mark.parametrize(
    ("case", "most"),
    [
        (well(0), 0),
        (well(1), 0.001),
        (well(300), 0.03),
        (well(9000), 0),
        (with_debris(*well(10)), 0.005),
        (well(10, exposure=0.7), 0.005),
        (well(10, exposure=1.4), 0.005),
        (well(0, exposure=1.4), 0),
    ],
    ids=["empty", "one cell", "crowded", "full", "debris", "dim", "bright", "empty and bright"],
)
def test_fixed_levels_label_any_well_of_a_plate_without_a_warning(model, case, most):
    assert model.scaling_ == "fixed"
    assert error(model, *case) <= most


@pytest.mark.parametrize("exposure", [0.25, 3, 20])
def test_own_levels_label_any_exposure(model, exposure):
    model.set_params(scaling="image")
    assert error(model, *well(10, exposure=exposure)) < 0.005
    assert error(model, *with_debris(*well(10, exposure=exposure))) < 0.01
    assert error(model, *well(300, exposure=exposure)) < 0.05
    assert error(model, *well(0, exposure=exposure)) == 0


def test_fit_and_info_name_the_scaling_and_predict_can_change_it(model, vicinal, tmp_path):
    image, mask = well(10, exposure=5)
    imwrite(tmp_path / "image.tif", image)
    imwrite(tmp_path / "mask.tif", mask.astype(np.uint8))
    model.save(tmp_path / "m")
    assert "Scaling: fixed" in vicinal.succeeds("info", tmp_path / "m")
    own = "--set", "scaling=image"
    vicinal.succeeds(
        "predict", tmp_path / "m", tmp_path / "image.tif", "-o", tmp_path / "o.tif", *own
    )
    assert (imread(tmp_path / "o.tif") != mask).mean() < 0.005
    files = tmp_path / "image.tif", tmp_path / "mask.tif", "-o", tmp_path / "n"
    quick = "--set", "stages=1", "--set", "max_samples=1000"
    assert "scaling=image" in vicinal.succeeds("fit", "pixels", *files, *own, *quick)
    assert load(tmp_path / "n").scaling_ == "image"


@pytest.mark.parametrize("colors", [(200, 90), ((170, 150, 165), (90, 60, 135))])
def test_dark_cells_are_found_in_an_empty_and_in_a_crowded_well(colors):
    def bright_field(cells, seed):
        mask, (light, dark) = well(cells, seed)[1], np.atleast_2d(np.transpose(colors)).T
        image = light + gaussian_filter(mask * 1.0, 1)[..., None] * (dark - light)
        return np.random.default_rng(seed).normal(image, 8).astype(np.uint8).squeeze(), mask

    images, masks = zip(*(bright_field(10, seed) for seed in range(3)), strict=True)
    model = PixelLabeler(max_samples=20_000, stages=2).fit(images, masks)
    assert error(model, *bright_field(0, 7)) == 0
    crowded, mask = bright_field(300, 7)
    assert error(model, crowded, mask) < 0.05
    assert error(model.set_params(scaling="image"), crowded // 3, mask) < 0.1


def test_own_levels_tell_a_dim_background_from_faint_cells():
    def faint(seed, exposure=1):
        mask = well(10, seed)[1]
        return np.random.default_rng(seed).normal(exposure * (150 - 45 * mask), 5), mask

    model = PixelLabeler(max_samples=5000, stages=1).fit(*zip(faint(0), faint(1), strict=True))
    assert error(model, *faint(7, exposure=0.95)) < 0.005
    assert error(model.set_params(scaling="image"), *faint(7, exposure=0.7)) < 0.005


def test_strokes_on_classes_that_differ_only_in_brightness_keep_their_border():
    truth = np.broadcast_to(1 + np.arange(96) // 32, (64, 96))
    image = np.random.default_rng(0).normal(truth, 0.3)
    strokes = truth * (np.abs(np.arange(96) % 32 - 16) < 3)
    assert (
        PixelLabeler(ignore_label=0, preset="scribbles").fit(image, strokes).predict(image) == truth
    ).mean() > 0.98


def test_own_levels_are_chosen_only_where_they_win(blobs):
    model = PixelLabeler(stages=1, max_samples=3000, features=FilterBank([1]))
    rng = np.random.default_rng(0)
    ramps = [rng.normal(size=(30, 30)) * 0.02 + np.arange(30) / 90 + i % 6 / 4 for i in range(12)]
    assert model.fit(ramps, [each > 0.8 for each in ramps]).scaling_ == "fixed"
    images, masks = zip(*(blobs((50, 50), seed, noise=0.5) for seed in range(6)), strict=True)
    assert (
        model.fit([image * 3**i + 9 * i for i, image in enumerate(images)], masks).scaling_
        == "image"
    )
    np.testing.assert_array_equal(model.predict(images[0] * 4096), model.predict(images[0]))


@pytest.mark.parametrize("channels", [None, 3])
def test_a_picture_may_be_saved_at_another_depth(blobs, channels):
    image, mask = blobs((60, 60), channels=channels, noise=0.7)
    picture = np.clip(image * 30 + 90, 0, 255).astype(np.uint8)
    model = PixelLabeler(stages=1, max_samples=2000, features=FilterBank([1, 2])).fit(picture, mask)
    labels, wide = model.predict(picture), picture.astype(np.uint16)
    for other in (picture / 255, picture.astype(float), wide, wide * 257):
        assert (model.predict(other) == labels).mean() > 0.999
    model.set_params(scaling="image")
    for other in (wide * 150, picture // 2):
        assert (model.predict(other) == labels).mean() > 0.98


@pytest.fixture(scope="module")
def scene():
    """Five noisy bands of four kinds of land, of which the first is found only in the north."""
    rng = np.random.default_rng(0)
    fields = gaussian_filter(rng.normal(size=(4, 256, 288)), 9, axes=(1, 2))
    fields[0] += np.linspace(0.06, -0.1, 256)[:, None]
    land = fields.argmax(axis=0).astype(np.uint8) + 1
    spectra = rng.uniform(50, 110, (5, 5))
    return (spectra[land] + rng.normal(0, 14, (*land.shape, 5))).astype(np.float32), land


def assert_local(model, image, corners):
    whole = model.predict(image)
    clouded = image.copy()
    clouded[:70, :70] = 250
    with pytest.warns(UserWarning, match=r"is \d% unlike the training data"):
        assert (model.predict(clouded) != whole)[170:].mean() < 0.001
    for row, column in corners:
        box = np.s_[row : row + 128, column : column + 128]
        assert (model.predict(image[box]) != whole[box])[32:-32, 32:-32].mean() < 0.02


def test_smoothed_scribbles_ignore_a_far_cloud_and_where_a_tile_is_cut(scene):
    image, land = scene
    depth = np.max([distance_transform_edt(land == kind) for kind in range(1, 5)], axis=0)
    strokes = land * (depth > 5) * (np.arange(256)[:, None] % 32 == 9)
    model = PixelLabeler(ignore_label=0).fit(image, strokes)
    assert model._stack.smoothing
    assert_local(model, image, [(0, 0), (37, 101), (125, 3)])
    assert_local(model.set_params(graph_cut=2), image, [(37, 101)])


def test_contexts_that_follow_the_image_ignore_them_too(scene):
    image, land = scene
    contexts = [EdgeAware([4]), Appearance(window=24)]
    model = PixelLabeler(context=contexts, features=FilterBank([1]), stages=2, folds=2)
    assert_local(model.set_params(max_samples=3000).fit(image, land), image, [(37, 101), (125, 3)])


def test_position_needs_several_images(blobs):
    images = [blobs((40, 40), seed)[0] for seed in range(6)]
    halves = [np.indices((40, 40))[0] > 20] * 6
    model = PixelLabeler(stages=1, max_samples=2000)
    with warnings.catch_warnings(action="ignore"):  # nothing else tells the halves apart
        assert "position" not in model.fit(images[0], halves[0])._stack.chosen
    assert "position" in model.fit(images, halves)._stack.chosen
    model.predict(images[0][:37])
