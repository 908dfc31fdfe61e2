"""Runs the model at hand on a folder, as ``vicinal predict`` would run its file."""

from contextvars import copy_context
from filecmp import cmp
from pathlib import Path

from vicinal.labeling import PixelLabeler
from vicinal.progress import listening, report
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import Batch
from vicinal.workflows.running import predict_files

_FILES = "Labeling files"


def label_folder(
    model: PixelLabeler, source: Path, output: Path, scratch: Path, axes: str | None = None
) -> Batch:
    """Report progress by files. A run with the same model and ``scratch`` folder resumes."""
    model_file, latest = scratch / "model.vicinal", scratch / "latest.vicinal"
    model.save(latest)
    if not (model_file.exists() and cmp(model_file, latest, shallow=False)):
        latest.replace(model_file)  # its date tells a run whether the last one's work still holds
    outside, progress = copy_context(), (_FILES, 0, 0)

    def listen(task: str, done: int, total: int) -> None:
        nonlocal progress
        if task == _FILES:
            progress = f"Labeling file {min(done + 1, total):,} of {total:,}", done, total
        outside.run(report, *progress)  # at each tile too, so that a large file can be cancelled

    with listening(listen):
        return predict_files(Job(model_file, source, axes=axes), output)
