import numpy as np

from vicinal.practice import images


def test_held_out_mosaics_share_no_pixel_with_training(monkeypatch):
    numbered = np.arange(3 * 512 * 512).reshape(3, 512, 512)
    for name, photograph in zip(images.TEXTURES, numbered, strict=True):
        monkeypatch.setattr(images.data, name, photograph.copy)
    random = np.random.default_rng(0)
    training, masks = images.make_mosaics(8, random, held_out=False)
    held_out, _ = images.make_mosaics(8, random, held_out=True)
    assert not np.isin(held_out, training).any()
    np.testing.assert_array_equal(np.array(training) // 512**2, masks)
