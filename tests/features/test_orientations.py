from itertools import product

import numpy as np
import pytest
from scipy.ndimage import correlate, gaussian_filter, uniform_filter

from vicinal.errors import InputError
from vicinal.features import HOG, DenseSIFT

NOISE = np.random.default_rng(0).normal(size=(36, 41, 2))


def naive_votes(image, bins, period):
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "edge")
    slopes = (
        padded[1:-1, 2:] - padded[1:-1, :-2] + 1j * (padded[2:, 1:-1] - padded[:-2, 1:-1])
    ) / 2
    slope = np.take_along_axis(slopes, np.abs(slopes).argmax(-1)[..., None], -1)
    away = (np.angle(slope) * bins / period - np.arange(bins) + bins / 2) % bins - bins / 2
    return np.abs(slope) * np.maximum(1 - np.abs(away), 0)


def shifted(planes, dy, dx):
    height, width = planes.shape[:2]
    rows, columns = np.arange(height) + dy, np.arange(width) + dx
    return planes[rows.clip(0, height - 1)][:, columns.clip(0, width - 1)]


def ramp(degrees):
    y, x = np.mgrid[:48, :48] / 48
    return (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees)))[..., None]


def test_hog_equals_a_naive_version():
    cells = uniform_filter(naive_votes(NOISE, 6, np.pi), (5, 5, 1), mode="nearest")
    blocks = np.concatenate([shifted(cells, *by) for by in product((-3, 3), repeat=2)], -1)
    blocks = np.minimum(blocks / np.linalg.norm(blocks, axis=-1, keepdims=True), 0.2)
    blocks /= np.linalg.norm(blocks, axis=-1, keepdims=True)
    np.testing.assert_allclose(HOG(5, orientations=6).transform(NOISE), blocks, atol=1e-4)


def test_sift_equals_a_naive_version():
    voted = naive_votes(gaussian_filter(NOISE, (4 / 3, 4 / 3, 0), mode="nearest"), 8, 2 * np.pi)
    tent, box = np.array([1, 2, 3, 4, 3, 2, 1]) / 16, np.r_[0.5, np.ones(15), 0.5] / 16
    cells = correlate(voted, np.outer(tent, tent)[..., None], mode="nearest")
    energy = correlate((cells**2).sum(-1), np.outer(box, box), mode="nearest")
    cells /= np.sqrt(16 * energy)[..., None]
    expected = np.stack([shifted(cells, *by) for by in product((-6, -2, 2, 6), repeat=2)], -1)
    ours = DenseSIFT().transform(NOISE)
    np.testing.assert_allclose(ours, expected.reshape(ours.shape), atol=1e-4)
    assert np.median(np.linalg.norm(ours, axis=-1)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("degrees", "bin_"), [(0, 0), (40, 2), (160, 8), (180, 0), (220, 2)])
def test_hog_bins_are_unsigned(degrees, bin_):
    block = HOG().transform(ramp(degrees))[24, 24].reshape(4, 9)
    np.testing.assert_allclose(block, np.tile(np.eye(9)[bin_] / 2, (4, 1)), atol=1e-3)


@pytest.mark.parametrize("bin_", range(8))
def test_sift_bins_are_signed(bin_):
    descriptor = DenseSIFT(2).transform(ramp(45 * bin_))[24, 24].reshape(8, 16)
    np.testing.assert_allclose(descriptor.T, np.tile(np.eye(8)[bin_] / 4, (16, 1)), atol=1e-3)


def test_orientations_are_physical_under_spacing():
    block = HOG().transform(ramp(40)[::2], spacing=(2, 1))[12, 24].reshape(4, 9)
    np.testing.assert_allclose(block[:, 2], 0.5, atol=1e-3)


@pytest.mark.parametrize("features", [HOG(), DenseSIFT()], ids=repr)
class TestBoth:
    def test_contrast_and_brightness_change_nothing(self, features):
        np.testing.assert_allclose(
            features.transform(NOISE / 5 + 1), features.transform(NOISE), atol=1e-3
        )

    def test_rounding_errors_are_not_texture(self, features):
        assert np.abs(features.transform(0.5 + 1e-7 * NOISE)).max() < 0.05

    def test_a_channel_without_data_is_left_out(self, features):
        image = np.concatenate([np.full_like(NOISE[..., :1], np.nan), NOISE], -1)
        np.testing.assert_array_equal(features.transform(image), features.transform(NOISE))

    def test_a_volume_is_described_slice_by_slice(self, features):
        volume = np.stack([NOISE, NOISE[::-1] ** 2])
        expected = [features.transform(each) for each in volume]
        np.testing.assert_array_equal(features.transform(volume), expected)

    def test_one_axis_is_refused(self, features):
        with pytest.raises(InputError, match="height, width"):
            features.transform(NOISE[0])
