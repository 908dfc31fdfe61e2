"""Saves and loads the model, and runs it on a folder."""

from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from qtpy.QtWidgets import QMessageBox, QPushButton

from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler
from vicinal.napari.notes import notes
from vicinal.napari.panel import Panel
from vicinal.napari.trainer import Trainer
from vicinal.workflows.outputs import ASIDE, Batch, check_model_file, drafting
from vicinal.workflows.painting import projects, rounds
from vicinal.workflows.painting.folders import label_folder

_MODELS = "Vicinal models (*.vicinal)"
_RESUMES = "Cancelled. The finished files are kept; label the same folder again to go on."


class ModelPanel(Panel):
    """Its buttons work on the model of the ``trainer``."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer = trainer
        self._scratch = TemporaryDirectory(prefix="vicinal-")
        self.save_button, self.load_button = QPushButton("Save model…"), QPushButton("Load model…")
        self.apply_button = QPushButton(
            "Apply", toolTip="Labels the ticked image, without training."
        )
        self.folder_button = QPushButton(
            "Label a folder…", toolTip="Writes each image's labels, as vicinal predict does."
        )
        self.lay_out(
            [self.save_button, self.load_button], [self.apply_button, self.folder_button], margin=4
        ).addStretch()
        runner.on(self.save_button.clicked, self.ask_where_to_save, _MODELS, ".vicinal", self._save)
        runner.on(self.load_button.clicked, self.ask_for_file, _MODELS, self._load)
        runner.on(self.apply_button.clicked, trainer.apply)
        title = "The folder of images to label"
        runner.on(self.folder_button.clicked, self.ask_for_folder, title, self._ask_for_output)
        for signal in trainer.inputs.changed, runner.changed:
            signal.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        can_run = not self.runner.is_busy and self.trainer.model is not None
        self.load_button.setEnabled(not self.runner.is_busy)
        self.save_button.setEnabled(can_run)
        self.folder_button.setEnabled(can_run)
        self.apply_button.setEnabled(can_run and bool(self.trainer.inputs.selection.ticked))

    def _save(self, path: Path) -> None:
        if path.suffix == projects.SUFFIX:
            raise InputError(f"{path.name} is named like a project. End it in .vicinal.")
        check_model_file(path, [])
        self._with_latest_strokes("Save model", partial(self._write, path))

    def _with_latest_strokes(self, title: str, action: Callable[[], None]) -> None:
        """Training may take minutes, or replace a loaded model, so that is the user's choice."""
        if not self.trainer.is_behind():
            action()
            return
        box = self.confirm(title, "The model may lack the latest strokes.", action)
        box.button(QMessageBox.StandardButton.Ok).setText("Go on without them")
        train = box.addButton("Train first", QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(train)
        self.runner.on(train.clicked, self.trainer.train, action)

    def _write(self, path: Path) -> None:
        def write() -> None:
            with drafting([path]) as (draft,):
                model.save(draft)

        assert self.trainer.model is not None
        model = copy(self.trainer.model)
        behind = ", without the latest strokes" * self.trainer.is_behind()
        message = (
            f"Saved{behind}. To label more, run in its folder:\n"
            f'vicinal predict "{path.name}" IMAGES -o LABELS'
        )
        self.runner.start("Saving", write, lambda _: message)

    def _load(self, path: Path) -> None:
        def adopt(model: PixelLabeler) -> str:
            self.trainer.take_over(model)
            return f"Loaded {path.name}. Click Apply to label the image."

        self.runner.start("Reading", partial(rounds.open_model, path), adopt)

    def _ask_for_output(self, source: Path) -> None:
        def label(output: Path) -> None:
            self._with_latest_strokes("Label a folder", partial(self._label_folder, source, output))

        self.ask_for_folder("The folder for the labels", label)

    def _label_folder(self, source: Path, output: Path) -> None:
        def tell(batch: Batch) -> str:
            done = f"Labeled {batch.labeled:,} file(s){behind}: {output}"
            # Each has a line of its own, but those of a long message are out of sight.
            if moved := sum(ASIDE in warning for warning in self.runner.warnings):
                done += f"\n{moved:,} file(s) were in the way, and are now in {ASIDE} there."
            if batch.failures:
                failed = f"{len(batch.failures):,} could not be labeled:"
                raise InputError("\n".join([done, failed, *batch.failures]))
            return done

        assert self.trainer.model is not None
        behind = ", without the latest strokes" * self.trainer.is_behind()
        # Files that name no axes have those that were picked for the one at hand.
        known = [notes(layer) for layer in self.trainer.inputs.selection.ticked[:1]]
        axes = next((k.axes for k in known if k.frames and k.frames[0].axes is None), "") or None
        model, scratch = copy(self.trainer.model), Path(self._scratch.name)
        job = partial(label_folder, model, source, output, scratch, axes)
        self.runner.start("Labeling files", job, tell, cancelled=_RESUMES)
