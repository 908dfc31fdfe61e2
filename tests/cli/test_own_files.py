"""The main jobs, on files as loggers, observers and paint programs leave them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from vicinal import load
from vicinal.io.images.files import ImageReader

QUICK = "--set", "stages=1", "--set", "folds=2", "--set", "neighbors=0", "--epoch", "none"
FIT = "fit", "sequences", "logs", "--order", "Timestamp", "--label", "Behaviour", *QUICK


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sheet(tmp_path):
    """Two logs in UTC, in which a rest is followed by a walk, and an observer's sheet of them."""
    (tmp_path / "logs").mkdir()
    times = pd.date_range("2024-05-01 09:00", periods=201, freq="s").strftime("%Y-%m-%dT%H:%M:%SZ")
    rows = []
    for name, change in ("Ewe01", 50), ("Ewe02", 120):
        signal = (np.arange(200) >= change) + np.random.default_rng(change).normal(0, 0.1, 200)
        pd.DataFrame({"Timestamp": times[:-1], "x": signal}).to_csv(f"logs/{name}.csv", index=False)
        rows += [(name, "rest", times[0], times[change]), (name, "walk", times[change], times[-1])]
    return pd.DataFrame(rows, columns=["Animal", "Behaviour", "Start time", "End time"])


@pytest.mark.parametrize("ends", [("Start time", "End time"), ("from", "to"), ("onset", "offset")])
def test_an_observers_sheet_needs_no_renaming(sheet, ends, vicinal):
    text = sheet.set_axis([*sheet.columns[:2], *ends], axis=1).to_csv(index=False)
    Path("sheet.csv").write_text(text.replace(",", ", "))
    vicinal.succeeds(*FIT, "--intervals", "sheet.csv", "-o", "m.vicinal")
    assert list(load("m.vicinal").class_counts_) == [170, 230]
    one = vicinal.reports("evaluate", "m.vicinal", "logs/Ewe02.csv", "--intervals", "sheet.csv")
    assert one["by_class"]["rest"]["samples"] == 120
    vicinal.succeeds("predict", "m.vicinal", "logs", "--intervals", "bouts.csv")
    again = vicinal.reports("evaluate", "m.vicinal", "logs", "--intervals", "bouts.csv")
    assert again["accuracy"] == 1


def test_a_sheet_without_the_loggers_zone_is_refused(sheet, vicinal):
    command = *FIT, "--intervals", "sheet.csv", "-o", "m.vicinal"
    sheet.to_csv("sheet.csv", index=False)
    assert "zone" not in vicinal.warns(*command)
    sheet.replace("Z$", "", regex=True).to_csv("sheet.csv", index=False)
    assert "--timezone" in vicinal.refuses(*command)
    sheet.replace("T09", "T10", regex=True).to_csv("sheet.csv", index=False)
    message = vicinal.refuses(*command)
    assert "runs from 2024-05-01 09:00:00" in message and "from 2024-05-01 10:00:00" in message


@pytest.fixture
def wells(tmp_path):
    """Two wells of 0.5 µm a pixel with a bright square each, and strokes on a white canvas."""
    for name in "wells", "painted":
        (tmp_path / name).mkdir()
    for seed, name in enumerate(["A01", "A02"]):
        image = np.random.default_rng(seed).integers(100, 140, (64, 64), np.uint16)
        image[20:40, 20:40] += 900
        how = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}
        tifffile.imwrite(f"wells/{name}_dapi.tif", image, **how)
        canvas = np.full((64, 64, 3), 255, np.uint8)
        canvas[30], canvas[30, 20:40] = (0, 0, 255), (255, 0, 0)
        canvas[:, 30] = canvas[30]
        Image.fromarray(canvas).save(f"painted/{name}_strokes.png")


def test_strokes_on_white_give_totals_in_the_wells_units(wells, vicinal):
    command = "fit", "pixels", "wells", "painted", "-o", "m.vicinal", "--set", "stages=1"
    assert "--ignore-label '#ffffff'" in vicinal.refuses(*command, "--ignore-label", "0")
    assert "unpainted" not in vicinal.warns(*command, "--ignore-label", "#ffffff")
    vicinal.succeeds("predict", "m.vicinal", "wells", "-o", "out", "--summary", "totals.csv")
    totals = pd.read_csv("totals.csv").query("`class` == 2")
    assert totals["unit"].tolist() == ["µm", "µm"]
    np.testing.assert_allclose(totals["area"], totals["size"] / 4)
    np.testing.assert_allclose(totals["size"], 400, rtol=0.1)


def test_a_resolution_for_print_is_no_pixel_size(vicinal):
    Image.fromarray(np.ones((8, 8), np.uint8)).save("labels.png", dpi=(300, 300))
    vicinal.succeeds("measure", "labels.png", "-o", "objects.csv")
    assert pd.read_csv("objects.csv")[["area", "unit"]].values.tolist() == [[64, "pixel"]]


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_pictures_from_the_web_are_read(suffix, tmp_path):
    colors = np.random.default_rng(0).choice([0, 255], (9, 7, 3)).astype(np.uint8)
    Image.fromarray(colors).save(f"a.{suffix}", lossless=True)
    (frame,) = ImageReader().frames(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(frame.read(), colors)


def test_polygons_whose_classes_differ_in_case_are_of_one_class(vicinal):
    geopandas = pytest.importorskip("geopandas")
    vicinal.succeeds("sample", "land")
    polygons = geopandas.read_file("land/training.gpkg")
    polygons.loc[polygons["cover"].eq("water").idxmax(), "cover"] = "Water"
    polygons.to_file("typed.gpkg")
    given = "land/scene.tif", "typed.gpkg", "--label", "cover", "--preset", "scribbles"
    assert "'Water' as 'water'" in vicinal.warns("fit", "pixels", *given, "-o", "m.vicinal")
    names = vicinal.reports("info", "m.vicinal")["names"]
    assert [*names.values()] == ["crops", "forest", "town", "water"]
