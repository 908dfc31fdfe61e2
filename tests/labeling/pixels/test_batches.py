import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from vicinal import ObjectLabeler, PixelLabeler
from vicinal.context import Context, Pyramid, Window
from vicinal.features import HOG, DenseSIFT, Haar, Position
from vicinal.labeling.pixels import predictor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Flipped(Context):
    def transform(self, maps, inputs):
        return 1 - maps


@pytest.fixture
def batched(monkeypatch):
    """The sizes of the batches that get built."""
    sizes, build = [], predictor._Batch._build
    monkeypatch.setattr(
        predictor._Batch, "_build", lambda own, work: sizes.append(own.shape[0]) or build(own, work)
    )
    return sizes


@pytest.mark.parametrize(
    ("settings", "channels", "is_batched"),
    [
        ({}, None, True),
        ({"scaling": "image", "graph_cut": 2}, 3, True),
        ({"features": [HOG(), DenseSIFT(), Haar(), Position()]}, None, True),
        ({"classifier": LogisticRegression(), "context": [Pyramid(), Window()]}, 2, True),
        ({"preset": "scribbles", "stages": "auto"}, 3, True),
        ({"context": Flipped()}, None, False),
        ({"shifts": [0, 1]}, None, False),
    ],
)
def test_an_image_gets_the_same_answer_in_any_company(
    blobs, batched, settings, channels, is_batched
):
    model = PixelLabeler(stages=2, max_samples=1500, n_jobs=1).set_params(**settings)
    model.fit(*blobs(n_classes=3, channels=channels))
    shapes = [(48, 56), (31, 20), (48, 56), (48, 56), (48, 56)]
    images = [(1 + n) * blobs(shape, n, channels=channels)[0] for n, shape in enumerate(shapes)]
    images[2][:9] = np.nan
    images[3][:] = 0
    model.set_params(allow_unfamiliar=True)  # The last is five times as bright.
    for predict in model.predict, model.predict_proba:
        for image, together in zip(images, predict(images), strict=True):
            np.testing.assert_array_equal(together, predict(image))
    assert batched == [3, 3] * is_batched


def test_objects_are_numbered_image_by_image(blobs, batched):
    model = ObjectLabeler(stages=1, max_samples=1500, n_jobs=1).fit(*blobs(noise=0.2))
    images = [blobs(seed=seed, noise=0.2)[0] for seed in (1, 2, 3)]
    for image, together in zip(images, model.predict(images), strict=True):
        np.testing.assert_array_equal(together, model.predict(image))
    assert batched == [3]
