import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile

from vicinal import load
from vicinal.napari import painting
from vicinal.napari.projects import open_project

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("napari")]

LABELS = "labels"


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
    user.names_class(2, "nucleus")
    assert user.clicks("Train").startswith("Trained")
    return folder


def test_the_next_image_is_labeled_on_arrival(user, plate):
    user.clicks("Next")
    assert (user.result(LABELS).data == disks(32)[1]).mean() > 0.98
    assert [user.layer(name).visible for name in ("a", "b", "a strokes")] == [False, True, False]
    user.clicks("Back")
    assert (user.result(LABELS).data == disks(24)[1]).mean() > 0.98


def test_the_table_is_that_of_the_commands(user, plate, tmp_path):
    assert user.clicks("Find objects").endswith("Found 16 object(s).")
    assert len(np.unique(user.layer("a objects").data)) == 17
    view = user.widget.objects.view
    view.clicked.emit(view.model().index(5, 0))
    ((y, x),) = user.layer("Look here").data.astype(int)
    assert user.layer("a objects").data[y, x] == 6

    assert user.clicks("Next").endswith("Found 9 object(s).") and view.model().rowCount() == 9
    user.clicks("Save table…", tmp_path / "shown.csv")
    assert user.clicks("Label a folder…", plate, tmp_path).startswith("Labeled 2 file(s)")
    shown, ran = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("shown", "objects"))
    ran = ran[ran.pop("file") == "b.tif"].reset_index(drop=True)
    pd.testing.assert_frame_equal(shown.drop(columns="file"), ran)
    assert set(shown["unit"]) == {"µm"} and set(shown["class"]) == {"nucleus"}


def test_a_loaded_model_of_pixels_lists_its_pieces(user, plate, tmp_path):
    user.clicks("Save model…", tmp_path / "m.vicinal")
    user.starts_anew()
    user.clicks("Open images…", plate / "b.tif")
    user.clicks("Load model…", tmp_path / "m.vicinal")
    user.clicks("Apply")
    assert user.clicks("Find objects").startswith("Found 9 piece(s)")


def test_a_project_reopens_whole_after_its_folder_moved(user, plate, tmp_path):
    strokes, labels = (user.layer(name).data.copy() for name in ("a strokes", "a labels"))
    user.clicks("Save project…", plate.parent / "p.vicinal-project")
    moved = shutil.move(plate.parent, tmp_path / "moved")
    user.viewer.layers.clear()
    user.reopens_the_widget()
    user.clicks("Open project…", moved / "p.vicinal-project")
    user.waits_until(lambda: user.results(LABELS))
    np.testing.assert_array_equal(user.layer("a strokes").data, strokes)
    np.testing.assert_array_equal(user.result(LABELS).data, labels)
    assert user.widget.trainer.class_panel.rows[2].name.text() == "nucleus"
    assert len(user.sees_images()) == 2


def test_a_missing_image_is_named_and_its_strokes_are_kept(user, plate, tmp_path):
    strokes = user.layer("a strokes").data.copy()
    user.clicks("Save project…", tmp_path / "p.vicinal-project")
    (plate / "a.tif").rename(tmp_path / "a.tif")
    assert "a.tif is missing" in user.clicks("Open project…", tmp_path / "p.vicinal-project")
    user.clicks("Open images…", tmp_path / "a.tif")
    np.testing.assert_array_equal(user.widget.inputs.layers.strokes.data, strokes)


def test_the_visible_area_comes_first_and_is_what_the_whole_gets(
    user, plate, monkeypatch, tmp_path
):
    previews = []
    results = user.widget.trainer.results
    monkeypatch.setattr(painting, "_QUICK_PIXELS", 0)
    monkeypatch.setattr(results, "preview", lambda *shown: previews.append(shown[:2]))
    user.viewer.scene.camera.zoom *= 4
    user.clicks("Train")
    ((labels, window),) = previews
    assert 100 < labels.size < 0.3 * 96**2
    np.testing.assert_array_equal(labels, user.result(LABELS).data[window])
    user.clicks("Save model…", tmp_path / "m.vicinal")
    whole = load(tmp_path / "m.vicinal").predict(disks(24)[0])
    np.testing.assert_array_equal(labels, whole[window])


def paints_both(user):
    """Paint the second well too, and return both layers of strokes."""
    user.clicks("Next")
    user.clicks("Paint 2")
    second = user.viewer.layers.selection.active
    second.paint((16, 16), 2)
    return user.layer("a strokes"), second


def test_the_reopened_panel_has_the_same_image_and_model(user, plate, tmp_path):
    first, second = paints_both(user)
    user.clicks("Train")
    user.clicks("Back")
    model = user.widget.trainer.model
    user.reopens_the_widget()
    assert [*user.sees_images().values()] == [True, False]
    user.clicks("Paint 1")
    assert user.viewer.layers.selection.active is first and first.visible and not second.visible
    assert user.widget.trainer.model is model
    assert user.clicks("Where to paint next").startswith("Uncertain region 1")
    assert user.clicks("Save model…", tmp_path / "m.vicinal").startswith("Saved. ")
    assert not user.sees_copies()


def test_strokes_go_to_the_image_in_sight(user, plate):
    first, second = paints_both(user)
    user.layer("a").visible, user.layer("b").visible = True, False
    user.waits()
    assert user.viewer.layers.selection.active is first and not second.visible
    cover = user.viewer.add_image(disks(16)[0])
    user.clicks("Paint 1")
    assert user.viewer.layers.index(cover) < user.viewer.layers.index("a")


