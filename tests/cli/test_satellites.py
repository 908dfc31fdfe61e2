"""Scenes as satellites deliver them: with clouds, in a file for each band, and with field plots."""

import numpy as np
import pytest

geopandas = pytest.importorskip("geopandas")
rasterio = pytest.importorskip("rasterio")
shapely = pytest.importorskip("shapely")

QUICK = "--set", "stages=1", "--set", "folds=2", "--set", "max_samples=2000"
UTM, WEST, NORTH = "EPSG:32617", 500_000, 4_000_000
TRUTH = 1 + (np.indices((64, 96))[1] >= 48)
CLOUD = np.zeros(TRUTH.shape, bool)
CLOUD[8:24, 30:70] = True


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bands = 100 * TRUTH + np.random.default_rng(0).integers(40, size=(2, *TRUTH.shape))
    write("clear.tif", bands)
    write("cloudy.tif", np.where(CLOUD, 5000, bands))
    write("truth.tif", TRUTH[None])
    return bands


def write(name, bands, meters=10):
    grid = rasterio.Affine(meters, 0, WEST, 0, -meters, NORTH)
    count, height, width = bands.shape
    with rasterio.open(name, "w", "GTiff", width, height, count, UTM, grid, "uint16") as file:
        file.write(bands.astype(np.uint16))


def read(name):
    with rasterio.open(name) as file:
        return file.read(1, masked=True)


@pytest.mark.parametrize("form", ["raster", "quality band", "polygons"])
def test_clouds_are_neither_learned_nor_labeled_nor_scored(vicinal, form):
    mask = ["--mask", "mask.tif"]
    if form == "raster":
        write("mask.tif", 255 * CLOUD[None])
    elif form == "quality band":
        write("mask.tif", np.where(CLOUD, 9, 3 + TRUTH)[None, ::2, ::2], 20)
        assert "--mask-value" in vicinal.refuses(
            "fit", "pixels", "cloudy.tif", "truth.tif", *mask, "-o", "m"
        )
        mask += ["--mask-value", 9]
    else:
        cloud = shapely.box(WEST + 300, NORTH - 240, WEST + 700, NORTH - 80)
        geopandas.GeoSeries([cloud], crs=UTM).to_crs("EPSG:4326").to_file("mask.gpkg")
        mask[1] = "mask.gpkg"
    vicinal.succeeds("fit", "pixels", "cloudy.tif", "truth.tif", *mask, *QUICK, "-o", "m")
    assert sum(vicinal.reports("info", "m")["class_counts"]) == (~CLOUD).sum()
    for name in "cloudy", "clear":
        vicinal.succeeds("predict", "m", f"{name}.tif", *mask, "-o", "map.tif")
        np.testing.assert_array_equal(read("map.tif").filled(0), np.where(CLOUD, 0, TRUTH))
    scores = vicinal.reports("evaluate", "m", "cloudy.tif", "truth.tif", *mask)
    assert (scores["samples"], scores["accuracy"]) == ((~CLOUD).sum(), 1)


def test_bands_of_10_and_20_meters_are_joined(vicinal, scene, tmp_path):
    (tmp_path / "bands").mkdir()
    write("bands/T17_B04_10m.tif", scene[:1])
    write("bands/T17_B11_20m.tif", scene[1:, ::2, ::2], 20)
    vicinal.succeeds(
        "fit", "pixels", "bands", "truth.tif", "--join", "B04_10m,B11_20m", *QUICK, "-o", "m"
    )
    vicinal.succeeds("predict", "m", "bands", "-o", "maps")
    (found,) = (tmp_path / "maps").glob("*.tif")
    np.testing.assert_array_equal(read(found), TRUTH)


def test_points_teach_and_score_and_give_their_colors(vicinal):
    rows, columns = np.random.default_rng(0).choice(np.argwhere(TRUTH), 120, replace=False).T
    is_wet = TRUTH[rows, columns] == 2
    fields = {
        "label": np.where(is_wet, "water", "field"),
        "color": np.where(is_wet, "#0000ff", "10,200,30,255"),
    }
    places = geopandas.points_from_xy(WEST + 10 * columns + 5, NORTH - 10 * rows - 5)
    geopandas.GeoDataFrame(fields, geometry=places, crs=UTM).to_file("plots.gpkg")
    vicinal.succeeds("fit", "pixels", "clear.tif", "plots.gpkg", "-o", "m")
    assert vicinal.reports("evaluate", "m", "clear.tif", "plots.gpkg")["samples"] == 120
    vicinal.succeeds("predict", "m", "clear.tif", "-o", "map.tif")
    assert (read("map.tif") == TRUTH).mean() > 0.97
    with rasterio.open("map.tif") as file:
        assert [file.colormap(1)[value][:3] for value in (1, 2)] == [(10, 200, 30), (0, 0, 255)]
