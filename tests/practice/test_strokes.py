import numpy as np
import pytest

from vicinal.practice.images import CHANNELS, CLASSES, draw_strokes, make_cells


@pytest.mark.parametrize("part", [np.s_[:], np.s_[8]], ids=["volume", "slice"])
def test_strokes_are_sparse_and_true_and_cover_every_class(part):
    random = np.random.default_rng(0)
    image, mask = make_cells(random)
    assert image.shape == (len(CHANNELS), *mask.shape)
    strokes = draw_strokes(mask[part], random)
    painted = strokes > 0
    assert painted.mean() < 0.06
    np.testing.assert_array_equal(strokes[painted], mask[part][painted])
    assert np.unique(strokes).tolist() == list(range(len(CLASSES) + 1))
