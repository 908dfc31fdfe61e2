"""A model file and its input, with the checks that the options suit the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vicinal.conventions import conventions_of, set_conventions
from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.labeling.labeler import predictor_of
from vicinal.tagging import Tagger
from vicinal.workflows.inputs import pair_files
from vicinal.workflows.models import load, summary_of
from vicinal.workflows.settings import apply_prediction_settings


@dataclass(frozen=True)
class Job:
    """A model file, its input, and how to run the one on the other."""

    model_file: Path
    source: Path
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

    def open_model(self) -> PixelLabeler | SequenceLabeler | Tagger:
        """Load the model to run on this machine's cores, and refuse options that don't suit it."""
        model = load(self.model_file, trust=self.trust)
        if isinstance(model, PixelLabeler):
            model.set_params(memory=self.memory)
            predictor_of(model)  # a bad value is refused once, not for each file
        elif self.memory or self.scheduler:
            raise InputError(
                f"{self.model_file} doesn't label pixels. Leave out --memory and --scheduler."
            )
        if isinstance(model, Tagger):
            self._check_for_tagger(summary_of(model)["input"])
        elif self.images or self.keep_untagged:
            raise InputError(
                f"{self.model_file} doesn't give tags. Leave out --images and --keep-untagged."
            )
        elif isinstance(model, PixelLabeler):
            self._check_maps(summarize(model)["maps"])
        elif self.axes or self.spacing or self.maps:
            raise InputError(
                f"{self.model_file} labels tables. Leave out --axes, --spacing and --maps."
            )
        if not isinstance(model, PixelLabeler):
            set_conventions(model, missing=(*conventions_of(model).missing, *self.missing))
        elif self.missing:
            raise InputError(f"{self.model_file} doesn't read tables. Leave out --missing.")
        model.set_params(n_jobs=self.n_jobs)
        if self.shifts:
            model.set_params(shifts=list(self.shifts))
        if self.graph_cut is not None:
            model.set_params(graph_cut=self.graph_cut)
        apply_prediction_settings(model, self.settings)
        return model

    def map_files(self, images: Sequence[Path]) -> dict[Path, Path]:
        """Return each image's file of maps, if there are any."""
        return {} if self.maps is None else pair_files(self.source, self.maps, "map", among=images)

    def _check_for_tagger(self, takes: str) -> None:
        options = {
            "--images": self.images if takes == "table" else None,
            "--maps": self.maps,
            "--axes": self.axes,
            "--spacing": self.spacing,
            "--shift": self.shifts or None,
            "--graph-cut": self.graph_cut,
            "--set": self.settings or None,
        }
        if given := [name for name, value in options.items() if value is not None]:
            items = "the rows of a table" if takes == "table" else "whole images"
            raise InputError(f"{self.model_file} tags {items}. Leave out {', '.join(given)}.")

    def _check_maps(self, expected: int) -> None:
        if expected and self.maps is None:
            raise InputError(
                f"{self.model_file} was fitted with a detector's maps. "
                f"Give that detector's maps of {self.source} with --maps."
            )
        if not expected and self.maps is not None:
            raise InputError(f"{self.model_file} was fitted without maps. Leave out --maps.")
