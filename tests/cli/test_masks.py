from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from vicinal import PixelLabeler, load
from vicinal.stack import training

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


@pytest.mark.parametrize("rest", [0, 255])
def test_what_was_left_unpainted_is_not_learned(vicinal, blobs, rest):
    image, truth = blobs((96, 96), noise=0.3)
    strokes = np.full_like(truth, rest)
    strokes[10::25] = truth[10::25] + 1
    tifffile.imwrite("a.tif", image)
    tifffile.imwrite("mask.tif", strokes)
    fit = ("fit", "pixels", "a.tif", "mask.tif", "-o", "m", *QUICK)
    assert f"--ignore-label {rest}." in vicinal.refuses(*fit)
    with pytest.raises(ValueError, match=f"ignore_label={rest}"):
        PixelLabeler().fit(image, strokes)
    for remedy, count in (("--ignore-label", rest), 2), (("--preset", "masks"), 3):
        vicinal.succeeds(*fit, *remedy)
        assert len(load("m").classes_) == count
    assert "'#000000'" in vicinal.refuses(*fit, "--ignore-label", "black")


def test_a_volume_with_a_few_painted_slices_needs_its_label_to_ignore(blobs):
    image, truth = blobs((12, 32, 32), noise=1)
    with pytest.raises(ValueError, match="ignore_label=0"):
        PixelLabeler(axes="ZYX").fit(image, (truth + 1) * (np.arange(12) == 5)[:, None, None])


def test_a_background_that_fills_nearly_all_is_a_class(vicinal):
    mask = np.zeros((96, 96), np.uint8)
    mask[10:18, 10:30], mask[60:80, 50:58] = 1, 2
    tifffile.imwrite("a.tif", mask + np.random.default_rng(0).normal(0, 0.7, mask.shape))
    tifffile.imwrite("mask.tif", mask)
    assert "--ignore-label" not in vicinal.succeeds(
        *["fit", "pixels", "a.tif", "mask.tif", "-o", "m"], *QUICK
    )
    assert load("m").classes_.tolist() == [0, 1, 2]


def test_images_without_a_mask_are_skipped_unless_a_mask_is_left_over(vicinal, blobs):
    Path("i").mkdir(), Path("l").mkdir()
    for seed, stem in enumerate("abc"):
        tifffile.imwrite(f"i/{stem}_dapi.tif", blobs(seed=seed)[0])
    tifffile.imwrite("l/b_mask.tif", blobs(seed=1)[1])
    fit = ("fit", "pixels", "i", "l", "-o", "m", *QUICK)
    assert "without a mask: a_dapi.tif, c_dapi.tif" in vicinal.warns(*fit)
    assert load("m").class_counts_.tolist() == np.bincount(blobs(seed=1)[1].ravel()).tolist()
    assert vicinal.reports("evaluate", "m", "i", "l")["files"] == 1
    tifffile.imwrite("l/see_mask.tif", blobs(seed=2)[1])
    assert "has no mask" in vicinal.refuses(*fit)


@pytest.fixture
def cover(vicinal, blobs):
    """Fits a model of three named classes, and returns the true ones."""
    image, mask = blobs(n_classes=3, noise=0.05)
    tifffile.imwrite("a.tif", image)
    picture = Image.fromarray(mask + 1)
    picture.putpalette(COLORS.tobytes())
    picture.save("mask.png")
    names = "--label", "1=crops,2=forest,3=water"
    vicinal.succeeds("fit", "pixels", "a.tif", "mask.png", *names, "-o", "m", *QUICK)
    return mask


@pytest.mark.parametrize("codes", [(10, 20, 30), (2, 1, 3), (0, 1, 2), (1, 2, 9)])
def test_a_reference_with_other_codes_needs_their_names(vicinal, cover, codes):
    tifffile.imwrite("reference.tif", np.uint8(codes)[cover])
    evaluate = "evaluate", "m", "a.tif", "reference.tif"
    assert "--label 'CODE=crops" in vicinal.refuses(*evaluate, "--report", "r.html")
    assert not Path("r.html").exists()
    names = dict(zip(codes, ["Crops", "forest", "water"], strict=True))
    given = ",".join(f"{code}={name}" for code, name in names.items())
    scores = vicinal.reports(*evaluate, "--label", given)
    assert (scores["samples"], scores["accuracy"] > 0.99) == (cover.size, True)
    listed = "".join(f"<Category>{names.get(code, '')}</Category>" for code in range(31))
    Path("reference.tif.aux.xml").write_text(
        f"<PAMDataset><PAMRasterBand><CategoryNames>{listed}</CategoryNames></PAMRasterBand>"
        "</PAMDataset>"
    )
    assert vicinal.reports(*evaluate)["confusion"] == scores["confusion"]


def test_a_reference_with_our_codes_may_have_gaps_and_a_new_class(vicinal, cover):
    reference = cover + 1
    reference[:10], reference[-1] = 0, 7
    tifffile.imwrite("reference.tif", reference)
    scores = vicinal.reports("evaluate", "m", "a.tif", "reference.tif")
    assert (scores["samples"], scores["unknown_classes"]) == (cover[10:].size, ["7"])


def test_reports_show_the_names_and_colors_of_the_classes(vicinal, cover):
    for stem in "bc":
        for folder, name in ("i", "a.tif"), ("l", "mask.png"):
            Path(folder).mkdir(exist_ok=True)
            Path(folder, stem + Path(name).suffix).write_bytes(Path(name).read_bytes())
    vicinal.succeeds("evaluate", "m", "i", "l", "--report", "e.html")
    options = "--label", "1=crops,2=forest,3=water", "--methods", "base classifier", *QUICK
    vicinal.succeeds("compare", "pixels", "i", "l", *options, "--report", "c.html")
    for page in Path("e.html").read_text("utf-8"), Path("c.html").read_text("utf-8"):
        # in the legends of two pictures, and the table of classes
        assert page.count('background:#c80000"></i><bdi>forest<') == 3
        assert page.split('id="confusion"')[1].split("</table>")[0].count(">forest<") == 2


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
    samples, draw = [], training.draw
    monkeypatch.setattr(training, "draw", lambda *a: samples.append(draw(*a)) or samples[-1])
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
