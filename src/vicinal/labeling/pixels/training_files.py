"""Reads labeled image files, to fit a labeler of pixels or objects, or to score one of pixels."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.commands.options import EvaluateOptions
from vicinal.commands.settings import apply_settings
from vicinal.commands.training import TrainingSet
from vicinal.conventions import Conventions, conventions_of
from vicinal.errors import InputError, listed
from vicinal.evaluation.report import write_command_report
from vicinal.io.annotations.labeled_images import masks_of, open_labeled
from vicinal.io.annotations.mask_checks import check_codes, check_not_objects
from vicinal.io.annotations.masks import hex_code, read_classes
from vicinal.io.annotations.opening import is_project, sources_of
from vicinal.io.annotations.shape_labels import deal_polygons
from vicinal.io.annotations.shapes import Drawing
from vicinal.io.images.files import ImageReader
from vicinal.io.images.format1 import reader_for
from vicinal.io.inputs import FileSelection, pair_files, read_groups
from vicinal.io.outputs import check_report
from vicinal.io.stains import stain_files
from vicinal.labeling import PixelLabeler
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.masks import UnpaintedError
from vicinal.labeling.pixels.options import PixelOptions, with_clouds
from vicinal.labeling.pixels.scoring import PixelScorer


@dataclass(frozen=True)
class _PolygonSet(TrainingSet):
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
            if np.isin(drawing.groups, groups).any()
        ]
        indices, sets, masks = map(list, zip(*cases, strict=True))
        arguments = super().for_comparison(cv)
        repeated = {name: each and [each[i] for i in indices] for name, each in arguments.items()}
        names = [", ".join(pair) for pair in zip(repeated["names"], sets, strict=True)]
        return {**repeated, "y": masks, "groups": sets, "names": names}


def read_pixels(
    options: PixelOptions, parts: Path | None = None, maps: Path | None = None
) -> TrainingSet:
    return read_images(PixelLabeler(preset=options.preset), options, parts, maps)


def read_images(
    model: ImageLabeler,
    options: PixelOptions,
    parts: Path | None = None,
    maps: Path | None = None,
    background: str | None = None,
) -> TrainingSet:
    """Give the model the settings of the options, and pair and open the files for it."""
    images, labels, of_objects = options.images, options.labels, model._kind == "objects"
    others = [parts, maps, options.moved, options.group_file, options.mask]
    selection = FileSelection.of(
        images,
        labels,
        recursive=options.recursive,
        pick=options.pick,
        others=others,
        join=options.join,
    )
    reader, legend = _set_up(model, options)
    if labels is None or not of_objects:
        images, labels = sources_of(images, labels, options.moved)
    reader, cloud_files = with_clouds(reader, options, images, selection)
    labeled = open_labeled(
        images,
        labels,
        reader,
        field=options.label,
        legend=legend,
        many_classes=options.many_classes,
        numbered=of_objects,
        background=background,
        unannotated=options.unannotated,
        selection=selection,
    )
    if labeled.labels.background is not None:
        model.set_params(background=labeled.labels.background)
    if not (of_objects or options.many_classes):
        ignored = int.from_bytes(legend["ignored_color"]) if legend else model.ignore_label
        check_not_objects(labeled.labels.statistics, ignored)
    files, given = [*labeled.files, *cloud_files], None
    arguments: dict[str, Any] = {"X": labeled.images, "y": labeled.labels.masks}
    paths = [frame.path for frame in labeled.frames]
    if parts is not None:
        part_files = pair_files(images, parts, "part mask", among=paths, selection=selection)
        masks = masks_of(labeled.frames, part_files, labeled.reader)
        arguments["parts"] = read_classes(masks, legend, many_classes=options.many_classes).masks
        files += part_files.values()
    if maps is not None:
        map_files = pair_files(images, maps, "map", among=paths, selection=selection)
        arguments["maps"] = labeled.maps(map_files)
        files += map_files.values()
    if options.group_file is not None:
        given = read_groups(options.group_file, paths, selection=selection)
        files.append(options.group_file)
    arguments["groups"] = labeled.groups(given)
    if options.join and not all(map(stain_files, paths)):
        raise InputError(
            f"No file in {images} has {' or '.join(options.join)} in its name. Give --join the "
            "parts in which the names of one image's files differ."
        )
    training = TrainingSet(
        model,
        arguments,
        images,
        labels,
        files,
        labeled.names,
        labeled.labels.notes,
        partial(_naming_colors, labeled.labels.legend),
        Conventions(legend=labeled.labels.legend, stains=options.join or ()),
    )
    if labeled.labels.drawings and len(set(arguments["groups"] or labeled.names)) == 1:
        return _PolygonSet(**vars(training), drawings=labeled.labels.drawings)
    return training


def _set_up(model: ImageLabeler, options: PixelOptions) -> tuple[ImageReader, dict[str, Any]]:
    """Apply the options. Return the reader of the files, and the legend to read their masks by."""
    is_color = isinstance(options.ignore_label, tuple)
    # An estimator's spacing has no unit, so one that has goes to the files.
    stated = options.spacing if options.spacing and options.spacing.unit else None
    model.set_params(
        ignore_label=None if is_color else options.ignore_label,
        axes=options.axes,
        spacing=options.spacing.steps if options.spacing and not stated else None,
        channels=options.channels,
        deep=options.deep,
        n_jobs=options.n_jobs,
        memory=options.memory,
        random_state=options.random_state,
    )
    apply_settings(model, options.settings)
    axes = None if model.axes is None else str(model.axes).upper()
    if axes is not None:  # The reader takes the time points apart.
        model.set_params(axes=None if options.join else axes.replace("T", ""))
    return ImageReader(axes, stated), {"ignored_color": options.ignore_label} if is_color else {}


@contextmanager
def _naming_colors(legend: Mapping[str, Any]) -> Iterator[None]:
    """Reword the model's complaint about a value, where the user painted colors or drew shapes."""
    try:
        yield
    except UnpaintedError as error:
        message, value = error.args
        if legend.get("by_color"):
            color = hex_code(legend["colors"][value])
            message = message.replace(f"the value {value}", f"the color {color}")
            remedy = f"--ignore-label '{color}'"
        elif "unannotated" in legend:
            remedy = "--unannotated unlabeled"
        else:
            remedy = f"--ignore-label {value}"
        given = f"--ignore-label {value} (in Python, ignore_label={value})"
        raise InputError(message.replace(given, remedy)) from None


