"""What the dock's parts share: rows of controls, and dialogs that don't block."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMessageBox, QVBoxLayout, QWidget

from vicinal.errors import InputError
from vicinal.napari.runner import Runner


class Panel(QWidget):
    """Its actions run on the ``runner``, which also shows a user's mistakes."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.runner = runner

    def lay_out(self, *rows: Sequence[QWidget], margin: int = 0) -> QVBoxLayout:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(margin, margin, margin, margin)
        for row in rows:
            layout.addLayout(line := QHBoxLayout())
            for widget in row:
                line.addWidget(widget)
        return layout

    def confirm(self, title: str, question: str, then: Callable[[], None]) -> QMessageBox:
        buttons = QMessageBox.StandardButton
        box = QMessageBox(
            QMessageBox.Icon.Question, title, question, buttons.Ok | buttons.Cancel, self
        )
        self.runner.on(box.button(buttons.Ok).clicked, then)
        box.finished.connect(box.deleteLater)
        box.open()
        return box

    def ask_for_file(self, kinds: str, then: Callable[[Path], None]) -> None:
        self._dialog(QFileDialog.FileMode.ExistingFile, kinds, lambda paths: then(paths[0])).open()

    def ask_for_files(self, kinds: str, then: Callable[[list[Path]], None]) -> None:
        self._dialog(QFileDialog.FileMode.ExistingFiles, kinds, then).open()

    def ask_for_folder(self, title: str, then: Callable[[Path], None]) -> None:
        dialog = self._dialog(QFileDialog.FileMode.Directory, "", lambda paths: then(paths[0]))
        dialog.setWindowTitle(title)
        dialog.open()

    def ask_where_to_save(
        self, kinds: str, suffix: str, then: Callable[[Path], None], last: Path | None = None
    ) -> None:
        def save(paths: list[Path]) -> None:
            (path,) = paths
            # Qt doesn't always add the suffix, and then hasn't asked before replacing that file.
            if not path.suffix and (path := path.with_suffix(suffix)).exists():
                raise InputError(f"{path.name} exists. Pick it in the dialog to replace it.")
            then(path)

        dialog = self._dialog(QFileDialog.FileMode.AnyFile, kinds, save)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        if last is not None:
            dialog.selectFile(str(last))
        dialog.open()

    def _dialog(
        self, mode: QFileDialog.FileMode, kinds: str, then: Callable[[list[Path]], None]
    ) -> QFileDialog:
        dialog = QFileDialog(self, filter=f"{kinds};;All files (*)" if kinds else "")
        dialog.setFileMode(mode)
        dialog.filesSelected.connect(lambda names: self.runner.attempt(then, [*map(Path, names)]))
        dialog.finished.connect(dialog.deleteLater)
        return dialog
