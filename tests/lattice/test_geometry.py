import numpy as np
import pytest

from vicinal.lattice.geometry import extent, tiles


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_each_sample_once(seed):
    rng = np.random.default_rng(seed)
    shape, samples = tuple(rng.choice([1, 2, 9, 40], 3).tolist()), int(rng.choice([1, 7, 500]))
    covered = np.zeros(shape, int)
    for box in tiles(shape, samples):
        assert np.prod(extent(box)) <= samples
        covered[box] += 1
    assert (covered == 1).all()
