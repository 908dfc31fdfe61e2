"""The old way to label files, until the plugin has moved."""

from dataclasses import replace
from pathlib import Path

from vicinal.commands.options import PredictOptions
from vicinal.familiarity import one_warning
from vicinal.io.outputs import Batch
from vicinal.labeling.pixels.commands import predict
from vicinal.loading import load_plain


def predict_files(job: PredictOptions, output: Path) -> Batch:
    with one_warning():
        outcome = predict(load_plain(job.model_file, False), replace(job, output=output))
    return Batch(outcome.labeled, outcome.failures)
