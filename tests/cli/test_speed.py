"""What the ways of being quick must not change."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile

from vicinal import PixelLabeler
from vicinal.labeling import warming
from vicinal.labeling.pixels import predict_files


@pytest.fixture(scope="module")
def model(blobs):
    return PixelLabeler(stages=2, max_samples=2000).fit(*blobs(noise=0.4))


@pytest.fixture
def wells(model, blobs, tmp_path, monkeypatch):
    """A folder with a gap, an odd size, and an image that is unfamiliar in part."""
    monkeypatch.chdir(tmp_path)
    model.save("m.vicinal")
    images = {f"{n}.tif": blobs((48, 56 + 9 * (n == 3)), n, noise=0.4)[0] for n in range(7)}
    images["1.tif"][:5] = np.nan
    images["5.tif"][:16] += 100
    (tmp_path / "wells").mkdir()
    for name, image in images.items():
        tifffile.imwrite(f"wells/{name}", image)
    return images


@pytest.mark.parametrize("on_cluster", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_folder_goes_to_labels_and_a_table(model, wells, vicinal, request, on_cluster):
    command = ["predict", "m.vicinal", "wells", "-o", "out", "--measure", "objects.csv"]
    if on_cluster:
        command += ["--scheduler", request.getfixturevalue("cluster").scheduler.address]
    vicinal.succeeds(*command)
    for name, image in wells.items():
        np.testing.assert_array_equal(tifffile.imread(f"out/{name}"), model.predict(image))
    vicinal.succeeds("measure", "out", "--images", "wells", "-o", "apart.csv")
    pd.testing.assert_frame_equal(pd.read_csv("objects.csv"), pd.read_csv("apart.csv"))


def test_predict_measures_by_the_options_of_measure(wells, vicinal, tmp_path):
    command = "predict", "m.vicinal", "wells", "-o", "out"
    assert "need --measure" in vicinal.refuses(*command, "--split")
    assert "classes are: 0, 1" in vicinal.refuses(*command, "--measure", "a.csv", "--class", "2")
    assert not (tmp_path / "out").exists()
    options = "--class", "0", "--split", "--min-size", "40", "--summary"
    vicinal.succeeds(*command, "--measure", "a.csv", *options, "a-files.csv")
    vicinal.succeeds("measure", "out", "--images", "wells", "-o", "b.csv", *options, "b-files.csv")
    for name in "{}.csv", "{}-files.csv":
        predicted, measured = (pd.read_csv(name.format(each)) for each in "ab")
        if "files" in name:
            assert predicted.pop("unfamiliar").max() == pytest.approx(1 / 3, abs=0.02)
        pd.testing.assert_frame_equal(predicted, measured)


@pytest.mark.filterwarnings("always::UserWarning")
def test_an_unusual_image_is_named_once_and_a_bad_one_is_not_measured(wells, vicinal, tmp_path):
    vicinal.succeeds("predict", "m.vicinal", "wells", "-o", "out")
    (tmp_path / "wells" / "2.tif").write_bytes(b"damaged")
    command = "predict", "m.vicinal", "wells", "-o", "out", "--measure", "objects.csv"
    status, _, printed = vicinal._run(command)
    assert (status, printed.count("5.tif is 33% unlike"), "2.tif" in printed) == (2, 1, True)
    assert set(pd.read_csv("objects.csv")["file"]) <= set(wells) - {"2.tif"}


def test_the_files_of_a_failed_batch_are_labeled_in_turn(model, wells, vicinal, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(predict_files, "_label_batch", fail)
    vicinal.succeeds("predict", "m.vicinal", "wells", "-o", "out")
    np.testing.assert_array_equal(tifffile.imread("out/6.tif"), model.predict(wells["6.tif"]))


def test_a_table_that_cannot_be_written_is_refused_first(wells, vicinal, tmp_path):
    command = "predict", "m.vicinal", "wells", "-o", "out", "--measure", "objects.png"
    assert "doesn't name a table's format" in vicinal.refuses(*command)
    assert not (tmp_path / "out").exists()


def test_labeling_an_image_imports_neither_scikit_learn_nor_pandas(model, wells):
    code = """
import sys
from vicinal.cli import main
try:
    main()
finally:
    print({"sklearn", "pandas", "lightgbm", "matplotlib"} & set(sys.modules))
"""
    command = sys.executable, "-c", code, "predict", "m.vicinal", "wells/0.tif", "-o", "0.tif"
    assert subprocess.run(command, capture_output=True, check=True).stdout.split()[-1] == b"set()"
    np.testing.assert_array_equal(tifffile.imread("0.tif"), model.predict(wells["0.tif"]))


def test_the_helper_compiles_what_a_job_uses(model, wells):
    from vicinal.kernels.guidance import _look_up
    from vicinal.kernels.trees import boosted_scores

    model.predict(wells["0.tif"])
    before = [len(each.signatures) for each in (boosted_scores, _look_up)]
    warming.warm()
    assert [len(each.signatures) for each in (boosted_scores, _look_up)] == before
