import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from skimage.measure import regionprops_table


def squares(count):
    """Return `count` numbered squares of 16 pixels, the first with a hole."""
    labels = np.zeros((20, 40), np.uint16)
    for number in range(1, count + 1):
        labels[2:6, 6 * number : 6 * number + 4] = number
    labels[3, 7] = 0
    return labels


def test_a_plate_gives_a_row_an_object_and_zeros_for_an_empty_well(vicinal, tmp_path):
    for folder in "labels", "images":
        (tmp_path / folder / "day 1").mkdir(parents=True)
    for name, count in ("day 1/a.tif", 3), ("b.tif", 0):
        tifffile.imwrite(tmp_path / "labels" / name, squares(count))
        how = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / "images" / name, 10 * squares(count), **how)
    outputs = "-o", tmp_path / "o.csv", "--summary", tmp_path / "s.csv"
    options = "--numbered", "--recursive", "--images", tmp_path / "images"
    said = vicinal.succeeds("measure", tmp_path / "labels", *outputs, *options)
    assert "Measured 3 objects in 2 files" in said
    table, summary = pd.read_csv(tmp_path / "o.csv"), pd.read_csv(tmp_path / "s.csv")
    assert set(table["file"]) == {"day 1/a.tif"}
    assert table[["size", "area", "mean_1"]].to_numpy().tolist() == [
        [15, 3.75, 10],
        [16, 4, 20],
        [16, 4, 30],
    ]
    assert summary[["file", "count", "area", "share"]].to_numpy().tolist() == [
        ["b.tif", 0, 0, 0],
        ["day 1/a.tif", 3, 11.75, 47 / 800],
    ]


def test_outlines_come_back_as_the_same_objects(vicinal, tmp_path):
    from vicinal.io.annotations.labeled_images import open_labeled
    from vicinal.io.images.files import ImageReader

    Image.fromarray(squares(4)).save(image := tmp_path / "a.png")
    outputs = "-o", tmp_path / "o.csv", "--outlines", tmp_path / "a.geojson"
    vicinal.succeeds("measure", image, "--numbered", *outputs)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert [each["properties"]["measurements"]["size"] for each in features] == [15, 16, 16, 16]
    read = open_labeled(image, tmp_path / "a.geojson", ImageReader(), legend={}, numbered=True)
    drawn = read.labels.masks[0].read()[...]
    assert len(set(zip(drawn.ravel().tolist(), squares(4).ravel().tolist(), strict=True))) == 5


def test_a_map_gives_hectares_places_and_a_layer(vicinal, tmp_path):
    rasterio, geopandas = pytest.importorskip("rasterio"), pytest.importorskip("geopandas")
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(25, 0, 500_000, 0, -25, 4_000_000)}
    with rasterio.open(tmp_path / "m.tif", "w", "GTiff", 40, 20, 1, dtype="uint8", **place) as file:
        file.write(np.uint8(5) * (squares(2) > 0), 1)
    outputs = "-o", tmp_path / "o.csv", "--outlines", tmp_path / "o.gpkg"
    vicinal.succeeds("measure", tmp_path / "m.tif", "--class", 5, *outputs)
    table, layer = pd.read_csv(tmp_path / "o.csv"), geopandas.read_file(tmp_path / "o.gpkg")
    assert table.loc[1, ["hectares", "x", "y"]].tolist() == [1, 500_350, 3_999_900]
    np.testing.assert_allclose(layer.area, table["area"])
    np.testing.assert_allclose(layer.centroid.x, table["x"])
    assert layer.crs.to_epsg() == 32617


def test_a_bad_file_is_named_and_the_others_are_measured(vicinal, tmp_path):
    (folder := tmp_path / "labels").mkdir()
    tifffile.imwrite(folder / "good.tif", squares(2))
    tifffile.imwrite(folder / "probabilities.tif", np.full((8, 8), 0.5, np.float32))
    status, _, message = vicinal._run(["measure", folder, "--numbered", "-o", tmp_path / "o.csv"])
    assert status == 2
    assert "probabilities.tif holds the value 0.5" in message
    assert len(pd.read_csv(tmp_path / "o.csv")) == 2


