"""The dock widget: paint strokes, train, look, and correct."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from napari import Viewer
from napari.layers import Labels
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

from vicinal.conventions import conventions_of
from vicinal.errors import USERS_ERRORS, InputError
from vicinal.formats.names import IMAGE_SUFFIXES, stem_of
from vicinal.labeling import PixelLabeler, summarize
from vicinal.napari.channels import Channels
from vicinal.napari.inputs import Inputs
from vicinal.napari.notes import notes
from vicinal.napari.results import Results, color_of
from vicinal.napari.runner import Runner
from vicinal.napari.scores import scores_table
from vicinal.workflows.outputs import check_model_file, drafting
from vicinal.workflows.painting import files, rounds

_PAUSE = 250  # milliseconds after the last stroke, before a live update
_FIRST_TIME = "The first run after installing compiles for up to a minute."
_PRESETS = {"Smoothed: quick, for strokes": "scribbles", "Learned: slower, for masks": "masks"}
_IMAGES = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
_MODELS = "Vicinal models (*.vicinal)"
_NEXT_LABEL = "Pick the next one in the “label” box at the top left."

_Lesson = tuple[Channels, Labels, NDArray]  # an image, its strokes, and what they held


class PaintingWidget(QWidget):
    """Trains a `PixelLabeler` on a labels layer, and shows its answer as layers."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.model: PixelLabeler | None = None
        # napari's proxy wraps a layer anew at each access, so that it would lose its identity.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.inputs, self.results, self.runner = Inputs(viewer), Results(viewer), Runner()
        self._tried: NDArray = np.zeros(0)  # the strokes of the last round
        self._learned: list[_Lesson] = []  # those of the model, unless it was loaded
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
        inputs.changed.connect(self.runner.clear_error)
        self._enable()
        self.runner.say("Pick an image, paint a few strokes with each label, and click Train.")

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange:
            if self.parent() is not None:
                self.inputs.follow_viewer()
            else:  # the dock closed
                self.inputs.leave_viewer()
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
        has_image = bool(self.inputs.selection.ticked)
        for button in self.train_button, self.load_button, self.inputs.open_image_button:
            button.setEnabled(is_idle)
        for button in self.inputs.new_strokes_button, self.inputs.open_strokes_button:
            button.setEnabled(is_idle and has_image)
        self.apply_button.setEnabled(is_idle and has_model and has_image)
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
            buttons = "Apply, or New" if self.model else "New"
            return f"Opened {path.name}. Click {buttons} to paint on it."

        self.runner.start("Reading", partial(files.read_picture, path), show)

    def _open_strokes(self, path: Path) -> None:
        def show(strokes: NDArray) -> str:
            self.inputs.add_strokes(strokes, stem_of(path))
            return f"Opened {path.name}."

        image = self.inputs.channels()
        read = partial(files.read_strokes, path, image.axes, notes(image.first).frames)
        self.runner.start("Reading", read, show)

    def _new_strokes(self) -> None:
        self.inputs.add_strokes()
        self.runner.say(f"Paint each class with its own label. {_NEXT_LABEL}")

    def _restart_pause(self) -> None:
        if self.live_box.isChecked():
            self._pause.start()

    def _train_if_changed(self) -> None:
        layer = self.inputs.selection.strokes
        if self.runner.is_busy or not self.live_box.isChecked() or layer is None:
            return
        if not np.array_equal(self.inputs.channels().strokes(layer), self._tried):
            self._train()

    def _train(self) -> None:
        channels, layer = self.inputs.channels(), self.inputs.selection.strokes
        lessons = [(image, its, image.strokes(its)) for image, its in self.inputs.lessons()]
        strokes = next((values for _, its, values in lessons if its is layer), None)
        if strokes is not None:
            self._tried = strokes
        if not lessons:
            raise InputError(
                f"“{channels.first.name}” has no strokes yet. Click New and paint some, or pick "
                "their layer under Strokes."
            )
        colors = {
            value: color_of(value, its)
            for _, its, values in lessons
            for value in rounds.painted_labels(values)
        }
        if len(colors) < 2:
            raise InputError(
                f"{'Only one label' if colors else 'Nothing'} is painted. Use at least two labels: "
                f"the background needs one too, since 0 means unpainted. {_NEXT_LABEL}"
            )
        painted = [(image.image(), values) for image, _, values in lessons if values.any()]
        preset = _PRESETS[self.context_box.currentText()]
        learn = partial(rounds.learn, painted, preset, colors, self.model)
        verb = "Trained" if len(painted) == 1 else f"Trained on {len(painted)} images"
        if len(painted) == 1 and (strokes is None or not strokes.any()):
            teacher = next(image for image, _, values in lessons if values.any())
            verb = f"Trained on “{teacher.first.name}” and labeled “{channels.first.name}”"
        self._label(verb, learn, channels, strokes, lessons)

    def _apply(self) -> None:
        model, channels = self.model, self.inputs.channels()
        assert model is not None
        if channels.count < (needed := summarize(model)["channels"]):
            raise InputError(
                f"The model needs {needed} channels, but the image has "
                f"{channels.count}. Join a layer for each under Channels, or check the axes."
            )
        self._label("Labeled", lambda: model, channels, None, self._learned)

    def _label(
        self,
        verb: str,
        get_model: Callable[[], PixelLabeler],
        channels: Channels,
        strokes: NDArray | None,
        lessons: list[_Lesson],
    ) -> None:
        """Change the model and the layers together, so that what is saved is what was seen."""
        image, start = channels.image(), perf_counter()

        def job() -> tuple[PixelLabeler, rounds.Labeling]:
            model = get_model()
            return model, rounds.label(model, image, strokes)

        def show(result: tuple[PixelLabeler, rounds.Labeling]) -> str:
            model, labeling = result
            self._adopt(model, lessons)
            if any(layer not in self.inputs.viewer.layers for layer in channels.layers):
                return "The image was closed meanwhile. The model can still be saved."
            classes = model.classes_.astype(int).tolist()
            self.results.show(
                labeling, channels, classes, conventions_of(model).legend.get("colors", {})
            )
            self._shown, self._n_visited = (channels, labeling.places), 0
            return f"{verb} in {perf_counter() - start:.1f} s."

        self.runner.start("Working", job, show, aside="" if self.model else _FIRST_TIME)

    def _adopt(self, model: PixelLabeler, lessons: list[_Lesson]) -> None:
        self.model, self._learned = model, lessons
        self.scores.setText(scores_table(summarize(model)))

    def _suggest(self) -> None:
        assert self._shown is not None
        channels, places = self._shown
        if channels.first not in self.inputs.selection.ticked:
            raise InputError("The last result is of another image. Train or apply again.")
        if not len(places):
            self.runner.say("No unpainted region is in doubt.")
            return
        rank = self._n_visited % len(places)
        self._n_visited += 1
        if self.inputs.selection.strokes is None:
            self.inputs.add_strokes()
        self.inputs.pick_up_brush()
        self.results.point_at(channels, places[rank])
        self.runner.say(f"Uncertain region {rank + 1} of {len(places)}. Paint inside the ring.")

    def _save(self, path: Path) -> None:
        assert self.model is not None
        # Qt doesn't always add the suffix, and then hasn't asked before replacing that file.
        if not path.suffix and (path := path.with_suffix(".vicinal")).exists():
            raise InputError(f"{path.name} exists. Pick it in the dialog to replace it.")
        check_model_file(path, [])
        with drafting([path]) as (draft,):
            self.model.save(draft)
        saved = "Saved, without the latest strokes: Train first" if self._is_behind() else "Saved"
        self.runner.say(
            f"{saved}. To label more, run in its folder:\n"
            f'vicinal predict "{path.name}" IMAGES -o LABELS'
        )

    def _is_behind(self) -> bool:
        with suppress(InputError):  # a layer was moved or resized since
            return any(
                not np.array_equal(image.strokes(layer), values)
                for image, layer, values in self._learned
            )
        return False

    def _load(self, path: Path) -> None:
        def adopt(model: PixelLabeler) -> str:
            self._adopt(model, [])
            self.live_box.setChecked(False)  # a stroke would replace the model
            return f"Loaded {path.name}. Click Apply to label the image."

        self.runner.start("Reading", partial(rounds.open_model, path), adopt)
