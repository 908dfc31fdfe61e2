import threading

import numpy as np
import pandas as pd
import pytest
import tifffile

from vicinal import PixelLabeler, SequenceLabeler, load
from vicinal.napari import painting

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("napari")]

LABELS = "labels"


def bands(shape=(64, 96)):
    """Return a noisy image of three ever brighter upright bands, and their numbers."""
    truth = np.broadcast_to(1 + 3 * np.arange(shape[-1]) // shape[-1], shape).astype(np.uint8)
    noise = np.random.default_rng(0).normal(0, 0.3, shape)
    return (truth + noise).astype(np.float32), truth


def strokes_on(truth):
    strokes = np.zeros_like(truth)
    strokes[..., 8::16, :] = truth[..., 8::16, :]
    return strokes


@pytest.fixture
def trained(user):
    image, truth = bands()
    user.viewer.add_image(image, name="bands")
    user.viewer.add_labels(strokes_on(truth), name="strokes")
    assert user.clicks("Train").startswith("Trained")
    return user


def test_painting_correcting_and_saving_gives_the_commands_labels(user, vicinal, tmp_path):
    image, truth = bands()
    tifffile.imwrite(tmp_path / "bands.tif", image)
    user.clicks("Open images…", tmp_path / "bands.tif")
    user.clicks("New")
    user.drags(1, (10, 12), (54, 20))
    user.drags(2, (10, 44), (54, 52))
    assert user.clicks("Train").startswith("Trained")
    labels = user.result(LABELS)
    assert (labels.data == np.minimum(truth, 2)).mean() > 0.95
    assert f"{user.widget.trainer.model.stage_scores_[0]:.3f}" in user.widget.trainer.scores.text()
    assert not user.results("Class 3 probability")

    user.drags(3, (10, 76), (54, 84))  # the brush is still in hand
    user.clicks("Train")
    labels = user.result(LABELS).data
    assert (labels == truth).mean() > 0.95
    probabilities = np.stack([user.result(f"Class {n} probability").data for n in (1, 2, 3)])
    np.testing.assert_array_equal(1 + probabilities.argmax(axis=0), labels)
    _, second, best = np.sort(probabilities, axis=0)
    np.testing.assert_allclose(user.result("uncertainty").data, 1 - best + second, atol=1e-6)
    for value in 1, 2, 3:
        colors = [user.layer(name).get_color(value) for name in ("bands labels", "bands strokes")]
        np.testing.assert_allclose(*colors, atol=0.003)

    assert user.clicks("Save model…", tmp_path / "bands").startswith("Saved. ")
    files = [tmp_path / name for name in ("bands.vicinal", "bands.tif", "labels.tif")]
    vicinal.succeeds("predict", files[0], files[1], "-o", files[2])
    np.testing.assert_array_equal(tifffile.imread(files[2]), labels)


@pytest.mark.parametrize("axes", ["ZCYX", "TCYX", "YXS"])
def test_a_files_channels_and_spacing_are_those_of_the_command(user, vicinal, tmp_path, axes):
    image, truth = bands((32, 48) if axes == "YXS" else (4, 32, 48))
    channels = [image, image[..., ::-1, :] ** 2, -image][: 3 if axes == "YXS" else 2]
    stored = np.stack(channels, -1 if axes == "YXS" else 1)
    stored = np.abs(20 * stored).astype(np.uint8) if axes == "YXS" else stored
    files = [tmp_path / name for name in ("m.vicinal", "image.tif", "strokes.tif", "labels.tif")]
    metadata = {"axes": axes, "spacing": 2, "unit": "um"}
    tifffile.imwrite(files[1], stored, imagej=True, resolution=(2, 2), metadata=metadata)
    tifffile.imwrite(files[2], strokes_on(truth), photometric="minisblack")
    user.clicks("Open images…", files[1])
    user.clicks("Open…", files[2])
    assert user.clicks("Train").startswith("Trained")
    user.clicks("Save model…", files[0])

    described = vicinal.reports("info", files[0])
    assert described["spacing"] == ([2, 0.5, 0.5] if "Z" in axes else [0.5, 0.5])
    assert described["channels"] == len(channels)
    vicinal.succeeds("predict", files[0], files[1], "-o", files[3])
    np.testing.assert_array_equal(tifffile.imread(files[3]), user.result(LABELS).data)
    np.testing.assert_array_equal(user.result(LABELS).scale, user.viewer.layers[0].scale)
    assert (user.result(LABELS).data == truth).mean() > 0.9


@pytest.mark.parametrize("axes", ["CZYX", "ZCYX"])
def test_channels_on_a_slider_give_what_python_gives(user, axes, tmp_path):
    image, truth = bands((6, 32, 48))
    stack = np.stack([image, image[:, ::-1]], axes.index("C"))
    scale = [{"C": 1, "Z": 3}.get(letter, 0.5) for letter in axes]
    user.viewer.add_image(stack, scale=scale, translate=(0, 0, 7, -5), rgb=False)
    assert user.widget.inputs.axes_box.currentData() == axes
    user.clicks("New")
    layer, strokes = user.result("strokes"), strokes_on(truth)
    layer.data[(slice(None), 1) if axes == "ZCYX" else ...] = strokes
    user.clicks("Train")

    model = PixelLabeler(preset="scribbles", ignore_label=0, axes=axes, spacing=(3, 0.5, 0.5))
    expected = model.fit(stack, strokes).predict_proba(stack)[..., 0]
    shown = user.result("Class 1 probability")
    np.testing.assert_array_equal(shown.data[:, 0] if axes == "ZCYX" else shown.data, expected)
    np.testing.assert_array_equal(shown.extent.world[:, -2:], layer.extent.world[:, -2:])
    assert user.clicks("Where to paint next").startswith("Uncertain region 1")

    layer.save(str(tmp_path / "saved.tif"))
    user.clicks("Open…", tmp_path / "saved.tif")
    np.testing.assert_array_equal(
        user.widget.inputs.ticked_image().strokes(user.layer("saved")), strokes
    )


def test_a_lazy_pyramid_is_read_at_full_resolution(user):
    from dask.array import from_array

    image, truth = bands()
    user.viewer.add_image([from_array(image, 32), from_array(image[::2, ::2])], multiscale=True)
    user.viewer.add_labels(strokes_on(truth))
    user.clicks("Train")
    np.testing.assert_array_equal(
        user.result(LABELS).data, user.widget.trainer.model.predict(image)
    )


def test_only_painted_time_points_teach_and_all_are_labeled(user):
    image, truth = bands((5, 32, 48))
    strokes = strokes_on(truth) * (np.arange(5) == 3)[:, None, None]
    user.viewer.add_image(image)
    user.viewer.add_labels(strokes.astype(np.uint8))
    user.picks_axes("TYX")
    user.clicks("Train")
    model = PixelLabeler(preset="scribbles", ignore_label=0).fit(image[3], strokes[3])
    np.testing.assert_array_equal(user.result(LABELS).data, model.predict(list(image)))


def test_live_update_follows_strokes_and_undo(trained):
    def classes():
        return trained.widget.trainer.model.classes_.tolist()

    strokes, first = trained.layer("strokes"), trained.result(LABELS).data
    trained.presses("Live update")
    strokes.paint((16, 16), 4)
    trained.waits_until(lambda: 4 in classes())
    assert trained.result(LABELS).data[16, 16] == 4
    strokes.undo()
    trained.waits_until(lambda: 4 not in classes())
    np.testing.assert_array_equal(trained.result(LABELS).data, first)
    assert not trained.results("Class 4 probability")


def test_work_is_off_the_gui_thread_shows_progress_and_can_be_cancelled(trained, monkeypatch):
    model, labels, clicked, ended = (
        trained.widget.trainer.model,
        trained.result(LABELS).data,
        [],
        [],
    )
    may_go_on, label = threading.Event(), painting.label

    def held_up(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        clicked.append(may_go_on.wait(60))
        ended.append(label(*arguments))

    monkeypatch.setattr(painting, "label", held_up)
    trained.presses("Train")
    trained.waits_until(lambda: trained.widget.runner.bar.maximum() > 0)
    assert not trained.widget.trainer.train_button.isEnabled()
    trained.waits_until(lambda: "strokes" in trained.message)
    trained.presses("Cancel")
    may_go_on.set()
    assert trained.waits() == "Cancelled."
    assert not ended
    assert trained.widget.trainer.model is model and trained.result(LABELS).data is labels
    monkeypatch.setattr(painting, "label", label)
    assert trained.clicks("Train").startswith("Trained")


def test_the_suggestion_goes_to_what_is_unlike_any_stroke(user):
    truth = np.ones((12, 64, 64), np.uint8)
    truth[..., 32:] = 2
    image = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    odd = np.s_[8:, 40:58, 4:22]
    image[odd] += 0.5
    strokes = strokes_on(truth) * (np.arange(12) < 3)[:, None, None]
    user.viewer.add_image(image, scale=(2, 1, 1))
    user.viewer.add_labels(strokes.astype(np.uint8), scale=(2, 1, 1), name="strokes")
    user.clicks("Train")
    user.viewer.scene.camera.zoom *= 8
    user.clicks("Where to paint next")
    place = user.viewer.dims.current_step[0], *user.viewer.scene.camera.center[1:]
    assert all(side.start <= at < (side.stop or 12) for at, side in zip(place, odd, strict=True))
    np.testing.assert_array_equal(user.layer("Look here").data, [place])
    assert user.viewer.layers.selection.active is user.layer("strokes")
    assert user.clicks("Where to paint next").startswith("Uncertain region 2")
    assert not np.array_equal(user.layer("Look here").data, [place])


def test_a_loaded_model_labels_the_image_and_shows_each_stage(user, blobs, tmp_path):
    images, masks = zip(*(blobs(seed=seed) for seed in range(3)), strict=True)
    PixelLabeler(stages=2, folds=2, graph_cut=4).fit(images, masks).save(tmp_path / "m.vicinal")
    model, image = load(tmp_path / "m.vicinal"), blobs(seed=9)[0]
    image[:4, :4] = np.nan
    user.viewer.add_image(image)
    user.clicks("Load model…", tmp_path / "m.vicinal")
    user.clicks("Apply")
    np.testing.assert_array_equal(user.result(LABELS).data, model.predict(image))
    scores = user.widget.trainer.scores
    assert all(f"{score:.3f}" in scores.text() for score in model.stage_scores_)
    user.widget.tabs.setCurrentIndex(0)
    user.waits_until(scores.isVisible)
    assert scores.height() >= scores.sizeHint().height()


def test_each_sample_trains_as_it_opens(user):
    for sample, channels in ("tissue", 3), ("cells", 2):
        strokes = user.viewer.open_sample("vicinal", sample)[-1]
        assert strokes.data[user.viewer.dims.current_step[:-2]].any() and strokes.mode == "paint"
        assert user.clicks("Train").startswith("Trained in")
        assert user.widget.trainer.model.stage_scores_[0] > 0.7
        assert user.widget.trainer.model._schema.channels == channels
    user.clicks("Split")
    assert "needs 2 channels, but the image has 1" in user.clicks("Apply")


def test_mistakes_are_explained_in_the_widget(user, tmp_path):
    from qtpy.QtCore import Qt

    image, truth = bands()
    assert "Open an image" in user.clicks("Train")
    user.viewer.add_image(image, name="<b>bands")
    assert "no strokes yet" in user.clicks("Train")
    strokes = user.viewer.add_labels(np.zeros((64, 95), int), name="strokes")
    assert "64 × 95, but “<b>bands” has 64 × 96" in user.clicks("Train")
    assert user.widget.runner.message.textFormat() == Qt.TextFormat.PlainText
    strokes.data = np.minimum(strokes_on(truth), 1)
    assert "Only one label" in user.clicks("Train")
    strokes.data, strokes.scale = strokes_on(truth), (2, 2)
    assert "doesn't lie on" in user.clicks("Train")
    strokes.scale = (1, 1)
    user.clicks("Train")

    assert "named like data" in user.clicks("Save model…", tmp_path / "m.tif")
    (tmp_path / "cut.tif").write_bytes(b"II*\0")
    assert "cut.tif can't be read" in user.clicks("Open images…", tmp_path / "cut.tif")
    assert "cut.tif" in user.clicks("Load model…", tmp_path / "cut.tif")
    rows = pd.DataFrame({"x": np.arange(60.0)})
    SequenceLabeler(stages=1, neighbors=0).fit(rows, rows.x // 10 % 2).save(tmp_path / "s.vicinal")
    assert "neither pixels nor objects" in user.clicks("Load model…", tmp_path / "s.vicinal")

    user.viewer.add_image(image[:10], name="other")
    assert not user.message  # the last error may no longer hold
    assert not user.widget.inputs.join_box.count()
    user.layer("other").data = image
    user.picks(user.widget.inputs.join_box, "other")
    user.layer("other").data = image[:10]
    assert "differ in size" in user.clicks("Apply")
    user.layer("other").data = image
    assert "has 2 channel(s)" in user.clicks("Apply")
    user.viewer.layers.remove("<b>bands")
    assert "of another image" in user.clicks("Where to paint next")
    assert user.clicks("Apply").startswith("Labeled")


def test_deleted_results_come_back_and_are_never_offered_as_input(trained):
    trained.viewer.layers.remove("bands labels")
    trained.result("uncertainty").visible = True
    trained.clicks("Train")
    assert trained.results(LABELS) and trained.result("uncertainty").visible
    assert (
        trained.widget.inputs.image_list.count() == trained.widget.inputs.strokes_box.count() == 1
    )


def test_results_are_known_again_after_reopening_but_a_renamed_one_is_kept(trained):
    kept, labels = trained.result(LABELS), trained.result(LABELS).data
    kept.name = "kept"
    trained.layer("strokes").paint((16, 16), 4)
    trained.reopens_the_widget()
    trained.clicks("Train")
    assert kept.data is labels and trained.result(LABELS).data[16, 16] == 4
    assert not [layer.name for layer in trained.viewer.layers if "[" in layer.name]
    assert trained.widget.inputs.strokes_box.currentText() == "strokes"


def test_saving_keeps_hidden_colors_and_tells_of_strokes_that_were_not_learned(trained, tmp_path):
    strokes, colors = (
        trained.layer("strokes"),
        trained.widget.trainer.model._conventions.legend["colors"],
    )
    strokes.show_selected_label = True
    trained.clicks("Train")
    strokes.paint((16, 16), 1)
    assert "without the latest strokes" in trained.clicks("Save model…", tmp_path / "m.vicinal")
    assert load(tmp_path / "m.vicinal")._conventions.legend["colors"] == colors


def test_each_image_keeps_its_own_strokes_and_all_teach(user, tmp_path):
    image, truth = bands()
    images = {"a": image, "b": image[:, ::-1]}
    strokes = {"a": strokes_on(truth), "b": strokes_on(truth[:, ::-1] == 3) * np.uint8(3)}
    for name, values in images.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", values)

    def assert_learned(names, shown):
        model = PixelLabeler(preset="scribbles", ignore_label=0)
        model.fit([images[name] for name in names], [strokes[name] for name in names])
        expected = model.predict_proba(images[shown])[..., 0]
        np.testing.assert_array_equal(user.result("Class 1 probability").data, expected)
        order = user.viewer.layers.index
        assert (
            max(map(order, images.keys() & set(names))) <= order(shown) < order(user.result(LABELS))
        )

    user.clicks("Open images…", tmp_path / "a.tif")
    user.clicks("New")
    user.layer("a strokes").data = strokes["a"]
    user.clicks("Train")
    user.clicks("Open images…", tmp_path / "b.tif")
    for button in "Apply", "Train":
        user.clicks(button)
        assert_learned("a", shown="b")

    user.clicks("Where to paint next")
    brush = user.viewer.layers.selection.active
    assert brush is user.viewer.layers[-1] and not brush.data.any()
    brush.data = strokes["b"]
    assert user.clicks("Train").startswith("Trained on 2 images")
    assert_learned("ab", shown="b")

    user.ticks("a")
    assert user.viewer.layers.selection.active is user.layer("a strokes")
    user.presses("Learn from all painted images")
    user.clicks("Train")
    assert_learned("a", shown="a")
    assert user.viewer.layers.index("b") < user.viewer.layers.index("a")


def test_ticking_a_second_image_neither_joins_it_nor_gives_it_the_strokes(trained):
    image, truth = bands()
    strokes, inputs = trained.layer("strokes"), trained.widget.inputs
    trained.viewer.add_image(image[:, ::-1].copy(), name="other", blending="additive")
    trained.ticks("other")
    assert trained.sees_images() == {"bands  (painted in “strokes”)": False, "other": True}
    assert not strokes.visible and not inputs.strokes_box.currentText()
    assert trained.clicks("Train").startswith("Trained on “bands” and labeled “other”")
    assert trained.widget.trainer.model._schema.channels == 1
    assert (trained.result(LABELS).data == truth[:, ::-1]).mean() > 0.95

    trained.ticks("bands")
    assert strokes.visible and inputs.strokes_box.currentText() == "strokes"
    trained.ticks("other")
    trained.picks(inputs.strokes_box, "Take “strokes” from “bands”")
    assert trained.sees_images() == {"bands": False, "other  (painted in “strokes”)": True}


def test_a_closed_widget_hears_no_more_strokes(trained):
    heard, strokes = [], trained.viewer.layers["strokes"]
    trained.widget.inputs.painted.connect(lambda: heard.append("closed"))
    closed = trained.widget  # kept alive, as napari may
    trained.reopens_the_widget()
    trained.widget.inputs.painted.connect(lambda: heard.append("open"))
    strokes.paint((2, 2), 1)
    assert closed is not trained.widget
    assert set(heard) == {"open"}


def test_joining_channels_is_a_step_of_its_own_that_splitting_undoes(trained):
    trained.viewer.add_image(bands()[0] ** 2, name="stain")
    trained.picks(trained.widget.inputs.join_box, "stain")
    trained.viewer.layers.reverse()
    trained.reopens_the_widget()
    assert trained.sees_images() == {"1. bands": True, "2. stain": True}
    trained.clicks("Train")
    assert trained.widget.trainer.model._schema.channels == 2
    trained.clicks("Split")
    assert trained.sees_images() == {"bands  (painted in “strokes”)": True, "stain": False}


def test_the_channels_of_one_array_arrive_joined_and_keep_their_strokes(user):
    image, truth = bands()
    user.viewer.add_image(np.stack([image, -image]), channel_axis=0, name=["a", "b"])
    user.viewer.add_labels(strokes_on(truth), name="strokes")
    assert user.sees_images() == {"1. a": True, "2. b": True}
    user.viewer.layers.remove("a")
    assert user.widget.inputs.strokes_box.currentText() == "strokes"


def test_each_image_keeps_its_own_axes_and_spacing(user, tmp_path):
    volume, inputs = bands((6, 32, 48))[0], user.widget.inputs
    metadata = {"axes": "ZYX", "spacing": 1, "unit": "um"}
    tifffile.imwrite(tmp_path / "z.tif", volume, imagej=True, resolution=(1, 1), metadata=metadata)
    user.viewer.add_image(volume, name="movie")
    user.picks_axes("TYX")
    user.clicks("Open images…", tmp_path / "z.tif")
    assert (inputs.axes_box.currentData(), inputs.spacing_label.text()) == ("ZYX", "1 × 1 × 1 µm")
    user.ticks("movie")
    assert (inputs.axes_box.currentData(), inputs.spacing_label.text()) == ("TYX", "not known")


def test_an_array_with_its_channels_last_gives_the_commands_labels(user, vicinal, tmp_path):
    image, truth = bands()
    files = [tmp_path / name for name in ("m.vicinal", "image.npy", "labels.npy")]
    np.save(files[1], np.stack([image[::-1], image**2], -1))
    user.clicks("Open images…", files[1])
    user.viewer.add_labels(strokes_on(truth))
    user.clicks("Train")
    user.clicks("Save model…", files[0])
    vicinal.succeeds("predict", files[0], files[1], "-o", files[2])
    np.testing.assert_array_equal(np.load(files[2]), user.result(LABELS).data)
