import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from vicinal import load
from vicinal.metrics import TagScores

COLORS = {"warm/red": (220, 20, 20), "warm/<b>gold": (220, 200, 20), "blue": (20, 20, 220)}


def rows(count, seed):
    random = np.random.default_rng(seed)
    x, y = random.choice([-1, 1], (2, count)) + random.normal(0, 0.15, (2, count))
    tags = np.char.add(np.where(x > 0, "chart/bar", "chart/line"), np.where(y > 0, "|photo", ""))
    return pd.DataFrame({"x": x, "y": y, "lab": random.choice(["a", "b"], count), "tags": tags})


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def saved(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def tables(tmp_path_factory, vicinal):
    folder = tmp_path_factory.mktemp("tagged")
    saved(rows(30, 1), folder / "test.csv")
    vicinal.succeeds("fit", "tags", saved(rows(60, 0), folder / "train.csv"), "-o", folder / "m")
    return folder


@pytest.fixture(scope="module")
def pictures(tmp_path_factory, vicinal):
    folder, random = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    (folder / "images").mkdir()
    names = [f"{i // 2:02}.{'png' if i % 2 else 'jpg'}" for i in range(24)]
    table = pd.DataFrame({"name": names, "kind": list(COLORS) * 8})
    for name, tag in table.to_numpy():
        y, x = np.indices((32, 40))
        stripes = np.sin([x, y, x + y][list(COLORS).index(tag)] + random.random())
        pixels = COLORS[tag] * (0.6 + 0.4 * stripes[..., None])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / name)
    saved(table, folder / "tags.csv")
    vicinal.succeeds("fit", "tags", *picture_inputs(folder), "-o", folder / "m")
    return folder


def picture_inputs(folder):
    return folder / "tags.csv", "--images", folder / "images", "--file", "name", "--label", "kind"


def test_a_table_is_tagged_and_scored_alike(vicinal, tables, tmp_path):
    inputs, output = (tables / "m", tables / "test.csv"), tmp_path / "out.csv"
    vicinal.succeeds("predict", *inputs, "-o", output, "--probabilities", tmp_path / "p.csv")
    table, values = read(output), read(tmp_path / "p.csv")
    assert list(table) == ["x", "y", "lab", "tags", "predicted"]
    assert (table.predicted == table.tags).mean() > 0.9
    assert list(values) == ["chart", "chart/bar", "chart/line", "photo"]
    assert ((values.photo > 0.5) == (table.y > 0)).mean() > 0.9
    expected = TagScores(table.tags.str.split("|"), table.predicted.str.split("|")).micro_f1()
    assert vicinal.reports("evaluate", *inputs)["score"] == pytest.approx(expected)
    assert "Hamming loss of no tags" in vicinal.succeeds("evaluate", *inputs)
    assert "reads categories from lab." in vicinal.succeeds("info", tables / "m")
    assert vicinal.reports("info", tables / "m")["kind"] == "tags"


def test_unknown_tags_are_misses(vicinal, tables, tmp_path):
    table = rows(30, 1).assign(tags=lambda table: table.tags + "|map")
    inputs = tables / "m", saved(table, tmp_path / "t.csv")
    scores = vicinal.reports("evaluate", *inputs, "--report", tmp_path / "r.html")
    assert scores["unknown_classes"] == ["map"]
    assert scores["by_class"]["map"]["recall"] == 0
    assert scores["score"] == pytest.approx(load(inputs[0]).score(table.iloc[:, :3], table.tags))


def test_empty_cells_are_unlabeled_unless_kept(vicinal, tables, tmp_path):
    table = rows(40, 0)
    table.loc[[0, 3, 5], "tags"] = ["", " ", "Photo|a, b"]
    path, model = saved(table, tmp_path / "t.csv"), tmp_path / "m"
    printed = vicinal.succeeds("fit", "tags", path, "-o", model)
    for note in ("unlabeled: lines 2, 5.", "ned: 'Photo', 'a, b'", "Photo and photo", "'a, b'"):
        assert note in printed
    assert vicinal.reports("evaluate", model, path)["samples"] == 38
    assert vicinal.reports("evaluate", model, path, "--keep-untagged")["samples"] == 40
    assert "2 of them without" in vicinal.succeeds(
        "fit", "tags", path, "-o", model, "--keep-untagged"
    )
    assert vicinal.reports("evaluate", model, path)["samples"] == 40


def test_a_hierarchy_places_bare_names(vicinal, tmp_path):
    table = rows(40, 0).assign(tags=lambda table: table.tags.str.replace("chart/", ""))
    path, tree, model = saved(table, tmp_path / "t.csv"), tmp_path / "tree.csv", tmp_path / "m"
    fit = "fit", "tags", path, "-o", model, "--hierarchy", tree
    tree.write_text("parent,node\n,chart\nchart,bar\nchart,line\n")
    assert "column 'tags': The tag 'photo' is not in the hierarchy" in vicinal.refuses(*fit)
    tree.write_text("node,parent\nbar,line\nline,bar\n")
    assert "tree.csv: The parents form a cycle" in vicinal.refuses(*fit)
    tree.write_text("name,code,parent\nA,chart,\nB,bar,chart\nC,line,chart\nD,photo,\n")
    vicinal.succeeds(*fit)
    assert vicinal.reports("evaluate", model, path)["by_class"]["chart/bar"]["F1"] > 0.9


