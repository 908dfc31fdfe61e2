import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn.metrics import jaccard_score

from vicinal import load

QUICK = ("--set", "stages=2", "--set", "max_samples=2000")
UNLABELED = 9


def scene(seed, shape=(32, 40)):
    random = np.random.default_rng(seed)
    bright = np.indices(shape)[-1] > random.integers(shape[-1] // 3, 2 * shape[-1] // 3)
    image = (90 + 60 * bright + random.normal(0, 20, shape)).clip(0, 255).astype(np.uint8)
    return image, (300 * bright).astype(np.uint16)


def read(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, vicinal):
    folder = tmp_path_factory.mktemp("pixels")
    for seed, stem in enumerate("abcd"):
        image, mask = scene(seed)
        mask[:4] = UNLABELED
        for kind, values in [("images", image), ("masks", mask)]:
            (folder / kind).mkdir(exist_ok=True)
            Image.fromarray(values).save(folder / kind / f"{stem}.png")
    (folder / "groups.csv").write_text("file,group\na.png,x\nb.png,x\nc.png,y\nd.png,y\n")
    printed = vicinal.succeeds(
        *("fit", "pixels", folder / "images", folder / "masks", "-o", folder / "model"),
        *("--ignore-label", UNLABELED, "--group-file", folder / "groups.csv", *QUICK),
    )
    return folder, printed


@pytest.fixture(autouse=True)
def in_a_copy(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted[0], tmp_path / "copy"))


def test_fit_and_info_show_classes_and_stages(fitted, vicinal):
    scores = load("model").stage_scores_
    bright = sum((read(f"masks/{stem}.png") == 300).sum() for stem in "abcd")
    for printed in (fitted[1], vicinal.succeeds("info", "model")):
        assert f"{100 * bright / (4 * 28 * 40):.1f} %" in printed
        assert f"{scores[1]:.4f}  {scores[1] - scores[0]:+.4f}" in printed
        assert "Each group was left out" in printed
    described = json.loads(vicinal.succeeds("info", "model", "--json"))
    assert (described["classes"], described["format"]) == ([0, 300], 2)


def test_predict_writes_what_the_library_predicts(vicinal):
    vicinal.succeeds("predict", "model", "images", "-o", "out", "--probabilities", "p")
    model, image = load("model"), read("images/c.png")
    np.testing.assert_array_equal(read("out/c.png"), model.predict(image))
    written = np.moveaxis(tifffile.imread("p/c.tif"), 0, -1)
    np.testing.assert_array_equal(written, model.predict_proba(image))


def test_evaluate_pools_the_labeled_pixels(vicinal):
    Image.fromarray(np.roll(read("masks/a.png"), 5, axis=1)).save("masks/a.png")
    scores = json.loads(vicinal.succeeds("evaluate", "model", "images", "masks", "--json"))
    model = load("model")
    truth = np.ravel([read(f"masks/{stem}.png")[4:] for stem in "abcd"])
    predicted = np.ravel([model.predict(read(f"images/{stem}.png"))[4:] for stem in "abcd"])
    iou = jaccard_score(truth, predicted, average=None)
    assert scores["iou"] == pytest.approx({"0": iou[0], "300": iou[1]})
    assert scores["score"] == scores["stage_scores"][1] == pytest.approx(iou.mean())
    assert scores["samples"] == truth.size
    assert f"Mean IoU {iou.mean():.4f}" in vicinal.succeeds("evaluate", "model", "images", "masks")


def test_pixels_without_data_are_marked_and_not_scored(vicinal):
    image = read("images/a.png").astype(np.float32)
    image[-2:] = np.nan
    tifffile.imwrite("a.tif", image)
    scores = json.loads(vicinal.succeeds("evaluate", "model", "a.tif", "masks/a.png", "--json"))
    assert scores["samples"] == 26 * 40
    vicinal.succeeds("predict", "model", "a.tif", "-o", "out.tif", "--probabilities", "p.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif") == UNLABELED, np.isnan(image))


