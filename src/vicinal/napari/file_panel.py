"""The panels that open images and strokes, save and reopen projects, and recover lost work."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from time import perf_counter
from typing import Any

from napari.layers import Image, Labels
from napari.utils.events import disconnect_events
from numpy.typing import NDArray
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QApplication, QComboBox, QLabel

from vicinal.errors import USERS_ERRORS, InputError, explained, listed
from vicinal.io.catalog import IMAGE_SUFFIXES, stem_of
from vicinal.io.inputs import FileSelection, list_images
from vicinal.io.resuming import failure_of
from vicinal.io.stains import joined_path, parse_stains, stain_files
from vicinal.napari.layers import LayeredImage, info
from vicinal.napari.painting import LoadedImage, read_each, read_image, read_strokes
from vicinal.napari.panel import NARROW, Panel, row
from vicinal.napari.projects import (
    SUFFIX,
    Project,
    ProjectImage,
    RecoveryCopies,
    open_project,
    save_project,
)
from vicinal.napari.training_panel import TrainingPanel

_IMAGES = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
_PROJECTS = f"Vicinal projects (*{SUFFIX})"
_FOLDER = "The folder of images to open"
_MOST_OPENED = 24  # of a folder, since each is held in memory
_REPLACES = (
    "This replaces the open images, labels layers and model. "
    "Strokes that aren't saved are kept in a recovery copy."
)
_PAUSE = 2  # seconds from a change to its recovery copy
_MOST_BUSY = 0.1  # the share of the time that writing large copies may take


class FilePanel(Panel):
    """Opens and saves projects. It also drives the buttons of the `InputPanel` that read files."""

    replacing = Signal()  # a project is about to replace the open work
    stored = Signal(object)  # the `snapshot` that a project's file now holds

    def __init__(self, trainer: TrainingPanel, closed: "FilePanel | None") -> None:
        super().__init__(runner := trainer.runner)
        self.trainer, self.inputs = trainer, (inputs := trainer.inputs)
        self._path: Path | None = closed._path if closed else None
        self._unreadable: list[ProjectImage] = closed._unreadable if closed else []
        open_button = self.job_button(
            "Open project…", lambda: self.ask_for_file(_PROJECTS, self._open)
        )
        save_button = self.job_button(
            "Save project…",
            lambda: self.ask_where_to_save(_PROJECTS, SUFFIX, self._save, self._path),
            needs=lambda: inputs.layers.images or self._unreadable,
            tip="The list of images, their strokes, the classes and the model.",
        )
        self.lay_out([open_button, save_button])
        runner.on(inputs.images_button.clicked, self.ask_for_files, _IMAGES, self._open_images)
        runner.on(inputs.folder_button.clicked, self.ask_for_folder, _FOLDER, self._open_folder)
        runner.on(inputs.strokes_button.clicked, self.ask_for_file, _IMAGES, self._open_strokes)

    def snapshot(self, for_recovery: bool = True) -> Project:
        """Return the work as it is now.

        A copy ``for_recovery`` leaves out what can't be saved, and pixels without strokes.
        """
        open_layers, trainer = self.inputs.layers, self.trainer
        images: list[ProjectImage] = []
        current = 0
        for layers in open_layers.separate_images():
            try:
                image = _project_image(layers, open_layers.strokes_of(layers))
            except InputError:
                if for_recovery:
                    continue
                raise
            if not for_recovery or image.places or image.strokes is not None:
                current = len(images) if layers == open_layers.ticked else current
                images.append(image)
        return Project(
            [*images, *self._unreadable],
            deepcopy(trainer.class_panel.classes),
            trainer.model,
            trainer.preset_box.currentData(),
            current,
            is_learned=trainer.model is not None and not trainer.is_out_of_date(),
        )

    def replace_work(self, get_project: Callable[[], Project], then: Callable[[], str]) -> None:
        """Show a project in place of what is open. ``then`` returns the message."""

        def read() -> tuple[Project, dict, dict]:
            project = get_project()
            return project, *read_each(project.images, ProjectImage.load)

        def show(result: tuple[Project, dict, dict]) -> str:
            project, loaded, errors = result
            self._show(project, loaded)
            message = then()
            if errors:
                kept = "The strokes stay in the project, but teach only once you open their image."
                raise InputError("\n".join([*map(explained, errors.values()), kept]))
            return message

        start = partial(self.runner.start, "Reading", read, show)
        if self.inputs.layers.images or self.inputs.layers.labels:
            self.confirm("Replace the open work", _REPLACES, start)
        else:
            start()

    def add_lost_strokes(self, project: Project) -> bool:
        """If the project is the open work but for deleted strokes, bring only those back."""
        open_layers, names = self.inputs.layers, self.trainer.class_panel.classes.names
        if not open_layers.painted() or not project.classes.names.items() <= names.items():
            return False
        layers_of = {}
        for layers in open_layers.separate_images():
            with suppress(InputError):
                layers_of[_project_image(layers, None).identity()] = layers
        lost = []
        for image in project.painted():
            if image.identity() not in layers_of:
                return False
            layers = layers_of[image.identity()]
            if open_layers.strokes_of(layers) is None:
                lost.append((layers, image.strokes))
        for layers, strokes in lost:
            self.inputs.turn_to(layers[0])
            self.inputs.add_strokes(strokes)
        return bool(lost)

    def _stains(self) -> tuple[str, ...]:
        text = self.inputs.stains_box.text().strip()
        return parse_stains(text) if text else ()

    def _open_folder(self, folder: Path) -> None:
        selection = FileSelection.of(folder, join=self._stains())

        def open_some(paths: list[Path]) -> str:
            some = paths[:: ceil(len(paths) / _MOST_OPENED)]
            self._open_images(some, f" of the folder's {len(paths):,}" * (some != paths))
            return ""

        self.runner.start("Reading", partial(list_images, folder, selection=selection), open_some)

    def _open_images(self, paths: list[Path], among: str = "") -> None:
        if stains := self._stains():
            paths = [
                path if stain_files(path) else joined_path(path, stains) or path for path in paths
            ]
            paths = list(dict.fromkeys(paths))

        def show(result: tuple[dict[Path, LoadedImage], dict[Path, Exception]]) -> str:
            loaded, errors = result
            if added := [self._add(image) for image in loaded.values()]:
                self.inputs.turn_to(added[0])
            if errors:
                raise InputError("\n".join(map(failure_of, errors.keys(), errors.values())))
            opened = paths[0].name if len(paths) == 1 else f"{len(paths)} images"
            return f"Opened {opened}{among}. Click a class, and paint."

        self.runner.start("Reading", partial(read_each, paths, read_image), show)

    def _add(self, image: LoadedImage, saved: ProjectImage | None = None) -> Image:
        """Show an image as it was ``saved``. It may be one that the project couldn't find."""
        saved = saved or next((each for each in self._unreadable if each.matches(image)), None)
        layers = self.inputs.add_image(image)
        if saved is not None:
            for layer in layers:
                info(layer).axes = saved.axes
                if len(saved.scale) == layer.ndim:
                    layer.scale = saved.scale
                if len(saved.units) == layer.ndim:
                    layer.units = saved.units
            if saved.strokes is not None:
                self.inputs.add_strokes(saved.strokes)
            self._unreadable = [each for each in self._unreadable if each is not saved]
        return layers[0]

    def _open_strokes(self, path: Path) -> None:
        def show(strokes: NDArray) -> str:
            self.inputs.add_strokes(strokes, stem_of(path))
            return f"Opened {path.name}."

        image = self.inputs.ticked_image()
        read = partial(read_strokes, path, image.axes, info(image.first).frames)
        self.runner.start("Reading", read, show)

    def _save(self, path: Path) -> None:
        def tell(_: None) -> str:
            self._path = path
            self.stored.emit(project)
            left_out = f" Left out, as no image's strokes: {listed(others)}." if others else ""
            return f"Saved {path.name}.{left_out}"

        project = self.snapshot(for_recovery=False)
        saved = project.strokes_ids()
        others = [f"“{e.name}”" for e in self.inputs.layers.labels if e.unique_id not in saved]
        self.runner.start("Saving", partial(save_project, path, project), tell)

    def _open(self, path: Path) -> None:
        def opened() -> str:
            self._path = path
            self.stored.emit(self.snapshot())
            return f"Opened {path.name}."

        self.replace_work(partial(open_project, path), opened)

    def _show(self, project: Project, loaded: dict[ProjectImage, LoadedImage]) -> None:
        trainer = self.trainer
        self.replacing.emit()
        trainer.results.clear()
        for layer in [*self.inputs.layers.labels, *self.inputs.layers.images]:
            self.inputs.viewer.layers.remove(layer)
        self._path, self._unreadable = None, list(project.images)  # until each is added
        trainer.use_model(project.model)
        trainer.class_panel.replace(project.classes)
        trainer.preset_box.setCurrentIndex(max(trainer.preset_box.findData(project.preset), 0))
        added = {saved: self._add(image, saved) for saved, image in loaded.items()}
        if project.is_learned:
            trainer.mark_strokes_as_learned()
        if added:
            wanted = project.images[project.current : project.current + 1]
            self.inputs.turn_to(added[next(e for e in [*wanted, *added] if e in added)])


