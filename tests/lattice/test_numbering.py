import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label

from vicinal.lattice import numbering
from vicinal.lattice.geometry import whole
from vicinal.lattice.workspace import workspace


def are_the_same_objects(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    return (
        pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))
        and ((first == 0) == (second == 0)).all()
    )


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("shape", [(1, 90, 110), (20, 25, 30)])
def test_connected_pieces_are_those_of_the_whole(shape, memory, monkeypatch):
    monkeypatch.setattr(numbering, "BLOCK", 1100)
    inside = gaussian_filter(np.random.default_rng(0).normal(size=shape), 0.8) > 0.12
    with workspace(2, memory) as work:
        field = numbering.numbered(lambda box: label(inside[box]), shape, (0, 0, 0), work, 0)
        found, piece = field.read(whole(shape))[0], (slice(0, 1), slice(7, 24), slice(3, 29))
        np.testing.assert_array_equal(field.read(piece)[0], found[piece])
    assert are_the_same_objects(found, label(inside))
    assert found.max() == field.n_objects == label(inside).max()


def test_neighbors_stay_apart_though_blocks_draw_their_border_differently(monkeypatch):
    monkeypatch.setattr(numbering, "BLOCK", 200)

    def find(box):
        columns = np.arange(20) > 9 + (box[1].start > 0)
        return np.broadcast_to(1 + columns, (1, 20, 20))[box]

    with workspace(1) as work:
        field = numbering.numbered(find, (1, 20, 20), (0, 2, 2), work)
    assert (len(field.tiles()), field.n_objects) == (2, 2)


def test_more_objects_than_16_bits_hold_get_32():
    dots = np.zeros((1, 520, 520), bool)
    dots[:, ::2, ::2] = True
    with workspace(1) as work:
        field = numbering.numbered(lambda box: label(dots[box]), dots.shape, (0, 0, 0), work)
        found = field.read(whole(dots.shape))
    assert (found.dtype, found.max()) == (np.uint32, 260**2)