def test_a_volume_from_nifti_to_nifti(vicinal):
    affine = np.diag([3.0, 1, 1, 1])
    image, mask = scene(0, (8, 20, 24))
    nibabel.Nifti1Image(image, affine).to_filename("scan.nii.gz")
    nibabel.Nifti1Image(mask.astype(np.float32), affine).to_filename("mask.nii.gz")
    vicinal.succeeds("fit", "pixels", "scan.nii.gz", "mask.nii.gz", "-o", "volume", *QUICK)
    vicinal.succeeds("predict", "volume", "scan.nii.gz", "-o", "out.nii.gz")
    written = nibabel.load("out.nii.gz")
    np.testing.assert_array_equal(written.affine, affine)
    assert (written.get_fdata() == mask).mean() > 0.95
    assert "Spacing: 3, 1, 1" in vicinal.succeeds("info", "volume")


def test_evaluate_writes_a_report_and_further_metrics(vicinal):
    scores = vicinal.reports("evaluate", "model", "images", "masks", "--report", "r.html")
    counts = np.array(scores["confusion"]["counts"])
    assert scores["by_class"]["300"]["precision"] == counts[1, 1] / counts[:, 1].sum()
    page = Path("r.html").read_text("utf-8")
    assert all(f"{stem}.png" in page for stem in "abcd")


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--graph-cut 16", {"graph_cut": 16}),
        (
            "--shift -1 --shift 2 --set shift_pooling=mean",
            {"shifts": [-1, 2], "shift_pooling": "mean"},
        ),
    ],
)
def test_settings_that_need_no_refit(vicinal, options, settings):
    image = np.random.default_rng(0).normal(scene(0)[0], 60).astype(np.float32)
    tifffile.imwrite("a.tif", image)
    expected = load("model").set_params(**settings).predict(image)
    assert (expected != load("model").predict(image)).any()
    vicinal.succeeds(*f"predict model a.tif -o out.png --probabilities p.tif {options}".split())
    np.testing.assert_array_equal(read("out.png"), expected)
    scores = vicinal.reports(*f"evaluate model a.tif out.png {options}".split())
    assert scores["score"] == 1


def test_info_shows_the_optional_parts_only_when_they_are_in_use(vicinal):
    Path("parts").mkdir()
    for stem in "abcd":
        parts = (read(f"masks/{stem}.png") == 300) * (1 + (np.arange(32)[:, None] > 16))
        Image.fromarray(parts.astype(np.uint8)).save(f"parts/{stem}.png")
    printed = vicinal.succeeds(
        *("fit", "pixels", "images", "masks", "-o", "m", "--ignore-label", UNLABELED, *QUICK),
        *("--preset", "paper", "--parts", "parts", "--set", "features=[Channels()]"),
        *("--set", "classifier=OutputCodes(AdaBoost(5), code='one-vs-all')"),
        *("--set", "classifier__decoding=hamming", "--set", "compression=binary"),
        *("--set", "graph_cut=2", "--set", "shifts=[-1, 0]"),
    )
    lines = {"Preset: paper", "Parts: 0, 1, 2", "Compression: binary", "Shifts: -1, 0"}
    for shown in (printed, vicinal.succeeds("info", "m")):
        assert lines <= set(shown.splitlines())
        assert "Graph cut: 2" in shown
    assert "Preset" not in vicinal.succeeds("info", "model")
    assert load("m").classifier.decoding == "hamming"


