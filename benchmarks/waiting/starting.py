"""The command on little data, where starting is most of the time."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.datasets.pixels import DenseSet
from benchmarks.measuring import timed
from benchmarks.thesis.findings import Findings
from benchmarks.waiting.labeling import best_of_rounds, fitted
from benchmarks.waiting.release import sources

_COMMAND = "from vicinal.cli import main; main()"
_SMALL = slice(96), slice(160)


def python(code: str, *arguments: object, **variables: object) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, capture_output=True)


command = partial(python, _COMMAND)


def start(jobs: int, dataset: DenseSet) -> Findings:
    with TemporaryDirectory() as folder:
        model, image, labels = (Path(folder, name) for name in ("m.vicinal", "in.png", "out.png"))
        fitted("vicinal", dataset, jobs).labeler.save(model)
        Image.fromarray(dataset.read(for_peer=False)[0].inputs[0][_SMALL]).save(image)
        imports = "importing Numba, Pillow and Typer"
        runs = {
            imports: partial(python, "import numba, PIL.Image, typer"),
            "vicinal predict": partial(command, "predict", model, image, "-o", labels),
        }
        seconds = best_of_rounds(runs)
    rows = {
        name: {"s": each, "times that": each / seconds[imports]} for name, each in seconds.items()
    }
    return Findings("One small image", rows, [])


def first_run(jobs: int, dataset: DenseSet) -> Findings:
    """Fit and predict with no compiled code, and then again."""
    training, rows = dataset.read(for_peer=False)[0].training, {}
    for name, source in sources().items():
        with TemporaryDirectory() as folder:
            files = (Path(folder, each) for each in ("in.png", "mask.png", "m.vicinal", "out.png"))
            Image.fromarray(training.images[0][_SMALL]).save(Path(folder, "in.png"))
            Image.fromarray(training.masks[0][_SMALL]).save(Path(folder, "mask.png"))
            run = partial(command, PYTHONPATH=source, NUMBA_CACHE_DIR=Path(folder, "kernels"))
            result = partial(_fit_and_predict, run, *files)
            first, second = (timed(result)[1] for _ in range(2))
        rows[name] = {
            "first run, s": first,
            "second run, s": second,
            "compiling, s": first - second,
        }
    then, now = (row["compiling, s"] for row in rows.values())
    return Findings("A first result", rows, [], [f"Compiling takes {now / then:.2f} of the time."])


def _fit_and_predict(run: partial[None], image: Path, mask: Path, model: Path, out: Path) -> None:
    run("fit", "pixels", image, mask, "-o", model)
    run("predict", model, image, "-o", out)
