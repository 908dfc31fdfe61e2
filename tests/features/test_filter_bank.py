import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.feature import hessian_matrix_eigvals

from vicinal.features import FilterBank


def plain(sigma):
    return FilterBank([sigma], texture=False, oriented=False, displaced=False)


@pytest.mark.parametrize(("sigma", "tolerance"), [(1.9, 0.12), (2, 0.3), (4, 0.3)])
@pytest.mark.parametrize("shape", [(90, 100), (60, 56, 58)])
def test_filters_follow_scipys_gaussian_derivatives(shape, sigma, tolerance):
    """From sigma 2 on, differences are taken on a grid with a stride of up to sigma."""
    ndim = len(shape)
    image = gaussian_filter(np.random.default_rng(0).normal(size=shape), 3)
    units, pairs = np.eye(ndim, dtype=int), list(zip(*np.triu_indices(ndim), strict=True))
    slopes = [sigma * gaussian_filter(image, sigma, order=unit) for unit in units]
    hessian = [
        sigma**2 * gaussian_filter(image, sigma, units[i] + units[j], truncate=6) for i, j in pairs
    ]
    structure = [gaussian_filter(slopes[i] * slopes[j], sigma) for i, j in pairs]
    expected = [
        image,
        gaussian_filter(image, sigma),
        np.linalg.norm(slopes, axis=0),
        *hessian_matrix_eigvals(hessian),
        *np.sqrt(np.abs(hessian_matrix_eigvals(structure))),
    ]
    ours = np.moveaxis(plain(sigma).transform(image[..., None]), -1, 0)
    inner = (slice(18, -18),) * ndim
    for plane, reference in zip(ours, expected, strict=True):
        error = np.linalg.norm((plane - reference)[inner]) / np.linalg.norm(reference[inner])
        assert error < tolerance


def test_a_ball_looks_round_only_with_its_spacing():
    z, y, x = np.indices((21, 61, 61)) - np.reshape([10, 30, 30], (3, 1, 1, 1))
    ball = np.exp(-((3 * z) ** 2 + y**2 + x**2) / 128)[..., None]
    spaced = plain(3).transform(ball, spacing=(3, 1, 1))[10, 30, 30, 3:6]
    unspaced = plain(3).transform(ball)[10, 30, 30, 3:6]
    assert spaced.min() / spaced.max() < 1.05
    assert unspaced.min() / unspaced.max() > 3
