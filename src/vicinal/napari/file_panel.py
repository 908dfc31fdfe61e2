"""Opens images and strokes, and saves and reopens the whole project."""

from functools import partial
from pathlib import Path

from napari.layers import Image, Labels
from numpy.typing import NDArray
from qtpy.QtWidgets import QMessageBox, QPushButton

from vicinal.errors import InputError
from vicinal.formats.names import IMAGE_SUFFIXES, stem_of
from vicinal.napari.channels import Channels
from vicinal.napari.notes import notes
from vicinal.napari.panel import Panel
from vicinal.napari.trainer import Trainer
from vicinal.workflows.messages import listed
from vicinal.workflows.painting import files, projects
from vicinal.workflows.painting.files import Picture
from vicinal.workflows.painting.projects import Entry, Project

_IMAGES = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
_PROJECTS = f"Vicinal projects (*{projects.SUFFIX})"

_Read = tuple[Project, dict[Entry, tuple[Path | None, Picture]], dict[Entry, str]]


class FilePanel(Panel):
    """It also drives the buttons of `Inputs` that read files."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer, self.inputs = trainer, (inputs := trainer.inputs)
        self._path: Path | None = None
        self._missing: list[Entry] = []  # the project's images that couldn't be read
        self.open_button = QPushButton("Open project…")
        self.save_button = QPushButton(
            "Save project…", toolTip="The list of images, their strokes, the classes and the model."
        )
        self.lay_out([self.open_button, self.save_button])
        runner.on(self.open_button.clicked, self.ask_for_file, _PROJECTS, self._confirm)
        runner.on(self.save_button.clicked, self._ask_to_save)
        runner.on(inputs.open_image_button.clicked, self.ask_for_files, _IMAGES, self._open_images)
        runner.on(
            inputs.open_strokes_button.clicked, self.ask_for_file, _IMAGES, self._open_strokes
        )
        runner.on(inputs.new_strokes_button.clicked, inputs.add_strokes)
        for signal in inputs.changed, runner.changed:
            signal.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        inputs, is_idle = self.inputs, not self.runner.is_busy
        for button in self.open_button, inputs.open_image_button:
            button.setEnabled(is_idle)
        for button in inputs.new_strokes_button, inputs.open_strokes_button:
            button.setEnabled(is_idle and bool(inputs.selection.ticked))
        self.save_button.setEnabled(is_idle and bool(inputs.selection.images or self._missing))

    def _open_images(self, paths: list[Path]) -> None:
        def show(result: tuple[dict[Path, Picture], list[str]]) -> str:
            pictures, failures = result
            added = [self._add(path, picture) for path, picture in pictures.items()]
            if added:
                self.inputs.turn_to(added[0])
            if failures:
                raise InputError("\n".join(failures))
            opened = paths[0].name if len(paths) == 1 else f"{len(paths)} images"
            return f"Opened {opened}. Click a class, and paint."

        self.runner.start("Reading", partial(files.read_pictures, paths), show)

    def _add(self, path: Path | None, picture: Picture, entry: Entry | None = None) -> Image:
        """Show an image as its ``entry`` says, or as that of a missing image which it is."""
        if entry is None and path is not None:
            entry = next((each for each in self._missing if each.is_of(path, picture)), None)
        layers = self.inputs.add_image(picture, path)
        if entry is not None:
            for layer in layers:
                notes(layer).axes = entry.axes
                if len(entry.scale) == layer.ndim:
                    layer.scale = entry.scale
            if entry.strokes is not None:
                self.inputs.add_strokes(entry.strokes)
            self._missing = [each for each in self._missing if each is not entry]
        return layers[0]

    def _open_strokes(self, path: Path) -> None:
        def show(strokes: NDArray) -> str:
            self.inputs.add_strokes(strokes, stem_of(path))
            return f"Opened {path.name}."

        image = self.inputs.channels()
        read = partial(files.read_strokes, path, image.axes, notes(image.first).frames)
        self.runner.start("Reading", read, show)

    def _ask_to_save(self) -> None:
        self.ask_where_to_save(_PROJECTS, projects.SUFFIX, self._save, self._path)

    def _save(self, path: Path) -> None:
        def tell(_: None) -> str:
            self._path = path
            left_out = f" Left out, as no image's strokes: {listed(others)}." if others else ""
            return f"Saved {path.name}.{left_out}"

        selection, trainer = self.inputs.selection, self.trainer
        images, painted = selection.separate_images(), [s for _, s in selection.painted()]
        others = [f"“{layer.name}”" for layer in selection.labels if layer not in painted]
        project = Project(
            [*(_entry(each, selection.strokes_of(each)) for each in images), *self._missing],
            trainer.class_panel.classes,
            trainer.model,
            trainer.context_box.currentData(),
            images.index(selection.ticked) if selection.ticked else 0,
        )
        self.runner.start("Saving", partial(projects.save_project, path, project), tell)

    def _confirm(self, path: Path) -> None:
        if not self.inputs.selection.images and not self.inputs.selection.labels:
            self._open(path)
            return
        buttons = QMessageBox.StandardButton
        question = "The project replaces the open images, strokes and model. Unsaved ones are lost."
        box = QMessageBox(
            QMessageBox.Icon.Question, "Open project", question, buttons.Ok | buttons.Cancel, self
        )
        self.runner.on(box.accepted, self._open, path)
        box.finished.connect(box.deleteLater)
        box.open()

    def _open(self, path: Path) -> None:
        def read() -> _Read:
            project = projects.open_project(path)
            return project, *projects.read_images(project.entries)

        def show(result: _Read) -> str:
            project, found, problems = result
            trainer, selection = self.trainer, self.inputs.selection
            trainer.results.clear()
            for layer in [*selection.labels, *selection.images]:
                self.inputs.viewer.layers.remove(layer)
            self._path, self._missing = path, list(project.entries)
            trainer.take_over(project.model)
            trainer.class_panel.replace(project.classes)
            trainer.context_box.setCurrentIndex(
                max(trainer.context_box.findData(project.preset), 0)
            )
            added = {entry: self._add(*image, entry) for entry, image in found.items()}
            if added:
                wanted = project.entries[project.current : project.current + 1]
                self.inputs.turn_to(added[next(e for e in [*wanted, *added] if e in added)])
            if problems:
                kept = "The strokes stay in the project, but teach only once you open their image."
                raise InputError("\n".join([*problems.values(), kept]))
            return f"Opened {path.name}."

        self.runner.start("Reading", read, show)


def _entry(layers: list[Image], strokes: Labels | None) -> Entry:
    """An image is kept by its path if its layers are just what that file gave."""
    channels, known = Channels(layers), notes(layers[0])
    values = None if strokes is None else channels.strokes(strokes)
    name, origin = layers[0].name, known.origin
    if origin is None or [notes(layer).origin for layer in layers] != [origin] * origin.n_layers:
        return Entry(name, pixels=channels.image(), strokes=values)
    scale = layers[0].scale.tolist()
    return Entry(origin.name, [origin.path], None, values, known.axes, scale, origin.shape)
