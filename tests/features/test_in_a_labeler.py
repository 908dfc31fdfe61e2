"""What Channels, Haar, HOG and DenseSIFT all promise."""

import numpy as np
import pytest

import vicinal
from vicinal import PixelLabeler
from vicinal.errors import InputError
from vicinal.features import HOG, Channels, DenseSIFT, Haar
from vicinal.lattice import geometry
from vicinal.lattice.geometry import Geometry, tiles, whole
from vicinal.lattice.planes import space_of
from vicinal.lattice.scales import ScaleSpace

FEATURES = [Haar((4, 11)), HOG(5), DenseSIFT(3)]


def test_channels_are_the_image():
    image = np.random.default_rng(0).random((5, 6, 3), np.float32)
    np.testing.assert_array_equal(Channels().transform(image), image)


@pytest.mark.parametrize("features", FEATURES, ids=repr)
@pytest.mark.parametrize("aspect", [0.5, 1, 2, 40])
@pytest.mark.parametrize("shape", [(37, 45), (9, 14, 15)])
def test_planes_are_the_same_in_any_box_and_as_many_at_any_aspect(features, aspect, shape):
    plain = space_of(np.random.default_rng(0).normal(size=(*shape, 2)))
    layout = features._planes(ScaleSpace(plain.field, Geometry(len(shape), (aspect,) * 3)), False)
    assert [p.n_taps for p in layout] == [p.n_taps for p in features._planes(plain, False)]
    lattice = plain.field.shape
    for planes in layout:
        assert not planes.first_stage_only
        expected = planes.field.read(whole(lattice))
        assert np.isfinite(expected).all()
        for box in [*tiles(lattice, 200), (slice(0, 1), slice(7, 8), slice(9, 10))]:
            np.testing.assert_array_equal(planes.field.read(box), expected[:, *box])


@pytest.mark.parametrize("features", FEATURES, ids=repr)
def test_they_tell_stripes_apart_in_tiles_and_after_saving(features, tmp_path, monkeypatch):
    def stripes(seed, mask):
        y, x = np.indices(mask.shape)
        noise = np.random.default_rng(seed).normal(size=mask.shape)
        return np.sin(np.where(mask, x, y) * 0.9 + seed) + 0.3 * noise

    mask = (np.indices((60, 64))[0] > 30).astype(np.uint8)
    model = PixelLabeler(features=[Channels(), features], stages=1, max_samples=1500)
    model.fit(stripes(0, mask), mask).save(tmp_path / "model")
    image = stripes(1, mask.T)
    assert (model.predict(image) == mask.T).mean() > 0.9

    expected, loaded = model.predict_proba(image), vicinal.load(tmp_path / "model")
    assert repr(loaded.features) == repr(model.features)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 333)
    np.testing.assert_array_equal(loaded.predict_proba(image), expected)


@pytest.mark.parametrize(
    ("features", "setting"),
    [
        (Haar(()), "sizes"),
        (Haar([2]), "sizes"),
        (Haar([1e9]), "sizes"),
        (Haar("big"), "sizes"),
        (HOG(np.nan), "cell"),
        (HOG(orientations=1), "orientations"),
        (HOG(orientations=8.5), "orientations"),
        (DenseSIFT(1e6), "cell"),
    ],
)
def test_bad_settings_are_named(features, setting):
    with pytest.raises(InputError, match=setting):
        features.transform(np.zeros((4, 4, 1)))
