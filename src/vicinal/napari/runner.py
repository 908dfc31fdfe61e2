"""Runs one job at a time off the GUI thread, and shows how it is going."""

from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QGridLayout, QLabel, QProgressBar, QPushButton, QWidget
from superqt.utils import FunctionWorker

from vicinal.errors import USERS_ERRORS, InputError, Note, explained
from vicinal.progress import listening

_MOST_LINES = 6
_ERROR_STYLE = "border-left: 3px solid #e5484d; padding-left: 6px;"


class _Cancelled(Exception):
    pass


class Runner(QWidget):
    """A progress bar, a button to cancel, and a line for messages."""

    changed = Signal()  # a job started or ended
    _reported = Signal(str, int, int)
    _handed = Signal(object)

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
        self._handed.connect(self._take_over)
        self._worker: FunctionWorker | None = None
        self._then: Callable[[Any], str] = str
        self._warnings: dict[str, None] = {}
        self._text = self._cancelled = ""
        self._waiting: Callable[[], None] | None = None
        self._unread = ""  # an error that the job which follows by itself must not wipe
        self._is_following = False
        self._rest()

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    @property
    def warnings(self) -> list[str]:
        """Those of the last job, which are shown below its message."""
        return list(self._warnings)

    @property
    def _has_failed(self) -> bool:
        return bool(self.message.styleSheet())

    def on(self, signal: Any, action: Callable[..., object], *arguments: object) -> None:
        """`attempt` an action at each signal."""
        signal.connect(lambda *_: self.attempt(action, *arguments))

    def attempt(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except USERS_ERRORS as error:
            self.fail(error)

    def start(
        self,
        doing: str,
        job: Callable[[], Any],
        then: Callable[[Any], str],
        aside: str = "",
        cancelled: str = "Cancelled.",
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

        if self.is_busy:  # a live update began while a dialog was open
            self._waiting = partial(self.start, doing, job, then, aside, cancelled)
            return
        self._unread = self._text if self._is_following and self._has_failed else ""
        self._worker = worker = FunctionWorker(work)
        self._then, self._warnings, self._cancelled = then, {}, cancelled
        worker.returned.connect(self._succeed)
        worker.errored.connect(self.fail)
        worker.warned.connect(self._note_warning)
        worker.finished.connect(self._finish)
        self._show_progress(f"{doing}…\n{aside}", 0, 0)
        self.cancel_button.setEnabled(True)
        worker.start()
        self.changed.emit()

    def meanwhile(self, action: Callable[[], None]) -> None:
        """From within a job, have an action done on the GUI thread."""
        self._handed.emit(action)

    def cancel(self) -> None:
        if self._worker is not None:
            self._worker.quit()
            self.say("Cancelling…")

    def say(self, text: str) -> None:
        self.message.setStyleSheet("")
        self._show(text)

    def clear_error(self) -> None:
        if self._has_failed:
            self.say("")

    def fail(self, error: Exception) -> None:
        """Show the cause. An error that is no user's doing also goes on to napari's log."""
        if isinstance(error, _Cancelled):
            return
        is_ours = not isinstance(error, USERS_ERRORS)
        self.message.setStyleSheet(_ERROR_STYLE)
        text = f"Vicinal has a bug: {error!r}" if is_ours else explained(error)
        self._show("\n".join([text, *self._warnings] if self.is_busy else [text]))
        if is_ours:
            raise error

    def _show(self, text: str) -> None:
        """A long list of files would push the controls off the screen."""
        self._text = text
        lines, is_long = text.splitlines(), text.count("\n") >= _MOST_LINES
        if is_long:
            lines[_MOST_LINES - 1 :] = [f"Point here for {len(lines) - _MOST_LINES + 1} more."]
        self.message.setText("\n".join(lines))
        self.message.setToolTip(f"<pre>{escape(text)}</pre>" if is_long else "")

    def _take_over(self, action: Callable[[], None]) -> None:
        if self._worker is not None and not self._worker.abort_requested:
            action()

    def _show_progress(self, text: str, done: int, total: int) -> None:
        if self._worker is not None and not self._worker.abort_requested:
            self.bar.setRange(0, total)
            self.bar.setValue(done)
            self.say(text.strip())

    def _note_warning(self, arguments: tuple[Any, ...]) -> None:
        if arguments[1] in (UserWarning, Note):
            self._warnings[str(arguments[0])] = None

    def _succeed(self, result: Any) -> None:
        if self._worker is None or self._worker.abort_requested:
            return
        try:
            self.say("\n".join([self._then(result), *self._warnings]))
            if self._unread:
                self.fail(InputError(self._unread))
        except Exception as error:
            self.fail(error)

    def _finish(self) -> None:
        if self._worker is not None and self._worker.abort_requested:
            self.say("\n".join([self._cancelled, *self._warnings]))
        self._rest()
        waiting, self._waiting, self._is_following = self._waiting, None, True
        if waiting is not None:
            waiting()
        self.changed.emit()
        self._is_following = False

    def _rest(self) -> None:
        self._worker = None
        self.bar.setRange(0, 1)
        self.bar.reset()
        self.cancel_button.setEnabled(False)
