"""The file's metadata and the fitted model decide which band is which."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from PIL import Image

from vicinal import PixelLabeler, load
from vicinal.cli import main
from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader
from vicinal.labeling.pixels.scenes import rasters, scenes_to_label, training_scenes
from vicinal.lattice.geometry import whole
from vicinal.lattice.workspace import workspace
from vicinal.tagging import KroneckerFeatures

BANDS = np.random.default_rng(0).integers(1, 255, (12, 14, 6), dtype=np.uint8)
RGB, GRAY = BANDS[..., :3], BANDS[..., 0]
ALPHA = np.where(np.arange(12)[:, None] < 3, 0 * GRAY, 255).astype(np.uint8)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def saved(tmp_path):
    """Saves bands as a GeoTIFF, with GDAL's defaults, or in the format that is asked for."""

    def save(*bands, suffix="", names=None, alpha=False):
        values = np.dstack(bands)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{suffix or '.tif'}"
        if suffix:
            Image.fromarray(values.squeeze()).save(path)
            return ImageReader().image(path)
        count, place = values.shape[2], rasterio.Affine(9, 0, 5, 0, -9, 4)
        with rasterio.open(path, "w", "GTiff", 14, 12, count, None, place, values.dtype) as file:
            if alpha:
                file.colorinterp = [*file.colorinterp[:-1], rasterio.enums.ColorInterp.alpha]
            file.descriptions = names or file.descriptions
            file.write(np.moveaxis(values, 2, 0))
        return ImageReader().image(path)

    return save


def fitted(*images):
    scenes = training_scenes(
        rasters(images, "image"), rasters([GRAY] * len(images), ""), None, None
    )
    for scene in scenes:
        values_of(scene)
    return scenes[0].schema


def values_of(scene):
    with workspace(1) as work:
        scene.source.prepare(work)
        values = np.moveaxis(scene.source.read(whole(scene.shape))[:, 0], 0, -1)
        assert (scene.nodata(work) is not None) == np.isnan(values).any()
    return values


def check(schema, image, expected):
    (scene,) = scenes_to_label(rasters(image, "image"), schema, None, None)
    np.testing.assert_allclose(values_of(scene), np.atleast_3d(expected), rtol=1e-6)


def hidden(values):
    return np.where(ALPHA[..., None], np.atleast_3d(values), np.nan)


@pytest.mark.parametrize("suffix", ["", ".tif", ".png"])
def test_the_model_says_whether_a_fourth_band_is_alpha(saved, suffix):
    with pytest.warns(UserWarning, match="reads it as a channel"):
        infrared = fitted(saved(BANDS[..., :4], suffix=suffix), saved(RGB, 0 * GRAY, suffix=suffix))
    color = fitted(saved(RGB, ALPHA, suffix=suffix), saved(RGB, suffix=suffix))
    assert (infrared.color, color.color) == (False, True)
    tile = saved(RGB, ALPHA, suffix=suffix)
    check(infrared, tile, np.dstack([RGB, ALPHA]))
    check(color, tile, hidden(RGB))
    check(color, np.dstack([RGB, ALPHA]), RGB)  # An array declares nothing.


@pytest.mark.parametrize("count", [1, 2, 3])
def test_unnamed_axes_hold_the_channels_at_either_end(count):
    last = BANDS[..., :count]
    first = np.moveaxis(last, 2, 0)
    check(fitted(last.squeeze()), first, last)
    check(fitted(first), last, last)


def test_a_named_fourth_band_is_no_alpha(saved):
    assert fitted(saved(RGB, ALPHA, names=("r", "g", "b", "nir"))).channels == 4


@pytest.mark.parametrize(("count", "suffix"), [(1, ""), (1, ".tif"), (1, ".png"), (2, ""), (5, "")])
def test_a_declared_alpha_is_no_data_and_no_channel(saved, count, suffix):
    bands = BANDS[..., :count]
    image = saved(bands, ALPHA, suffix=suffix, alpha=True)
    check(fitted(image), image, hidden(bands))
    check(fitted(image), saved(bands), bands)
    wider = fitted(BANDS[..., : count + 1])
    with pytest.raises(InputError, match=rf"has {count} channel\(s\) and alpha"):
        check(wider, image, None)
    check(replace(wider, knows_bands=False), image, np.dstack([bands, ALPHA]))


