import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import logm
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from vicinal.errors import InputError
from vicinal.lattice.raster import Raster
from vicinal.tagging.features import KroneckerFeatures


@pytest.fixture(params=["multiscale", "leading"])
def features(request):
    return KroneckerFeatures(request.param, size=4, n_jobs=1)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def raster(array, axes=None):
    return Raster("scan.tif", array.shape, array.dtype, lambda: array, axes)


def assert_alike(features, first, *others):
    rows = features.transform([first, *others])
    for row in rows[1:]:
        assert_allclose(row, rows[0], atol=5e-3, equal_nan=False)


def shrunk(image, side):
    factor = len(image) // side
    return image.reshape(side, factor, side, factor, -1).mean(axis=(1, 3))


def naive_texture(level, stride):
    starts = np.arange(0, len(level) - 3, stride)
    for tops in np.array_split(starts, 3):
        blocks = [level[y : y + 4, x : x + 4] for y in tops for x in starts]
        rows = np.array([[*b[..., 0].flat, *(2 * shrunk(b, 2).T[1:].mT).flat, 1] for b in blocks])
        logarithm = logm(rows.T @ rows / len(rows) + 1e-4 * np.eye(25))
        yield (logarithm * np.sqrt(2 - np.eye(25)))[np.triu_indices(25)]


def naive_edges(level):
    down, right = np.gradient(level[..., 0])
    turns = np.arctan2(down, right)[..., None] / np.pi * 8 - np.arange(8)
    nearness = np.maximum(0, 1 - np.abs((turns + 4) % 8 - 4))
    return shrunk(np.hypot(down, right)[..., None] * nearness, 8)


def test_multiscale_agrees_with_a_naive_version():
    image = np.random.default_rng(0).random((128, 128, 3)) * np.linspace(0.2, 1, 128)[:, None, None]
    r, g, b = np.moveaxis(image, -1, 0)
    opponents = np.dstack([(r + g + b) / 3 - 0.5, 2 * (r - g) / 3, (r + g - 2 * b) / 3])
    levels = [shrunk(opponents, side) for side in (128, 64, 32, 16)]
    edges = [naive_edges(level) for level in levels[:3]]
    coarse = [shrunk(each, 4) for each in edges]
    maps = [
        *(5.5 * np.sqrt(each) for each in edges),
        *(5 * np.sqrt(each / (each.sum(axis=2, keepdims=True) + 0.005)) for each in coarse),
        4.5 * shrunk(opponents, 8),
    ]
    expected = [
        *(band for pair in zip(levels, (2, 1, 1, 1), strict=True) for band in naive_texture(*pair)),
        *(np.moveaxis(each, -1, 0).ravel() for each in maps),
    ]
    assert_allclose(KroneckerFeatures().transform([image])[0], np.concatenate(expected), atol=1e-3)


def test_leading_is_the_pattern_of_a_product():
    rng = np.random.default_rng(0)
    layout, pattern = rng.random((6, 7, 1)), rng.random((5, 5, 3))
    row = KroneckerFeatures("leading", size=5).transform([np.kron(layout, pattern)])[0]
    ratio = np.sqrt(np.linalg.norm(layout) / np.linalg.norm(pattern))
    assert_allclose(row, ratio * pattern.ravel(), rtol=1e-5)


def test_the_type_of_an_image_does_not_matter(features):
    image = noise(30, 40, 3)
    wide = image.astype(np.uint16) * 257
    assert_alike(features, image, image / 255, image.astype(float), wide, image.tolist())
    mask = image[..., 0] > 99
    assert_alike(features, mask, mask * np.uint8(255), mask * np.uint16(4095))


def test_gray_is_color_with_equal_channels(features):
    gray = noise(30, 40)
    opaque = np.dstack([gray, np.full_like(gray, 255)])
    assert_alike(features, gray, gray[..., None], np.dstack([gray] * 3), opaque)


def test_transparent_pixels_show_white(features):
    image = noise(30, 40, 4)
    alpha = image[..., 3:] / 255
    assert_alike(features, image, image / 255, image[..., :3] / 255 * alpha + 1 - alpha)


def test_missing_pixels_take_the_mean(features):
    image = noise(30, 40) / 255
    missing = noise(30, 40, seed=1) < 30
    gaps = [np.where(missing, value, image) for value in (image[~missing].mean(), np.nan, np.inf)]
    assert_alike(features, *gaps, np.ma.array(image, mask=missing))
    assert np.isnan(gaps[1]).any()


def test_a_raster_says_which_axis_is_which(features):
    image = noise(30, 40, 3)
    assert_alike(features, image, raster(image.T, "CXY"), raster(image[None], "ZYXC"))


def test_odd_images_give_finite_rows(features):
    images = [noise(1, 1), noise(1, 300, 3), noise(200, 2, 4), np.zeros((9, 9)), np.ones((9, 9))]
    rows = features.transform([*images, noise(9, 9) * -1e30, noise(9, 9) * 1e-30])
    assert rows.dtype == np.float32
    assert np.isfinite(rows).all()


def test_rows_depend_on_neither_threads_nor_container_nor_company(features):
    stack = noise(40, 12, 14, 3)
    rows = features.transform(stack)
    threaded = clone(features).set_params(n_jobs=2)
    assert_array_equal(threaded.fit_transform(iter(stack)), rows)
    assert_array_equal(threaded.transform([stack[7]]), rows[7:8])
    assert features.transform(stack[:2, ..., 0]).shape == (2, rows.shape[1])


def test_an_iterator_is_not_held_in_memory():
    seen, alive = [], []

    def images():
        for seed in range(100):
            image = noise(8, 8, seed=seed)
            seen.append(weakref.ref(image))
            alive.append(sum(each() is not None for each in seen))
            yield image

    assert len(KroneckerFeatures("leading", size=2, n_jobs=1).transform(images())) == 100
    assert max(alive) < 40


def test_a_pipeline_tells_stripes_apart_at_any_size():
    def stripes(side, upright):
        image = noise(side, side, seed=side) / 999 + np.arange(side) // 4 % 2 / 2
        return image if upright else image.T

    model = make_pipeline(KroneckerFeatures(), KNeighborsClassifier(1))
    model.fit([stripes(40, False), stripes(40, True)], [False, True])
    assert model.predict([stripes(55, True), stripes(31, False)]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "no images"),
        (noise(9, 9), "single image"),
        (noise(9, 9, 3), "single image"),
        (raster(noise(9, 9)), "single image"),
        ("photos", "list of images"),
        ([noise(9, 9), "a.png"], "Image 1 is a path"),
        ([None], "Image 0 holds object"),
        ([[[1, 2], [3]]], "Image 0 is not an array"),
        ([noise(9)], "Image 0 has shape"),
        ([noise(0, 9)], "Image 0 is empty"),
        ([noise(9, 9, 7)], "1 to 4 channels"),
        ([raster(noise(3, 9, 3), "ZYX")], "scan.tif .* volume"),
        ([raster(np.full((9, 9), np.nan))], "scan.tif has only missing"),
    ],
)
def test_bad_images_are_named(images, message):
    with pytest.raises(InputError, match=message):
        KroneckerFeatures().transform(images)


@pytest.mark.parametrize(("name", "value"), [("method", "svd"), ("size", 0), ("n_jobs", 0)])
def test_bad_settings_are_named(name, value):
    with pytest.raises(InputError, match=name):
        KroneckerFeatures(**{name: value}).fit([])