def score_pixels(model: PixelLabeler, options: EvaluateOptions) -> dict[str, Any]:
    """Return what ``evaluate --json`` prints, and write any report."""
    if options.labels is None and not is_project(options.source):
        raise InputError(
            f"{options.model_file} labels pixels. Give the masks after {options.source}."
        )
    conventions = conventions_of(model)
    selection = options.selection(conventions.stains)
    source, labels = sources_of(options.source, options.labels, options.images)
    classes = [int(each) for each in model.classes_]
    reader = reader_for(model, options.axes, options.spacing, options.join)
    labeled = open_labeled(
        source,
        labels,
        with_clouds(reader, options, source, selection)[0],
        field=options.label,
        unannotated=options.unannotated,
        legend=conventions.legend,
        classes=classes,
        selection=selection,
    )
    files, maps = [options.model_file, *labeled.files], None
    if options.maps:
        paths = [frame.path for frame in labeled.frames]
        paired = pair_files(options.source, options.maps, "map", among=paths, selection=selection)
        files += paired.values()
        maps = labeled.maps(paired)
    if options.report:
        check_report(options.report, files)
    X, y, explain = labeled.images, labeled.labels.masks, options.report is not None
    scores, result = PixelScorer.evaluate(model, X, y, labeled.names, explain=explain, maps=maps)

    legend = labeled.labels.legend  # the model's, with the colors and names that are new to it
    final = scores.stages[-1]
    if labeled.labels.are_codes:
        check_codes(labels, final, classes, conventions.legend.get("names", {}))
    elif not final.counts[np.isin(final.classes, classes)].any():
        theirs = [_title(each, legend) for each in final.classes if each not in classes]
        raise InputError(
            f"{labels} has only classes that the model never saw: {listed(theirs)}. Give them "
            f"the model's names or colors: {listed([_title(c, legend) for c in classes])}."
        )
    if options.report:
        write_command_report(options.report, scores, model, options.files_by_title(), legend)
    names = {str(value): name for value, name in legend.get("names", {}).items()}
    meanings = {str(value): hex_code(c) for value, c in legend.get("colors", {}).items()} | names
    unknown = [f"{c} ({meanings[c]})" if c in meanings else c for c in result["unknown_classes"]]
    return {**result, "unknown_classes": unknown, "names": names}


def _title(value: int, legend: dict[str, Any]) -> str:
    color = legend.get("colors", {}).get(value)
    return legend.get("names", {}).get(value) or (hex_code(color) if color else str(value))
