import numpy as np
import pytest
from tifffile import imwrite

from vicinal.io.images.opening import open_frames
from vicinal.napari import painting


def test_an_unfamiliar_image_gets_a_note_and_is_labeled(blobs, tmp_path):
    image, mask = blobs(noise=0.3)
    for name, values in ("a", image), ("b", image + 100):
        imwrite(tmp_path / f"{name}.tif", values)
    painted, other = (open_frames(tmp_path / f"{name}.tif")[0] for name in "ab")
    strokes = (mask + 1) * (np.arange(48)[:, None] % 8 == 3)
    model = painting.learn([(painted, strokes)], "scribbles")
    with pytest.warns(UserWarning, match=r"b\.tif is 100% unlike the training data"):
        assert painting.label(model, other).labels.shape == mask.shape