def test_a_copy_is_written_while_painting_and_deleted_by_saving(user, plate, copies, tmp_path):
    user.layer("a strokes").paint((2, 2), 2)
    user.waits_until(
        lambda: any(open_project(p).images[0].strokes[2, 2] for p in copies.glob("*-project"))
    )
    assert not user.sees_copies()  # it is in use
    user.clicks("Save project…", tmp_path / "p.vicinal-project")
    user.starts_anew()
    assert not user.sees_copies() and not any(copies.iterdir())


def test_the_next_start_offers_what_was_painted_just_before_quitting(user):
    image = user.viewer.add_image(disks(24)[0], name="well")
    user.clicks("Paint 2")
    user.layer("well strokes").paint((5, 7), 2)
    user.starts_anew()  # Quitting removes all layers too.
    (title,) = user.sees_copies()
    assert title.endswith(", well")
    user.clicks("Recover")
    np.testing.assert_array_equal(user.layer("well").data, image.data)
    assert user.layer("well strokes").data[5, 7] == 2


def test_deleted_strokes_come_back_beside_those_painted_since(user, plate):
    first, second = paints_both(user)
    first.paint((2, 2), 2)
    user.viewer.layers.remove(first)
    second.paint((48, 48), 2)
    assert len(user.sees_copies()) == 1
    user.clicks("Recover")
    np.testing.assert_array_equal(user.widget.inputs.layers.strokes.data, first.data)
    assert second in user.viewer.layers and not user.sees_copies()


def test_strokes_painted_while_the_panel_is_closed_are_kept_too(user, plate):
    strokes = user.layer("a strokes")
    user.viewer.window.remove_dock_widget(user.dock)
    strokes.paint((2, 2), 2)
    user.viewer.layers.clear()
    user.widget.recovery.finish()
    user.opens_the_widget()
    user.clicks("Recover")
    np.testing.assert_array_equal(user.layer("a strokes").data, strokes.data)
    assert user.widget.trainer.class_panel.rows[2].name.text() == "nucleus"
    assert user.widget.trainer.model.classes_.tolist() == [1, 2]


def test_opening_a_project_keeps_the_strokes_that_it_replaces(user, plate, copies, tmp_path):
    user.clicks("Save project…", tmp_path / "p.vicinal-project")
    user.layer("a strokes").paint((2, 2), 2)
    for _ in range(2):  # the second time, nothing is unsaved
        user.clicks("Open project…", tmp_path / "p.vicinal-project")
        assert not user.layer("a strokes").data[2, 2] and len(user.sees_copies()) == 1
    user.clicks("Recover")
    assert user.layer("a strokes").data[2, 2] == 2 and not user.sees_copies()
    user.starts_anew()
    user.clicks("Discard")
    assert not user.sees_copies() and not any(copies.iterdir())


def test_a_copy_that_cannot_be_written_is_told(user, plate, tmp_path):
    user.widget.recovery.finish()
    user.widget.recovery.copies.release()
    user.widget.recovery.copies.folder = plate / "a.tif" / "copies"
    user.layer("a strokes").paint((2, 2), 2)
    user.sees_copies()
    assert user.message.startswith("There is no recovery copy")


def test_saving_a_model_offers_to_learn_the_latest_strokes(user, plate, tmp_path):
    project, model = tmp_path / "p.vicinal-project", tmp_path / "m.vicinal"
    user.clicks("Save project…", project)
    user.clicks("Open project…", project)
    assert user.clicks("Save model…", tmp_path / "same.vicinal").startswith("Saved. ")
    paints_both(user)[1].paint((48, 48), 3)
    project.unlink()
    user.clicks("Save project…", project)
    assert "without the latest strokes" in user.clicks("Save model…", tmp_path / "old.vicinal")
    user.clicks("Open project…", project)
    assert user.clicks("Save model…", model, answer="Train first").startswith("Saved. ")
    assert load(model).classes_.tolist() == [1, 2, 3]


def test_masks_that_are_moved_aside_are_named(user, plate, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", disks(16)[1])
    message = user.clicks("Label a folder…", plate, tmp_path)
    aside = tmp_path / "vicinal-moved-aside" / "a.tif"
    assert "1 file(s) were in the way" in message and str(aside) in message
    np.testing.assert_array_equal(tifffile.imread(aside), disks(16)[1])


@pytest.mark.parametrize("source", ["layer", "file"])
def test_an_image_in_nanometers_is_labeled_by_a_model_in_micrometers(user, plate, tmp_path, source):
    image, truth = (np.kron(each, np.ones((2, 2), each.dtype)) for each in disks(24))
    if source == "file":
        how = {"imagej": True, "resolution": (1 / 250, 1 / 250), "metadata": {"unit": "nm"}}
        tifffile.imwrite(tmp_path / "fine.tif", image, **how)
        user.clicks("Open images…", tmp_path / "fine.tif")
    else:
        user.viewer.add_image(image, name="fine", scale=(0.25, 250), units=("um", "nm"))
        user.ticks("fine")
    assert user.widget.inputs.spacing_label.text() == "250 × 250 nm"
    assert (user.result(LABELS).data == truth).mean() > 0.98
    user.clicks("Save project…", tmp_path / "p.vicinal-project")
    user.clicks("Open project…", tmp_path / "p.vicinal-project")
    assert user.widget.inputs.spacing_label.text() == "250 × 250 nm"


def test_the_view_finds_an_image_among_layers_of_other_units(user):
    user.viewer.add_image(disks(24)[0], name="nm", scale=(250, 250), units=("nm", "nm"))
    user.viewer.add_image(disks(24)[0], name="µm", units=("um", "um"))
    user.ticks("µm")
    np.testing.assert_allclose(user.viewer.scene.camera.center[-2:], 47_500)
