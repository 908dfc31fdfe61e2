"""A folder's run keeps what it finished, resumes, and names what it skipped."""

import errno
import socket
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from vicinal import PixelLabeler, SequenceLabeler, Tagger
from vicinal.cli import predict
from vicinal.commands.options import PredictOptions
from vicinal.features import Channels
from vicinal.io import resuming
from vicinal.io.images.files import ImageReader
from vicinal.labeling.pixels import predict_files
from vicinal.lattice import cluster
from vicinal.progress import listening
from vicinal.tagging import predict_files as tag_files

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.errors.Note")
STRIPES = (np.indices((24, 24))[0] // 6 % 2).astype(np.uint8)


def picture(seed, mask=STRIPES):
    return (50 + 100 * mask + np.random.default_rng(seed).integers(9, size=mask.shape)).astype("u1")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.vicinal"
    PixelLabeler(features=Channels(), stages=1, folds=2).fit(picture(0), STRIPES).save(path)
    return path


@pytest.fixture
def images(tmp_path):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate("abcd"):
        Image.fromarray(picture(seed)).save(tmp_path / "in" / f"{name}.png")
    return tmp_path / "in"


@pytest.fixture
def labeling(monkeypatch):
    """Lists the files that get labeled, and raises a file's entry in ``faults`` once."""

    class Labeling(list):
        def __call__(self, task, *arguments):
            self.append(task.file.stem)
            if fault := self.faults.pop(self[-1], None):
                raise fault
            write(task, *arguments)

    write, seen = predict_files._write, Labeling()
    seen.faults = {}
    monkeypatch.setattr(predict_files, "_write", seen)
    return seen


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".vicinal_outputs")


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize("exists", [False, True])
def test_a_stopped_run_keeps_its_files_and_resumes(model, images, labeling, vicinal, stop, exists):
    out, chances = images.parent / "new" / "out", images.parent / "p"
    if exists:
        out.mkdir(parents=True)
    command = "predict", model, images, "-o", out, "--probabilities", chances
    labeling.faults["c"] = stop
    status, _, printed = vicinal._run(command)
    assert status != 0 and "2 of the 4 files done. The same command resumes" in printed
    assert (names(chances), len(list(out.glob("*.png")))) == (["a.tif", "b.tif"], 2)
    (chances / "a.tif").unlink()
    labeling.clear()
    assert "Labeled 4 files" in vicinal.succeeds(*command)
    assert labeling == ["a", "c", "d"]
    assert not list(images.parent.rglob("*unfinished"))
    for name in "abcd":
        np.testing.assert_array_equal(Image.open(out / f"{name}.png"), STRIPES)


def test_bad_files_are_passed_and_only_they_are_done_again(model, images, labeling, vicinal):
    out = images.parent / "out"
    (images / "link.png").symlink_to("gone.png")
    labeling.faults |= {
        "a": KeyError("bug"),
        "b": PermissionError(13, "Denied"),
        "c": MemoryError(),
    }
    status, stdout, printed = vicinal._run(["predict", model, images, "-o", out])
    assert (status, names(out)) == (2, ["d.png"]) and "Labeled 1 file" in stdout
    for part in "a.png: an unexpected KeyError", "b.png: Denied", "c.png: There isn't enough":
        assert part in printed
    assert "link.png links to gone.png, which doesn't exist" in printed
    Image.fromarray(picture(9)).save(images / "gone.png")
    labeling.clear()
    vicinal.succeeds("predict", model, images, "-o", out)
    assert (labeling, names(images.parent)) == (["a", "b", "c", "gone", "link"], ["in", "out"])


def test_a_missing_extra_fails_only_its_files(model, images, vicinal, monkeypatch):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    (images / "b2.nii").touch()
    status, _, printed = vicinal._run(["predict", model, images, "-o", images.parent / "out"])
    assert status == 2 and "b2.nii" in printed and ".[nifti]" in printed
    assert len(names(images.parent / "out")) == 4


