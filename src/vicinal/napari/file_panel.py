"""Opens images and strokes, and saves and reopens the whole project."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

from napari.layers import Image, Labels
from numpy.typing import NDArray
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton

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
_REPLACES = (
    "This replaces the open images, labels layers and model. "
    "Strokes that aren't saved are kept in a recovery copy."
)

_Read = tuple[Project, dict[Entry, tuple[Path | None, Picture]], dict[Entry, str]]


class FilePanel(Panel):
    """It also drives the buttons of `Inputs` that read files."""

    replacing = Signal()  # the open work, with a project's
    stored = Signal(object, object)  # the `snapshot` that a project's file now holds

    def __init__(self, trainer: Trainer, earlier: "FilePanel | None" = None) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer, self.inputs = trainer, (inputs := trainer.inputs)
        self._path: Path | None = earlier._path if earlier else None
        # The project's images that couldn't be read.
        self._missing: list[Entry] = earlier._missing if earlier else []
        self.open_button = QPushButton("Open project…")
        self.save_button = QPushButton(
            "Save project…", toolTip="The list of images, their strokes, the classes and the model."
        )
        self.lay_out([self.open_button, self.save_button])
        runner.on(self.open_button.clicked, self.ask_for_file, _PROJECTS, self._open)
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
                if len(entry.units) == layer.ndim:
                    layer.units = entry.units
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

    def snapshot(self, is_whole: bool = True) -> tuple[Project, dict[Hashable, Entry]]:
        """Return the work as it is now, and the entry of each layer of strokes, by its id.

        Unless it ``is_whole``, it leaves out what can't be saved, and pixels without strokes.
        """
        selection, trainer = self.inputs.selection, self.trainer
        entries: list[Entry] = []
        painted, current = {}, 0
        for layers in selection.separate_images():
            with suppress(*[] if is_whole else [InputError]):
                entry = _entry(layers, strokes := selection.strokes_of(layers))
                if strokes is not None:
                    painted[strokes.unique_id] = entry
                if is_whole or entry.places or strokes is not None:
                    current = len(entries) if layers == selection.ticked else current
                    entries.append(entry)
        project = Project(
            [*entries, *self._missing],
            deepcopy(trainer.class_panel.classes),
            trainer.model,
            trainer.context_box.currentData(),
            current,
            trainer.model is not None and not trainer.is_behind(),
        )
        return project, painted

    def _save(self, path: Path) -> None:
        def tell(_: None) -> str:
            self._path = path
            self.stored.emit(project, painted)
            left_out = f" Left out, as no image's strokes: {listed(others)}." if others else ""
            return f"Saved {path.name}.{left_out}"

        (project, painted), labels = self.snapshot(), self.inputs.selection.labels
        others = [f"“{layer.name}”" for layer in labels if layer.unique_id not in painted]
        self.runner.start("Saving", partial(projects.save_project, path, project), tell)

    def _open(self, path: Path) -> None:
        def opened() -> str:
            self._path = path
            self.stored.emit(*self.snapshot(is_whole=False))
            return f"Opened {path.name}."

        self.replace_work(partial(projects.open_project, path), opened)

    def replace_work(self, get_project: Callable[[], Project], then: Callable[[], str]) -> None:
        """Show a project in place of what is open. ``then`` returns the message."""

        def read() -> _Read:
            project = get_project()
            return project, *projects.read_images(project.entries)

        def show(result: _Read) -> str:
            project, found, problems = result
            self._show(project, found)
            message = then()
            if problems:
                kept = "The strokes stay in the project, but teach only once you open their image."
                raise InputError("\n".join([*problems.values(), kept]))
            return message

        start = partial(self.runner.start, "Reading", read, show)
        if self.inputs.selection.images or self.inputs.selection.labels:
            self.confirm("Replace the open work", _REPLACES, start)
        else:
            start()

    def _show(self, project: Project, found: dict[Entry, tuple[Path | None, Picture]]) -> None:
        trainer, selection = self.trainer, self.inputs.selection
        self.replacing.emit()
        trainer.results.clear()
        for layer in [*selection.labels, *selection.images]:
            self.inputs.viewer.layers.remove(layer)
        self._path, self._missing = None, list(project.entries)
        trainer.take_over(project.model)
        trainer.class_panel.replace(project.classes)
        trainer.context_box.setCurrentIndex(max(trainer.context_box.findData(project.preset), 0))
        added = {entry: self._add(*image, entry) for entry, image in found.items()}
        if project.is_learned:
            trainer.take_as_learned()
        if added:
            wanted = project.entries[project.current : project.current + 1]
            self.inputs.turn_to(added[next(e for e in [*wanted, *added] if e in added)])

    def add_lost_strokes(self, project: Project) -> bool:
        """If the project is the open work but for deleted strokes, bring only those back."""
        selection, names = self.inputs.selection, self.trainer.class_panel.classes.names
        if not selection.painted() or not project.classes.names.items() <= names.items():
            return False
        images = {}
        for layers in selection.separate_images():
            with suppress(InputError):
                entry = _entry(layers, None)
                images[(entry.name, *map(Path.resolve, entry.places))] = layers
        lost = []
        for entry in project.entries:
            if entry.strokes is not None and entry.strokes.any():
                layers = images.get((entry.name, *map(Path.resolve, entry.places[-1:])), [])
                if not layers:
                    return False
                if selection.strokes_of(layers) is None:
                    lost.append((layers[0], entry.strokes))
        for layer, strokes in lost:
            self.inputs.turn_to(layer)
            self.inputs.add_strokes(strokes)
        return bool(lost)


def _entry(layers: list[Image], strokes: Labels | None) -> Entry:
    """An image is kept by its path if its layers are just what that file gave."""
    channels, known = Channels(layers), notes(layers[0])
    values = None if strokes is None else channels.strokes(strokes)
    name, origin = layers[0].name, known.origin
    if origin is None or [notes(layer).origin for layer in layers] != [origin] * origin.n_layers:
        return Entry(name, pixels=channels.image(), strokes=values)
    scale, units = layers[0].scale.tolist(), list(map(str, layers[0].units))
    return Entry(origin.name, [origin.path], None, values, known.axes, scale, origin.shape, units)
