"""A stage that is no tree and reads no taps: all that a new kind of stage takes is in this file."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from scipy.special import softmax

from vicinal import PixelLabeler, load
from vicinal.archive.names import saved_as
from vicinal.features import Channels
from vicinal.labeling import influences, summarize
from vicinal.lattice import geometry
from vicinal.lattice.fields import Local
from vicinal.stack.scene import UNLABELED
from vicinal.stack.stage import StageModel
from vicinal.stack.training import StageFit, StageLearner


def pooled(given):
    """Like a network, it pools blocks, and so needs them aligned."""

    def function(values):
        means = uniform_filter(values[:1].astype(float).round(3), (1, 1, 5, 5), mode="nearest")
        blocks = means[..., ::2, ::2].repeat(2, axis=-2).repeat(2, axis=-1)
        return blocks[..., : values.shape[-2], : values.shape[-1]].astype(np.float32)

    return Local(function, [given.channels], 1, halo=(0, 3, 3), alignment=(1, 2, 2))


@saved_as("toy levels")
@dataclass(frozen=True, eq=False)
class Levels(StageModel):
    means: np.ndarray

    @property
    def n_classes(self):
        return len(self.means)

    def probabilities(self, given):
        def nearness(values):
            return softmax(-20 * (values - self.means[:, None, None, None]) ** 2, axis=0)

        return Local(nearness, [pooled(given)], self.n_classes)


@saved_as("toy learner")
@dataclass
class NearestLevel(StageLearner):
    name = "nearest level"

    def fit(self, data):
        final, *by_fold = (self.learn(data, fold) for fold in (None, *range(data.n_folds)))
        return StageFit(final, by_fold, data.held_out(by_fold))

    def learn(self, data, fold):
        pairs = []
        for given, labels in data.labeled(fold):
            field, box = pooled(given), geometry.whole(labels.shape)
            field.prepare(data.work)
            pairs.append([field.read(box).ravel(), labels.read(box).ravel()])
        values, codes = np.hstack(pairs)
        means = [values[codes == code].mean() for code in range(len(data.taught.classes))]
        return Levels(np.array(means, np.float32))


@pytest.fixture(scope="module")
def examples(blobs):
    return tuple(zip(*(blobs(seed=seed) for seed in range(4)), strict=True))


def test_trees_stack_on_it_and_it_is_saved(examples, blobs, tmp_path):
    plain = PixelLabeler(features=Channels(), stages=1).fit(*examples)
    model = PixelLabeler([NearestLevel(), None], features=Channels(), stages=2).fit(*examples)
    image, mask = blobs(seed=9)
    assert model.stage_scores_[0] > plain.stage_scores_[0] + 0.2
    assert model.score(image, mask) > plain.score(image, mask) + 0.2
    model.save(tmp_path / "m")
    opened = load(tmp_path / "m")
    np.testing.assert_array_equal(opened.predict_proba(image), model.predict_proba(image))
    assert summarize(opened)["classifiers"] == ["nearest level", "boosted trees"]
    assert [bool(each) for each in influences(model, image)] == [False, True]


def test_its_halo_and_alignment_make_tiles_equal_the_whole(examples, blobs, monkeypatch):
    model = PixelLabeler(NearestLevel(), stages=1).fit(*examples)
    image = blobs((61, 75), seed=9)[0]
    image[5:9, 7:20] = np.nan
    whole = model.predict_proba(image)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 500)
    assert any(side.start % 2 for box in geometry.tiles((1, 61, 75)) for side in box)
    np.testing.assert_allclose(model.predict_proba(image), whole, atol=1e-5)
    np.testing.assert_array_equal(np.isnan(whole[..., 0]), np.isnan(image))


def test_a_fold_is_never_shown_the_labels_that_it_is_scored_on(blobs):
    class Spy(NearestLevel):
        def fit(self, data):
            def shown(fold):
                pairs = data.labeled(fold)
                return np.array([f.read(geometry.whole(f.shape)) != UNLABELED for _, f in pairs])

            owned = shown(None)
            assert (owned.sum(axis=0) == 1).all()
            for holdout, own in zip(data.holdouts, owned, strict=True):
                taught = shown(holdout.fold).any(axis=0)
                assert taught.any() and not (taught & own).any()
            return super().fit(data)

    assert PixelLabeler(Spy(), stages=1).fit(*blobs((96, 96))).stage_scores_[0] > 0.7
