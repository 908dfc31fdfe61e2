from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from vicinal import PixelLabeler, load
from vicinal.labeling.training import stagewise

QUICK = ("--set", "stages=1", "--set", "max_samples=1000", "--set", "features=Channels")
COLORS = np.array([[0, 0, 0], [0, 0, 99], [200, 0, 0], [9, 9, 0]], np.uint8)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_colors_go_from_the_masks_to_the_output_and_to_evaluate(vicinal, blobs):
    Path("data").mkdir()
    for seed in range(2):
        mask = blobs(seed=seed, n_classes=3)[1]
        Image.fromarray(80 * mask).save(f"data/{seed}.PNG")
        Image.fromarray(COLORS[mask]).save(f"data/{seed}_mask.png")
    fit = "fit pixels data data -o m --ignore-label #000000 --memory 1GB"
    assert "1 is #000063, 2 is #c80000." in vicinal.succeeds(*fit.split(), *QUICK)
    vicinal.succeeds("predict", "m", "data/1.PNG", "-o", "out.png")
    shown = np.asarray(Image.open("out.png").convert("RGB"))
    np.testing.assert_array_equal(shown[mask > 0], COLORS[mask][mask > 0])

    Image.fromarray(COLORS[np.where(mask == 1, 3, mask)]).save("new.png")
    scores = vicinal.reports("evaluate", "m", "data/1.PNG", "new.png")
    assert scores["unknown_classes"] == ["3 (#090900)"]
    assert scores["samples"] == (mask > 0).sum()
    assert scores["accuracy"] == pytest.approx((mask == 2).sum() / (mask > 0).sum())


def test_a_mask_of_nearly_all_zero_gets_a_note(vicinal):
    mask = np.zeros((40, 40), np.uint8)
    mask[5, 5:30], mask[30, 5:30] = 1, 2
    Image.fromarray(mask).save("mask.png")
    Image.fromarray(100 * mask).save("a.png")
    fit = ("fit", "pixels", "a.png", "mask.png", "-o", "m", *QUICK)
    assert "--ignore-label 0" in vicinal.succeeds(*fit)
    assert "--ignore-label" not in vicinal.succeeds(*fit, "--ignore-label", "0")
    assert "'#000000'" in vicinal.refuses(*fit, "--ignore-label", "black")


def test_time_points_are_images_and_a_file_is_a_group(vicinal, blobs):
    def save(path, frames):
        Path(path).parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, np.stack(frames), imagej=True, metadata={"axes": "TYX"})

    for stem in "ab":
        images, masks = zip(*(blobs(seed=ord(stem) * 3 + t) for t in range(3)), strict=True)
        save(f"i/{stem}.tif", images)
        save(f"l/{stem}.tif", masks)
    vicinal.succeeds("fit", "pixels", "i", "l", "-o", "m", *QUICK)
    assert vicinal.reports("info", "m")["folds"] == "2 by group"
    assert vicinal.reports("evaluate", "m", "i", "l")["samples"] == 6 * masks[0].size
    one = ("fit", "pixels", "i/b.tif", "l/b.tif", "-o", "m", *QUICK)
    vicinal.succeeds(*one)
    assert vicinal.reports("info", "m")["folds"] == "3 by image"
    save("l/b.tif", masks[:2])
    assert "2 time point(s)" in vicinal.refuses(*one)


def test_no_group_of_pixels_is_on_both_sides_of_a_fold(blobs, monkeypatch):
    samples, draw = [], stagewise.draw
    monkeypatch.setattr(stagewise, "draw", lambda *a: samples.append(draw(*a)) or samples[-1])
    image, mask = blobs()
    groups = np.random.default_rng(0).integers(9, size=mask.shape)
    PixelLabeler(stages=1, folds=3).fit([image, image], [mask, mask], [groups, groups])
    sample = samples[0]
    points = np.concatenate([piece for pieces in sample.pieces for piece in pieces])
    drawn = groups[points[:, 1], points[:, 2]]
    assert len(points) == 2 * mask.size
    for fold, trainable in enumerate(sample.trainable):
        held, learned = set(drawn[sample.owner == fold]), set(drawn[trainable])
        assert held and learned == set(range(9)) - held


def test_polygons_on_neighboring_images(vicinal):
    geopandas, rasterio = pytest.importorskip("geopandas"), pytest.importorskip("rasterio")
    box = pytest.importorskip("shapely").box
    Path("i").mkdir()
    values = np.repeat([[10], [200]], 10, 0).repeat(20, 1).astype(np.uint8)
    for index in range(4):
        transform = rasterio.Affine(1, 0, 20 * index, 0, -1, 20)
        with rasterio.open(
            f"i/{index}.tif", "w", "GTiff", 20, 20, 1, 3857, transform, "uint8"
        ) as f:
            f.write(values, 1)
    shapes = [box(x, y, x + 8, y + 6) for x in (2, 16, 44) for y in (2, 12)]
    table = geopandas.GeoDataFrame({"kind": ["sand", "sea"] * 3}, geometry=shapes, crs=3857)
    table.to_file("p.gpkg")
    fit = ("fit", "pixels", "i", "p.gpkg", "-o", "m", "--label", "kind", *QUICK)
    printed = vicinal.succeeds(*fit)
    assert vicinal.reports("info", "m")["folds"] == "2 by group"  # Polygons join two images.
    assert "Left out 1 image" in printed
    assert "\n1 sand " in printed and "\n2 sea " in printed

    table.iloc[1::2].to_file("sea.gpkg")
    scores = vicinal.reports("evaluate", "m", "i", "sea.gpkg", "--report", "r.html")
    assert scores["names"] == {"1": "sand", "2": "sea"}
    assert "1 sand, 2 sea" in Path("r.html").read_text("utf-8")
    assert (scores["samples"], scores["iou"]["2"]) == (3 * 48, 1)
    compare = ("compare", "pixels", "i/0.tif", "p.gpkg", "--label", "kind", "--folds", "2")
    result = vicinal.reports(*compare, "--methods", "base classifier", *QUICK)
    assert result["units"] == ["polygon set 1", "polygon set 2"]
    assert "No polygon of p.gpkg overlaps" in vicinal.refuses(*fit[:2], "i/3.tif", *fit[3:])


def test_landsat_from_polygons_to_a_geotiff(vicinal, shared_data):
    rasterio = pytest.importorskip("rasterio")
    folder = shared_data / "pixels" / "landsat"
    image = folder / "image.tif"
    fit = ("fit", "pixels", image, folder / "polygons.shp", "-o", "m", *QUICK)
    assert "Each group was left out" in vicinal.succeeds(*fit)
    vicinal.succeeds("predict", "m", image, "-o", "out.tif")
    with rasterio.open(image) as source, rasterio.open("out.tif") as out:
        assert (out.crs, out.transform, out.shape) == (source.crs, source.transform, source.shape)
        labels = out.read(1, masked=True)
        np.testing.assert_array_equal(labels.mask, source.read(masked=True).mask.any(axis=0))
    with rasterio.open(folder / "labels.tif") as file:
        water = file.read(1) == 6
    assert load("m")._conventions.legend["names"][7] == "water"
    assert (labels[water] == 7).mean() > 0.7