def test_what_is_skipped_is_named(model, images, vicinal):
    (images / "day 2").mkdir()
    for name in "e.oir", ".DS_Store", "Thumbs.db":
        (images / name).touch()
    for name in "a_mask.tif", "a_cp_masks.tif", "b_Simple Segmentation.tif":
        tifffile.imwrite(images / name, STRIPES)
    status, _, printed = vicinal._run(["predict", model, images, "-o", images.parent / "out"])
    assert status == 0 and len(names(images.parent / "out")) == 4
    lines = printed.splitlines()
    assert "Open it in Fiji" in lines.pop(1)
    assert [line.rpartition(": ")[2] for line in lines] == [
        "e.oir.",
        "day 2.",
        "a_cp_masks.tif, a_mask.tif, b_Simple Segmentation.tif.",
    ]


def test_a_folder_of_tables_goes_past_a_dangling_link(runs, vicinal, tmp_path):
    table, labels = runs(2, 40, run=10)
    SequenceLabeler(stages=1).fit(table[["a"]], labels).save(tmp_path / "m")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").symlink_to("gone.csv")
    (tmp_path / "in" / "c.ods").touch()
    table.to_csv(tmp_path / "in" / "b.csv", index=False)
    out = tmp_path / "out"
    status, _, printed = vicinal._run(["predict", tmp_path / "m", tmp_path / "in", "-o", out])
    assert (
        (status, names(out)) == (2, ["b.csv"]) and "a.csv links" in printed and "c.ods" in printed
    )


def test_a_tagger_resumes_and_names_what_it_skips(images, vicinal, tmp_path, monkeypatch):
    examples = [picture(seed, STRIPES.T if seed % 2 else STRIPES) for seed in range(12)]
    Tagger().fit(examples, ["rows", "columns"] * 6).save(tmp_path / "m")
    Image.fromarray(picture(1, STRIPES.T)).save(images / "b.png")
    (images / "more").mkdir()
    (images / "c2.png").symlink_to("gone.png")
    monkeypatch.setattr(tag_files, "_BATCH", 2)

    def interrupt(task, done, total):
        if (task, done) == ("Tagging images", 1):
            raise KeyboardInterrupt

    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        predict(PredictOptions(tmp_path / "m", images, tmp_path / "out.csv"))
    opened, open_image = set(), ImageReader.image
    monkeypatch.setattr(
        ImageReader, "image", lambda own, path: opened.add(path.stem) or open_image(own, path)
    )
    status, _, printed = vicinal._run(
        ["predict", tmp_path / "m", images, "-o", tmp_path / "out.csv"]
    )
    assert status == 2 and "c2.png links" in printed and "--recursive searches: more" in printed
    assert opened.isdisjoint("ab") and names(tmp_path) == ["in", "m", "out.csv"]
    tags = pd.read_csv(tmp_path / "out.csv").set_index("file").predicted.to_dict()
    assert tags == {"a.png": "rows", "b.png": "columns", "c.png": "rows", "d.png": "rows"}


def test_an_unreachable_scheduler_is_one_message(model, images, vicinal, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_PATIENCE", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        out = images.parent / "out"
        printed = vicinal.refuses("predict", model, images, "-o", out, "--scheduler", address)
    assert f"No Dask scheduler answers at {address}" in printed and "resumes" in printed


def test_a_lost_scheduler_is_named_and_the_run_resumes(
    model, images, labeling, vicinal, monkeypatch
):
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    command = "predict", model, images, "-o", images.parent / "out"
    deliver = resuming.deliver
    monkeypatch.setattr(predict_files, "_read", lambda *_: False)  # as for large files
    with distributed.LocalCluster(n_workers=1, processes=False, **settings) as workers:
        monkeypatch.setattr(resuming, "deliver", lambda *a: (deliver(*a), workers.close()))
        printed = vicinal.refuses(*command, "--scheduler", workers.scheduler_address)
    assert "was lost" in printed and "1 of the 4 files done. The same command resumes" in printed
    assert "space" not in printed
    monkeypatch.setattr(resuming, "deliver", deliver)
    labeling.clear()
    vicinal.succeeds(*command)
    assert labeling == ["b", "c", "d"]
