from dataclasses import replace

import numpy as np
import pytest
import tifffile

from vicinal import Tagger, load
from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader
from vicinal.tagging.pictures import count_stains, shown


def cells(count, seed):
    """Only the last stain tells the tag, and as alpha it would show nothing of a white picture."""
    rng, tags = np.random.default_rng(seed), ["spots", "stripes"] * 6
    images = np.full((12, 24, 24, count), 255, np.uint8)
    for image, tag in zip(images, tags, strict=True):
        image[..., -1] = rng.integers(0, 200, (24, 24 if tag == "spots" else 1))
    return list(images), tags


@pytest.mark.parametrize("count", [2, 4])
def test_the_last_stain_is_learned_from_arrays_and_files(tmp_path, count):
    Tagger(n_jobs=1).fit(*cells(count, 0)).save(tmp_path / "m")
    model, (images, tags) = load(tmp_path / "m"), cells(count, 1)
    assert model.predict(images) == [{tag} for tag in tags]
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(images[0], -1, 0), imagej=True)
    file = ImageReader().image(tmp_path / "a.tif")
    np.testing.assert_allclose(model.predict_proba([file]), model.predict_proba(images[:1]))
    assert shown(file).shape == (3, 24, 24)
    with pytest.raises(InputError, match=f"3 channel.*{count} stains"):
        model.predict([np.zeros((24, 24, 3))])


def test_a_tagger_of_pictures_takes_alpha_and_refuses_stains(tmp_path):
    images, tags = cells(4, 0)
    drawings = [
        np.dstack([each[..., [3] * 3], (each[..., 3] > 50) * np.uint8(255)]) for each in images
    ]
    assert count_stains(drawings) == 0
    model = Tagger(n_jobs=1).fit(drawings, tags)
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(drawings[0], -1, 0), imagej=True)
    with pytest.raises(InputError, match=r"a\.tif has 4 stains"):
        model.predict([ImageReader().image(tmp_path / "a.tif")])
    model._items = replace(model._items, stains=None)  # as an earlier release saved it
    with pytest.warns(UserWarning, match="Fit it again"):
        assert model.predict([ImageReader().image(tmp_path / "a.tif")]) == [{tags[0]}]