def test_named_bands_are_taken_by_name(saved):
    turned = saved(RGB[..., ::-1], names=("C", "b", "a"))
    schema = fitted(saved(RGB, names=("a", "b", "c")), turned)
    check(schema, turned, RGB)
    check(schema, saved(BANDS[..., 4::-1], names=tuple("edcba")), RGB)
    check(schema, saved(RGB), RGB)
    check(fitted(RGB), saved(RGB[..., ::-1], GRAY, names=("Blue", "Green", "Red", "NIR")), RGB)
    with pytest.warns(UserWarning, match="fourth band, which is left out"):
        check(fitted(RGB), saved(RGB, GRAY, names=("B1", "B2", "B3", "B4")), RGB)
    with pytest.raises(InputError, match="doesn't say which are colors"):
        check(fitted(RGB), saved(BANDS[..., :4].astype(np.uint16)), None)
    renamed = saved(RGB, names=("a", "y", "x"))
    with pytest.raises(InputError, match=r"unknown which is which.*--allow-unfamiliar"):
        check(schema, renamed, None)
    with pytest.warns(UserWarning, match="taken to be the same"):
        scenes_to_label([renamed], schema, None, None, refuses=False)
    with pytest.warns(
        UserWarning, match="'a', 'b', 'x', but the model was fitted to 'a', 'b', 'c'"
    ):
        check(schema, saved(RGB, names=("a", "b", "x")), RGB)
    for names in "bcd", "bcde", "ab":
        with pytest.raises(InputError, match=f"has the channels '{names[0]}', .* 'a', 'b', 'c'"):
            check(schema, saved(BANDS[..., : len(names)], names=tuple(names)), None)
    with pytest.warns(UserWarning, match="by their order alone"):
        dated = fitted(saved(GRAY, names=("May",)), saved(GRAY, names=("June",)))
    check(dated, saved(GRAY, names=("July",)), GRAY)


@pytest.mark.parametrize("suffix", ["", ".tif", ".png", ".bmp"])
def test_gray_saved_as_rgb_is_gray(saved, suffix):
    gray, tripled = saved(GRAY, suffix=suffix), saved(GRAY, GRAY, GRAY, suffix=suffix)
    for images in [gray], [tripled], [tripled, gray], [gray, tripled]:
        schema = fitted(*images)
        check(schema, gray, GRAY)
        check(schema, tripled, GRAY)
        check(schema, saved(GRAY, GRAY, GRAY, ALPHA, suffix=".png"), hidden(GRAY))
        check(schema, np.dstack([GRAY, GRAY, GRAY, ALPHA]), GRAY)
        if images == [tripled]:
            with pytest.warns(UserWarning, match="is in color.*their mean"):
                check(schema, saved(RGB // 3 * 3, suffix=suffix), (RGB // 3).sum(axis=2))
        else:
            with pytest.raises(InputError, match="is in color"):
                check(schema, saved(RGB, suffix=suffix), None)
    with pytest.raises(InputError, match=f"is in color.*{gray.name[-5:]} has 1"):
        fitted(saved(RGB, suffix=suffix), gray)
    with pytest.raises(InputError, match="is in color"):
        fitted(saved(RGB, names=("a", "b", "c")), gray)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float64])
def test_values_far_from_zero_stay_apart(dtype):
    image = np.ma.array(2**30 + GRAY.astype(dtype) % 2, mask=ALPHA == 0)
    check(fitted(image), image, hidden(GRAY % 2))
    check(fitted(GRAY.astype(dtype)), GRAY, GRAY)


def test_the_tagger_sees_one_gray_however_it_is_saved(saved):
    images = [saved(*[GRAY] * count, suffix=".png") for count in (1, 3)]
    rows = KroneckerFeatures(n_jobs=1).transform([*images, saved(GRAY, ALPHA | 255, suffix=".png")])
    np.testing.assert_allclose(rows[1:], rows[[0, 0]], atol=1e-4)
    with pytest.raises(InputError, match="2 stains or bands"):
        KroneckerFeatures(n_jobs=1).transform([saved(GRAY, GRAY)])


def test_a_saved_model_knows_its_bands(saved, tmp_path, capsys):
    bands = BANDS[..., :2].astype(np.int32) + 2**30
    model = PixelLabeler(stages=1, folds=2, n_jobs=1).fit(
        saved(bands, names=("a", "b")), GRAY > 127
    )
    model.save(tmp_path / "m.vicinal")
    image = saved(bands[..., ::-1], ALPHA, names=("b", "a", ""), alpha=True)
    with pytest.raises(SystemExit, match="0"):
        main(["info", str(tmp_path / "m.vicinal")])
    assert "2 channels: a, b" in capsys.readouterr().out
    labels = load(tmp_path / "m.vicinal").predict(image)
    assert (labels[:3] == model.nodata_label_).all()
    assert (labels[3:] == (GRAY[3:] > 127)).mean() > 0.9
