import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from vicinal.kernels.filters import correlate, interpolate


@pytest.mark.parametrize("seed", range(40))
def test_correlate_equals_the_sum_written_out(seed):
    rng = np.random.default_rng(seed)
    source = rng.random((2, *rng.integers(1, [5, 7, 40])), np.float32)
    halves = [rng.random(rng.integers(1, 6), np.float32) for _ in range(3)]
    weights = tuple((half + half[::-1]) / (2 * half.sum()) for half in halves)
    start, step, shape = (
        tuple(rng.integers(a, b, 3).tolist()) for a, b in [(-7, 8), (1, 4), (1, 9)]
    )
    expected = source
    for axis in range(3):
        firsts = start[axis] + step[axis] * np.arange(shape[axis])
        expected = sum(
            weight * expected.take(firsts + k, axis + 1, mode="clip")
            for k, weight in enumerate(weights[axis])
        )
    np.testing.assert_allclose(correlate(source, weights, start, step, shape), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("seed", range(10))
def test_interpolate_equals_scipy(seed, dtype):
    rng = np.random.default_rng(seed)
    cells = (rng.random((3, *rng.integers(1, 6, 3))) * 255).astype(dtype)
    stride, first = tuple(rng.integers(1, 5, 3).tolist()), tuple(rng.integers(0, 4, 3).tolist())
    origin = tuple(rng.uniform(-3, 1, 3).tolist())
    out = np.empty((2, 6, 7, 41), dtype)
    interpolate(cells, np.array([2, 0]), (0, 0, 0), stride, origin, False, first, out)
    where = (np.indices(out.shape[1:]).T + first - origin) / stride
    for plane, pick in zip(out, [2, 0], strict=True):
        expected = map_coordinates(cells[pick].astype(float), where.T, order=1, mode="nearest")
        np.testing.assert_allclose(plane, expected, atol=0.501 if dtype == np.uint8 else 1e-3)
