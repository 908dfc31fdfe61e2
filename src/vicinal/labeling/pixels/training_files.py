"""Reads labeled image files, to fit a `PixelLabeler` to them or to score one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.commands.job import Job
from vicinal.commands.score_files import score_stages
from vicinal.commands.settings import apply_settings
from vicinal.commands.training_sets import TrainingSet
from vicinal.conventions import Conventions, conventions_of
from vicinal.errors import InputError, listed
from vicinal.io.annotations.class_names import check_codes
from vicinal.io.annotations.labeled_images import masks_of, open_labeled
from vicinal.io.annotations.masks import check_not_objects, hex_code, read_classes
from vicinal.io.annotations.opening import is_project, sources_of
from vicinal.io.annotations.shape_labels import Drawing, deal_polygons
from vicinal.io.inputs import pair_files, read_groups
from vicinal.labeling import PixelLabeler
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.masks import UnpaintedError
from vicinal.labeling.pixels.predict_files import map_files_of


@dataclass(frozen=True)
class PolygonSet(TrainingSet):
    """Images that all belong together, so that folds must hold out their ``drawings``' polygons."""

    drawings: list[Drawing] = field(default_factory=list)

    def for_fit(self) -> dict[str, Any]:
        return {**self.arguments, "groups": [drawing.group_array() for drawing in self.drawings]}

    def for_comparison(self, cv: int | str) -> dict[str, Any]:
        """Repeat each image for each set of polygons, which alone labels it and is its group."""
        dealt = deal_polygons(self.drawings, cv if isinstance(cv, int) else None)
        cases = [
            (index, f"polygon set {number}", drawing.mask(groups))
            for number, groups in enumerate(dealt, 1)
            for index, drawing in enumerate(self.drawings)
            if np.isin(drawing.own_groups, groups).any()
        ]
        indices, sets, masks = map(list, zip(*cases, strict=True))
        arguments = super().for_comparison(cv)
        repeated = {name: each and [each[i] for i in indices] for name, each in arguments.items()}
        names = [", ".join(pair) for pair in zip(repeated["names"], sets, strict=True)]
        return {**repeated, "y": masks, "groups": sets, "names": names}


