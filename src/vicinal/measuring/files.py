"""Measures a label image or a folder of them, and writes the tables and outlines."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from math import prod
from os.path import exists
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from vicinal.errors import InputError, import_extra, note
from vicinal.io.catalog import IMAGE_SUFFIXES, is_folder, members_in, stem_of, suffix_of
from vicinal.io.images.georeferences import to_ground
from vicinal.io.inputs import (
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
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.measuring import objects
from vicinal.measuring import outlines as outline_files
from vicinal.measuring.label_files import LabelFile, MeasureOptions, TimePoint, open_labels
from vicinal.measuring.objects import OBJECT
from vicinal.measuring.outlines import GEOJSON, GEOPACKAGE, PURPOSE
from vicinal.progress import report
from vicinal.settings import threads_of

SIZES = ("size", "area", "volume", "hectares")
_MEMORY = 2**27  # bytes of whole images to hold; the rest goes to scratch files
_SPECK, _MANY_SPECKS = 3, 0.02  # pixels at most, and the share of objects that spoils a count


class Counted(NamedTuple):
    """One time point's objects, its samples with data, and the classes to list even if absent."""

    file: str
    time: int
    unit: str
    table: pd.DataFrame
    n_samples: int
    classes: dict[Any, str]  # by value


def summary_of(frames: Sequence[Counted]) -> pd.DataFrame:
    """Give each frame a row for every class of any frame, so that an empty one has zeros."""
    values = {name: value for frame in frames for value, name in frame.classes.items()}
    classes = sorted(values, key=lambda name: (name == OBJECT, values[name])) or [OBJECT]
    parts = []
    for file, time, unit, table, n_samples, _ in frames:
        groups = table.groupby("class", observed=True)
        sums = groups[[name for name in SIZES if name in table]].sum()
        sums.insert(0, "count", groups.size())
        sums = sums.set_axis(list(sums.index)).reindex(classes, fill_value=0)
        about = pd.DataFrame({"file": file, "time": time, "class": classes}, classes)
        parts.append(about.join(sums).assign(unit=unit, share=sums["size"] / max(n_samples, 1)))
    return pd.concat(parts, ignore_index=True)


class Outcome(NamedTuple):
    """The ``summary`` of the files that were measured, and what was wrong with the others."""

    summary: pd.DataFrame | None
    failures: list[str]


class _Result(NamedTuple):
    frames: list[Counted]
    notes: list[str]
    failure: str | None = None


