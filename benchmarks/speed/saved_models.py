"""Models that are fitted once a run, and loaded by the processes that time them."""

import pickle
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.datasets.pixels import LabeledImages
from benchmarks.measuring import in_fresh_process
from benchmarks.methods.registry import Method
from benchmarks.speed.mosaics import MosaicTask


@dataclass(frozen=True)
class SavedModel:
    """A fitted model's file, and facts about the fit."""

    method: Method
    path: Path
    details: dict[str, Any]

    def load(self, jobs: int) -> Any:
        """Return the model. A peer keeps the threads that it was fitted with."""
        if self.method.is_peer:
            with self.path.open("rb") as file:
                return pickle.load(file)
        from vicinal import load

        return load(self.path).set_params(n_jobs=jobs)


_saved: dict[tuple[str, MosaicTask], SavedModel] = {}


def saved_model(method: Method, task: MosaicTask, jobs: int) -> SavedModel:
    """Fit the method in a process of its own, unless an earlier case did."""
    key = method.name, task
    if key not in _saved:
        path = Path(_folder().name, str(len(_saved)))
        arguments = method, task.training, task.test[0], path, jobs
        _saved[key] = in_fresh_process(_fit_and_save, *arguments, jobs=jobs)
    return _saved[key]


@cache
def _folder() -> TemporaryDirectory[str]:
    """Return a folder that is removed when the run ends."""
    return TemporaryDirectory()


def _fit_and_save(
    method: Method, training: LabeledImages, image: np.ndarray, path: Path, jobs: int
) -> SavedModel:
    model: Any = method.build(jobs, method.candidates[0]).fit(training)
    if method.is_peer:
        path.write_bytes(pickle.dumps(model))
        return SavedModel(method, path, {})
    model.labeler.save(path)
    # Fills the kernels' disk cache, so that the next process's peak is not the compiler's.
    model.predict([image])
    return SavedModel(method, path, {"stages": model.details()["stages"]})
