"""Opens a model file for a job, or to describe it."""

from pathlib import Path
from typing import Any

from vicinal._errors import InputError
from vicinal.archive import read_header
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.workflows.models import load


def open_model(
    path: Path,
    *,
    n_jobs: int | None,
    trust: bool,
    axes: str | None,
    spacing: tuple[float, ...] | None,
) -> PixelLabeler | SequenceLabeler:
    """Load a model to run on this machine's cores, and refuse options that it would ignore."""
    model = load(path, trust=trust)
    if not isinstance(model, PixelLabeler) and (axes or spacing):
        raise InputError(f"{path} labels tables. Leave out --axes and --spacing.")
    return model.set_params(n_jobs=n_jobs)


def describe_model(path: Path, *, trust: bool = False) -> dict[str, Any]:
    return {**summarize(load(path, trust=trust)), **read_header(path)}
