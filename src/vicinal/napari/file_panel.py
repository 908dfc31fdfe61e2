"""Opens images and strokes, and saves and reopens the whole project."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from napari.layers import Image, Labels
from napari.utils.events import disconnect_events
from numpy.typing import NDArray
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QApplication, QComboBox, QLabel, QPushButton

from vicinal.errors import USERS_ERRORS, InputError, explained, listed
from vicinal.io.catalog import IMAGE_SUFFIXES, stem_of
from vicinal.napari import painting as files
from vicinal.napari import projects
from vicinal.napari.layers import Channels, notes
from vicinal.napari.painting import Picture
from vicinal.napari.panel import Panel
from vicinal.napari.projects import Entry, Project, Recovery, open_project
from vicinal.napari.trainer import Trainer

_IMAGES = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
_PROJECTS = f"Vicinal projects (*{projects.SUFFIX})"
_REPLACES = (
    "This replaces the open images, labels layers and model. "
    "Strokes that aren't saved are kept in a recovery copy."
)

_Read = tuple[Project, dict[Entry, tuple[Path | None, Picture]], dict[Entry, str]]
_PAUSE = 2  # seconds from a change to its copy
_MOST_BUSY = 0.1  # the share of the time that writing large copies may take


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


class RecoveryPanel(Panel):
    """It is hidden while there is nothing to offer, and takes over from an ``earlier`` one."""

    _done = Signal(object, object, float)  # the offers, any error, and the seconds that it took

    def __init__(self, files: FilePanel, earlier: "RecoveryPanel | None" = None) -> None:
        super().__init__(runner := files.runner)
        self.files, self.inputs = files, (inputs := files.inputs)
        if earlier is not None:
            earlier._stop()
        self.recovery: Recovery = earlier.recovery if earlier else Recovery()
        # A thread of its own, so that neither painting nor training waits for it.
        self._writer = ThreadPoolExecutor(1)
        self._pause = QTimer(self, singleShot=True, interval=1000 * _PAUSE)
        self._is_left = False  # and nothing was painted since
        self._cause = ""  # of the last failure, which is told once
        self.copies_box = QComboBox(toolTip="When each copy was made, and its first image.")
        self.copies_box.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.recover_button, self.discard_button = QPushButton("Recover"), QPushButton("Discard")
        self.lay_out(
            [QLabel("These strokes were never saved:")],
            [self.copies_box, self.recover_button, self.discard_button],
        ).itemAt(1).setStretch(0, 1)

        runner.on(self.recover_button.clicked, self._recover)
        runner.on(self.discard_button.clicked, self._ask_to_discard)
        runner.changed.connect(self._enable)
        trainer = files.trainer
        for signal in inputs.changed, trainer.changed, trainer.class_panel.changed:
            signal.connect(self._keep_soon)
        inputs.painted.connect(self._on_paint)
        inputs.viewer.layers.events.removing.connect(self._on_removing)
        files.replacing.connect(self._leave)
        files.stored.connect(partial(self._submit, self.recovery.take_as_saved))
        self._pause.timeout.connect(self.keep)
        self._done.connect(self._show)
        QApplication.instance().aboutToQuit.connect(self.finish)
        self._show(self.recovery.offers(), None, 0)

    def keep(self) -> None:
        self._pause.stop()
        self._is_left = False
        self._submit(self.recovery.keep, *self.files.snapshot(is_whole=False))

    def finish(self) -> None:
        """Wait until the latest strokes are on the disk."""
        if self._pause.isActive():
            self.keep()
        self._writer.submit(int).result()

    def follow_strokes(self) -> None:
        """Go on after the panel has closed, since napari's brush still works."""
        self.keep()
        for layer in self.inputs.selection.labels:
            layer.events.set_data.connect(self._on_paint)
            layer.events.paint.connect(self._on_paint)

    def _stop(self) -> None:
        self.finish()
        self.inputs.viewer.layers.events.removing.disconnect(self._on_removing)
        for layer in self.inputs.selection.labels:
            disconnect_events(layer.events, self)

    def _keep_soon(self) -> None:
        if not self._pause.isActive():  # Restarting it would starve one who never pauses.
            self._pause.start()

    def _on_paint(self) -> None:
        self._is_left = False
        self._keep_soon()

    def _on_removing(self, event: Any) -> None:
        layer = self.inputs.viewer.layers[event.index]
        notes(layer).closed_widget = None
        painted = self.inputs.selection.painted()
        # Of layers that go together, only the first needs a copy.
        if not self._is_left and any(layer in [*image, its] for image, its in painted):
            self._leave()

    def _leave(self) -> None:
        self.keep()
        self._submit(self.recovery.leave)
        self._is_left = True

    def _submit(self, action: Callable[..., None], *arguments: object) -> None:
        def work() -> None:
            start, problem = perf_counter(), None
            try:
                action(*arguments)
            except Exception as error:
                problem = error
            self._done.emit(self.recovery.offers(), problem, perf_counter() - start)

        self._writer.submit(work)

    def _show(self, offers: dict[Path, str], error: Exception | None, seconds: float) -> None:
        self._pause.setInterval(round(1000 * max(_PAUSE, seconds / _MOST_BUSY)))
        box = self.copies_box
        if [*map(box.itemData, range(box.count()))] != [*map(str, offers)]:
            box.clear()
            for path, title in offers.items():
                box.addItem(title, str(path))
        self.setHidden(not offers)
        if error is not None and not isinstance(error, USERS_ERRORS):
            self.runner.fail(error)
        elif error is not None and (cause := explained(error)) != self._cause:
            self._cause = cause
            self.runner.fail(InputError(f"There is no recovery copy, so save the project. {cause}"))

    def _enable(self) -> None:
        self.recover_button.setEnabled(not self.runner.is_busy)

    def _recover(self) -> None:
        def resume() -> str:
            self._submit(self.recovery.resume, path, *self.files.snapshot(is_whole=False))
            return "Recovered. Click Save project to keep it."

        project = open_project(path := Path(self.copies_box.currentData()))
        if self.files.add_lost_strokes(project):
            self._submit(self.recovery.absorb, path, project, *self.files.snapshot(is_whole=False))
            self.runner.say("Recovered the strokes that were missing.")
        else:
            self.files.replace_work(lambda: project, resume)

    def _ask_to_discard(self) -> None:
        def discard() -> None:
            self._submit(self.recovery.discard, path)
            self.keep()

        path, title = Path(self.copies_box.currentData()), self.copies_box.currentText()
        self.confirm("Discard", f"This deletes the recovery copy of {title}.", discard)