def read_pixels(
    images: Path,
    labels: Path | None = None,
    *,
    moved: Path | None = None,
    unannotated: str | None = None,
    label: str | None = None,
    ignore_label: int | tuple[int, ...] | None = None,
    many_classes: bool = False,
    parts: Path | None = None,
    maps: Path | None = None,
    group_file: Path | None = None,
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Pair files or folders for a `PixelLabeler` with these ``parameters``, then ``settings``.

    ``ignore_label`` is a value, or a color as red, green and blue.
    """
    model = PixelLabeler(**parameters)
    axes, legend = set_up(model, ignore_label, settings)
    images, labels = sources_of(images, labels, moved)
    labeled = open_labeled(
        images,
        labels,
        axes,
        field=label,
        legend=legend,
        many_classes=many_classes,
        unannotated=unannotated,
    )
    ignored = int.from_bytes(legend["ignored_color"]) if legend else model.ignore_label
    if not many_classes:
        check_not_objects(labeled.labels.surveys, ignored)
    files, given = list(labeled.files), None
    arguments: dict[str, Any] = {"X": labeled.images, "y": labeled.labels.masks}
    paths = [frame.path for frame in labeled.frames]
    if parts is not None:
        part_files = pair_files(images, parts, "part mask", among=paths)
        part_masks = masks_of(labeled.frames, part_files, axes)
        arguments["parts"] = read_classes(part_masks, legend, many_classes=many_classes).masks
        files += part_files.values()
    if maps is not None:
        map_files = pair_files(images, maps, "map", among=paths)
        arguments["maps"] = labeled.maps(map_files)
        files += map_files.values()
    if group_file is not None:
        given = read_groups(group_file, paths)
        files.append(group_file)
    arguments["groups"] = labeled.groups(given)
    found = model, arguments, images, labels, files, labeled.names, labeled.labels.notes
    conventions = Conventions(legend=labeled.labels.legend)
    naming = partial(_naming_colors, labeled.labels.legend)
    if labeled.drawings and len(set(arguments["groups"] or labeled.names)) == 1:
        return PolygonSet(*found, naming, conventions, labeled.drawings)
    return TrainingSet(*found, naming, conventions)


@contextmanager
def _naming_colors(legend: Mapping[str, Any]) -> Iterator[None]:
    """The model sees only numbers, where the user painted colors or drew shapes."""
    try:
        yield
    except UnpaintedError as error:
        message, value = error.args
        if legend.get("by_color"):
            color = hex_code(legend["colors"][value])
            message = message.replace(f"the value {value}", f"the color {color}")
            remedy = f"--ignore-label '{color}'"
        else:
            remedy = (
                "--unannotated unlabeled" if "unannotated" in legend else f"--ignore-label {value}"
            )
        given = f"--ignore-label {value} (in Python, ignore_label={value})"
        raise InputError(message.replace(given, remedy)) from None


def set_up(
    model: ImageLabeler[Any], ignore_label: int | tuple[int, ...] | None, settings: Sequence[str]
) -> tuple[str | None, dict[str, Any]]:
    """Apply the options. Return the axes of the files, and the legend to read their masks by."""
    legend = {"ignored_color": ignore_label} if isinstance(ignore_label, tuple) else {}
    model.set_params(ignore_label=None if legend else ignore_label)
    apply_settings(model, settings)
    axes = None if model.axes is None else str(model.axes).upper()
    if axes is not None:
        model.set_params(axes=axes.replace("T", ""))
    return axes, legend


def score_pixels(model: PixelLabeler, job: Job, report: Path | None) -> dict[str, Any]:
    if job.labels is None and not is_project(job.source):
        raise InputError(f"{job.model_file} labels pixels. Give the masks after {job.source}.")
    source, labels = sources_of(job.source, job.labels, job.images)
    classes, learned = [int(each) for each in model.classes_], conventions_of(model).legend
    labeled = open_labeled(
        source,
        labels,
        job.axes,
        job.spacing,
        field=job.label,
        unannotated=job.unannotated,
        legend=learned,
        classes=classes,
        as_stored=conventions_of(model).as_stored,
    )
    map_files = map_files_of(job, [frame.path for frame in labeled.frames])
    legend = labeled.labels.legend  # the model's, with the colors and names that are new to it

    def check(assessment: Any) -> None:
        final = assessment.stages[-1]
        if labeled.labels.are_codes:
            check_codes(labels, final, classes, learned.get("names", {}))
        elif not final.counts[np.isin(final.classes, classes)].any():
            theirs = [_title(each, legend) for each in final.classes if each not in classes]
            raise InputError(
                f"{labels} has only classes that the model never saw: {listed(theirs)}. Give them "
                f"the model's names or colors: {listed([_title(c, legend) for c in classes])}."
            )

    scores = score_stages(
        model,
        job,
        report,
        [*labeled.files, *map_files.values()],
        legend=legend,
        check=check,
        X=labeled.images,
        y=labeled.labels.masks,
        names=labeled.names,
        maps=labeled.maps(map_files) if map_files else None,
    )
    names = {str(value): name for value, name in legend.get("names", {}).items()}
    meanings = {str(value): hex_code(c) for value, c in legend.get("colors", {}).items()} | names
    unknown = [f"{c} ({meanings[c]})" if c in meanings else c for c in scores["unknown_classes"]]
    iou = {each: row["IoU"] for each, row in scores["by_class"].items()}
    return {**scores, "unknown_classes": unknown, "iou": iou, "names": names}


def _title(value: int, legend: dict[str, Any]) -> str:
    color = legend.get("colors", {}).get(value)
    return legend.get("names", {}).get(value) or (hex_code(color) if color else str(value))