def test_one_models_probabilities_are_maps_for_another(vicinal):
    vicinal.succeeds("predict", "model", "images", "-o", "out", "--probabilities", "p")
    fit = f"fit pixels images masks -o m --maps p --ignore-label {UNLABELED}"
    assert "Maps from another detector: 2" in vicinal.succeeds(*fit.split(), *QUICK)
    vicinal.succeeds("predict", "m", "images", "-o", "out", "--maps", "p", "--probabilities", "q")
    image = read("images/c.png")
    expected = load("m").predict_proba(image, maps=load("model").predict_proba(image))
    np.testing.assert_array_equal(np.moveaxis(tifffile.imread("q/c.tif"), 0, -1), expected)
    scores = vicinal.reports("evaluate", "m", "images", "masks", "--maps", "p")
    assert scores["score"] > 0.9

    predict = ("predict", "m", "images", "-o", "out")
    assert "with --maps" in vicinal.refuses(*predict)
    assert "is an input" in vicinal.refuses(*predict, "--maps", "p", "--probabilities", "p")
    Path("p/b.tif").unlink()
    assert "b.png has no map in p" in vicinal.refuses(*predict, "--maps", "p")


def test_compare_keeps_groups_whole_and_writes_a_report(vicinal):
    result = vicinal.reports(
        *("compare", "pixels", "images", "masks", "--ignore-label", UNLABELED, *QUICK),
        *("--group-file", "groups.csv", "--leave-one-out", "--report", "r.html"),
        *("--methods", "base classifier", "--set", "features=Channels"),
    )
    assert (result["unit"], result["units"]) == ("group", ["x", "y"])
    assert len(result["methods"]) == 2
    assert result["ours"] in Path("r.html").read_text("utf-8")


def test_a_mask_that_may_number_objects_needs_a_flag(vicinal):
    Image.fromarray((np.arange(32 * 40).reshape(32, 40) // 20).astype(np.uint8)).save("many.png")
    command = "fit pixels images/a.png many.png -o m --set stages=1 --set max_samples=200"
    assert "many.png has 64 values" in vicinal.refuses(*command.split())
    vicinal.succeeds(*command.split(), "--many-classes")


@pytest.mark.parametrize("command", ["evaluate model images masks", "fit pixels images masks -o m"])
def test_a_mask_of_another_size_is_named(vicinal, command):
    Image.new("L", (8, 8)).save("masks/b.png")
    assert "b.png" in vicinal.refuses(*command.split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit pixels images masks -o masks/a.png", "is an input"),
        ("fit pixels images masks -o groups.csv/model", "Can't write"),
        ("fit pixels nowhere masks -o m", "nowhere doesn't exist"),
        ("fit pixels images masks -o m --axes TYX", "--axes"),
        ("fit pixels images masks -o m --spacing 0,1", "--spacing"),
        ("fit pixels images masks -o m --set stages=many", "stages"),
        ("predict model images -o images", "holds the input"),
        ("predict model images/a.png -o images/a.png", "is an input"),
        ("predict model images/a.png -o a.tif --probabilities a.tif", "twice"),
        ("predict model images/a.png -o a.png --probabilities p.png", "End it in .tif"),
        ("predict model groups.csv -o out.csv", ".png"),
        ("evaluate model images", "Give the masks"),
        ("evaluate model images masks --report model", "is an input"),
        ("evaluate model images masks --report r.pdf", "End it in .html"),
        ("evaluate model images masks --memory 1MB", "too little"),
        ("evaluate model images masks --maps masks", "without maps"),
        ("evaluate model images masks --set stages=1", "can only change graph_cut"),
        ("predict model images -o out --graph-cut -1", "graph_cut"),
        ("predict model images -o out --shift nan", "shifts"),
        ("fit pixels images masks -o m --preset thesis", "--preset"),
        ("fit pixels images masks -o m --parts masks/a.png", "b.png has no part mask"),
        ("compare pixels images masks --report masks/a.png", "is an input"),
        ("compare pixels images masks --folds 2 --leave-one-out", "either"),
        ("compare pixels images masks --methods magic", "magic"),
    ],
)
def test_mistakes(vicinal, command, message):
    assert message in vicinal.refuses(*command.split())
