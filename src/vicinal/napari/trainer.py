"""The loop: train on the strokes, label the image at hand, and say where to paint next."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np
from napari.layers import Labels
from numpy.typing import NDArray
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QPushButton

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.io.images.image_file import Color
from vicinal.labeling import PixelLabeler, summarize
from vicinal.napari import painting as rounds
from vicinal.napari.classes import ClassPanel
from vicinal.napari.inputs import Inputs
from vicinal.napari.layers import Channels, color_of
from vicinal.napari.panel import Panel, scores_table, visible_window
from vicinal.napari.results import Results
from vicinal.napari.runner import Runner

_PAUSE = 250  # milliseconds after the last stroke, before a live update
_FIRST_TIME = "The first run after installing takes some seconds longer."
_PRESETS = {
    "Smoothed: quick, for strokes": "scribbles",
    "StageFit: slower, for masks": "masks",
    "Deep: pretrained, for strokes": "deep scribbles",
    "Deep: minutes, for masks": "deep masks",
}

_Lesson = tuple[Channels, Labels, NDArray]  # an image, its strokes, and what they held


class Trainer(Panel):
    """Holds the ``model``, and its answer that is ``shown``, with the image.

    It goes on where an ``earlier`` one was closed.
    """

    changed = Signal()  # one of those

    def __init__(
        self, inputs: Inputs, results: Results, runner: Runner, earlier: "Trainer | None" = None
    ) -> None:
        super().__init__(runner)
        self.inputs, self.results = inputs, results
        self.model: PixelLabeler | None = None
        self.shown: tuple[Channels, rounds.Labeling] | None = None
        self._tried: NDArray = np.zeros(0)  # the strokes of the last round
        self._learned: list[_Lesson] = []  # those of the model, unless it was loaded
        self._has_arrived = False  # at an image that is yet to be labeled
        self._n_visited = 0
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE)

        self.class_panel: ClassPanel = ClassPanel(
            inputs, runner, earlier.class_panel.classes if earlier else None
        )
        self.context_box = QComboBox(
            toolTip="Smoothed is one classifier, whose answer is cleared of speckle.\n"
            "StageFit adds stages while they help, which takes many labels.\n"
            "Deep adds a pretrained model to either, and needs the extra deep."
        )
        for text, preset in _PRESETS.items():
            self.context_box.addItem(text, preset)
        self.train_button = QPushButton("Train")
        self.live_box = QCheckBox("Live update", toolTip="Train again after each stroke.")
        self.suggest_button = QPushButton(
            "Where to paint next", toolTip="Goes to the most uncertain region, then the next."
        )
        self.scores = QLabel()
        self.lay_out(
            [self.class_panel],
            [self.class_panel.add_button, self.suggest_button],
            [self.context_box],
            [self.train_button, self.live_box],
            [self.scores],
            margin=4,
        ).addStretch()

        runner.on(self.train_button.clicked, self.train)
        runner.on(self._pause.timeout, self._train_if_changed)
        runner.on(self.suggest_button.clicked, self._suggest)
        runner.on(inputs.arrived, self._arrive)
        runner.on(runner.changed, self._catch_up)
        self.class_panel.changed.connect(self._follow_classes)
        for signal in inputs.changed, runner.changed:
            signal.connect(self._enable)
        for signal in inputs.painted, self.live_box.toggled, runner.changed:
            signal.connect(self._restart_pause)
        if earlier is not None:
            self._adopt(earlier.model, earlier._learned)
            self.shown, self._tried = earlier.shown, earlier._tried
            self.context_box.setCurrentIndex(earlier.context_box.currentIndex())
            inputs.all_box.setChecked(earlier.inputs.all_box.isChecked())
        self._enable()

    def take_over(self, model: PixelLabeler | None) -> None:
        """Go on with a model from a file, or with none."""
        self.live_box.setChecked(False)  # a stroke would replace the model
        self.shown = None
        self._adopt(model, [])
        if model is not None:
            self.class_panel.take_from(model)
        self.changed.emit()

    def apply(self) -> None:
        model, channels = self.model, self.inputs.channels()
        assert model is not None
        if channels.count < (needed := summarize(model)["channels"]):
            raise InputError(
                f"The model needs {needed} channels, but the image has "
                f"{channels.count}. Join a layer for each under Channels, or check the axes."
            )
        self._label("Labeled", lambda: model, channels, None, self._learned)

    def take_as_learned(self) -> None:
        """Note that the model from a project's file knows the strokes that came with it."""
        painted = ((Channels(layers), its) for layers, its in self.inputs.selection.painted())
        self._learned = [(image, its, image.strokes(its)) for image, its in painted]

    def is_behind(self) -> bool:
        """Tell whether any strokes were changed, added or moved since the model learned."""
        selection = self.inputs.selection
        learned = {(image.first, layer): values for image, layer, values in self._learned}
        try:
            if any(not np.array_equal(i.strokes(its), values) for i, its, values in self._learned):
                return True
            others = [
                (Channels(layers), its)
                for layers, its in selection.painted()
                if (layers[0], its) not in learned
                and (self.inputs.all_box.isChecked() or layers == selection.ticked)
            ]
            return any(
                image.strokes(its).any()
                for image, its in others
                if image.first in selection.ticked
                or all(image.is_like(teacher) for teacher, *_ in self._learned)
            )
        except InputError:  # a layer was moved or resized since
            return True

    def result(self) -> tuple[Channels, rounds.Labeling]:
        """Return the ticked image, and the answer for it."""
        assert self.shown is not None
        if self.shown[0].first not in self.inputs.selection.ticked:
            raise InputError("The last result is of another image. Train or apply again.")
        return self.shown

    def _enable(self) -> None:
        self.train_button.setEnabled(not self.runner.is_busy)
        self.suggest_button.setEnabled(not self.runner.is_busy and self.shown is not None)

    def _arrive(self) -> None:
        self._has_arrived = True
        self._catch_up()

    def _catch_up(self) -> None:
        """Once no job runs, drop a preview that it left, and label an image that was turned to."""
        if not self.runner.is_busy:
            self.results.end_preview()
        if not self._has_arrived:
            return
        self.results.put_away()
        if self.runner.is_busy:
            return
        self._has_arrived = False
        # Turning is no stroke: a live update follows only if the model hasn't seen these.
        layer = self.inputs.selection.strokes
        self._tried = next((v for _, its, v in self._learned if its is layer), np.zeros(0))
        if self.is_behind():
            self._tried = np.zeros(0)
        if self.model is not None and self.inputs.selection.ticked:
            self.apply()

    def _restart_pause(self) -> None:
        if self.live_box.isChecked():
            self._pause.start()

    def _train_if_changed(self) -> None:
        layer = self.inputs.selection.strokes
        if self.runner.is_busy or not self.live_box.isChecked() or layer is None:
            return
        if not np.array_equal(self.inputs.channels().strokes(layer), self._tried):
            self.train()

    def train(self, then: Callable[[], None] | None = None) -> None:
        """``then`` is called once the new model is in place."""
        channels, layer = self.inputs.channels(), self.inputs.selection.strokes
        lessons = [(image, its, image.strokes(its)) for image, its in self.inputs.lessons()]
        strokes = next((values for _, its, values in lessons if its is layer), None)
        if strokes is not None:
            self._tried = strokes
        if not lessons:
            raise InputError(
                f"“{channels.first.name}” has no strokes yet. Click a class and paint some, or "
                "pick their layer under Strokes."
            )
        labels = {value for *_, values in lessons for value in rounds.painted_labels(values)}
        if len(labels) < 2:
            raise InputError(
                f"{'Only one label' if labels else 'Nothing'} is painted. Paint at least two "
                "classes: the background is one too."
            )
        painted = [(image.image(), values) for image, _, values in lessons if values.any()]
        learn = partial(rounds.learn, painted, self.context_box.currentData(), self.model)
        verb = "Trained" if len(painted) == 1 else f"Trained on {len(painted)} images"
        if len(painted) == 1 and (strokes is None or not strokes.any()):
            teacher = next(image for image, _, values in lessons if values.any())
            verb = f"Trained on “{teacher.first.name}” and labeled “{channels.first.name}”"
        self._label(verb, learn, channels, strokes, lessons, then)

    def _label(
        self,
        verb: str,
        get_model: Callable[[], PixelLabeler],
        channels: Channels,
        strokes: NDArray | None,
        lessons: list[_Lesson],
        then: Callable[[], None] | None = None,
    ) -> None:
        """Change the model and the layers together, so that what is saved is what was seen."""
        image, start = channels.image(), perf_counter()
        window = visible_window(self.inputs.viewer, channels)

        def preview(model: PixelLabeler, labels: NDArray) -> None:
            if channels.first in self.inputs.selection.ticked:
                known = self.class_panel.classes.colors
                colors = {
                    v: known.get(v) or color_of(v) for v in model.classes_.astype(int).tolist()
                }
                self.results.preview(labels, window, channels, colors)

        def job() -> tuple[PixelLabeler, rounds.Labeling]:
            model = get_model()
            if rounds.is_worth_a_preview(image, channels.shape, window):
                labels = rounds.label_window(model, image, window)
                self.runner.meanwhile(partial(preview, model, labels))
            return model, rounds.label(model, image, strokes)

        def show(result: tuple[PixelLabeler, rounds.Labeling]) -> str:
            model, labeling = result
            if model is not self.model:
                self.class_panel.include(model.classes_.astype(int).tolist())
                self.class_panel.classes.give_to(model)
            self._adopt(model, lessons)
            if then is not None:
                then()
            if any(layer not in self.inputs.viewer.layers for layer in channels.layers):
                return "The image was closed meanwhile. The model can still be saved."
            self.shown, self._n_visited = (channels, labeling), 0
            self.results.show(labeling, channels, self._colors())
            self.changed.emit()
            return f"{verb} in {perf_counter() - start:.1f} s."

        self.runner.start("Working", job, show, aside="" if self.model else _FIRST_TIME)

    def _colors(self) -> dict[int, Color]:
        assert self.model is not None
        known = conventions_of(self.model).legend.get("colors", {})
        return {v: known.get(v) or color_of(v) for v in self.model.classes_.astype(int).tolist()}

    def _follow_classes(self) -> None:
        if self.model is not None:
            self.class_panel.classes.give_to(self.model)
            self.results.recolor(self._colors())

    def _adopt(self, model: PixelLabeler | None, lessons: list[_Lesson]) -> None:
        self.model, self._learned = model, lessons
        self.scores.setText("" if model is None else scores_table(summarize(model)))

    def _suggest(self) -> None:
        channels, labeling = self.result()
        if not len(places := labeling.places):
            self.runner.say("No unpainted region is in doubt.")
            return
        rank = self._n_visited % len(places)
        self._n_visited += 1
        if self.inputs.selection.strokes is None:
            self.inputs.add_strokes()
        self.inputs.pick_up_brush()
        self.results.point_at(channels, places[rank])
        self.runner.say(f"Uncertain region {rank + 1} of {len(places)}. Paint inside the ring.")
