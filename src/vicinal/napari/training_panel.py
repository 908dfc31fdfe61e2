"""The Paint tab: train on the strokes, label the ticked image, and say where to paint next."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel

from vicinal.conventions import conventions_of, set_conventions
from vicinal.errors import InputError
from vicinal.io.images.image_file import Color
from vicinal.io.stains import stain_files
from vicinal.labeling import ObjectLabeler, PixelLabeler, summarize
from vicinal.napari import painting
from vicinal.napari.class_panel import ClassPanel
from vicinal.napari.input_panel import InputPanel
from vicinal.napari.layers import LayeredImage, PaintedImage, color_of, info
from vicinal.napari.objects import ObjectLabeling, label_objects, learn_objects
from vicinal.napari.painting import ImageLabeling, Model, labels_of
from vicinal.napari.panel import Action, Panel
from vicinal.napari.view import ResultLayers, visible_window

_PAUSE = 250  # milliseconds after the last stroke, before a live update
_FIRST_TIME = "The first run after installing takes some seconds longer."
OBJECTS = "objects"
_PRESETS = {
    "Smoothed: quick, for strokes": "scribbles",
    "Learned: slower, for masks": "masks",
    "Deep: pretrained, for strokes": "deep scribbles",
    "Deep: minutes, for masks": "deep masks",
    "Objects: counted, with their kinds": OBJECTS,
}


class TrainingPanel(Panel):
    """Holds the ``model``, and the image and prediction that are ``shown``."""

    changed = Signal()  # the model or its prediction

    def __init__(self, inputs: InputPanel, closed: "TrainingPanel | None") -> None:
        super().__init__(runner := inputs.runner)
        self.inputs, self.results = inputs, ResultLayers(inputs.viewer)
        self.model: Model | None = None
        self.shown: tuple[LayeredImage, ImageLabeling] | None = None
        self._learned: list[PaintedImage] = []  # what the model was trained on, if that is known
        self._last_strokes: NDArray = np.zeros(0)  # a live update waits until they differ
        self._needs_labels = False  # the user has turned to another image
        self._n_suggested = 0
        self.is_object: dict[int, bool] = closed.is_object if closed else {}  # as the user ticked
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE)

        self.class_panel: ClassPanel = ClassPanel(inputs, closed and closed.class_panel.classes)
        self.preset_box = QComboBox(
            toolTip="Smoothed is one classifier, whose answer is cleared of speckle.\n"
            "Learned adds stages while they help, which takes many labels.\n"
            "Deep adds a pretrained model to either, and needs the extra deep.\n"
            "Objects finds separate things, of the classes that are ticked under Objects."
        )
        for text, preset in _PRESETS.items():
            self.preset_box.addItem(text, preset)
        self.train_button = self.job_button("Train", self.train)
        self.live_box = QCheckBox("Live update", toolTip="Train again after each stroke.")
        tip = "Goes to the most uncertain region, then the next."
        suggest = self.job_button("Where to paint next", self._suggest, lambda: self.shown, tip)
        self.scores = QLabel()
        self.lay_out(
            [self.class_panel],
            [self.button("Add class", self.class_panel.add_class), suggest],
            [self.preset_box],
            [self.train_button, self.live_box],
            [self.scores],
            margin=4,
        ).addStretch()

        runner.on(self._pause.timeout, self._train_if_changed)
        runner.on(inputs.turned, self._on_turned)
        runner.on(runner.changed, self._catch_up)
        self.class_panel.changed.connect(self._follow_classes)
        for signal in inputs.painted, self.live_box.toggled, runner.changed:
            signal.connect(self._restart_pause)
        if closed is not None:
            self._set_model(closed.model, closed._learned)
            self.shown, self._last_strokes = closed.shown, closed._last_strokes
            self.preset_box.setCurrentIndex(closed.preset_box.currentIndex())
            inputs.all_box.setChecked(closed.inputs.all_box.isChecked())

    def train(self, then: Action | None = None) -> None:
        """Fit a new model and label the ticked image. ``then`` is called once the model is set."""
        image, own_layer = self.inputs.ticked_image(), self.inputs.layers.strokes
        examples = self.inputs.training_images()
        if not examples:
            raise InputError(
                f"“{image.first.name}” has no strokes yet. Click a class and paint some, or "
                "pick their layer under Strokes."
            )
        strokes = next((each.strokes for each in examples if each.layer is own_layer), None)
        if strokes is not None:
            self._last_strokes = strokes
        labels = {label for each in examples for label in painting.painted_labels(each.strokes)}
        if len(labels) < 2:
            raise InputError(
                f"{'Only one label' if labels else 'Nothing'} is painted. Paint at least two "
                "classes: the background is one too."
            )
        used = [each for each in examples if each.strokes.any()]
        if len(used) > 1:
            verb = f"Trained on {len(used)} images"
        elif used[0].layer is own_layer:
            verb = "Trained"
        else:
            verb = f"Trained on “{used[0].image.first.name}” and labeled “{image.first.name}”"
        pairs = [(each.image.as_file(), each.strokes) for each in used]
        preset, kinds, last = self.preset_box.currentData(), self.object_classes(), self.model
        # A joined image's path names its stains, which the model then joins in other folders too.
        file = info(used[0].image.first).file
        stains = tuple(stain_files(file.path)) if file else ()

        def learn() -> Model:
            if preset == OBJECTS:
                model: Model = learn_objects(pairs, kinds, last)
            else:
                model = painting.learn(pairs, preset, last)
            set_conventions(model, stains=stains)
            return model

        self._label(verb, learn, image, strokes, examples, then)

    def object_classes(self) -> list[int]:
        """Return the ticked classes. At first, those are all but the background."""
        classes = self.class_panel.classes
        ground = classes.background() or next(iter(classes.values), 0)
        return [value for value in classes.values if self.is_object.get(value, value != ground)]

    def apply(self) -> None:
        """Label the ticked image without training."""
        model, image = self.model, self.inputs.ticked_image()
        assert model is not None
        if image.n_channels < (needed := summarize(model)["channels"]):
            raise InputError(
                f"The model needs {needed} channels, but the image has "
                f"{image.n_channels}. Join a layer for each under Channels, or check the axes."
            )
        # Strokes that an object model learned from still split and join their image's objects.
        seen = [each.strokes for each in self._learned if each.layer is self.inputs.layers.strokes]
        strokes = seen[0] if seen and isinstance(model, ObjectLabeler) else None
        self._label("Labeled", lambda: model, image, strokes, self._learned)

    def use_model(self, model: Model | None) -> None:
        """Go on with a model from a file, or with none."""
        self.live_box.setChecked(False)  # a stroke would replace the model
        self.shown = None
        self._set_model(model, [])
        if model is not None:
            self.class_panel.take_from(model)
        if isinstance(model, ObjectLabeler):
            values = labels_of(model)
            self.is_object = {
                value: value in values[1:] for value in self.class_panel.classes.values
            }
            self.preset_box.setCurrentIndex(self.preset_box.findData(OBJECTS))
        self.changed.emit()

    def mark_strokes_as_learned(self) -> None:
        """Note that the model from a project's file knows the strokes that came with it."""
        painted = self.inputs.layers.painted()
        self._learned = [LayeredImage(layers).painted_in(strokes) for layers, strokes in painted]

    def is_out_of_date(self) -> bool:
        """Tell whether any strokes were changed, added or moved since the model was trained."""
        ticked, learned = self.inputs.layers.ticked, self._learned
        known = {(each.image.first, each.layer) for each in learned}
        try:
            for image, layer, strokes in learned:
                if not np.array_equal(image.strokes(layer), strokes):
                    return True
            for layers, layer in self.inputs.layers.painted():
                is_offered = layers == ticked or self.inputs.all_box.isChecked()
                if is_offered and (layers[0], layer) not in known:
                    image = LayeredImage(layers)
                    would_teach = layers == ticked or all(image.is_like(e.image) for e in learned)
                    if would_teach and image.strokes(layer).any():
                        return True
        except InputError:  # a layer was moved or resized since
            return True
        return False

    def result(self) -> tuple[LayeredImage, ImageLabeling]:
        """Return the ticked image and its prediction."""
        assert self.shown is not None
        if self.shown[0].first not in self.inputs.layers.ticked:
            raise InputError("The last result is of another image. Train or apply again.")
        return self.shown

    def _label(
        self,
        verb: str,
        get_model: Callable[[], Model],
        image: LayeredImage,
        strokes: NDArray | None,
        learned: list[PaintedImage],
        then: Action | None = None,
    ) -> None:
        """Change the model and the layers together, so that what is saved is what was seen."""
        file, stated, start = image.as_file(), image.file_metadata(), perf_counter()
        window = visible_window(self.inputs.viewer, image)
        last, classes = self.model, deepcopy(self.class_panel.classes)

        def preview(model: PixelLabeler, labels: NDArray) -> None:
            if image.first in self.inputs.layers.ticked:
                colors = _colors(model, self.class_panel.classes.colors)
                self.results.preview(labels, window, image, colors)

        def job() -> tuple[Model, ImageLabeling]:
            model = get_model()
            if isinstance(model, ObjectLabeler):
                if model is not last:  # The table has the kinds' names.
                    classes.give_to(model)
                return model, label_objects(model, file, strokes, stated)
            if painting.is_worth_a_preview(file, image.shape, window):
                labels = painting.label_window(model, file, window)
                self.runner.on_gui_thread(partial(preview, model, labels))
            return model, painting.label(model, file, strokes)

        def show(result: tuple[Model, ImageLabeling]) -> str:
            model, prediction = result
            if model is not self.model:
                self.class_panel.include(labels_of(model))
                self.class_panel.classes.give_to(model)
            self._set_model(model, learned)
            if then is not None:
                then()
            if any(layer not in self.inputs.viewer.layers for layer in image.layers):
                return "The image was closed meanwhile. The model can still be saved."
            self.shown, self._n_suggested = (image, prediction), 0
            classes, clear = self.class_panel.classes, None
            if isinstance(model, ObjectLabeler):
                clear = labels_of(model)[0]
            elif "Z" in image.axes:  # In 3-D, a painted background would hide all else.
                shares = np.nansum(
                    prediction.probabilities.reshape(len(model.classes_), -1), axis=1
                )
                clear = classes.background() or labels_of(model)[int(shares.argmax())]
            self.results.show(prediction, image, _legend_colors(model), classes, clear)
            self.changed.emit()
            done = f"{verb} in {perf_counter() - start:.1f} s."
            if isinstance(prediction, ObjectLabeling):
                return f"{done} Found {len(prediction.objects.table):,} object(s)."
            return done

        self.runner.start("Working", job, show, aside="" if self.model else _FIRST_TIME)

    def _set_model(self, model: Model | None, learned: list[PaintedImage]) -> None:
        self.model, self._learned = model, learned
        self.scores.setText("" if model is None else _scores_table(summarize(model)))

    def _on_turned(self) -> None:
        self._needs_labels = True
        self._catch_up()

    def _catch_up(self) -> None:
        """Once no job runs, drop a preview that it left, and label an image that was turned to."""
        if not self.runner.is_busy:
            self.results.end_preview()
        if not self._needs_labels:
            return
        self.results.hide()
        if self.runner.is_busy:
            return
        self._needs_labels = False
        # Turning to an image starts a live update only if the model hasn't seen all strokes.
        seen = [each.strokes for each in self._learned if each.layer is self.inputs.layers.strokes]
        self._last_strokes = seen[0] if seen and not self.is_out_of_date() else np.zeros(0)
        if self.model is not None and self.inputs.layers.ticked:
            self.apply()

    def _restart_pause(self) -> None:
        if self.live_box.isChecked():
            self._pause.start()

    def _train_if_changed(self) -> None:
        layer = self.inputs.layers.strokes
        if self.runner.is_busy or not self.live_box.isChecked() or layer is None:
            return
        if not np.array_equal(self.inputs.ticked_image().strokes(layer), self._last_strokes):
            self.train()

    def _follow_classes(self) -> None:
        if self.model is not None:
            self.class_panel.classes.give_to(self.model)
            self.results.restyle(_legend_colors(self.model), self.class_panel.classes)
        if isinstance(self.model, ObjectLabeler) and self.shown and not self.runner.is_busy:
            self.runner.attempt(self.apply)  # The table has the kinds' names.

    def _suggest(self) -> None:
        image, prediction = self.result()
        if not len(places := prediction.places):
            self.runner.say("No unpainted region is in doubt.")
            return
        rank = self._n_suggested % len(places)
        self._n_suggested += 1
        if self.inputs.layers.strokes is None:
            self.inputs.add_strokes()
        self.inputs.pick_up_brush()
        self.results.point_at(image, places[rank])
        self.runner.say(f"Uncertain region {rank + 1} of {len(places)}. Paint inside the ring.")


def _colors(model: Model, chosen: Mapping[int, Color]) -> dict[int, Color]:
    return {label: chosen.get(label) or color_of(label) for label in labels_of(model)}


def _legend_colors(model: Model) -> dict[int, Color]:
    return _colors(model, conventions_of(model).legend.get("colors", {}))


def _scores_table(summary: dict[str, Any]) -> str:
    """Return rich text with a row for each stage that was tried."""
    if summary["kind"] == "objects":
        text = f"It learned from {summary['n_objects']:,} objects."
        if (accuracy := summary["kind_accuracy"]) is not None:
            text += f"<br>It tells the kind of <b>{100 * accuracy:.0f} %</b> of unseen ones."
        return text
    rows = ""
    for number, score in enumerate(summary["stage_scores"], 1):
        note = "no gain: left out" if number > summary["n_stages"] else ""
        rows += f"<tr><td>Stage {number}</td><td><b>{score:.3f}</b></td><td>{note}</td></tr>"
    return f"The model's held-out mean IoU; 1 is perfect<table cellspacing='4'>{rows}</table>"
