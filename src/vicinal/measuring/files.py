"""Measures a label image or a folder of them, and writes the tables and outlines."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from vicinal.errors import InputError, import_extra, note
from vicinal.io.catalog import IMAGE_SUFFIXES, is_folder, members_in, stem_of, suffix_of
from vicinal.io.images.image_file import to_ground
from vicinal.io.images.results import StoredLegend
from vicinal.io.inputs import (
    FileSelection,
    candidates_in_trees,
    check_file,
    list_files,
    name_of,
    pair_files,
    subfolder_of,
)
from vicinal.io.outputs import check_outputs, check_table_name, drafting
from vicinal.io.resuming import ends_the_run, failure_of
from vicinal.io.tables.files import check_writable, write_values
from vicinal.io.wells import films_of
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.measuring import objects
from vicinal.measuring.columns import located
from vicinal.measuring.label_files import MeasureOptions, TimePoint, open_labels
from vicinal.measuring.objects import OBJECT
from vicinal.measuring.outlines import (
    GEOJSON,
    GEOPACKAGE,
    PURPOSE,
    add_to_geojson,
    add_to_geopackage,
)
from vicinal.measuring.overlaps import Runs
from vicinal.measuring.summary import MeasuredFrame, summary_of
from vicinal.measuring.tracking import Frame, import_tracker, with_tracks
from vicinal.progress import report
from vicinal.settings import threads_of

_MEMORY = 2**27  # bytes of whole images to hold; the rest goes to scratch files
_SPECK, _MANY_SPECKS = 3, 0.02  # pixels at most, and the share of objects that spoils a count


# It is shown a file's name, and each time point with its objects, from any thread.
Observer = Callable[[str, int, TimePoint, objects.MeasuredObjects], None]


class Prediction(NamedTuple):
    """What is known of a label image that was just written: its ``key``, and how ``unfamiliar``."""

    key: StoredLegend
    unfamiliar: Sequence[float]


class Destinations(NamedTuple):
    """Where to write the ``table`` of objects, the ``summary`` by file and class, and outlines."""

    table: Path | None
    summary: Path | None = None
    outlines: Path | None = None


class _FileResult(NamedTuple):
    """A file's time points and what was assumed about it, or else why it wasn't measured."""

    frames: list[MeasuredFrame]
    notes: list[str]
    failure: str | None = None


def measure_files(
    source: Path,
    images: Path | None,
    selection: FileSelection,
    options: MeasureOptions,
    to: Destinations,
    n_jobs: int | None,
) -> tuple[pd.DataFrame | None, list[str]]:
    """Return the summary, and what is wrong with each file of a folder that wasn't measured."""
    if options.numbered and (options.classes or options.split):
        raise InputError("--class and --split are for class maps. Leave them out, or --numbered.")
    if options.ring and images is None:
        raise InputError("--ring measures the images around each object. Give them with --images.")
    check_request(options, to)
    return measure_pairs(source, _pairs(source, images, selection), options, to, n_jobs)


def check_request(options: MeasureOptions, to: Destinations) -> None:
    """Refuse what would fail only after all the work."""
    for table in filter(None, [to.table, to.summary]):
        check_table_name(table)
        check_writable(table)
    if options.track:
        import_tracker()


def measure_pairs(
    source: Path,
    pairs: dict[Path, Path | None],
    options: MeasureOptions,
    to: Destinations,
    n_jobs: int | None,
    predicted: Mapping[Path, Prediction] = {},
    observer: Observer | None = None,
) -> tuple[pd.DataFrame | None, list[str]]:
    """Measure the label images of ``source`` that ``pairs`` has, each with its image."""
    tables = [path for path in (to.table, to.summary) if path]
    inputs = [path for pair in pairs.items() for path in pair if path]
    check_outputs([*tables, *_outline_files(to.outlines, source, list(pairs))], inputs)

    with ExitStack() as stack:
        work = stack.enter_context(workspace(threads_of(n_jobs), _MEMORY))
        writer = _OutlineWriter(to.outlines, source, stack) if to.outlines else None
        measure = partial(_measure_file, source, pairs, options, work, writer, predicted, observer)
        # Small files share the threads. A large one has them all, and so does one to outline.
        files, task = list(pairs), "Measuring files" if len(pairs) > 1 else ""
        found: dict[Path, _FileResult | None] = dict.fromkeys(files)
        if task and not writer:
            small = work.map(partial(measure, only_small=True), files, task)
            found = dict(zip(files, small, strict=True))
        left = [file for file in files if found[file] is None]
        for done, file in enumerate(left, 1):
            found[file] = measure(file)
            if task:
                report(task, done, len(left))
        results = {file: result for file, result in found.items() if result}

        _note_assumptions(results)
        failures = [result.failure for result in results.values() if result.failure]
        if not (frames := [frame for result in results.values() for frame in result.frames]):
            return None, failures
        if options.track:
            every = _tracked(source, frames)
        else:
            every = pd.concat([frame.table for frame in frames], ignore_index=True)
        counts = summary_of(frames)
        if options.min_size == 1 and "size" in every:
            _mention_specks(every["size"])
        for path, values in (to.table, every), (to.summary, counts):
            if path:
                write_values(stack.enter_context(drafting([path]))[0], values)
    return counts, failures


