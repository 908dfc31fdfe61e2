"""Odd file names, full disks, signals and limits."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from vicinal.atomic import remove_leftovers, scratch_folder
from vicinal.lattice.workspace import ChunkedArray

resource = pytest.importorskip("resource")
rasterio, geopandas = pytest.importorskip("rasterio"), pytest.importorskip("geopandas")

ODD, SPELLED = "caf\udce9", r"caf\xe9"
QUICK = "--set", "stages=1", "--set", "max_samples=1000", "--jobs", 1
MASK = (np.random.default_rng(0).random((40, 40)) < 0.3).astype(np.uint8).repeat(4, 0).repeat(4, 1)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")


def write_map(path, values):
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    with rasterio.open(path, "w", "GTiff", 160, 160, 1, dtype="uint8", **place) as file:
        file.write(values, 1)


@contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.fixture(scope="module")
def files(vicinal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    tifffile.imwrite(folder / "image.tif", MASK * 200)
    tifffile.imwrite(folder / "mask.tif", MASK)
    write_map(folder / "map.tif", MASK * 200)
    given = folder / "image.tif", folder / "mask.tif"
    vicinal.succeeds("fit", "pixels", *given, "-o", folder / "m.vicinal", *QUICK)
    return folder


@on_linux
def test_a_map_whose_name_is_not_utf8_is_labeled_and_measured(vicinal, files, tmp_path):
    (home := tmp_path / ODD).mkdir()
    (image := home / f"{ODD}.tif").write_bytes((files / "map.tif").read_bytes())
    labels, table = home / f"{ODD}-labels.tif", home / f"{ODD}.parquet"
    vicinal.succeeds("predict", files / "m.vicinal", image, "-o", labels, "--summary", table)
    with table.open("rb") as file:
        assert pd.read_parquet(file)[["file", "size"]].to_numpy().tolist() == [
            [f"{SPELLED}-labels.tif", MASK.sum()]
        ]
    layer = home / f"{ODD}.gpkg"
    vicinal.succeeds("measure", labels, "-o", home / "o.xlsx", "--outlines", layer)
    layer.rename(tmp_path / "layer.gpkg")
    polygons = geopandas.read_file(tmp_path / "layer.gpkg")
    assert polygons.area.sum() == 100 * MASK.sum()

    polygons[["class", "geometry"]].assign(**{"class": 1}).to_file(tmp_path / "part.shp")
    for part in list(tmp_path.glob("part.*")):
        part.rename(home / (ODD + part.suffix))
    scoring = files / "m.vicinal", image, home / f"{ODD}.shp", "--report", home / "r.html"
    assert vicinal.reports("evaluate", *scoring)["scores"]["accuracy"] == 1
    assert f"{SPELLED}.shp" in (home / "r.html").read_text()
    assert f"{SPELLED}/gone.tif" in vicinal.refuses("measure", home / "gone.tif", "-o", table)


@on_linux
def test_a_model_is_fitted_to_files_whose_names_are_not_utf8(vicinal, tmp_path):
    for folder, values in ("images", MASK * 200), ("masks", MASK):
        (tmp_path / folder).mkdir()
        for n in range(2):
            tifffile.imwrite(tmp_path / folder / f"{ODD}{n}.tif", values[40 * n :][:40, :40])
    given, model = (tmp_path / "images", tmp_path / "masks"), tmp_path / f"{ODD}.vicinal"
    vicinal.succeeds("fit", "pixels", *given, "-o", model, *QUICK)
    vicinal.succeeds("evaluate", model, *given, "--report", tmp_path / "r.html")
    assert f"{SPELLED}1.tif" in (tmp_path / "r.html").read_text()


@on_linux
def test_a_table_of_tags_finds_the_names_that_vicinal_spelled(vicinal, tmp_path):
    rng, images = np.random.default_rng(0), tmp_path / "images"
    for tag, level in (ODD, 0), ("plain", 150):
        (images / tag).mkdir(parents=True)
        for n in range(6):
            picture = rng.integers(level, level + 60, (24, 24), np.uint8)
            Image.fromarray(picture).save(images / tag / f"{ODD}{n}.png")
    model, table = tmp_path / "m.vicinal", tmp_path / "tags.csv"
    vicinal.succeeds("fit", "tags", images, "-o", model)
    vicinal.succeeds("predict", model, images, "--recursive", "-o", table)
    found = pd.read_csv(table)
    assert found.iloc[0].tolist() == [f"{SPELLED}/{SPELLED}0.png", SPELLED]
    found[["file"]].to_csv(table, index=False)
    vicinal.succeeds("predict", model, table, "--images", images, "-o", tmp_path / "again.csv")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("command", "option", "name"),
    [
        *(("measure", "-o", f"o.{end}") for end in ("csv", "xlsx", "parquet")),
        ("measure", "--outlines", "o.gpkg"),
        *(("predict", "image.tif", f"o.{end}") for end in ("tif", "png", "npy")),
        ("predict", "map.tif", "o.tif"),
    ],
)
def test_a_full_disk_is_one_message_and_spares_the_old_file(
    vicinal, files, tmp_path, command, option, name
):
    (output := tmp_path / name).write_text("earlier work")
    if command == "predict":
        words = files / "m.vicinal", files / option, "-o", output
    else:
        words = files / "map.tif", "--class", 200, "-o", tmp_path / "t.csv", option, output
    with limited(resource.RLIMIT_FSIZE, 600):
        said = vicinal.refuses(command, *words, "--jobs", 1)
    assert said.splitlines()[-1].startswith(f"Error: The disk has no room for {output} (")
    assert output.read_text() == "earlier work"
    assert not list(tmp_path.glob(".vicinal-*"))


WAITING = """
import sys, time
import vicinal.cli
from vicinal.atomic import scratch_folder

def app(**_):
    with scratch_folder():
        print(flush=True)
        time.sleep(60)

vicinal.cli.app = app
vicinal.cli.main()
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stopped_command_leaves_no_scratch_folder(vicinal, name, tmp_path, monkeypatch):
    (theirs := tmp_path / "vicinal-notes").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    command, number = [sys.executable, "-c", WAITING], signal.Signals[name]
    how = {
        "env": os.environ | {"TMPDIR": str(tmp_path)},
        "preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
    }
    with subprocess.Popen(command, stdout=subprocess.PIPE, **how) as process:
        process.stdout.readline()
        with scratch_folder():
            remove_leftovers()
            assert len(list(tmp_path.iterdir())) == 3  # Those in use stay.
        process.send_signal(number)
    if name == "SIGKILL":
        vicinal.succeeds("--version")
    else:
        assert process.returncode == 128 + number
    assert list(tmp_path.iterdir()) == [theirs]


def test_many_threads_read_scratch_files_within_a_macs_limit(tmp_path):
    stored, values = ChunkedArray(tmp_path, (200,), np.int64, (2,)), np.arange(200)
    for at in range(0, 200, 2):
        stored[slice(at, at + 2),] = values[at : at + 2]
    together = threading.Barrier(16, timeout=20)

    def read(_):
        try:
            return stored[slice(None),]
        finally:
            together.wait()

    with limited(resource.RLIMIT_NOFILE, 256), ThreadPoolExecutor(16) as pool:
        assert all(np.array_equal(each, values) for each in pool.map(read, range(16)))
