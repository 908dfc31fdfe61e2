import numpy as np
import pytest
from numpy.testing import assert_allclose

from vicinal.errors import InputError
from vicinal.tagging.kronecker import kronecker_decomposition

# More blocks than values in one, and fewer; gray and color; with and without cropping.
CASES = [((24, 30), (2, 3)), ((25, 31), (12, 10)), ((21, 20, 3), (2, 2)), ((16, 24, 3), (8, 6))]


def blocks_of(image, p, q):
    tops, lefts = range(0, image.shape[0] - p + 1, p), range(0, image.shape[1] - q + 1, q)
    return np.array([image[y : y + p, x : x + q].ravel() for y in tops for x in lefts])


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize("pattern_shape", [(2, 3), (7, 6), (3, 2, 3)])
def test_an_exact_product_is_recovered(pattern_shape, scale):
    rng = np.random.default_rng(0)
    layout, pattern = rng.normal(size=(4, 5)), rng.random(pattern_shape)
    image = np.kron(layout if pattern.ndim == 2 else layout[..., None], pattern)
    found = kronecker_decomposition(scale * image, pattern_shape[:2], n_terms=3)
    ratio = np.sqrt(np.linalg.norm(layout) / np.linalg.norm(pattern))
    assert_allclose(found.patterns[0], np.sqrt(scale) * pattern * ratio)
    assert_allclose(found.layouts[0], np.sqrt(scale) * layout / ratio)
    assert_allclose(found.singular_values[1:] / scale, 0, atol=1e-12)
    assert_allclose(found.reconstruct() / scale, image, atol=1e-12)


@pytest.mark.parametrize(("shape", "block"), CASES)
def test_all_terms_agree_with_a_full_svd(shape, block):
    image = np.random.default_rng(1).normal(size=shape)
    left, values, right = np.linalg.svd(blocks_of(image, *block), full_matrices=False)
    signs = np.sign([row[np.abs(row).argmax()] for row in right])
    scales = (signs * np.sqrt(values))[:, None]
    found = kronecker_decomposition(image, block, n_terms=None)
    assert_allclose(found.singular_values, values)
    assert_allclose(found.patterns.reshape(len(values), -1), scales * right, atol=1e-9)
    assert_allclose(found.layouts.reshape(len(values), -1), scales * left.T, atol=1e-9)


@pytest.mark.parametrize("n_terms", [1, 3, 6])
@pytest.mark.parametrize(("shape", "block"), CASES)
def test_the_error_is_that_of_the_discarded_singular_values(shape, block, n_terms):
    image = np.random.default_rng(2).integers(0, 256, shape, np.uint8)
    values = np.linalg.svd(blocks_of(image, *block), compute_uv=False)
    rebuilt = kronecker_decomposition(image, block, n_terms).reconstruct()
    error = image[: rebuilt.shape[0], : rebuilt.shape[1]] - rebuilt
    assert_allclose((error**2).sum(), (values[n_terms:] ** 2).sum(), atol=1e-9)


@pytest.mark.parametrize("kind", ["noise", "flat", "black"])
def test_the_first_term_of_a_large_image_is_that_of_all_terms(kind):
    noise = np.random.default_rng(3).normal(size=(150, 160))
    image = {"noise": noise, "flat": np.ones_like(noise), "black": 0 * noise}[kind]
    first, every = (kronecker_decomposition(image, 12, n_terms) for n_terms in (1, None))
    assert_allclose(first.patterns[0], every.patterns[0], atol=1e-9)
    assert_allclose(first.layouts[0], every.layouts[0], atol=1e-9)


@pytest.mark.parametrize("block", [1, 2, 6])
def test_a_black_image_has_zero_factors(block):
    found = kronecker_decomposition(np.zeros((6, 6)), block, None)
    assert not found.patterns.any()
    assert not found.layouts.any()


def test_the_input_is_left_alone():
    image = np.full((4, 4), 7.0)
    kronecker_decomposition(image, 4)
    assert (image == 7).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(9), 3), "shape"),
        ((np.ones((4, 4), complex), 2), "real numbers"),
        ((np.full((4, 4), np.nan), 2), "NaN"),
        ((np.ones((4, 4)), 5), "doesn't fit"),
        ((np.ones((4, 4)), 0), "side of block"),
        ((np.ones((4, 4)), (2, 2, 2)), "a height and a width"),
        ((np.ones((4, 4)), 2, 5), "n_terms .* 1 to 4"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        kronecker_decomposition(*arguments)
