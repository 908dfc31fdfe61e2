import numpy as np
import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from vicinal import PixelLabeler
from vicinal.baselines import images as graph_cut
from vicinal.evaluation import compare
from vicinal.features import Channels
from vicinal.labeling.pixels import labeler as image_labeler
from vicinal.labeling.pixels.scoring import PixelScorer
from vicinal.lattice import axes, geometry
from vicinal.lattice.axes import InImageOrder

TILE = 800
MODEL = PixelLabeler(DecisionTreeClassifier(max_depth=4), features=Channels(), stages=2, folds=2)


class Recorded:
    """An array that notes the size of each read."""

    def __init__(self, array, reads):
        self.array, self.reads, self.shape, self.dtype = array, reads, array.shape, array.dtype

    def __getitem__(self, index):
        self.reads.append(self.array[index].size)
        return self.array[index]


@pytest.fixture
def cramped(monkeypatch):
    """Shrinks tiles and memory, and returns the sizes of reads, also those of stored labels."""

    def shrink():
        reads, read_labels = [], InImageOrder.__getitem__

        def noting(labels, index):
            reads.append((piece := read_labels(labels, index)).size)
            return piece

        monkeypatch.setattr(InImageOrder, "__getitem__", noting)
        monkeypatch.setattr(geometry, "TILE_SAMPLES", TILE)
        monkeypatch.setattr(axes, "_SLAB_BYTES", 4 * TILE)
        monkeypatch.setattr(image_labeler, "plan_reading", lambda *_, **__: (1, 0))
        return reads

    return shrink


def test_an_image_is_scored_in_tiles_as_it_is_whole(blobs, cramped, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model, (image, mask) = clone(MODEL).fit(*blobs(noise=0.4)), blobs((70, 64), seed=1, noise=0.4)
    image[:9, :20] = np.nan
    score, (whole, _) = model.score(image, mask), PixelScorer.evaluate(model, image, mask)
    reads = cramped()
    tiled, _ = PixelScorer.evaluate(
        model, Recorded(image, reads), Recorded(mask, reads), explain=True
    )
    assert max(reads) <= TILE and not any(tmp_path.iterdir())
    assert tiled.stage_scores == whole.stage_scores and tiled.stage_scores[-1] == score
    np.testing.assert_equal(vars(tiled.worst[0]), vars(whole.worst[0]))


def test_methods_are_compared_in_tiles_as_they_are_whole(blobs, cramped, monkeypatch):
    monkeypatch.setattr(graph_cut, "_MOST_SCORED", 2 * TILE)
    model, pairs = (
        clone(MODEL).set_params(stages=1),
        [blobs(seed=seed, noise=0.4) for seed in range(2)],
    )
    whole, reads = compare(model, *zip(*pairs, strict=True), methods=["graph cut"]), cramped()
    images, masks = ([Recorded(pair[i], reads) for pair in pairs] for i in range(2))
    tiled = compare(model, images, masks, methods=["graph cut"])
    assert max(reads) <= TILE and not tiled.skipped
    assert tiled.unit_scores.equals(whole.unit_scores)
