import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from vicinal.context import Appearance, EdgeAware, Ridges
from vicinal.context.base import Inputs
from vicinal.context.guided import appearance_bins
from vicinal.lattice.geometry import whole
from vicinal.lattice.planes import space_of
from vicinal.lattice.workspace import workspace

SHAPES = [(300,), (40, 52), (20, 24, 22)]


def two_regions(shape, channels):
    """An input with one sharp edge, and a noisy map that spills over it."""
    rng = np.random.default_rng(0)
    region = np.broadcast_to(np.arange(shape[-1]) >= shape[-1] // 2, shape)
    inputs = region[..., None] * rng.uniform(1, 2, channels) + 0.05 * rng.normal(
        size=(*shape, channels)
    )
    maps = gaussian_filter(region * 0.8, 2) + 0.2 * rng.random(shape)
    return maps[..., None], inputs, region


def guided_filter(plane, guide, sigma, ridge):
    def mean(values):
        return gaussian_filter(values, sigma, mode="nearest", axes=range(plane.ndim))

    center = mean(guide)
    covariance = (
        mean(guide[..., None] * guide[..., None, :]) - center[..., None] * center[..., None, :]
    )
    joint = mean(guide * plane[..., None]) - center * mean(plane)[..., None]
    slopes = np.linalg.solve(covariance + ridge * np.eye(guide.shape[-1]), joint[..., None])[..., 0]
    return np.clip(mean(plane) + (slopes * (guide - center)).sum(axis=-1), 0, 1)


@pytest.mark.parametrize(("sigma", "tolerance"), [(1.5, 0.002), (6, 0.03)])
@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_edge_aware_equals_the_guided_filter(shape, channels, sigma, tolerance):
    maps, inputs, _ = two_regions(shape, channels)
    guide = inputs / inputs.reshape(-1, channels).std(axis=0) if len(shape) == 1 else inputs
    guide = guide / np.sqrt(guide.reshape(-1, channels).var(axis=0).sum())
    ours = EdgeAware([sigma], contrast=0.2).transform(maps, inputs)[..., 0]
    assert np.abs(ours - guided_filter(maps[..., 0], guide, sigma, 0.04)).mean() < tolerance


@pytest.mark.parametrize("channels", [2, 3, 7])
@pytest.mark.parametrize("shape", SHAPES)
def test_appearance_is_the_mean_of_what_looks_alike(shape, channels):
    maps, inputs, region = two_regions(shape, channels)
    ours = Appearance(4).transform(maps, inputs)
    for side in (region, ~region):
        assert np.abs(ours[side] - maps[side].mean()).mean() < 0.03


@pytest.mark.parametrize("context", [EdgeAware([6]), Appearance()])
@pytest.mark.parametrize("channels", [1, 7])
@pytest.mark.parametrize("shape", SHAPES[1:])
def test_the_inputs_edge_is_restored_whatever_its_gain(context, shape, channels):
    maps, inputs, region = two_regions(shape, channels)
    ours = context.transform(maps, inputs)
    assert ((ours[..., 0] > 0.5) == region).mean() > 0.97
    assert np.abs(context.transform(maps, 300 * inputs + 7) - ours).mean() < 1e-3


@pytest.mark.parametrize("context", [EdgeAware(), Appearance()])
def test_constant_and_missing_inputs_leave_a_constant_map_alone(context):
    for inputs in (np.zeros((30, 3)), np.full((30, 1), np.nan), np.ones((1, 2))):
        maps = np.full((len(inputs), 2), 0.25)
        np.testing.assert_allclose(context.transform(maps, inputs), 0.25, atol=1e-3)


def test_ridges_tell_a_line_from_a_dot():
    maps = np.zeros((41, 81, 1))
    maps[:, 19:22], maps[19:22, 59:62] = 1, 1
    line, dot = Ridges([1.5]).transform(maps)[20, [20, 60]]
    assert line[1] < -0.1
    assert abs(line[0]) < 1e-6
    assert dot[0] == pytest.approx(dot[1], rel=1e-3)


@pytest.mark.parametrize(("shape", "window"), [((1500,), 512), ((70, 55), 24), ((20, 9, 22), 8)])
def test_appearance_equals_a_sum_over_all_pairs(shape, window):
    rng = np.random.default_rng(0)
    inputs, maps = rng.normal(size=(*shape, 3)), rng.random((*shape, 2))
    space = space_of(inputs)
    looks = appearance_bins(Inputs(space.field, space.geometry), 3)
    with workspace(1) as work:
        looks.prepare(work)
    bins = np.array(np.unravel_index(looks.read(whole(looks.shape)).ravel(), (3, 3, 3)))
    weights = 1
    for places, length in zip(np.indices(shape).reshape(len(shape), -1), shape, strict=True):
        at = ((places[::7] + 0.5) / window - 0.5).clip(0, (length - 1) // window)
        weights = weights * (1 - np.abs(at[:, None] - places // window)).clip(0)
    for along in bins:
        weights = weights * np.array([1, 0.25, 0])[np.abs(along[::7, None] - along)]
    expected = weights @ maps.reshape(-1, 2) / weights.sum(axis=1, keepdims=True)
    ours = Appearance(3, window=window).transform(maps, inputs)
    np.testing.assert_allclose(ours.reshape(-1, 2)[::7], expected, atol=2e-4)