def test_real_nuclei_agree_with_scikit_image(vicinal, shared_data, tmp_path):
    folder = shared_data / "objects/nuclei/test"
    options = "--numbered", "--images", folder / "images", "-o", tmp_path / "o.csv"
    vicinal.succeeds("measure", folder / "labels", *options)
    names = {"object": "label", "size": "area", "y": "centroid-0", "x": "centroid-1"}
    names |= {"major_axis": "axis_major_length", "minor_axis": "axis_minor_length"}
    names |= {"perimeter": "perimeter_crofton", "mean_1": "intensity_mean"}
    names |= {"eccentricity": "eccentricity", "std_1": "intensity_std"}
    tables = dict(list(pd.read_csv(tmp_path / "o.csv").groupby("file")))
    assert len(tables) == 40
    for name, table in tables.items():
        labels, image = (
            np.array(Image.open(folder / kind / name)) for kind in ("labels", "images")
        )
        theirs = regionprops_table(labels, image, {each.split("-")[0] for each in names.values()})
        for column, its in names.items():
            np.testing.assert_allclose(table[column], theirs[its], 1e-6, 1e-6, err_msg=column)


def test_a_count_that_specks_inflate_says_so(vicinal, tmp_path):
    labels = np.uint8(squares(4) > 0)
    Image.fromarray(labels).save(clean := tmp_path / "clean.png")
    labels[6, [10, 16]] = 1  # They touch a square by a corner alone.
    Image.fromarray(labels).save(specked := tmp_path / "specked.png")
    options = "--class", 1, "-o", tmp_path / "o.csv"
    assert "2 of 6 objects" in vicinal.warns("measure", specked, *options)
    assert not vicinal.warns("measure", specked, *options, "--min-size", 4)
    assert len(pd.read_csv(tmp_path / "o.csv")) == 4
    assert not vicinal.warns("measure", clean, *options)


@pytest.mark.parametrize(
    ("crs", "left", "top", "step"),
    [
        (3857, 1e6, 8.4e6, 10),  # Web Mercator
        (3857, 1e6, 9e6, 20_000),
        (3413, -1e6, 1e6, 20_000),  # around the pole
        (6933, 0, 6.5e6, 100),  # true areas, but no true lengths
        (3832, 3.3e6, -5e6, 1000),  # across the date line
        (4326, 10, 70, 0.2),
    ],
)
def test_a_map_is_measured_on_the_ground(vicinal, tmp_path, crs, left, top, step):
    rasterio, pyproj = pytest.importorskip("rasterio"), pytest.importorskip("pyproj")
    place = {"crs": f"EPSG:{crs}", "transform": rasterio.Affine(step, 0, left, 0, -step, top)}
    y, x = np.indices((200, 200)) + 0.5
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    east, north = to_degrees(left + step * x, top - step * y)
    earth, center = pyproj.Geod(ellps="WGS84"), np.array([east[100, 100], north[100, 100]])
    distances = earth.inv(*np.tile(center[:, None, None], (1, 200, 200)), east, north)[2]
    radius = 0.9 * min(distances[[0, -1]].min(), distances[:, [0, -1]].min())
    with rasterio.open(
        tmp_path / "m.tif", "w", "GTiff", 200, 200, 1, dtype="uint8", **place
    ) as file:
        file.write(np.uint8(distances < radius), 1)
    vicinal.succeeds("measure", tmp_path / "m.tif", "--class", 1, "-o", tmp_path / "o.csv")
    rim = earth.fwd(*np.tile(center[:, None], 360), np.arange(360), np.full(360, radius))[:2]
    area, perimeter = earth.polygon_area_perimeter(*rim)
    found = pd.read_csv(tmp_path / "o.csv").iloc[0]
    assert found["hectares"] == pytest.approx(abs(area) / 1e4, rel=0.002)
    assert found["perimeter"] == pytest.approx(perimeter, rel=0.01)
    assert found[["major_axis", "minor_axis"]].tolist() == pytest.approx([2 * radius] * 2, rel=0.02)


@pytest.mark.parametrize(("nodata", "is_cut"), [(0, [False, False]), (9, [False, True])])
def test_a_background_that_is_called_no_data_cuts_nothing(vicinal, tmp_path, nodata, is_cut):
    rasterio, labels = pytest.importorskip("rasterio"), squares(2)
    labels[:, 16:] = nodata
    how = {
        "crs": "EPSG:32617",
        "transform": rasterio.Affine(25, 0, 5e5, 0, -25, 4e6),
        "dtype": "uint16",
    }
    with rasterio.open(tmp_path / "m.tif", "w", "GTiff", 40, 20, 1, nodata=nodata, **how) as file:
        file.write(labels, 1)
    vicinal.succeeds("measure", tmp_path / "m.tif", "--numbered", "-o", tmp_path / "o.csv")
    assert pd.read_csv(tmp_path / "o.csv")["touches_border"].tolist() == is_cut