def _pairs(source: Path, images: Path | None, selection: FileSelection) -> dict[Path, Path | None]:
    """Return each label image with its image."""
    if images is None:
        return dict.fromkeys(list_files(source, IMAGE_SUFFIXES, selection=selection))
    check_file(source)
    check_file(images)
    if not any(is_folder(each) or len(members_in(each)) > 1 for each in (source, images)):
        return {source: images}
    if is_folder(source) and images.samefile(source):
        pairs = pair_files(images, source, selection=selection)
        return {labels: image for image, labels in pairs.items()}
    files = list_files(source, IMAGE_SUFFIXES, selection=selection)
    pictures = list_files(images, IMAGE_SUFFIXES, selection=selection)
    pictures = [path for path in pictures if path not in files]
    owners = {}
    if among := list(candidates_in_trees(pictures, images, files, source)):
        pairs = pair_files(images, source, "label image", among=among, selection=selection)
        owners = {labels: image for image, labels in pairs.items()}
    if alone := [path for path in files if path not in owners]:
        others = f" (nor have {len(alone) - 1} more)" if len(alone) > 1 else ""
        raise InputError(
            f"{alone[0]} has no image in {images}{others}. Add one with the stem "
            f"{stem_of(alone[0])!r}, or leave out --images."
        )
    if is_folder(source) and (spare := len(pictures) - len(files)):
        note(f"In {images}, {spare:,} image(s) have no label image, and so get no row.")
    return {path: owners[path] for path in files}


def _outline_files(place: Path | None, source: Path, files: list[Path]) -> list[Path]:
    """Return the files that may be written, after checking that they can be."""
    if place is None:
        return []
    for module in "rasterio", "shapely":
        import_extra(module, "geo", PURPOSE)
    if suffix_of(place) in (GEOJSON, GEOPACKAGE):
        if suffix_of(place) == GEOJSON and len(files) > 1:
            note(f"{place} gets all images' outlines. For QuPath, give a folder, for a file each.")
        return [place]
    if place.suffix and not place.is_dir():
        raise InputError(f"{place} must end in {GEOJSON} or {GEOPACKAGE}, or be a folder.")
    return [_in_folder(place, source, f, end) for f in files for end in (GEOJSON, GEOPACKAGE)]


def _in_folder(folder: Path, source: Path, file: Path, suffix: str) -> Path:
    return folder / subfolder_of(file, source) / (stem_of(file) + suffix)


class _OutlineWriter:
    """Writes outlines to one file, or to one for each image in a folder."""

    def __init__(self, place: Path, source: Path, stack: ExitStack) -> None:
        self.place, self.source, self.drafts = place, source, dict[Path, Path]()
        self.stack = stack.enter_context(ExitStack())

    def path_for(self, file: Path, frame: TimePoint) -> Path:
        is_map = to_ground(frame.placed.georeference) is not None
        suffix = GEOPACKAGE if is_map else GEOJSON
        if suffix_of(self.place) not in (GEOJSON, GEOPACKAGE):
            return _in_folder(self.place, self.source, file, suffix)
        if suffix_of(self.place) != suffix:
            raise InputError(
                f"{frame.placed.name} is {'' if is_map else 'not '}georeferenced, so its outlines "
                f"can't go to {self.place}. End that in {suffix}."
            )
        return self.place

    def add(
        self, path: Path, frame: TimePoint, found: objects.MeasuredObjects, colors: dict
    ) -> None:
        if path not in self.drafts:
            self.stack.close()  # delivers the one before, since each draft holds a file open
            (self.drafts[path],) = self.stack.enter_context(drafting([path]))
        if suffix_of(path) == GEOJSON:
            add_to_geojson(self.drafts[path], found, colors)
        else:
            assert frame.placed.georeference
            add_to_geopackage(self.drafts[path], found, frame.placed.georeference)


