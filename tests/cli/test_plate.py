"""From strokes or clicks on separate stains to each well's answer."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import center_of_mass, distance_transform_edt
from skimage.measure import label

from vicinal import load, measure
from vicinal.io.annotations.opening import read_annotations
from vicinal.io.wells import wells_of

NAMES = "--label", "2=negative,3=positive"
JOIN = "--join", "w1,w2"


@pytest.fixture(scope="module")
def plate(vicinal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate") / "stains"
    vicinal.succeeds("sample", "stains", "-o", folder)
    given = folder / "wells", folder / "strokes", *JOIN, "--background", 1, *NAMES
    vicinal.succeeds("fit", "objects", *given, "-o", folder / "m")
    outputs = ["-o", folder / "out", "--measure", folder / "cells.csv", "--ring", 3]
    outputs += ["--summary", folder / "wells.csv", "--report", folder / "plate.html"]
    vicinal.succeeds("predict", folder / "m", folder / "wells", *outputs)
    return folder


def site(plate, name="A02_s2"):
    return np.stack([tifffile.imread(plate / f"wells/{name}_w{n}.tif") for n in (1, 2)], axis=-1)


def test_each_well_has_its_kinds_counts_shares_and_means(plate):
    wells, cells = pd.read_csv(plate / "wells.csv"), pd.read_csv(plate / "cells.csv")
    truth = pd.read_csv(plate / "truth.csv", index_col="well")
    counts = wells.pivot_table("count", "well", "class")
    np.testing.assert_allclose(counts, truth, atol=2)
    positive = wells[wells["class"] == "positive"].set_index("well")
    np.testing.assert_allclose(positive["count_share"], counts["positive"] / counts.sum(axis=1))
    by_well = cells[cells["class"] == "positive"].groupby(cells["file"].str[:3])
    np.testing.assert_allclose(positive["average_mean_w2"], by_well["mean_w2"].mean())
    assert set(wells["sites"]) == {2} and set(cells["area_unit"]) == {"µm²"}


def test_five_dabs_of_each_kind_are_enough_though_their_sizes_differ_by_chance(
    vicinal, plate, tmp_path
):
    (tmp_path / "strokes").mkdir()
    shutil.copy(plate / "strokes/A02_s1.tif", tmp_path / "strokes")
    given = plate / "wells", tmp_path / "strokes", *JOIN, "--background", 1, *NAMES
    vicinal.succeeds("fit", "objects", *given, "-o", tmp_path / "m")
    outputs = "-o", tmp_path / "out", "--summary", tmp_path / "wells.csv"
    vicinal.succeeds("predict", tmp_path / "m", plate / "wells", *outputs)
    counts = pd.read_csv(tmp_path / "wells.csv").pivot_table("count", "well", "class")
    np.testing.assert_allclose(counts, pd.read_csv(plate / "truth.csv", index_col=0), atol=2)


def test_python_gives_the_commands_table(plate):
    cells = pd.read_csv(plate / "cells.csv").query("file == 'A02_s2.tif'")
    table = load(plate / "m").measure(site(plate), axes="YXC", ring=3, channels=["w1", "w2"])
    same = ["object", "class", "probability", "size", "mean_w2", "ring_mean_w2"]
    pd.testing.assert_frame_equal(
        table[same], cells[same].reset_index(drop=True), check_dtype=False
    )


def test_measuring_again_keeps_the_kinds(vicinal, plate, tmp_path):
    given = plate / "out", "--images", plate / "wells", *JOIN, "--ring", 3
    vicinal.succeeds("measure", *given, "-o", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_bytes() == (plate / "cells.csv").read_bytes()


def test_the_report_shows_every_well_and_keeps_names_as_text(vicinal, plate, tmp_path):
    page = (plate / "plate.html").read_text("utf-8")
    assert all(f"{row}0{n}_s2" in page for row in "AB" for n in range(1, 5))
    names = "--label", "2=<b>no</b>,3=yes", "--background", 1, "-o", tmp_path / "m"
    vicinal.succeeds("fit", "objects", plate / "wells", plate / "strokes", *JOIN, *names)
    outputs = "-o", tmp_path / "out", "--report", tmp_path / "r.html", "--pick", "A01*"
    vicinal.succeeds("predict", tmp_path / "m", plate / "wells", *outputs)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "&lt;b&gt;no" in page and "<b>no" not in page


def test_a_missing_stain_fails_only_its_own_image(vicinal, plate, tmp_path):
    shutil.copytree(plate / "wells", tmp_path / "wells")
    (tmp_path / "wells/A01_s1_w2.tif").unlink()
    status, _, said = vicinal._run(
        ["predict", plate / "m", tmp_path / "wells", "-o", tmp_path / "o"]
    )
    assert status == 2 and "A01_s1_w2.tif" in said
    assert len(list((tmp_path / "o").glob("*.tif"))) == 15


def test_a_chosen_channel_is_all_that_the_model_sees_but_all_are_measured(vicinal, plate, tmp_path):
    given = plate / "wells", plate / "strokes", *JOIN, "--background", 1, "--channel", "w1"
    vicinal.succeeds("fit", "objects", *given, "-o", tmp_path / "m")
    image, model = site(plate), load(tmp_path / "m")
    found = [model.measure(image * [1, gain], axes="YXC") for gain in (1, 50)]
    pd.testing.assert_frame_equal(*(each.filter(regex="^(?!.*_2$)") for each in found))
    np.testing.assert_allclose(50 * found[0]["mean_2"], found[1]["mean_2"])


def test_strokes_in_color_and_from_qupath_give_the_same_objects(vicinal, plate, tmp_path):
    strokes, image = tifffile.imread(plate / "strokes/A02_s1.tif"), plate / "wells/A02_s1_w1.tif"
    colors = np.array([(0, 0, 0), (0, 0, 255), (255, 0, 0), (0, 255, 0)], np.uint8)
    Image.fromarray(colors[strokes]).save(tmp_path / "s.png")
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "MultiPoint", "coordinates": (places[:, ::-1] + 0.5).tolist()},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for value, name in enumerate(["Background", "a", "b"], 1)
        for places in [np.argwhere(strokes == value)]
    ]
    (tmp_path / "s.geojson").write_text(json.dumps(features))
    found = []
    for given in (
        [plate / "strokes/A02_s1.tif", "--background", 1],
        [tmp_path / "s.png", "--background", "#0000FF"],
        [tmp_path / "s.geojson"],
    ):
        vicinal.succeeds("fit", "objects", image, *given, "-o", tmp_path / "m")
        found.append(load(tmp_path / "m").predict(site(plate)[..., 0]))
        assert len(load(tmp_path / "m").kinds_) == 2
    assert found[0].max() > 20 and all(np.array_equal(found[0], each) for each in found)


@pytest.fixture(scope="module")
def points(plate):
    """The found nuclei of three sites as clicks."""
    cells = pd.read_csv(plate / "cells.csv").query("file.str.match('A0[23]_s1|B02_s1')")
    table = cells[["file", "x", "y", "class"]].assign(x=cells.x / 0.65, y=cells.y / 0.65)
    table.rename(columns={"class": "label"}).to_csv(plate / "points.csv", index=False)
    return plate / "points.csv"


def test_clicks_are_learned_and_scored_and_give_no_sizes(vicinal, plate, points, tmp_path):
    said = vicinal.succeeds("fit", "objects", plate / "wells", points, *JOIN, "-o", tmp_path / "m")
    assert "It finds places, not sizes" in said
    outputs = "-o", tmp_path / "o", "--measure", tmp_path / "t.csv", "--summary", tmp_path / "s.csv"
    said = vicinal.succeeds("predict", tmp_path / "m", plate / "wells", *outputs)
    for name in "t.csv", "s.csv":
        assert not pd.read_csv(tmp_path / name).filter(regex="size|area|diam|^share").shape[1]
    counts = pd.read_csv(tmp_path / "s.csv").pivot_table("count", "well", "class")
    np.testing.assert_allclose(counts, pd.read_csv(plate / "truth.csv", index_col=0), atol=5)
    assert "Pixels" not in said
    for model in tmp_path / "m", plate / "m":
        given = model, plate / "wells", points, "--report", tmp_path / "r.html"
        scores = vicinal.reports("evaluate", *given)
        assert scores["metric"] == "F1" and scores["score"] > 0.9
        assert scores["scores"]["count error"] < 0.08
        true = {kind: row["true"] for kind, row in scores["by_kind"].items()}
        assert true == pd.read_csv(points)["label"].value_counts().to_dict()


def test_strokes_and_points_are_refused_where_they_cant_score(vicinal, plate, points):
    wells, strokes = plate / "wells", plate / "strokes"
    assert "strokes" in vicinal.refuses("evaluate", plate / "m", wells, strokes)
    for given in [strokes, "--background", 1], [points]:
        assert "takes masks" in vicinal.refuses("compare", "objects", wells, *given, *JOIN)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("x,y,label\n3,5,a\n8,2,b\n", "ab"),
        ("x,y,label\n3,5,\n8,2,b\n", ["", "b"]),
        ("X;Y;Class\n3,0;5,0;a\n8,0;2,0;b\n", "ab"),
        ("index,axis-0,axis-1,label\n0,5.2,2.9,a\n1,1.8,8.1,b\n", "ab"),
        ("x\ty\tclass\tname\tcolor\n3.9\t5.9\ta\t\t1\n8.1\t2.1\tb\t\t2\n", "ab"),
        ("Classification,Centroid X px,Centroid Y px\na,3.9,5.9\nb,8.1,2.1\n", "ab"),
        (" ,Area,Mean,X,Y,Counter\n1,0,9,3,5,0\n2,0,9,8,2,1\n", ["counter 0", "counter 1"]),
        (" ,Label,Mean,X,Y\n1,a.tif:0001,9,3,5\n2,a.tif:0002,9,8,2\n", ["", ""]),
    ],
    ids=["plain", "blank", "commas", "napari", "QuPath", "detections", "counters", "Fiji"],
)
def test_each_tools_table_gives_the_same_points(tmp_path, text, labels):
    (path := tmp_path / "p.csv").write_text(text)
    (image,) = read_annotations(path).images
    assert [shape.box[:2] for shape in image.shapes] == [(5, 3), (2, 8)]
    assert [shape.label for shape in image.shapes] == list(labels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n3,5\n400,2\n500,2\n600,2\n", "3 of 4 points"),
        ("x,y\n3,5\n8,\n", "line 3 lacks a coordinate"),
        ("x,y,unit\n3,5,µm\n", "in µm"),
        ("Centroid X µm,Centroid Y µm\n3,5\n", "in µm"),
        (" ,Mean,X,Y\n1,9,3.25,5.85\n", "is calibrated"),
        ("a,b\n3,5\n", "columns x and y"),
        ("x,y\n", "p.csv"),
    ],
)
def test_points_that_may_be_misplaced_are_refused(vicinal, plate, tmp_path, text, cause):
    (path := tmp_path / "p.csv").write_text(text, "utf-8")
    image = plate / "wells/A01_s1_w1.tif"
    assert cause in vicinal.refuses("fit", "objects", image, path, "-o", tmp_path / "m")


def test_a_kind_called_0_is_no_background(vicinal, plate, points, tmp_path):
    table = pd.read_csv(points)
    table.assign(label=1 * (table.label == "positive")).to_csv(tmp_path / "p.csv", index=False)
    given = plate / "wells", tmp_path / "p.csv", *JOIN, "--set", "stages=1"
    vicinal.succeeds("fit", "objects", *given, "-o", tmp_path / "m")
    info = vicinal.reports("info", tmp_path / "m")
    assert (info["learned_from"], list(info["kinds"])) == ("points", ["0", "1"])


def test_a_ring_is_the_nearest_background():
    rng = np.random.default_rng(0)
    numbers, image = label(rng.random((40, 50)) < 0.004), rng.random((40, 50))
    distances = np.array([distance_transform_edt(numbers != n) for n in np.unique(numbers)[1:]])
    table = measure(numbers, image, ring=4.5)
    for index, own in enumerate(distances):
        others = np.delete(distances, index, axis=0).min(axis=0)
        is_near = (own > 0) & (own <= 4.5)
        assert (is_near & (own < others)).sum() <= table.ring_size[index]
        assert table.ring_size[index] <= (is_near & (own <= others)).sum()
        if not (is_near & (own == others)).any():
            assert table.ring_mean_1[index] == pytest.approx(image[is_near & (own < others)].mean())


def test_a_spacing_with_a_unit_gives_areas_in_it(vicinal, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", numbers := np.pad(np.ones((4, 5), np.uint8), 2))
    vicinal.succeeds("measure", tmp_path / "a.tif", "--spacing", "0.5um", "-o", tmp_path / "t.csv")
    (row,) = pd.read_csv(tmp_path / "t.csv").itertuples()
    assert (row.area, row.area_unit, row.x) == (5, "µm²", center_of_mass(numbers)[1] / 2)


@pytest.mark.parametrize(
    "pattern",
    [
        "P1_{row}{column:02}_s{site}.tif",
        "r{number:02}c{column:02}f{site:02}p01.tiff",
        "{row} - {column}(fld {site}).tif",
        "plate_{row}_{column}_{site}.zarr",
    ],
)
def test_sites_are_pooled_by_well_and_plates_are_not(pattern):
    places = [("B", 2, 3, 1), ("B", 2, 3, 2), ("C", 3, 11, 1)]
    keys = "row", "number", "column", "site"
    names = [pattern.format(**dict(zip(keys, each, strict=True))) for each in places]
    first, second, third, other = wells_of([*names, f"day2/{names[0]}"]).values()
    assert (first.name, third.name, other.name) == ("B03", "C11", "B03")
    assert first == second != other


@pytest.mark.parametrize(
    "pattern", ["P{}_A04_s1.tif", "P0{}_A04.tif", "D{}/A04.tif", "D{}_A04.tif"]
)
def test_plates_and_days_are_not_taken_for_wells(pattern):
    wells = wells_of([pattern.format(number) for number in (1, 2, 3)]).values()
    assert {well.name for well in wells} == {"A04"} and len({well.plate for well in wells}) == 3
