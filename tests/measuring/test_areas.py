"""A map's corrected areas, from drawing the points to the intervals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vicinal.measuring import check_points
from vicinal.metrics.areas import stratified_estimates

geopandas = pytest.importorskip("geopandas")
rasterio = pytest.importorskip("rasterio")

GRID = rasterio.Affine(100, 0, 500_000, 0, -100, 4_000_000)  # a hectare each


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_example_by_hand():
    """A has 800 ha on the map, and is right at 9 of 10 points. B has 200 ha, and 3 of 5."""
    found = stratified_estimates([[9, 1], [2, 3]], [800, 200])
    assert found.areas.value == pytest.approx([720 + 80, 80 + 120])
    # 800² · 0.9 · 0.1 / 9 = 6400, and 200² · 0.4 · 0.6 / 4 = 2400.
    assert found.areas.error == pytest.approx([8800**0.5] * 2)
    assert found.users.value == pytest.approx([0.9, 0.6])
    assert found.users.error == pytest.approx([0.1, 0.06**0.5])
    assert found.producers.value == pytest.approx([720 / 800, 120 / 200])
    assert found.producers.error[0] == pytest.approx((0.01 * 6400 + 0.81 * 2400) ** 0.5 / 800)
    assert found.overall == pytest.approx((0.84, 8800**0.5 / 1000))


def test_the_example_of_olofsson_et_al():
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    found = stratified_estimates(counts, 0.09 * np.array([200e3, 150e3, 3200e3, 6450e3]))
    assert found.areas.value == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert 1.96 * found.areas.error == pytest.approx([6_158, 3_756, 15_510, 16_282], abs=1)
    assert found.producers.value == pytest.approx([0.75, 0.85, 0.93, 0.96], abs=0.005)


def write_map(name="map.tif", seed=0):
    """Return the truth. The map takes a fifth of class 2 for class 1, and class 3 is rare."""
    truth = np.ones((200, 300), np.uint8)
    truth[:, 150:], truth[:10, :20], truth[190:] = 2, 3, 0
    shown = np.where(
        (truth == 2) & (np.random.default_rng(seed).random(truth.shape) < 0.2), 1, truth
    )
    with rasterio.open(name, "w", "GTiff", 300, 200, 1, "EPSG:32617", GRID, "uint8", 0) as file:
        file.write(shown.astype(np.uint8), 1)
    return truth, shown


def answered(vicinal, truth, *options):
    vicinal.succeeds("measure", "map.tif", "--check-points", "points.gpkg", *options)
    points = geopandas.read_file("points.gpkg")
    assert list(points) == ["point", "label", "geometry"]
    assert points.label.isna().all()
    places = rasterio.transform.rowcol(GRID, points.geometry.x, points.geometry.y)
    return points.assign(label=truth[*places].astype(str)), places


def save(points):
    """Keep the layer's metadata, as editing it in QGIS does."""
    import pyogrio

    stated = pyogrio.read_info("points.gpkg")["layer_metadata"]
    points.to_file("checked.gpkg", metadata=stated)


def areas(vicinal):
    vicinal.succeeds("measure", "map.tif", "--checked", "checked.gpkg", "--summary", "a.csv")
    return pd.read_csv("a.csv")


def test_points_correct_a_biased_map(vicinal, monkeypatch):
    monkeypatch.setattr(check_points, "TILE", 5000)
    truth, shown = write_map()
    points, places = answered(vicinal, truth, "--count", 1000)
    assert np.bincount(shown[*places]).tolist()[::3] == [0, 50]
    assert not points.geometry.duplicated().any()
    points.loc[:29, "label"] = None
    save(points.to_crs("EPSG:4326"))
    found, true = areas(vicinal), np.bincount(truth.ravel())[1:]
    assert found.mapped_hectares.tolist() == pytest.approx(np.bincount(shown.ravel())[1:], 2e-3)
    assert ((found.hectares_low < true * 1.002) & (found.hectares_high > true * 0.998)).all()
    assert found.mapped_hectares[0] > found.hectares_high[0]
    assert (found.unanswered.sum(), found.points.sum()) == (30, len(points) - 30)
    assert found.users_accuracy[1] == 1
    assert found.producers_accuracy_low[1] < 0.8 < found.producers_accuracy_high[1]


def test_the_intervals_hold_the_truth_as_often_as_they_say():
    truth, shown = write_map()
    source, held = check_points.ClassMap(Path("map.tif")), []
    for seed in range(200):
        points = check_points.drawn_points(source, 400, seed)[0]
        counts = np.zeros((4, 4))
        np.add.at(counts, (points.value, truth[points.row, points.column]), 1)
        found = stratified_estimates(counts[1:, 1:], np.bincount(shown.ravel())[1:])
        low, high = found.areas.interval(truth.size)
        held.append(low[1] <= (truth == 2).sum() <= high[1])
    assert 0.91 <= np.mean(held) <= 0.99


def test_the_seed_decides_the_points(vicinal):
    truth, _ = write_map()
    first, again, other = (answered(vicinal, truth, "--seed", seed)[0] for seed in (1, 1, 2))
    assert first.geometry.equals(again.geometry)
    assert not first.geometry.equals(other.geometry)


def test_what_would_misjudge_the_areas_is_refused(vicinal):
    truth, _ = write_map()
    points = answered(vicinal, truth)[0]
    given = "measure", "map.tif", "--checked", "checked.gpkg"
    save(points.assign(label=points.label.replace("3", "swamp")))
    assert "'swamp'" in vicinal.refuses(*given)
    save(points.assign(label=points.label.replace("3", "")))
    assert "fewer than two answered points" in vicinal.refuses(*given)
    save(points.assign(label=points.label.replace("3", "other")))
    assert areas(vicinal)["class"].tolist()[-1] == "other"
    write_map(seed=1)
    assert "another map" in vicinal.refuses(*given)