def _measure_file(
    source: Path,
    pairs: dict[Path, Path | None],
    options: MeasureOptions,
    work: Workspace,
    writer: _OutlineWriter | None,
    predicted: Mapping[Path, Prediction],
    observer: Observer | None,
    file: Path,
    only_small: bool = False,
) -> _FileResult | None:
    """Return None for a large file if ``only_small`` ones are wanted."""
    name, known = name_of(file, source), predicted.get(file)

    def count(time: int) -> MeasuredFrame:
        frame, task = opened.frames[time], "Measuring" if is_large else ""
        path = writer and writer.path_for(file, frame)
        width = frame.in_pixels(options.ring) if options.ring else 0
        found = objects.measure_objects(
            frame.labels, frame.axes, frame.image, opened.definition, frame.grid, work, task, width
        )
        table = objects.with_kinds(found.table, opened.kinds_at(time), opened.key.are_points)
        values = dict.fromkeys([*opened.expected, *table["class"].unique().tolist()])
        classes = {value: opened.name_of(value) for value in values}
        table = table.assign(**{"class": table["class"].map(classes).astype(object)})
        found = replace(found, table=located(table, name, time, frame.grid.unit))
        if writer and path:
            named = {value: title for value, title in classes.items() if title != OBJECT}
            writer.add(path, frame, found, {t: opened.color_of(v) for v, t in named.items()})
        if observer:
            observer(name, time, frame, found)
        # Our maps of objects call the background no data, so that a GIS shows what lies under it.
        n_samples = prod(frame.labels.shape) if opened.key.are_objects else found.n_samples
        share = known and (known.unfamiliar[time] if known.unfamiliar else float("nan"))
        runs = None
        if options.track:
            runs = Runs.of(found.numbers, frame.axes.lattice, table["object"].to_numpy())
        about = n_samples, classes, opened.definition.numbered, share, runs
        return MeasuredFrame(name, time, frame.grid.unit, found.table, *about)

    try:
        check_file(file)
        opened = open_labels(file, pairs[file], options, known.key if known else None)
        is_large, times = (
            prod(opened.frames[0].labels.shape) > objects.WHOLE,
            range(len(opened.frames)),
        )
        if is_large and only_small:
            return None
        task = "Measuring time points" if len(times) > 1 else ""
        frames = work.map(count, times, task, in_turn=is_large or writer is not None)
        return _FileResult(frames, opened.notes)
    except Exception as error:
        if file == source or ends_the_run(error):
            raise
        return _FileResult([], [], failure_of(file, error))


def _tracked(source: Path, frames: Sequence[MeasuredFrame]) -> pd.DataFrame:
    """Return all objects with their tracks. A class map's are followed within their class."""
    per_file = Counter(frame.file for frame in frames)
    films = films_of([file for file, count in per_file.items() if count == 1])
    if alone := [file for file, count in per_file.items() if count == 1 and file not in films]:
        raise InputError(
            f"In {source}, {alone[0]} has one time point, so nothing can be tracked. Name a "
            "stack's axes, as in --axes TYX, or number a film's files, as in cells_t001.tif."
        )
    by_film = defaultdict(list)
    for frame in frames:
        film, frame.time = films.get(frame.file, (frame.file, frame.time))
        assert frame.runs
        by_film[film].append(Frame(frame.time, frame.table.assign(time=frame.time), frame.runs))
    return with_tracks(list(by_film.values()), by_class=not frames[0].numbered)


def _note_assumptions(results: dict[Path, _FileResult]) -> None:
    """Say each assumption once, however many files it was made for."""
    for text in dict.fromkeys(text for result in results.values() for text in result.notes):
        first, *rest = (file for file, result in results.items() if text in result.notes)
        note(f"{first} and {len(rest):,} more: {text}." if rest else f"{first}: {text}.")


def _mention_specks(sizes: pd.Series) -> None:
    if (n_specks := int((sizes <= _SPECK).sum())) > _MANY_SPECKS * len(sizes):
        note(
            f"The count includes specks of {_SPECK} pixels or fewer: {n_specks:,} of "
            f"{len(sizes):,} objects. To leave them out, add --min-size with the fewest pixels "
            "that a real object has."
        )
