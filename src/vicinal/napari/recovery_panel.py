"""Keeps a copy of the work as the user paints, and offers the copies of work that was lost."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from napari.utils.events import disconnect_events
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QApplication, QComboBox, QLabel, QPushButton

from vicinal.errors import USERS_ERRORS, InputError, explained
from vicinal.napari.file_panel import FilePanel
from vicinal.napari.notes import notes
from vicinal.napari.panel import Panel
from vicinal.workflows.painting.projects import open_project
from vicinal.workflows.painting.recovery import Recovery

_PAUSE = 2  # seconds from a change to its copy
_MOST_BUSY = 0.1  # the share of the time that writing large copies may take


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
