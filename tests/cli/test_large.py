import shutil
import subprocess
import sys
from collections import Counter, namedtuple

import numpy as np
import pytest
from filelock import FileLock

from vicinal import PixelLabeler
from vicinal.cli import predict
from vicinal.commands.options import PredictOptions
from vicinal.context import MultiScale
from vicinal.features import FilterBank
from vicinal.io.images.files import ImageReader
from vicinal.lattice import geometry, workspace
from vicinal.progress import listening
from vicinal.stack.stages.taps import ClassifierField

zarr = pytest.importorskip("zarr")
TILE = 2000

KILLED_RUN = f"""
import os, sys
from vicinal.progress import listening
from vicinal.lattice import geometry, workspace
from vicinal.cli import main

def die(task, done, total):
    if task == "Labeling" and done == total // 2:
        os._exit(9)

geometry.TILE_SAMPLES, workspace.MEMORY = {TILE}, 0
model, source, output = sys.argv[1:]
with listening(die):
    main(["predict", model, source, "-o", output, "--jobs", "1"])
"""


@pytest.fixture(scope="module")
def fitted(blobs, tmp_path_factory):
    model = PixelLabeler(features=FilterBank((1, 2)), context=MultiScale(), stages=2, folds=2)
    path = tmp_path_factory.mktemp("large") / "m.vicinal"
    model.fit(*blobs((80, 80))).save(path)
    return model, path


@pytest.fixture
def job(fitted, blobs, tmp_path, monkeypatch):
    """A model's file, a Zarr of eight tiles that all go to disk, and its labels."""
    image = blobs((120, 130), seed=1)[0]
    zarr.create_array(tmp_path / "in.zarr", data=image, chunks=(32, 32))
    expected = fitted[0].predict(image)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", TILE)
    monkeypatch.setattr(workspace, "MEMORY", 0)
    return fitted[1], tmp_path / "in.zarr", expected


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".vicinal_outputs")


def test_a_killed_run_resumes_unless_its_input_changed(job, vicinal, fitted, tmp_path, monkeypatch):
    model, source, expected = job
    output, partial = tmp_path / "out.zarr", tmp_path / "out.zarr.unfinished"
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, model, source, output]).returncode == 9
    assert names(tmp_path) == ["in.zarr", partial.name]
    shutil.copytree(partial, tmp_path / "copy")
    calls, read = Counter(), ClassifierField.read
    monkeypatch.setattr(ClassifierField, "read", lambda *a: calls.update("+") or read(*a))
    vicinal.succeeds("predict", model, source, "-o", output)
    np.testing.assert_array_equal(ImageReader().image(output).read(), expected)
    assert calls["+"] == len(geometry.tiles((1, *expected.shape))) // 2

    (tmp_path / "copy").rename(partial)
    changed = zarr.open_array(source)
    changed[:] = -changed[:]
    vicinal.succeeds("predict", model, source, "-o", output)
    np.testing.assert_array_equal(ImageReader().image(output).read(), fitted[0].predict(changed[:]))
    assert names(tmp_path) == ["in.zarr", "out.zarr"]


def test_ctrl_c_leaves_nothing(job, tmp_path):
    def interrupt(task, done, total):
        if task == "Labeling" and done == 2:
            assert list(tmp_path.glob("*.unfinished/**/stage 1*/*"))
            raise KeyboardInterrupt

    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        predict(PredictOptions(*job[:2], tmp_path / "out.zarr", probabilities=tmp_path / "p.tif"))
    assert names(tmp_path) == ["in.zarr"]


def test_zarr_to_zarr_on_a_cluster(job, vicinal, cluster, tmp_path):
    model, source, expected = job
    output, chances = tmp_path / "out.zarr", tmp_path / "p.zarr"
    on_cluster = "--scheduler", cluster.scheduler.address
    vicinal.succeeds(
        "predict", model, source, "-o", output, "--probabilities", chances, *on_cluster
    )
    np.testing.assert_array_equal(ImageReader().image(output).read(), expected)
    values = ImageReader().image(chances)
    np.testing.assert_array_equal(values.read().argmax(values.axes.index("C")), expected)


def test_time_points_are_labeled_one_by_one(fitted, blobs, vicinal, tmp_path):
    frames = [blobs(seed=seed)[0] for seed in range(3)]
    np.save(tmp_path / "in.npy", frames)
    given = fitted[1], tmp_path / "in.npy", "--axes", "TYX", "--memory", "1GB"
    vicinal.succeeds("predict", *given, "-o", tmp_path / "out.tif")
    written = [frame.read() for frame in ImageReader().frames(tmp_path / "out.tif")]
    np.testing.assert_array_equal(written, fitted[0].predict(frames))


def test_a_batch_goes_on_past_a_corrupt_file(fitted, blobs, vicinal, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        image = blobs()[0]
        image[:16] *= 1000 if name == "c" else 1
        np.save(tmp_path / "in" / f"{name}.npy", image)
    bad = tmp_path / "in" / "b.npy"
    bad.write_bytes(bad.read_bytes()[:500])
    status, stdout, stderr = vicinal._run(
        ["predict", fitted[1], bad.parent, "-o", tmp_path / "out"]
    )
    assert status == 2
    assert "Labeled 2 files" in stdout
    assert f"1 file(s) could not be labeled:\n  {bad}" in stderr
    assert f"Warning: {bad.with_name('c.npy')} is 33% unlike" in stderr
    assert names(tmp_path / "out") == ["a.npy", "c.npy"]


def test_refusals_come_early_and_lose_nothing(job, vicinal, tmp_path, monkeypatch):
    model, source, _ = job

    def refusal(output, *options):
        return vicinal.refuses("predict", model, source, "-o", output, *options)

    assert "holds an input, or lies in one" in refusal(source / "labels.zarr")
    assert "is an input" in refusal(source)
    assert "too little" in refusal(tmp_path / "out.zarr", "--memory", "1MB")
    (tmp_path / "notes.zarr").mkdir()
    assert "is a folder" in refusal(tmp_path / "notes.zarr")
    with FileLock(tmp_path / "busy.zarr.unfinished" / "lock"):
        assert "Another run" in refusal(tmp_path / "busy.zarr")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(50_000))
    assert "GB are free there" in refusal(tmp_path / "out.zarr")
    assert names(tmp_path) == ["busy.zarr.unfinished", "in.zarr", "notes.zarr"]
