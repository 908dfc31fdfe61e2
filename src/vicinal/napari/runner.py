"""Runs one job at a time off the GUI thread, and shows how it is going."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QProgressBar, QPushButton, QWidget
from superqt.utils import FunctionWorker

from vicinal.errors import USERS_ERRORS, explained
from vicinal.progress import listening

_ERROR_STYLE = "border-left: 3px solid #e5484d; padding-left: 6px;"


class _Cancelled(Exception):
    pass


class Runner(QWidget):
    """A progress bar, a button to cancel, and a line for messages."""

    changed = Signal()  # a job started or ended
    _reported = Signal(str, int, int)

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.cancel_button = QProgressBar(textVisible=False), QPushButton("Cancel")
        self.message = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 0, 0)
        layout.addWidget(self.cancel_button, 0, 1)
        layout.addWidget(self.message, 1, 0, 1, 2)
        self.cancel_button.clicked.connect(self.cancel)
        self._reported.connect(self._show_progress)
        self._worker: FunctionWorker | None = None
        self._then: Callable[[Any], str] = str
        self._warnings: dict[str, None] = {}
        self._rest()

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    def start(
        self, doing: str, job: Callable[[], Any], then: Callable[[Any], str], aside: str = ""
    ) -> None:
        """Run ``job``, and give its result to ``then`` on this thread, which returns a message.

        The ``aside`` is shown below the progress.
        """

        def listen(task: str, done: int, total: int) -> None:
            if worker.abort_requested:
                raise _Cancelled
            self._reported.emit(f"{task}…\n{aside}", done, total)

        def work() -> Any:
            with listening(listen):
                return job()

        self._worker = worker = FunctionWorker(work)
        self._then, self._warnings = then, {}
        worker.returned.connect(self._succeed)
        worker.errored.connect(self.fail)
        worker.warned.connect(self._note_warning)
        worker.finished.connect(self._finish)
        self._show_progress(f"{doing}…\n{aside}", 0, 0)
        self.cancel_button.setEnabled(True)
        worker.start()
        self.changed.emit()

    def cancel(self) -> None:
        if self._worker is not None:
            self._worker.quit()
            self.say("Cancelling…")

    def say(self, text: str) -> None:
        self.message.setStyleSheet("")
        self.message.setText(text)

    def clear_error(self) -> None:
        if self.message.styleSheet():
            self.say("")

    def fail(self, error: Exception) -> None:
        """Show the cause. An error that is no user's doing also goes on to napari's log."""
        if isinstance(error, _Cancelled):
            return
        is_ours = not isinstance(error, USERS_ERRORS)
        self.message.setStyleSheet(_ERROR_STYLE)
        self.message.setText(f"Vicinal has a bug: {error!r}" if is_ours else explained(error))
        if is_ours:
            raise error

    def _show_progress(self, text: str, done: int, total: int) -> None:
        if self._worker is not None and not self._worker.abort_requested:
            self.bar.setRange(0, total)
            self.bar.setValue(done)
            self.say(text.strip())

    def _note_warning(self, arguments: tuple[Any, ...]) -> None:
        if arguments[1] is UserWarning:
            self._warnings[str(arguments[0])] = None

    def _succeed(self, result: Any) -> None:
        if self._worker is None or self._worker.abort_requested:
            return
        try:
            self.say("\n".join([self._then(result), *self._warnings]))
        except Exception as error:
            self.fail(error)

    def _finish(self) -> None:
        if self._worker is not None and self._worker.abort_requested:
            self.say("Cancelled.")
        self._rest()
        self.changed.emit()

    def _rest(self) -> None:
        self._worker = None
        self.bar.setRange(0, 1)
        self.bar.reset()
        self.cancel_button.setEnabled(False)