def measure_files(
    source: Path,
    output: Path,
    images: Path | None = None,
    summary: Path | None = None,
    outlines: Path | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Outcome:
    """Measure by the ``options`` of a `MeasureOptions`. A folder's bad files don't end the run."""
    if options.get("numbered") and (options.get("classes") or options.get("split")):
        raise InputError("--class and --split are for class maps. Leave them out, or --numbered.")
    for table in filter(None, [output, summary]):
        check_table(table)
    pairs = _pairs(source, images, [*filter(None, [output, summary, outlines])])
    return measure_pairs(source, pairs, output, summary, outlines, n_jobs, **options)


def check_table(path: Path) -> None:
    check_table_name(path)
    check_writable(path)


def measure_pairs(
    source: Path,
    pairs: dict[Path, Path | None],
    output: Path | None,
    summary: Path | None = None,
    outlines: Path | None = None,
    n_jobs: int | None = None,
    unfamiliar: Mapping[Path, Sequence[float]] | None = None,
    **options: Any,
) -> Outcome:
    """Measure the label images of ``source`` that ``pairs`` has, each with its image.

    The summary also states the ``unfamiliar`` share of each one's time points, if that is given.
    """
    request, tables = MeasureOptions(**options), [*filter(None, [output, summary])]
    inputs = [path for pair in pairs.items() for path in pair if path and exists(path)]  # noqa: PTH110
    check_outputs([*tables, *_outline_files(outlines, source, list(pairs))], inputs)

    with ExitStack() as stack:
        work = stack.enter_context(workspace(threads_of(n_jobs), _MEMORY))
        tracer = _Tracer(outlines, stack) if outlines else None
        results = _Run(source, pairs, request, work, tracer).results()
        _tell(dict(zip(pairs, results, strict=True)))
        failures = [result.failure for result in results if result.failure]
        if not (frames := [frame for result in results for frame in result.frames]):
            return Outcome(None, failures)
        counts = summary_of(frames)
        if unfamiliar is not None:
            shares = {
                (name_of(file, source), time): round(share, 3)
                for file, its in unfamiliar.items()
                for time, share in enumerate(its)
            }
            places = zip(counts["file"], counts["time"], strict=True)
            counts["unfamiliar"] = [shares.get(place, float("nan")) for place in places]
        every = pd.concat([frame.table for frame in frames], ignore_index=True)
        if request.min_size == 1:
            _mention_specks(every["size"])
        for path, values in (output, every), (summary, counts):
            if path:
                write_values(stack.enter_context(drafting([path]))[0], values)
    return Outcome(counts, failures)


def _pairs(source: Path, images: Path | None, outputs: list[Path]) -> dict[Path, Path | None]:
    """Return each label image with its image."""
    if images is None:
        return dict.fromkeys(list_files(source, IMAGE_SUFFIXES, outputs))
    check_file(source)
    check_file(images)
    if not any(is_folder(each) or len(members_in(each)) > 1 for each in (source, images)):
        return {source: images}
    if is_folder(source) and images.samefile(source):
        return {labels: image for image, labels in pair_files(images, source).items()}
    files = list_files(source, IMAGE_SUFFIXES, [images, *outputs])
    pictures = [path for path in list_files(images, IMAGE_SUFFIXES, [source]) if path not in files]
    among = list(candidates_in_trees(pictures, images, files, source))
    found = pair_files(images, source, "label image", among=among) if among else {}
    owners = {labels: image for image, labels in found.items()}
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


class _Tracer:
    """Writes outlines to one file, or to one for each image in a folder."""

    def __init__(self, place: Path, stack: ExitStack) -> None:
        self.place, self.drafts = place, dict[Path, Path]()
        self.stack = stack.enter_context(ExitStack())

    def path_for(self, source: Path, file: Path, frame: TimePoint) -> Path:
        is_map = to_ground(frame.placed.georeference) is not None
        suffix = GEOPACKAGE if is_map else GEOJSON
        if suffix_of(self.place) not in (GEOJSON, GEOPACKAGE):
            return _in_folder(self.place, source, file, suffix)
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
            outline_files.add_to_geojson(self.drafts[path], found, colors)
        else:
            where = frame.placed.georeference
            assert where
            outline_files.add_to_geopackage(self.drafts[path], found, where)


class _Run(NamedTuple):
    source: Path
    pairs: dict[Path, Path | None]
    request: MeasureOptions
    work: Workspace
    tracer: _Tracer | None

    def results(self) -> list[_Result]:
        """Small files share the threads. A large one has them all, and so does one to trace."""
        files, task = list(self.pairs), "Measuring files" * (len(self.pairs) > 1)
        found: dict[Path, _Result | None] = dict.fromkeys(files)
        if task and not self.tracer:
            found = dict(zip(files, self.work.map(self._if_small, files, task), strict=True))
        left = [file for file in files if found[file] is None]
        for done, file in enumerate(left, 1):
            found[file] = self._result(file)
            if task:
                report(task, done, len(left))
        return [result for result in found.values() if result is not None]

    def _if_small(self, file: Path) -> _Result | None:
        return self._result(file, objects.WHOLE)

    def _result(self, file: Path, most: float = float("inf")) -> _Result | None:
        try:
            check_file(file)
            opened = open_labels(file, self.pairs[file], self.request)
            if prod(opened.frames[0].labels.shape) > most:
                return None
            count, times = partial(self._counted, file, opened), range(len(opened.frames))
            is_alone = bool(self.tracer) or prod(opened.frames[0].labels.shape) > objects.WHOLE
            task = "Measuring time points" * (len(times) > 1)
            return _Result(self.work.map_lattices(count, times, is_alone, task), opened.notes)
        except Exception as error:
            if file == self.source or ends_the_run(error):
                raise
            return _Result([], [], failure_of(file, error))

    def _counted(self, file: Path, opened: LabelFile, time: int) -> Counted:
        frame, name = opened.frames[time], name_of(file, self.source)
        path = self.tracer and self.tracer.path_for(self.source, file, frame)
        size = prod(frame.labels.shape)
        task = "Measuring" * (size > objects.WHOLE)
        found = objects.measure_objects(
            frame.labels, frame.axes, frame.image, opened.definition, frame.grid, self.work, task
        )
        table, unit = found.table, frame.grid.unit
        values = dict.fromkeys([*opened.expected, *table["class"].unique().tolist()])
        classes = {value: opened.name_of(value) for value in values}
        table["class"] = table["class"].map(classes).astype(object)
        table.insert(0, "file", name)
        table.insert(1, "time", time)
        table.insert(table.columns.get_loc("size") + 2, "unit", unit)
        if self.tracer and path:
            named = {} if opened.definition.numbered else classes
            colors = {title: opened.color_of(value) for value, title in named.items()}
            self.tracer.add(path, frame, found, colors)
        # Our maps of objects call the background no data, so that a GIS shows what lies under it.
        n_samples = size if opened.key.are_objects else found.n_samples
        return Counted(name, time, unit, table, n_samples, classes)


def _tell(results: dict[Path, _Result]) -> None:
    """Say each assumption once, however many files it was made for."""
    for text in dict.fromkeys(text for result in results.values() for text in result.notes):
        first, *rest = (file for file, result in results.items() if text in result.notes)
        note(f"{first}{f' and {len(rest):,} more' * bool(rest)}: {text}.")


def _mention_specks(sizes: pd.Series) -> None:
    if (n_specks := int((sizes <= _SPECK).sum())) > _MANY_SPECKS * len(sizes):
        note(
            f"The count includes specks of {_SPECK} pixels or fewer: {n_specks:,} of "
            f"{len(sizes):,} objects. To leave them out, add --min-size with the fewest pixels "
            "that a real object has."
        )
