import numpy as np
import pytest
from tifffile import imwrite

from vicinal.io.images.files import ImageReader
from vicinal.napari import painting
from vicinal.napari.painting import doubtful_places, uncertainty_of


def test_uncertainty_is_one_minus_the_margin_and_zero_without_data():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), (9, 7)).astype(np.float32).T
    *_, second, best = np.sort(probabilities, axis=0)
    expected = 1 - best + second
    probabilities[:, 2, 3], expected[2, 3] = np.nan, 0
    np.testing.assert_allclose(uncertainty_of(probabilities), expected, atol=1e-6)


def test_a_region_comes_before_a_seam_and_painted_places_are_passed_over():
    uncertainty, strokes = np.zeros((2, 3, 100, 120), np.float32)
    uncertainty[0, :, 60] = 1
    uncertainty[2, 10:26, 10:26], uncertainty[2, 70:86, 90:106] = 0.7, 0.5
    first, second, *_ = doubtful_places(uncertainty, None, (1, 1))
    assert (uncertainty[*first], uncertainty[*second]) == (np.float32(0.7), 0.5)
    strokes[2, 8:28, 8:28] = 1
    np.testing.assert_array_equal(doubtful_places(uncertainty, strokes, (1, 1))[0], second)


def test_places_lie_within_an_image_of_any_shape():
    random = np.random.default_rng(0)
    for shape in [(1, 1), (1, 9), (3, 5), (2, 70, 3), (1, 33, 300)]:
        places = doubtful_places(random.random(shape), None, (5, 1, 1)[-len(shape) :])
        assert ((places >= 0) & (places < shape)).all()
    assert len(doubtful_places(np.zeros((40, 40)), None, (1, 1))) == 0


def test_a_region_unlike_all_strokes_is_in_doubt_but_noise_and_no_data_are_not():
    noise, stain = np.random.default_rng(0).normal(0, 0.1, (2, 101, 122))
    stain[:, 60:] += 1
    stain[80:, :30] = np.nan
    uncertainty, strokes = np.zeros((2, *stain.shape))
    strokes[50] = 1
    assert not len(doubtful_places(uncertainty, strokes, (1, 1), [noise, stain]))
    stain[10:30, 90:110] += 1
    y, x = doubtful_places(uncertainty, strokes, (1, 1), [noise, stain])[0]
    assert 10 <= y < 30 and 90 <= x < 110


def test_an_unfamiliar_image_gets_a_note_and_is_labeled(blobs, tmp_path):
    image, mask = blobs(noise=0.3)
    for name, values in ("a", image), ("b", image + 100):
        imwrite(tmp_path / f"{name}.tif", values)
    painted, other = (ImageReader().image(tmp_path / f"{name}.tif") for name in "ab")
    strokes = (mask + 1) * (np.arange(48)[:, None] % 8 == 3)
    model = painting.learn([(painted, strokes)], "scribbles")
    with pytest.warns(UserWarning, match=r"b\.tif is 100% unlike the training data"):
        assert painting.label(model, other).labels.shape == mask.shape
