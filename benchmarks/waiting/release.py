"""Fitting, beside the last release, which is taken from this checkout's history."""

import subprocess
import sys
import tarfile
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.datasets.pixels import DenseSet
from benchmarks.measuring import in_fresh_process, timed
from benchmarks.thesis.findings import Findings

_COMMIT = "62ee5c4"
_CHECKOUT = Path(__file__).parents[2]


@cache
def _unpacked() -> TemporaryDirectory[str]:
    command, folder = ["git", "archive", _COMMIT, "src"], TemporaryDirectory()
    archive = subprocess.run(command, cwd=_CHECKOUT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder.name, filter="data")
    return folder


def sources() -> dict[str, Path]:
    return {"last release": Path(_unpacked().name, "src"), "now": _CHECKOUT / "src"}


def fits(jobs: int, *datasets: DenseSet) -> Findings:
    rows: dict[str, dict[str, float]] = {}
    for dataset in datasets:
        row = rows[dataset.name] = {}
        for name, source in sources().items():
            seconds, _, score = in_fresh_process(_fit, source, dataset, jobs, False, jobs=jobs)
            row |= {f"{name}, s": seconds, f"{name}, score": score}
    then, now = (sum(row[f"{name}, s"] for row in rows.values()) for name in sources())
    note = f"In all, {now:.0f} s for {then:.0f} s: {now / then:.2f} of the last release's time."
    return Findings("Fitting", rows, [], [note])


def deep(jobs: int, dataset: DenseSet) -> Findings:
    rows = {}
    for name, source in sources().items():
        found = in_fresh_process(_fit, source, dataset, jobs, True, jobs=jobs)
        rows[name] = dict(zip(("fit, s", "predict, s", "score"), found, strict=True))
    return Findings(f"--deep on {dataset.name}", rows, [])


def _fit(source: Path, dataset: DenseSet, jobs: int, is_deep: bool) -> tuple[float, float, float]:
    """Return the seconds to fit and to predict, and the score."""
    sys.path.insert(0, str(source))
    import vicinal

    assert Path(vicinal.__file__).is_relative_to(source)
    (trial,) = dataset.read(for_peer=False)
    own = trial.training
    model = vicinal.PixelLabeler(ignore_label=own.ignore_label, spacing=own.spacing, n_jobs=jobs)
    warm_up = vicinal.PixelLabeler(**model.get_params()).set_params(max_samples=500, stages=2)
    corner = (slice(256),) * own.masks[0].ndim
    warm_up.fit(own.images[0][corner], own.masks[0][corner])  # compiles
    _, fitting = timed(model.set_params(deep=is_deep).fit, own.images, own.masks, own.groups)
    labels, predicting = timed(model.predict, trial.inputs)
    return fitting, predicting, dataset.score(trial.truth, labels)