def _project_image(layers: list[Image], strokes: Labels | None) -> ProjectImage:
    """An image is kept by its path if its layers are just what that file gave."""
    image, first = LayeredImage(layers), layers[0]
    file = info(first).file
    if file is None or [info(layer).file for layer in layers] != [file] * file.n_layers:
        saved = ProjectImage(first.name, pixels=image.as_file())
    else:
        scale, units = first.scale.tolist(), list(map(str, first.units))
        saved = ProjectImage(file.name, [file.path], file.shape, info(first).axes, scale, units)
    if strokes is None:
        return saved
    return replace(saved, strokes=image.strokes(strokes), strokes_id=strokes.unique_id)


class RecoveryPanel(Panel):
    """Keeps a recovery copy up to date, and offers earlier ones. It hides while there are none."""

    _written = Signal(object, object, float)  # the offers, any error, and the seconds that it took

    def __init__(self, files: FilePanel, closed: "RecoveryPanel | None") -> None:
        super().__init__(files.runner)
        self.files, self.inputs = files, (inputs := files.inputs)
        if closed is not None:
            closed._stop()
        self.copies: RecoveryCopies = closed.copies if closed else RecoveryCopies()
        # A thread of its own, so that neither painting nor training waits for it.
        self._writer = ThreadPoolExecutor(1)
        self._pause = QTimer(self, singleShot=True, interval=1000 * _PAUSE)
        self._is_released = False  # the copy is on offer, and nothing was painted since
        self._last_failure = ""  # each cause is told once
        self.copies_box = QComboBox(
            toolTip="When each copy was made, and its first image.", sizeAdjustPolicy=NARROW
        )
        recover = self.job_button("Recover", self._recover)
        discard = self.button("Discard", self._ask_to_discard)
        layout = self.lay_out([QLabel("These strokes were never saved:")])
        layout.addLayout(row(self.copies_box, recover, discard, widen_first=True))

        for signal in inputs.changed, files.trainer.changed, files.trainer.class_panel.changed:
            signal.connect(self._keep_soon)
        inputs.painted.connect(self._on_paint)
        inputs.viewer.layers.events.removing.connect(self._on_removing)
        files.replacing.connect(self._release)
        files.stored.connect(partial(self._submit, self.copies.mark_as_saved))
        self._pause.timeout.connect(self.keep)
        self._written.connect(self._show)
        QApplication.instance().aboutToQuit.connect(self.finish)
        self._show(self.copies.offers(), None, 0)

    def keep(self) -> None:
        """Bring the copy up to date, in the background."""
        self._pause.stop()
        self._is_released = False
        self._submit(self.copies.keep, self.files.snapshot())

    def finish(self) -> None:
        """Wait until the latest strokes are on the disk."""
        if self._pause.isActive():
            self.keep()
        self._writer.submit(lambda: None).result()

    def follow_strokes(self) -> None:
        """Go on after the dock has closed, since napari's brush still works."""
        self.keep()
        for layer in self.inputs.layers.labels:
            layer.events.set_data.connect(self._on_paint)
            layer.events.paint.connect(self._on_paint)

    def _stop(self) -> None:
        self.finish()
        self.inputs.viewer.layers.events.removing.disconnect(self._on_removing)
        for layer in self.inputs.layers.labels:
            disconnect_events(layer.events, self)

    def _keep_soon(self) -> None:
        if not self._pause.isActive():  # If it restarted, steady painting would never be kept.
            self._pause.start()

    def _on_paint(self) -> None:
        self._is_released = False
        self._keep_soon()

    def _on_removing(self, event: Any) -> None:
        layer = self.inputs.viewer.layers[event.index]
        info(layer).closed_widget = None
        is_work = any(layer in [*layers, own] for layers, own in self.inputs.layers.painted())
        # Of layers that are removed together, only the first needs a copy.
        if is_work and not self._is_released:
            self._release()

    def _release(self) -> None:
        self.keep()
        self._submit(self.copies.release)
        self._is_released = True

    def _submit(self, action: Callable[..., None], *arguments: object) -> None:
        def work() -> None:
            start, problem = perf_counter(), None
            try:
                action(*arguments)
            except Exception as error:
                problem = error
            self._written.emit(self.copies.offers(), problem, perf_counter() - start)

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
        elif error is not None and (cause := explained(error)) != self._last_failure:
            self._last_failure = cause
            self.runner.fail(InputError(f"There is no recovery copy, so save the project. {cause}"))

    def _recover(self) -> None:
        def resume() -> str:
            self._submit(self.copies.resume, path, self.files.snapshot())
            return "Recovered. Click Save project to keep it."

        project = open_project(path := Path(self.copies_box.currentData()))
        if self.files.add_lost_strokes(project):
            self._submit(self.copies.absorb, path, project, self.files.snapshot())
            self.runner.say("Recovered the strokes that were missing.")
        else:
            self.files.replace_work(lambda: project, resume)

    def _ask_to_discard(self) -> None:
        def discard() -> None:
            self._submit(self.copies.discard, path)
            self.keep()

        path, title = Path(self.copies_box.currentData()), self.copies_box.currentText()
        self.confirm("Discard", f"This deletes the recovery copy of {title}.", discard)
