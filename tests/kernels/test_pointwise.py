import numpy as np
import pytest
from scipy import special
from skimage.color import rgb2lab

from vicinal.kernels import filters
from vicinal.kernels.pointwise import bucket, compand, lab, likeliest, reweigh, sigmoid, softmax


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_lab_equals_scikit_image(rng):
    rgb = np.concatenate([rng.integers(0, 256, (5000, 3)), [[0] * 3, [255] * 3]]).astype(np.uint8)
    ours = lab(rgb.T.astype(np.float32, order="C"), 255.0).T * 100
    np.testing.assert_allclose(ours, rgb2lab(rgb), atol=0.15)


@pytest.mark.parametrize("ndim", [2, 3])
def test_eigenvalues_equal_lapack(rng, ndim):
    matrices = rng.normal(size=(2000, ndim, ndim))
    matrices += matrices.transpose(0, 2, 1)
    matrices[:3] = [np.zeros((ndim, ndim)), np.eye(ndim), np.ones((ndim, ndim))]
    rows, columns = (
        ([0, 1, 0], [0, 1, 1]) if ndim == 2 else ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])
    )
    out = np.empty((ndim, 2000), np.float32)
    solve = filters.eigenvalues_2d if ndim == 2 else filters.eigenvalues_3d
    solve(matrices[:, rows, columns].T.astype(np.float32, order="C"), out)
    np.testing.assert_allclose(out.T, np.linalg.eigvalsh(matrices)[:, ::-1], atol=2e-3)


def test_derivatives_of_a_quadratic_are_exact():
    z, y, x = np.indices((5, 6, 40)).astype(np.float32)
    plane = z * z + 2 * y * y + 3 * x * x + 4 * z * y + 5 * z * x + 6 * y * x
    slopes, tensor = (np.empty((n, *plane.shape), np.float32) for n in (3, 6))
    filters.gradient(plane, (0.5, 1.0, 2.0), slopes)
    filters.hessian(plane, (0.5, 1.0, 2.0), tensor)
    inner = np.s_[:, 1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(slopes[inner], np.array(np.gradient(plane, 2, 1, 0.5))[inner])
    assert (tensor[inner].T == [0.5, 4, 24, 2, 5, 12]).all()


def test_probabilities_equal_scipy(rng):
    scores = rng.normal(size=(5, 300)) * np.geomspace(0.01, 1000, 300)
    np.testing.assert_allclose(softmax(scores), special.softmax(scores, axis=0), atol=1e-6)
    np.testing.assert_allclose(
        sigmoid(scores[0]), special.expit([-scores[0], scores[0]]), atol=1e-6
    )


def test_decisions(rng):
    probabilities, weights = rng.random((4, 99), np.float32), rng.random(4)
    expected = probabilities * weights[:, None]
    np.testing.assert_allclose(reweigh(probabilities, weights), expected / expected.sum(0), 1e-5)
    probabilities[:, 0], probabilities[:, 1] = np.nan, 0.25
    assert likeliest(probabilities).tolist() == [-1, *probabilities[:, 1:].argmax(axis=0)]


def test_quantizers_keep_order_and_reserve_zero(rng):
    values = np.sort(rng.standard_cauchy((1, 999)).astype(np.float32))
    values[0, -1] = np.nan
    edges = np.append(np.sort(rng.normal(size=254)), np.inf).astype(np.float32)
    assert bucket(values, edges[None])[0].tolist() == [*(edges.searchsorted(values[0, :-1]) + 1), 0]
    codes = compand(values, np.array([[0, 2, 127.5, 128.5]], np.float32))[0]
    expected = 127.5 * values[0] / (np.abs(values[0]) + 2) + 128.5
    assert codes.tolist() == [*np.clip(expected[:-1], 1, 255).astype(int), 0]
