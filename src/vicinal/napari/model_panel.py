"""The Model tab: save, load and run a model."""

from copy import copy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from qtpy.QtWidgets import QMessageBox

from vicinal.errors import InputError
from vicinal.io.outputs import ASIDE, check_model_file, drafting
from vicinal.io.resuming import Outcome
from vicinal.napari import painting, projects
from vicinal.napari.layers import info
from vicinal.napari.painting import REPORT, Model, label_folder
from vicinal.napari.panel import Action, Panel
from vicinal.napari.training_panel import TrainingPanel

_MODELS = "Vicinal models (*.vicinal)"
_RESUMES = "Cancelled. The finished files are kept; label the same folder again to go on."


class ModelPanel(Panel):
    """Its buttons work on the model of the ``trainer``."""

    def __init__(self, trainer: TrainingPanel) -> None:
        super().__init__(trainer.runner)
        self.trainer = trainer
        self._scratch = TemporaryDirectory(prefix="vicinal-")
        save = self.job_button(
            "Save model…",
            lambda: self.ask_where_to_save(_MODELS, ".vicinal", self._save),
            needs=lambda: trainer.model,
        )
        load = self.job_button("Load model…", lambda: self.ask_for_file(_MODELS, self._load))
        apply = self.job_button(
            "Apply",
            trainer.apply,
            needs=lambda: trainer.model and trainer.inputs.layers.ticked,
            tip="Labels the ticked image, without training.",
        )
        folder = self.job_button(
            "Label a folder…",
            lambda: self.ask_for_folder("The folder of images to label", self._ask_for_output),
            needs=lambda: trainer.model,
            tip="Writes each image's labels, and for objects their tables and a report.",
        )
        self.lay_out([save, load], [apply, folder], margin=4).addStretch()

    def _save(self, path: Path) -> None:
        if path.suffix == projects.SUFFIX:
            raise InputError(f"{path.name} is named like a project. End it in .vicinal.")
        check_model_file(path, [])
        self._with_latest_strokes("Save model", partial(self._write, path))

    def _with_latest_strokes(self, title: str, action: Action) -> None:
        """Training may take minutes, or replace a loaded model, so that is the user's choice."""
        if not self.trainer.is_out_of_date():
            action()
            return
        box = self.confirm(title, "The model may lack the latest strokes.", action)
        box.button(QMessageBox.StandardButton.Ok).setText("Go on without them")
        train = box.addButton("Train first", QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(train)
        self.runner.on(train.clicked, self.trainer.train, action)

    def _model_and_caveat(self) -> tuple[Model, str]:
        """Return a copy of the model for a job, and words to add to that job's message."""
        assert self.trainer.model is not None
        caveat = ", without the latest strokes" if self.trainer.is_out_of_date() else ""
        return copy(self.trainer.model), caveat

    def _write(self, path: Path) -> None:
        def write() -> None:
            with drafting([path]) as (draft,):
                model.save(draft)

        model, caveat = self._model_and_caveat()
        message = (
            f"Saved{caveat}. To label more, run in its folder:\n"
            f'vicinal predict "{path.name}" IMAGES -o LABELS'
        )
        self.runner.start("Saving", write, lambda _: message)

    def _load(self, path: Path) -> None:
        def adopt(model: Model) -> str:
            self.trainer.use_model(model)
            return f"Loaded {path.name}. Click Apply to label the image."

        self.runner.start("Reading", partial(painting.open_model, path), adopt)

    def _ask_for_output(self, source: Path) -> None:
        def label(output: Path) -> None:
            self._with_latest_strokes("Label a folder", partial(self._label_folder, source, output))

        self.ask_for_folder("The folder for the labels", label)

    def _label_folder(self, source: Path, output: Path) -> None:
        def tell(outcome: Outcome) -> str:
            done = f"Labeled {outcome.labeled:,} file(s){caveat}: {output}"
            if outcome.counts is not None:
                done += f"\nThe tables are there too, and {REPORT} shows the outlines."
            # Each moved file has its own warning, but a long message hides most of its lines.
            if moved := sum(ASIDE in warning for warning in self.runner.warnings):
                done += f"\n{moved:,} file(s) were in the way, and are now in {ASIDE} there."
            if outcome.failures:
                failed = f"{len(outcome.failures):,} could not be labeled:"
                raise InputError("\n".join([done, failed, *outcome.failures]))
            return done

        model, caveat = self._model_and_caveat()
        # Files that name no axes have those that were picked for the ticked image.
        known = [info(layer) for layer in self.trainer.inputs.layers.ticked[:1]]
        axes = next((k.axes for k in known if k.frames and k.frames[0].axes is None), "") or None
        job = partial(label_folder, model, source, output, Path(self._scratch.name), axes)
        self.runner.start("Labeling files", job, tell, cancelled=_RESUMES)
