"""What the dock's panels share: one background job at a time, buttons, and dialogs."""

from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt.utils import FunctionWorker

from vicinal.errors import USERS_ERRORS, InputError, Note, explained
from vicinal.progress import listening

Action = Callable[[], object]
NARROW = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
_MOST_LINES = 6
_ERROR_STYLE = "border-left: 3px solid #e5484d; padding-left: 6px;"


class _Cancelled(Exception):
    pass


class Runner(QWidget):
    """Runs one job at a time off the GUI thread, with a progress bar and a line for messages."""

    changed = Signal()  # a job started or ended
    _handed_over = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.bar, self._cancel_button = QProgressBar(textVisible=False), QPushButton("Cancel")
        self.message = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 0, 0)
        layout.addWidget(self._cancel_button, 0, 1)
        layout.addWidget(self.message, 1, 0, 1, 2)
        self._cancel_button.clicked.connect(self.cancel)
        self._handed_over.connect(self._do_unless_cancelled)
        self.changed.connect(self.update_buttons)
        self.warnings: list[str] = []  # those of the last job, which are shown below its message
        self._job_buttons: dict[QPushButton, Action] = {}
        self._worker: FunctionWorker | None = None
        self._then: Callable[[Any], str] = str
        self._queued: Action | None = None
        self._error = self._if_cancelled = ""
        # A job that starts by itself as another ends shows that one's error again.
        self._unread_error, self._is_ending = "", False
        self._become_idle()

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    @property
    def _is_cancelled(self) -> bool:
        return self._worker is None or self._worker.abort_requested

    def on(self, signal: Any, action: Callable[..., object], *arguments: object) -> None:
        """Do an action at each signal, and show a user's mistake as a message."""
        signal.connect(lambda *_: self.attempt(action, *arguments))

    def attempt(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except USERS_ERRORS as error:
            self.fail(error)

    def enable_when_idle(self, button: QPushButton, needs: Action = lambda: True) -> None:
        """Enable a button only while no job runs, and ``needs`` returns something true."""
        self._job_buttons[button] = needs

    def update_buttons(self) -> None:
        self._cancel_button.setEnabled(self.is_busy)
        for button, needs in self._job_buttons.items():
            button.setEnabled(not self.is_busy and bool(needs()))

    def start(
        self,
        doing: str,
        job: Action,
        then: Callable[[Any], str],
        aside: str = "",
        cancelled: str = "Cancelled.",
    ) -> None:
        """Run ``job``, and give its result to ``then`` on this thread, which returns a message.

        The ``aside`` is shown below the progress.
        """

        def show_progress(task: str, done: int, total: int) -> None:
            self.bar.setRange(0, total)
            self.bar.setValue(done)
            self.say(f"{task}…\n{aside}".strip())

        def listen(task: str, done: int, total: int) -> None:
            if worker.abort_requested:
                raise _Cancelled
            self.on_gui_thread(partial(show_progress, task, done, total))

        def work() -> Any:
            with listening(listen):
                return job()

        if self.is_busy:  # a live update began while a dialog was open
            self._queued = partial(self.start, doing, job, then, aside, cancelled)
            return
        self._unread_error = self._error if self._is_ending else ""
        self._worker = worker = FunctionWorker(work)
        self._then, self.warnings, self._if_cancelled = then, [], cancelled
        worker.returned.connect(self._succeed)
        worker.errored.connect(self.fail)
        worker.warned.connect(self._note_warning)
        worker.finished.connect(self._finish)
        show_progress(doing, 0, 0)
        worker.start()
        self.changed.emit()

    def on_gui_thread(self, action: Action) -> None:
        """From within a job, have an action done on the GUI thread."""
        self._handed_over.emit(action)

    def cancel(self) -> None:
        if self._worker is not None:
            self._worker.quit()
            self.say("Cancelling…")

    def say(self, text: str, is_error: bool = False) -> None:
        self._error = text if is_error else ""
        # A long list of files would push the controls off the screen.
        lines, is_long = text.splitlines(), text.count("\n") >= _MOST_LINES
        if is_long:
            lines[_MOST_LINES - 1 :] = [f"Point here for {len(lines) - _MOST_LINES + 1} more."]
        self.message.setStyleSheet(_ERROR_STYLE if is_error else "")
        self.message.setText("\n".join(lines))
        self.message.setToolTip(f"<pre>{escape(text)}</pre>" if is_long else "")

    def clear_error(self) -> None:
        if self._error:
            self.say("")

    def fail(self, error: Exception) -> None:
        """Show the cause. An error that is no user's doing also goes on to napari's log."""
        if isinstance(error, _Cancelled):
            return
        is_bug = not isinstance(error, USERS_ERRORS)
        text = f"Vicinal has a bug: {error!r}" if is_bug else explained(error)
        self.say("\n".join([text, *self.warnings] if self.is_busy else [text]), is_error=True)
        if is_bug:
            raise error

    def _do_unless_cancelled(self, action: Action) -> None:
        if not self._is_cancelled:
            action()

    def _note_warning(self, arguments: tuple[Any, ...]) -> None:
        text, category = str(arguments[0]), arguments[1]
        if category in (UserWarning, Note) and text not in self.warnings:
            self.warnings.append(text)

    def _succeed(self, result: Any) -> None:
        if self._is_cancelled:
            return
        try:
            self.say("\n".join([self._then(result), *self.warnings]))
            if self._unread_error:
                self.fail(InputError(self._unread_error))
        except Exception as error:
            self.fail(error)

    def _finish(self) -> None:
        if self._is_cancelled:
            self.say("\n".join([self._if_cancelled, *self.warnings]))
        self._become_idle()
        queued, self._queued, self._is_ending = self._queued, None, True
        if queued is not None:
            queued()
        self.changed.emit()
        self._is_ending = False

    def _become_idle(self) -> None:
        self._worker = None
        self.bar.setRange(0, 1)
        self.bar.reset()


class Panel(QWidget):
    """A group of controls. Its dialogs don't block, and the ``runner`` shows their errors."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.runner = runner

    def button(self, text: str, action: Action, tip: str = "") -> QPushButton:
        button = QPushButton(text, toolTip=tip)
        self.runner.on(button.clicked, action)
        return button

    def job_button(
        self, text: str, action: Action, needs: Action = lambda: True, tip: str = ""
    ) -> QPushButton:
        """Return a button that is enabled as `Runner.enable_when_idle` says."""
        button = self.button(text, action, tip)
        self.runner.enable_when_idle(button, needs)
        return button

    def lay_out(self, *rows: Sequence[QWidget], margin: int = 0) -> QVBoxLayout:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(margin, margin, margin, margin)
        for widgets in rows:
            layout.addLayout(row(*widgets))
        return layout

    def confirm(self, title: str, question: str, then: Action) -> QMessageBox:
        buttons = QMessageBox.StandardButton.Ok | QMessageBox.StandardButton.Cancel
        box = QMessageBox(QMessageBox.Icon.Question, title, question, buttons, self)
        self.runner.on(box.button(QMessageBox.StandardButton.Ok).clicked, then)
        box.finished.connect(box.deleteLater)
        box.open()
        return box

    def ask_for_file(self, types: str, then: Callable[[Path], None]) -> None:
        self._dialog(QFileDialog.FileMode.ExistingFile, types, lambda paths: then(paths[0])).open()

    def ask_for_files(self, types: str, then: Callable[[list[Path]], None]) -> None:
        self._dialog(QFileDialog.FileMode.ExistingFiles, types, then).open()

    def ask_for_folder(self, title: str, then: Callable[[Path], None]) -> None:
        dialog = self._dialog(QFileDialog.FileMode.Directory, "", lambda paths: then(paths[0]))
        dialog.setWindowTitle(title)
        dialog.open()

    def ask_where_to_save(
        self, types: str, suffix: str, then: Callable[[Path], None], last: Path | None = None
    ) -> None:
        def save(paths: list[Path]) -> None:
            (path,) = paths
            # Qt doesn't always add the suffix, and then hasn't asked before replacing that file.
            if not path.suffix and (path := path.with_suffix(suffix)).exists():
                raise InputError(f"{path.name} exists. Pick it in the dialog to replace it.")
            then(path)

        dialog = self._dialog(QFileDialog.FileMode.AnyFile, types, save)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        if last is not None:
            dialog.selectFile(str(last))
        dialog.open()

    def _dialog(self, mode: Any, types: str, then: Callable[[list[Path]], None]) -> QFileDialog:
        """Qt may report several paths even in a mode for one."""
        dialog = QFileDialog(self, filter=f"{types};;All files (*)" if types else "")
        dialog.setFileMode(mode)
        dialog.filesSelected.connect(lambda names: self.runner.attempt(then, [*map(Path, names)]))
        dialog.finished.connect(dialog.deleteLater)
        return dialog


def row(*widgets: QWidget, widen_first: bool = False) -> QHBoxLayout:
    layout = QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    layout.setStretch(0, int(widen_first))
    return layout


def scrolling_column() -> tuple[QScrollArea, QVBoxLayout]:
    """Return an area that only scrolls up and down, and the layout of its contents."""
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(QWidget())
    column = QVBoxLayout(area.widget())
    column.setContentsMargins(0, 0, 0, 0)
    return area, column