def test_images_are_tagged_from_a_folder_a_file_or_a_table(vicinal, pictures, tmp_path):
    truth, output = read(pictures / "tags.csv"), tmp_path / "out.csv"
    predict = "predict", pictures / "m", "-o", output
    vicinal.succeeds(*predict, pictures / "images", "--probabilities", tmp_path / "p.csv")
    assert read(output).equals(truth.set_axis(["file", "predicted"], axis=1))
    assert read(tmp_path / "p.csv").file.tolist() == truth.name.tolist()
    vicinal.succeeds(*predict, pictures / "images" / "00.jpg")
    assert output.read_text() == "file,predicted\n00.jpg,warm/red\n"
    vicinal.succeeds(*predict, pictures / "tags.csv", "--images", pictures / "images")
    assert read(output).equals(truth.assign(predicted=truth.kind))


def test_the_report_shows_mistakes_and_keeps_names_as_text(vicinal, pictures, tmp_path):
    table = read(pictures / "tags.csv")
    table.loc[0, "kind"] = "blue"
    inputs = pictures / "m", saved(table, tmp_path / "t.csv"), "--images", pictures / "images"
    vicinal.succeeds("evaluate", *inputs, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<b>gold" not in page
    assert "warm/&lt;b&gt;gold" in page
    assert (page.count("<polyline"), page.count("<img")) == (5, 12)
    worst = page.split('id="worst"')[1].split("</figure>")[0]
    assert '<dt>Missed</dt><dd><bdi class="tag mistake">blue<' in worst
    assert '<dt>Wrong</dt><dd><bdi class="tag mistake">warm/red<' in worst


def test_features_can_be_set(vicinal, pictures, tmp_path):
    fit = "fit", "tags", *picture_inputs(pictures), "-o", tmp_path / "m", "--set"
    vicinal.succeeds(*fit, "features=KroneckerFeatures('leading', size=4)")
    assert "size=4" in vicinal.succeeds("info", tmp_path / "m")
    assert "Use one of KroneckerFeatures" in vicinal.refuses(*fit, "features=HOG")


def test_a_folder_is_tagged_past_a_bad_image(vicinal, pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "copy")
    vicinal.succeeds("fit", "tags", *picture_inputs(folder), "-o", tmp_path / "m")
    (folder / "images" / "03.png").write_text("no picture")
    output = tmp_path / "tags.csv"
    status, _, stderr = vicinal._run(["predict", tmp_path / "m", folder / "images", "-o", output])
    assert (status, "03.png can't be read" in stderr) == (2, True)
    assert "05.png" in output.read_text()
    assert "03.png" not in output.read_text()


def test_bad_images_are_named(vicinal, pictures, tmp_path):
    folder = shutil.copytree(pictures, tmp_path / "copy")
    fit = "fit", "tags", *picture_inputs(folder), "-o", tmp_path / "m"
    (folder / "images" / "03.png").write_text("no picture")
    assert "03.png can't be read" in vicinal.refuses(*fit)
    (folder / "images" / "05.png").unlink()
    (folder / "images" / "09.jpg").unlink()
    assert "05.png (line 13), 09.jpg (line 20)" in vicinal.refuses(*fit)
    saved(read(folder / "tags.csv").iloc[[0, 1, 0]], folder / "tags.csv")
    assert "00.jpg on lines 2, 4" in vicinal.refuses(*fit)
    assert not (tmp_path / "m").exists()


def test_mistakes_name_the_remedy(vicinal, tables, pictures, tmp_path):
    of_rows = "predict", tables / "m", tables / "test.csv", "-o", tmp_path / "o.csv"
    fit = "fit", "tags", pictures / "tags.csv", "-o", tmp_path / "m"
    for remedy, arguments in {
        "--images DIR --file name": (*fit, "--label", "kind"),
        "no column 'tags'": fit,
        "Leave out --images": (*of_rows, "--images", pictures),
        "Leave out --shift, --graph-cut": (*of_rows, "--graph-cut", 0, "--shift", 1),
        "End it in .csv": (*of_rows, "--probabilities", tmp_path / "p.tif"),
        "is an input": (*of_rows, "--probabilities", tables / "test.csv"),
        "Give one table": ("predict", tables / "m", pictures / "images", "-o", tmp_path / "o.csv"),
        "names with --images": ("evaluate", pictures / "m", pictures / "tags.csv"),
        "one table": ("evaluate", pictures / "m", pictures / "images", pictures / "tags.csv"),
    }.items():
        assert remedy in vicinal.refuses(*arguments)
    assert not list(tmp_path.iterdir())


def test_compare_runs_every_method(vicinal, tables, pictures, tmp_path):
    for inputs in ([tables / "train.csv"], picture_inputs(pictures)):
        report = tmp_path / "r.html"
        result = vicinal.reports("compare", "tags", *inputs, "--folds", 2, "--report", report)
        scores = {method["name"]: method["score"] for method in result["methods"]}
        assert (result["skipped"], result["unit"], len(scores)) == ({}, "item", 5)
        assert min(scores[name] for name in ("Vicinal", "one-vs-rest SVC", "random forest")) > 0.85
        assert "better than most frequent tags" in " ".join(result["verdict"])
        assert "Precision against recall" in report.read_text(encoding="utf-8")
