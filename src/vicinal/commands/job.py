"""A model file, its input, and the options of ``predict`` and ``evaluate``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vicinal.errors import InputError

PIPE = Path("-")


@dataclass(frozen=True)
class Job:
    """A model file, its input, and how to run the one on the other.

    For scoring, ``labels`` are the masks or polygons. ``label`` is the polygons' field of classes,
    if not the one of the fit. ``intervals`` holds labels to score by, or takes the bouts.
    ``measure`` takes the objects of the labeled images, by the options after it.
    """

    model_file: Path
    source: Path
    labels: Path | None = None
    label: str | None = None
    images: Path | None = None
    keep_untagged: bool = False
    maps: Path | None = None
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    shifts: Sequence[float] | None = None
    graph_cut: float | None = None
    settings: Sequence[str] = ()
    memory: str | None = None
    scheduler: str | None = None
    n_jobs: int | None = None
    trust: bool = False
    missing: Sequence[str] = ()
    unannotated: str | None = None
    intervals: Path | None = None
    measure: Path | None = None
    summary: Path | None = None
    classes: Sequence[str] = ()
    split: bool = False
    min_size: int = 1
    allow_unfamiliar: bool = False
    timezone: str | None = None

    def allow_only(self, flags: str, model_does: str) -> None:
        """Of the options that only some models take, refuse all but these, separated by spaces."""
        is_given = {
            "--images": self.images is not None,
            "--keep-untagged": self.keep_untagged,
            "--maps": self.maps is not None,
            "--axes": self.axes,
            "--spacing": self.spacing,
            "--shift": self.shifts,
            "--graph-cut": self.graph_cut is not None,
            "--set": self.settings,
            "--memory": self.memory,
            "--scheduler": self.scheduler,
            "--missing": self.missing,
            "--unannotated": self.unannotated,
            "--intervals": self.intervals,
            "--timezone": self.timezone,
            "--measure": self.measure,
            "--summary": self.summary and "--measure" not in flags,
            "--class": self.classes,
            "--split": self.split,
        }
        if refused := [flag for flag in is_given if is_given[flag] and flag not in flags.split()]:
            raise InputError(f"{self.model_file} {model_does}. Leave out {', '.join(refused)}.")
