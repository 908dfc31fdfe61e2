import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile

from vicinal import load
from vicinal.workflows.painting import rounds

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("napari")]

LABELS = "Vicinal labels"


def disks(period):
    """Return an image of bright disks, and its classes: 1 for the background, and 2."""
    rows, columns = np.indices((96, 96)) % period - period // 2
    truth = 1 + (np.hypot(rows, columns) < 7).astype(np.uint8)
    return (truth + np.random.default_rng(period).normal(0, 0.1, truth.shape)).astype("f4"), truth


@pytest.fixture
def plate(user, tmp_path):
    """Two wells are open, of 16 and 9 disks. The first is painted, named and trained."""
    (folder := tmp_path / "work" / "wells").mkdir(parents=True)
    for name, period in ("a", 24), ("b", 32):
        how = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
        tifffile.imwrite(folder / f"{name}.tif", disks(period)[0], **how)
    user.clicks("Open images…", sorted(folder.iterdir()))
    user.clicks("Paint 2")
    strokes = user.viewer.layers.selection.active
    assert (strokes.selected_label, strokes.mode) == (2, "paint")
    strokes.data[12::8] = disks(24)[1][12::8]
    name = user.widget.trainer.class_panel.rows[2].name
    name.setText("nucleus")
    name.editingFinished.emit()
    assert user.clicks("Train").startswith("Trained")
    return folder


def test_the_next_image_is_labeled_on_arrival(user, plate):
    user.clicks("Next")
    assert (user.layer(LABELS).data == disks(32)[1]).mean() > 0.98
    assert [user.layer(name).visible for name in ("a", "b", "strokes")] == [False, True, False]
    user.clicks("Back")
    assert (user.layer(LABELS).data == disks(24)[1]).mean() > 0.98


def test_the_table_is_that_of_the_commands(user, plate, vicinal, tmp_path):
    assert user.clicks("Find objects") == "Found 16 object(s) of “nucleus”."
    assert len(np.unique(user.layer("Vicinal objects").data)) == 17
    view = user.widget.objects.view
    view.clicked.emit(view.model().index(5, 0))
    ((y, x),) = user.layer("Look here").data.astype(int)
    assert user.layer("Vicinal objects").data[y, x] == 6
    user.clicks("Save table…", tmp_path / "shown.csv")

    assert user.clicks("Label a folder…", plate, tmp_path).startswith("Labeled 2 file(s)")
    options = "--class", "nucleus", "--split", "--min-size", 10, "--images", plate / "a.tif"
    vicinal.succeeds("measure", tmp_path / "a.tif", "-o", tmp_path / "ran.csv", *options)
    shown, ran = (pd.read_csv(tmp_path / f"{n}.csv").drop(columns="file") for n in ("shown", "ran"))
    pd.testing.assert_frame_equal(shown, ran)
    assert set(shown["unit"]) == {"µm"}

    user.clicks("Next")
    assert view.model().rowCount() == 0


def test_a_project_reopens_whole_after_its_folder_moved(user, plate, tmp_path):
    strokes, labels = (user.layer(name).data.copy() for name in ("strokes", LABELS))
    user.clicks("Save project…", plate.parent / "p.vicinal-project")
    moved = shutil.move(plate.parent, tmp_path / "moved")
    user.viewer.layers.clear()
    user.reopens_the_widget()
    user.clicks("Open project…", moved / "p.vicinal-project")
    user.waits_until(lambda: LABELS in user.viewer.layers)
    np.testing.assert_array_equal(user.layer("strokes").data, strokes)
    np.testing.assert_array_equal(user.layer(LABELS).data, labels)
    assert user.widget.trainer.class_panel.rows[2].name.text() == "nucleus"
    assert len(user.sees_images()) == 2


def test_a_missing_image_is_named_and_its_strokes_are_kept(user, plate, tmp_path):
    strokes = user.layer("strokes").data.copy()
    user.clicks("Save project…", tmp_path / "p.vicinal-project")
    (plate / "a.tif").rename(tmp_path / "a.tif")
    assert "a.tif is missing" in user.clicks("Open project…", tmp_path / "p.vicinal-project")
    user.clicks("Open images…", tmp_path / "a.tif")
    np.testing.assert_array_equal(user.widget.inputs.selection.strokes.data, strokes)


def test_the_visible_area_comes_first_and_is_what_the_whole_gets(
    user, plate, monkeypatch, tmp_path
):
    previews = []
    results = user.widget.trainer.results
    monkeypatch.setattr(rounds, "_QUICK_PIXELS", 0)
    monkeypatch.setattr(results, "preview", lambda *shown: previews.append(shown[:2]))
    user.viewer.scene.camera.zoom *= 4
    user.clicks("Train")
    ((labels, window),) = previews
    assert 100 < labels.size < 0.3 * 96**2
    np.testing.assert_array_equal(labels, user.layer(LABELS).data[window])
    user.clicks("Save model…", tmp_path / "m.vicinal")
    whole = load(tmp_path / "m.vicinal").predict(disks(24)[0])
    np.testing.assert_array_equal(labels, whole[window])
