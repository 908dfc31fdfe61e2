"""Models that the first release saved get files as it read them: their stored values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from PIL import Image

from vicinal import load

MODELS = Path(__file__).parents[1] / "fixtures" / "format1"
BANDS = np.random.default_rng(0).integers(1, 255, (24, 30, 4), dtype=np.uint8)
GRAY, RGB = BANDS[..., 0], BANDS[..., :3]
ALPHA = np.where(np.indices(GRAY.shape)[0] < 8, 0, 255).astype(np.uint8)
TURNED = [(274, "H", 1, 6, True)]


def tiff(values, **options):
    tifffile.imwrite("a.tif", values, **options)
    return "a.tif"


def png(*bands):
    Image.fromarray(np.dstack(bands)).save("a.png")
    return "a.png"


def geotiff(values, **options):
    bands = np.atleast_3d(values).transpose(2, 0, 1)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    with rasterio.open("a.tif", "w", "GTiff", 30, 24, len(bands), dtype="uint8", **place) as file:
        file.write(bands)
        for name, value in options.items():
            setattr(file, name, value)
    return "a.tif"


# The model, how to write a file, what the first release read from it, and whether that is odd.
CASES = {
    "CMYK": ("smoothed", lambda: tiff(BANDS, photometric="separated"), BANDS, True),
    "YCbCr": ("color", lambda: tiff(RGB, photometric="ycbcr", subsampling=(1, 1)), RGB, True),
    "white at 0": ("scribbles", lambda: tiff(GRAY, photometric="miniswhite"), GRAY, True),
    "turned": ("color", lambda: tiff(RGB, extratags=TURNED), RGB, True),
    "scaled": ("scribbles", lambda: geotiff(GRAY, scales=[-2], offsets=[600]), GRAY, True),
    "gray and alpha": ("scribbles", lambda: png(GRAY, ALPHA), GRAY, True),
    "RGBA": ("color", lambda: png(RGB, ALPHA), np.dstack([RGB, ALPHA]), False),
    "a map's alpha": (
        "color",
        lambda: geotiff(np.dstack([RGB, ALPHA])),
        np.ma.array(RGB, mask=np.dstack([ALPHA == 0] * 3)),
        False,
    ),
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_pixels_and_tags_keep_their_probabilities(case, vicinal):
    name, write, stored, is_odd = CASES[case]
    model, tagger, file = "m", MODELS / "tagged_images.vicinal", write()
    earlier = load(MODELS / f"{name}.vicinal")
    earlier.nodata_label_ = 255  # to fit in a file
    earlier.save(model)
    status, _, stderr = vicinal._run(
        ["predict", model, file, "-o", "l.npy", "--probabilities", "p.npy"]
    )
    assert (status, "stored values" in stderr) == (0, is_odd)
    expected = load(model).predict_proba(stored)
    found = np.load("p.npy")
    found = found if found.shape == expected.shape else np.moveaxis(found, 0, -1)
    np.testing.assert_allclose(found, expected, atol=1e-6)

    for source in file, ".":
        for each in "l.npy", "p.npy":
            Path(each).unlink(missing_ok=True)
        vicinal.succeeds("predict", tagger, source, "-o", "t.csv", "--probabilities", "p.csv")
        found = pd.read_csv("p.csv", index_col="file")
        np.testing.assert_allclose(found, load(tagger).predict_proba([stored]), atol=1e-5)


def test_a_mask_is_read_as_its_image_is(vicinal):
    model = MODELS / "color.vicinal"
    tifffile.imwrite("mask.tif", load(model).predict(RGB), extratags=TURNED)
    assert vicinal.reports("evaluate", model, tiff(RGB, extratags=TURNED), "mask.tif")["score"] == 1


def test_a_new_tagger_gets_what_the_file_means(vicinal):
    pictures = [np.roll(GRAY, shift, 0) // 2 + 120 * (shift % 2) for shift in range(8)]
    tagger = load(MODELS / "tagged_images.vicinal").fit(pictures, ["dark", "light"] * 4)
    tagger.save("m")
    vicinal.succeeds("predict", "m", tiff(pictures[0], photometric="miniswhite"), "-o", "t.csv")
    assert pd.read_csv("t.csv")["predicted"].tolist() == ["light"]
