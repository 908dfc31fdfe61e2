from itertools import product

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from vicinal import PixelLabeler
from vicinal.context import Context, MultiScale, Pyramid, Window
from vicinal.features import Channels
from vicinal.labeling.fitted import predictor_of

SHAPES = [(1,), (97,), (1, 1), (3, 2), (33, 46), (11, 18, 13)]


def random_maps(shape):
    """Noise on blocks of zeros and ones: hard on a decimated grid."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(2, size=(*(n // 7 + 1 for n in shape), 2))
    blocks = blocks[np.ix_(*(np.arange(n) // 7 for n in shape))]
    return np.abs(blocks - rng.random((*shape, 2)) ** 4)


def cube(radius, ndim):
    return np.array(list(product(range(-radius, radius + 1), repeat=ndim)))


def read(plane, positions):
    return plane[
        tuple(np.clip(p, 0, n - 1) for p, n in zip(positions.T, plane.shape, strict=True))
    ].T


def by_formula(maps, steps, displacements, tap):
    p = np.moveaxis(np.indices(maps.shape[:-1]), 0, -1)
    planes = np.moveaxis(maps, -1, 0)
    return np.stack([tap(y, p, s, d) for s in steps for y in planes for d in displacements], -1)


def phi(y, sigma):
    return gaussian_filter(y, sigma, mode="nearest")


@pytest.mark.parametrize("shape", SHAPES)
def test_window_equals_the_formula(shape):
    maps = random_maps(shape)
    expected = by_formula(maps, [1], cube(2, len(shape)), lambda y, p, s, d: read(y, p + d))
    np.testing.assert_allclose(Window(2).transform(maps), expected, atol=1e-6)


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-5), (False, 0.05)])
@pytest.mark.parametrize(("gamma", "scales", "blur"), [(2, 5, 1), (2, 6, 0.5), (3, 3, 1)])
@pytest.mark.parametrize("shape", SHAPES)
def test_multiscale_equals_the_formula(shape, gamma, scales, blur, exact, tolerance):
    maps = random_maps(shape)
    expected = by_formula(
        maps,
        gamma ** np.arange(scales),
        cube(1, len(shape)),
        lambda y, p, s, d: read(phi(y, blur * s), p + s * d),
    )
    ours = MultiScale(gamma, scales, blur=blur, exact=exact).transform(maps)
    np.testing.assert_allclose(ours, expected, atol=tolerance)


@pytest.mark.parametrize("gamma", [2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_pyramid_equals_the_formula(shape, gamma):
    def tap(y, p, s, d):
        return read(phi(y, s)[(slice(None, None, s),) * y.ndim], p // s + d)

    maps = random_maps(shape)
    expected = by_formula(maps, gamma ** np.arange(3), cube(1, len(shape)), tap)
    np.testing.assert_allclose(Pyramid(gamma, 3, blur=1).transform(maps), expected, atol=1e-5)


def test_interpolated_pyramid():
    maps = random_maps((33, 46))[..., :1]
    ours = Pyramid(4, 1, 0, first_scale=2, blur=1, interpolate=True).transform(maps)
    cells = phi(maps[..., 0], 4)[::4, ::4]
    expected = map_coordinates(cells, np.indices((33, 46)) / 4, order=1, mode="nearest")
    np.testing.assert_allclose(ours[..., 0], expected, atol=1e-5)


def test_free_displacements_and_spacing():
    maps, displacements = random_maps((33, 46)), np.array([[0, 0], [3, -1], [-2, 5]])
    context = MultiScale(2, 2, displacements=displacements, first_scale=2, exact=True)
    expected = by_formula(
        maps,
        [2, 4],
        displacements,
        lambda y, p, s, d: read(phi(y, (s / 4, s / 2)), p + s * d // (2, 1)),
    )
    np.testing.assert_allclose(context.transform(maps, spacing=(6, 3)), expected, atol=1e-5)
    assert (context.n_features(2, n_maps=2), context.reach()) == (12, 20)


def test_the_figures_of_the_thesis():
    context = MultiScale(gamma=4, scales=4)
    assert (context.n_features(1), context.coverage(1), context.reach()) == (12, 192, 64)
    assert context.detail() == (4**4 - 1) / (4 * 3)
    assert (Pyramid(2, 7).n_features(2), Pyramid(2, 7).coverage(2)) == (63, 576)
    window = Window(3)
    assert (window.n_features(2), window.coverage(1), window.detail(), window.reach()) == (
        49,
        7,
        1,
        3,
    )


def test_scales_follow_the_size():
    counts = [MultiScale().transform(np.zeros((n, 1))).shape[1] // 3 for n in (1, 8, 64, 100_000)]
    assert counts == [1, 3, 6, 9]


@pytest.mark.parametrize(
    ("context", "named"),
    [
        (MultiScale(gamma=1), "gamma"),
        (MultiScale(scales=0), "scales"),
        (Pyramid(gamma=10, scales=12), "longest step"),
        (Window(-1), "radius"),
        (Window(displacements=[[1, 2, 3]]), "displacements"),
    ],
)
def test_bad_settings_are_named(context, named):
    with pytest.raises(ValueError, match=named):
        context.transform(np.zeros((9, 9, 1)))


def test_the_settings_of_a_context_of_ones_own_are_its_own(blobs):
    class Brightened(Context):
        def __init__(self, gamma=1.0, reach="far"):
            self.gamma, self.reach = gamma, reach

        def transform(self, maps, inputs):
            return maps**self.gamma

    model = PixelLabeler(features=Channels(), context=Brightened(), stages=2, folds=2, shifts=[1])
    assert predictor_of(model.fit(*blobs(noise=0.1))).shifting.zooms == (2,)
