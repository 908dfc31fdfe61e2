import numpy as np
import pytest
from scipy.ndimage import correlate1d, gaussian_filter, map_coordinates
from skimage.feature import hessian_matrix_eigvals

from vicinal.features import FilterBank


def plain(sigma):
    return FilterBank([sigma], texture=False, oriented=False, displaced=False)


def naive_planes(image, sigma, stride):
    """SciPy's blur at the centers of cells of ``stride``, differences there, and interpolation."""
    ndim, center, unit = image.ndim, (stride - 1) / 2, sigma / stride
    cells = np.indices([length // stride for length in image.shape]) * stride + center
    before = np.sqrt(sigma**2 - (stride**2 - 1) / 6)  # interpolating adds the rest of the blur
    smooth = map_coordinates(gaussian_filter(image, before), cells)
    slopes = [unit * each for each in np.gradient(smooth)]
    pairs = list(zip(*np.triu_indices(ndim), strict=True))
    hessian = [
        unit**2 * correlate1d(smooth, [1, -2, 1], i) if i == j else unit * np.gradient(slopes[i])[j]
        for i, j in pairs
    ]
    structure = [gaussian_filter(slopes[i] * slopes[j], unit, truncate=2.5) for i, j in pairs]
    coarse = [
        smooth,
        np.linalg.norm(slopes, axis=0),
        *hessian_matrix_eigvals(hessian),
        *np.sqrt(np.abs(hessian_matrix_eigvals(structure))),
    ]
    samples = (np.indices(image.shape) - center) / stride
    return [image, *(map_coordinates(each, samples, order=1) for each in coarse)]


@pytest.mark.parametrize(("sigma", "stride"), [(1.9, 1), (2, 2), (4, 4)])
@pytest.mark.parametrize("shape", [(90, 100), (60, 56, 58)])
def test_filters_are_differences_of_a_gaussian_blur_on_a_coarse_grid(shape, sigma, stride):
    image = gaussian_filter(np.random.default_rng(0).normal(size=shape), 3)
    ours = np.moveaxis(plain(sigma).transform(image[..., None]), -1, 0)
    inner = (slice(18, -18),) * len(shape)
    for plane, reference in zip(ours, naive_planes(image, sigma, stride), strict=True):
        error = np.linalg.norm((plane - reference)[inner]) / np.linalg.norm(reference[inner])
        assert error < 0.03


def test_a_ball_looks_round_only_with_its_spacing():
    z, y, x = np.indices((21, 61, 61)) - np.reshape([10, 30, 30], (3, 1, 1, 1))
    ball = np.exp(-((3 * z) ** 2 + y**2 + x**2) / 128)[..., None]
    spaced = plain(3).transform(ball, spacing=(3, 1, 1))[10, 30, 30, 3:6]
    unspaced = plain(3).transform(ball)[10, 30, 30, 3:6]
    assert spaced.min() / spaced.max() < 1.05
    assert unspaced.min() / unspaced.max() > 3
