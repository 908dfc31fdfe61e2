from functools import reduce
from itertools import product

import numpy as np
import pytest
from scipy.ndimage import correlate, gaussian_filter

from vicinal.features import Haar
from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import Quantizer, all_taps, space_of
from vicinal.stack.augmentation import symmetries, turned


def masks(widths):
    """Each pattern as a full array, for widths that are odd multiples of three."""
    profiles, middles = [], []
    for width in widths:
        at = np.arange(width) - width // 2
        middle = np.abs(at) < width / 6
        line = middle / middle.sum() - ~middle / (~middle).sum()
        profiles.append([np.full(width, 1 / width), np.sign(at) / (width // 2), line])
        middles.append(middle)
    center = reduce(np.multiply.outer, middles)
    separable = [reduce(np.multiply.outer, each) for each in product(*profiles)]
    return [center / center.sum() - ~center / (~center).sum(), *separable[1:]]


@pytest.mark.parametrize(
    ("shape", "spacing", "size", "widths"),
    [
        ((20, 31), None, 3, (3, 3)),
        ((20, 31), None, 15, (15, 15)),
        ((4, 1), None, 9, (9, 9)),
        ((20, 31), (3, 1), 9, (3, 9)),
        ((7, 12, 13), (50, 1, 1), 9, (3, 9, 9)),
    ],
)
def test_patterns_equal_correlation_with_their_masks(shape, spacing, size, widths):
    image = np.random.default_rng(0).normal(size=(*shape, 2))
    expected = [
        correlate(image[..., channel], mask, mode="nearest")
        for channel in range(2)
        for mask in masks(widths)
    ]
    ours = Haar([size]).transform(image, spacing=spacing)
    np.testing.assert_allclose(ours, np.stack(expected, -1), atol=1e-5)


@pytest.mark.parametrize("size", [3, 4, 5, 7.5, 11])
def test_brightness_changes_nothing(size):
    image = np.random.default_rng(0).normal(size=(15, 16, 1))
    haar = Haar([size])
    np.testing.assert_allclose(haar.transform(image + 3), haar.transform(image), atol=1e-5)


def test_a_color_image_gives_27_features_of_its_lightness():
    image = np.random.default_rng(0).normal(size=(15, 16, 3))
    ours = all_taps(Haar()._planes(space_of(image), True), (1, 15, 16), 2)
    assert ours.shape == (15, 16, 27)
    np.testing.assert_array_equal(ours, Haar().transform(image[..., :1]))


@pytest.mark.parametrize("shape", [(14, 17), (8, 9, 10)])
def test_turning_the_taps_equals_turning_the_image(shape):
    ndim, haar = len(shape), Haar([5])
    image = gaussian_filter(np.random.default_rng(0).normal(size=(*shape, 2)), 0.7)
    values = haar.transform(image)
    quantizer = Quantizer.fit(values.reshape(-1, values.shape[-1]).T, tabular=False)
    layout = [planes.quantized(quantizer) for planes in haar._planes(space_of(image), False)]

    def codes(features):
        return quantizer.codes(np.ascontiguousarray(features.reshape(-1, values.shape[-1]).T))

    for turn in symmetries([Geometry(ndim)])["mirroring and rotation"][:: ndim * 4 - 7]:

        def turn_array(array, turn=turn):
            moved = array.transpose(*(axis - 3 + ndim for axis in turn.axes[-ndim:]), ndim)
            return moved[tuple(slice(None, None, sign) for sign in turn.signs[-ndim:])]

        ours = turned(codes(turn_array(values)), layout, [turn, turn])
        expected = codes(haar.transform(turn_array(image)))
        assert np.abs(ours.astype(int) - expected).mean(axis=1).max() < 2  # of 255
