"""The dock widget: paint strokes, train, look, and correct."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from napari import Viewer
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from vicinal._errors import USERS_ERRORS, InputError
from vicinal.formats.names import IMAGE_SUFFIXES, stem_of
from vicinal.labeling import PixelLabeler, summarize
from vicinal.napari.channels import Channels
from vicinal.napari.inputs import Inputs
from vicinal.napari.results import Results, color_of
from vicinal.napari.runner import Runner
from vicinal.napari.scores import scores_table
from vicinal.workflows.outputs import check_model_file
from vicinal.workflows.painting import files, rounds

_PAUSE = 250  # milliseconds after the last stroke, before a live update
_FIRST_TIME = "The first run after installing compiles for up to a minute."
_PRESETS = {"Smoothed: quick, for strokes": "scribbles", "Learned: slower, for masks": "masks"}
_IMAGES = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
_MODELS = "Vicinal models (*.vicinal)"


class PaintingWidget(QWidget):
    """Trains a `PixelLabeler` on a labels layer, and shows its answer as layers."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.model: PixelLabeler | None = None
        self.results = Results(napari_viewer)
        self.inputs, self.runner = Inputs(napari_viewer, self.results.__contains__), Runner()
        self._tried: NDArray = np.zeros(0)  # the strokes of the last round
        self._shown: tuple[Channels, NDArray] | None = None  # an image, and its doubtful places
        self._n_visited = 0
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE)

        self.context_box = QComboBox(
            toolTip="Smoothed is one classifier, whose answer is smoothed along the image.\n"
            "Learned adds stages while they help, which takes many labels."
        )
        self.context_box.addItems(list(_PRESETS))
        self.inputs.form.addRow("Context", self.context_box)
        self.train_button = QPushButton("Train")
        self.live_box = QCheckBox("Live update", toolTip="Train again after each stroke.")
        self.scores = QLabel()
        self.suggest_button = QPushButton(
            "Where to paint next", toolTip="Goes to the most uncertain region, then the next."
        )
        self.save_button, self.load_button = QPushButton("Save model…"), QPushButton("Load model…")
        self.apply_button = QPushButton(
            "Apply", toolTip="Labels the ticked image, without training."
        )
        layout = QVBoxLayout(self)
        for row in (
            [self.inputs],
            [self.train_button, self.live_box],
            [self.suggest_button],
            [self.save_button, self.load_button, self.apply_button],
            [self.runner],
            [self.scores],
        ):
            line = QHBoxLayout()
            layout.addLayout(line)
            for widget in row:
                line.addWidget(widget)
        layout.addStretch()

        inputs = self.inputs
        for signal, action in (
            (inputs.open_image_button.clicked, partial(self._ask, _IMAGES, self._open_image)),
            (inputs.open_strokes_button.clicked, partial(self._ask, _IMAGES, self._open_strokes)),
            (inputs.new_strokes_button.clicked, self._new_strokes),
            (self.train_button.clicked, self._train),
            (self._pause.timeout, self._train_if_changed),
            (self.suggest_button.clicked, self._suggest),
            (self.save_button.clicked, partial(self._ask, _MODELS, self._save, saving=True)),
            (self.load_button.clicked, partial(self._ask, _MODELS, self._load)),
            (self.apply_button.clicked, self._apply),
        ):
            signal.connect(lambda *_, action=action: self._attempt(action))
        for signal in inputs.changed, self.runner.changed:
            signal.connect(self._enable)
        for signal in inputs.painted, self.live_box.toggled, self.runner.changed:
            signal.connect(self._restart_pause)
        self._enable()
        self.runner.say("Pick an image, paint a few strokes with each label, and click Train.")

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # the dock closed
            self.live_box.setChecked(False)
            self.runner.cancel()
        return bool(super().event(event))

    def _attempt(self, action: Callable[..., None], *arguments: object) -> None:
        try:
            action(*arguments)
        except USERS_ERRORS as error:
            self.runner.fail(error)

    def _enable(self) -> None:
        is_idle, has_model = not self.runner.is_busy, self.model is not None
        for button in self.train_button, self.load_button, self.inputs.open_image_button:
            button.setEnabled(is_idle)
        for button in self.inputs.new_strokes_button, self.inputs.open_strokes_button:
            button.setEnabled(is_idle and self.inputs.has_image)
        self.apply_button.setEnabled(is_idle and has_model and self.inputs.has_image)
        self.save_button.setEnabled(is_idle and has_model)
        self.suggest_button.setEnabled(is_idle and self._shown is not None)

    def _ask(self, kinds: str, then: Callable[[Path], None], saving: bool = False) -> None:
        dialog = QFileDialog(self, filter=f"{kinds};;All files (*)")
        if saving:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix("vicinal")
        else:
            dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.fileSelected.connect(lambda name: self._attempt(then, Path(name)))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _open_image(self, path: Path) -> None:
        def show(picture: files.Picture) -> str:
            self.inputs.add_image(picture)
            return f"Opened {path.name}. Click {'Apply' if self.model else 'New to paint strokes'}."

        self.runner.start("Reading", partial(files.read_picture, path), show)

    def _open_strokes(self, path: Path) -> None:
        def show(strokes: NDArray) -> str:
            self.inputs.add_strokes(strokes, stem_of(path))
            return f"Opened {path.name}."

        read = partial(files.read_strokes, path, self.inputs.channels().axes)
        self.runner.start("Reading", read, show)

    def _new_strokes(self) -> None:
        self.inputs.add_strokes()
        self.runner.say("Paint with label 1, then pick label 2 in the layer controls, and so on.")

    def _restart_pause(self) -> None:
        if self.live_box.isChecked():
            self._pause.start()

    def _train_if_changed(self) -> None:
        layer = self.inputs.strokes_layer
        if self.runner.is_busy or not self.live_box.isChecked() or layer is None:
            return
        if not np.array_equal(self.inputs.channels().strokes(layer), self._tried):
            self._train()

    def _train(self) -> None:
        channels, layer = self.inputs.channels(), self.inputs.strokes_layer
        if layer is None:
            raise InputError("There are no strokes yet. Click New, and paint some.")
        self._tried = strokes = channels.strokes(layer)
        colors = {value: color_of(layer, value) for value in rounds.painted_labels(strokes)}
        if len(colors) < 2:
            raise InputError(
                f"“{layer.name}” has {'only one label' if colors else 'no strokes'}. Paint with at "
                "least two labels: the background needs one too, since 0 means unpainted."
            )
        preset = _PRESETS[self.context_box.currentText()]
        learn = partial(rounds.learn, channels.image(), strokes, preset, colors, self.model)
        self._label("Trained", learn, channels, strokes)

    def _apply(self) -> None:
        model = self.model
        assert model is not None
        self._label("Labeled", lambda: model, self.inputs.channels(), None)

    def _label(
        self,
        verb: str,
        get_model: Callable[[], PixelLabeler],
        channels: Channels,
        strokes: NDArray | None,
    ) -> None:
        """Change the model and the layers together, so that what is saved is what was seen."""
        image, start = channels.image(), perf_counter()

        def job() -> tuple[PixelLabeler, rounds.Labeling]:
            model = get_model()
            return model, rounds.label(model, image, strokes)

        def show(result: tuple[PixelLabeler, rounds.Labeling]) -> str:
            model, labeling = result
            self._adopt(model)
            classes = model.classes_.astype(int).tolist()
            self.results.show(labeling, channels, classes, model._legend.get("colors", {}))
            self._shown, self._n_visited = (channels, labeling.places), 0
            return f"{verb} in {perf_counter() - start:.1f} s."

        self.runner.start("Working", job, show, aside="" if self.model else _FIRST_TIME)

    def _adopt(self, model: PixelLabeler) -> None:
        self.model = model
        self.scores.setText(scores_table(summarize(model)))

    def _suggest(self) -> None:
        assert self._shown is not None
        channels, places = self._shown
        if channels.first not in self.inputs.viewer.layers:
            raise InputError("The image of the last result is closed. Train or apply again.")
        if not len(places):
            self.runner.say("No unpainted region is in doubt.")
            return
        rank = self._n_visited % len(places)
        self._n_visited += 1
        self.inputs.pick_up_brush()
        self.results.point_at(channels, places[rank])
        self.runner.say(f"Uncertain region {rank + 1} of {len(places)}. Paint inside the ring.")

    def _save(self, path: Path) -> None:
        assert self.model is not None
        check_model_file(path, [])
        self.model.save(path)
        self.runner.say(f"Saved. To label more: vicinal predict {path.name} IMAGES -o LABELS")

    def _load(self, path: Path) -> None:
        def adopt(model: PixelLabeler) -> str:
            self._adopt(model)
            self.live_box.setChecked(False)  # a stroke would replace the model
            return f"Loaded {path.name}. Click Apply to label the image."

        self.runner.start("Reading", partial(rounds.open_model, path), adopt)
