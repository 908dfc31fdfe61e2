"""Labels image files of any size with a model of pixels or objects, and writes the results.

Small images of a folder are labeled ahead of their turn, on other threads. The caller's thread
still reads and writes every file in order, so that stopping, resuming and messages are the same.
"""

import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.commands.options import PredictOptions
from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.familiarity import pooled, refuse_if_mostly, warn_of
from vicinal.io.catalog import on_disk
from vicinal.io.images import files as image_files
from vicinal.io.images.format1 import reader_for
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.results import Legend, distinct_colors
from vicinal.io.inputs import check_file, list_images, pair_files
from vicinal.io.resuming import FileRun, Outcome, Task, ends_the_run, resumable_run
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.pixels.options import with_clouds
from vicinal.labeling.pixels.predictor import ImagePredictor, scratch_bytes
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.lattice import geometry
from vicinal.lattice.cluster import Cluster, Starter, connected
from vicinal.lattice.geometry import three_axes, tiles
from vicinal.lattice.workspace import MEMORY, Workspace, single_threaded_libraries, workspace
from vicinal.stack.predict import BOTH, LABELS, Outputs, Prediction

_WAITING = 2  # batches for each thread
_SURE = 0.75
_FEW_PIXELS = 100  # so that a speck in an empty well isn't all doubt
_MOST_FILES = 64  # in a batch; each may hold its file open


@dataclass(eq=False)
class _OpenImage:
    """A file's first ``image``, a scene for each time point, and their ``answers`` once labeled."""

    image: ImageFile
    scenes: list[ImageScene]
    answers: list[Prediction[Any]] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(max(prod(scene.shape), prod(scene.axes.spatial_shape)) for scene in self.scenes)


def predict_images(model: Any, options: PredictOptions) -> Outcome:
    """Write each file's labels as soon as it is done, and at the end measure them if asked to."""
    predictor, conventions = predictor_of(model), conventions_of(model)
    reader = reader_for(model, options.axes, options.spacing, options.join)
    source, outputs = options.source, options.outputs
    selection = options.selection(conventions.stains)
    reader, cloud_files = with_clouds(reader, options, source, selection)
    if options.is_measured:
        from vicinal.labeling.pixels import measure_files  # imports pandas

        measure_files.check_request(model, options)
    files, map_files = list_images(source, selection=selection), {}
    if options.maps:
        map_files = pair_files(source, options.maps, "map", among=files, selection=selection)
    wanted = BOTH if options.probabilities or options.report else LABELS
    legend = _legend(predictor, conventions.legend)

    def open_file(file: Path) -> _OpenImage:
        check_file(file)
        frames = reader.frames(file)
        maps = [reader.maps(map_files[file], frames[0])] if map_files else None
        scenes = predictor.scenes(frames, maps=maps)
        return _OpenImage(replace(frames[0], resolution=image_files.read_resolution(file)), scenes)

    changed = [(str(path), path.stat().st_mtime_ns) for path in map(on_disk, cloud_files)]
    settings = (*options.label_settings(), changed)
    with (
        connected(options.scheduler) as cluster,
        resumable_run(source, files, outputs, options.model_file, settings, map_files) as run,
        closing(_label_ahead(run, open_file, predictor, wanted, cluster)) as ahead,
    ):
        for task in run:
            with run.attempting(task):
                opened = next(ahead, None) or open_file(task.file)
                # What is labeled already needs neither scratch files nor the cluster.
                place = (None, None) if opened.answers else (task.scratch, cluster)
                with task.drafting() as drafts, predictor.workspace(*place) as work:
                    _check_formats(drafts, opened, legend, predictor, work)
                    if not opened.answers:
                        _check_space(task, opened, predictor, wanted, work)
                        # One image is refused before the work. Time points are judged together.
                        refuses = predictor.refuses and len(opened.scenes) == 1
                        quiet = replace(predictor, warns=False, refuses=refuses)
                        opened.answers = quiet.answers(opened.scenes, work, wanted)
                    _write(task, drafts, opened, legend, predictor)
    if options.is_measured:
        return measure_files.measure_run(run, model, options)
    return Outcome(len(run.done), run.failures)


def _write(
    task: Task, drafts: list[Path], opened: _OpenImage, legend: Legend, predictor: ImagePredictor
) -> None:
    findings = [answer.unfamiliar for answer in opened.answers if answer.unfamiliar]
    if predictor.refuses:
        refuse_if_mostly(pooled(task.file, findings))
    labels = [answer.labels for answer in opened.answers]
    has_gaps = any(scene.has_gaps for scene in opened.scenes)
    own = legend
    if predictor.zones:
        kinds = [answer.kinds for answer in opened.answers if answer.kinds]
        own = _numbers(labels)._replace(kinds=kinds, are_points=predictor.finds_points)
    image_files.write_labels(drafts[0], labels, own, opened.image, has_gaps=has_gaps)
    if len(drafts) > 1:
        values = [answer.probabilities for answer in opened.answers]
        image_files.write_probabilities(drafts[1], values, legend, opened.image)
    warn_of(findings)
    task.findings = {"legend": own.to_json(), "unfamiliar": [each.share for each in findings]}
    if opened.answers[0].stored_probabilities is not None:
        task.findings["doubt"] = [_doubt(each, bool(predictor.zones)) for each in opened.answers]
    opened.answers.clear()  # frees their memory before the next files are read


def _doubt(answer: Prediction[Any], are_zones: bool) -> float:
    """Tell from 0 to 1 how much a user should look at an image.

    It is the largest of the unfamiliar share, the doubt about kinds, and the share of the pixels
    that may be more than background, and of which the model is unsure.
    """
    probabilities = answer.probabilities
    totals, n_unsure, n_sure = 0, 0, 0
    for box in tiles(three_axes(probabilities.shape[:-1])):
        values = probabilities[box[1 - len(probabilities.shape) :]]
        values = values.reshape(-1, values.shape[-1])
        if are_zones:
            values = np.column_stack([values[:, 0], 1 - values[:, 0]])
        totals += np.nansum(values, axis=0)
        n_unsure += int(np.count_nonzero(values.max(axis=1) < _SURE))
        n_sure += np.count_nonzero(values >= _SURE, axis=0)
    background = 0 if are_zones else np.argmax(totals)
    doubts = [n_unsure / (n_unsure + np.delete(n_sure, background).sum() + _FEW_PIXELS)]
    if answer.kinds and len(kinds := answer.kinds.probabilities):
        doubts.append(np.count_nonzero(kinds < _SURE) / (len(kinds) + 1))
    return round(float(max(*doubts, answer.unfamiliar.share if answer.unfamiliar else 0)), 3)


def _legend(predictor: ImagePredictor, learned: Mapping[str, Any]) -> Legend:
    colors, names = (learned.get(key, {}) for key in ("colors", "names"))
    if predictor.zones:
        names = dict(enumerate(predictor.zones))
    elif "field" in learned and not colors:  # A map needs some.
        colors = distinct_colors(predictor.classes.astype(int).tolist())
    return Legend(predictor.classes, predictor.nodata_label, colors, names)


def _numbers(frames: Sequence[Any]) -> Legend:
    """Return the legend of numbered objects, which tells only how high the numbers go."""
    highest = max(
        int(frame[box[-len(frame.shape) :]].max())
        for frame in frames
        for box in tiles(three_axes(frame.shape))
    )
    return Legend(np.array([0, max(highest, 1)]), 0, {}, {}, are_objects=True)


def _check_formats(
    paths: list[Path],
    opened: _OpenImage,
    legend: Legend,
    predictor: ImagePredictor,
    work: Workspace,
) -> None:
    """Refuse, before the work, a format that can't hold its result."""
    blanks = [np.broadcast_to(0, scene.axes.spatial_shape) for scene in opened.scenes]
    for path in paths:
        image_files.check_labels(path, blanks, legend, opened.image)
        try:
            image_files.check_labels(path, blanks, legend, opened.image, has_gaps=True)
        except InputError:  # Only the label for no data doesn't fit, so see whether it is needed.
            if predictor.have_gaps(opened.scenes, work):
                raise


def _check_space(
    task: Task, opened: _OpenImage, predictor: ImagePredictor, wanted: Outputs, work: Workspace
) -> None:
    """Refuse work that needs more bytes than are free, or are held by its earlier run."""
    passing, lasting = scratch_bytes(predictor, opened.scenes[0], wanted.probabilities)
    needed = passing + len(opened.scenes) * lasting - work.memory
    held = sum(path.stat().st_size for path in task.scratch.rglob("*"))
    free = shutil.disk_usage(task.scratch).free + held
    if needed > free:
        raise InputError(
            f"Labeling {task.file} needs about {needed / 1e9:.3g} GB of space beside the output, "
            f"but {free / 1e9:.3g} GB are free there. Put the output on a larger disk."
        )


def _label_ahead(
    run: FileRun,
    open_file: Callable[[Path], _OpenImage],
    predictor: ImagePredictor,
    wanted: Outputs,
    cluster: Cluster | None,
) -> Generator[_OpenImage | None, None, None]:
    """Yield each file that is left in a folder: opened, and labeled too if it is small.

    Small files go in batches of about a tile, each to one thread. A file that can't be opened
    gives None, and those of a failed batch have no answers. Their own turn then tells why.
    """
    if not run.is_folder:
        return
    files = [task.file for task in run.tasks if not task.is_done]
    threads = max(cluster.threads, 1) if cluster else predictor.threads
    memory = MEMORY // 2 if predictor.memory is None else predictor.memory // threads
    alone = replace(predictor, threads=1, memory=memory // 2, warns=False, refuses=False)
    # An image of several tiles does better on all threads, unless there are many.
    most_samples = geometry.TILE_SAMPLES * max(len(files) // (_WAITING * threads), 1)
    most_files = min(ceil(len(files) / threads), _MOST_FILES)
    batch: list[_OpenImage] = []
    running: deque[tuple[list[_OpenImage], Callable[[], Any]]] = deque()
    with _starter(partial(_label_batch, alone, wanted), predictor, cluster) as start:
        for file in files:
            opened, is_small = None, False
            with suppress(Exception):
                opened = open_file(file)
                is_small = opened.samples <= most_samples and _read(opened, alone, wanted, memory)
            size = sum(each.samples for each in [*batch, opened] if each)
            if batch and (size > geometry.TILE_SAMPLES or len(batch) == most_files or not is_small):
                running.append((batch, start([each.scenes for each in batch])))
                batch = []
            while len(running) > (_WAITING * threads if is_small else 0):
                yield from _finished(*running.popleft())
            if opened and is_small:
                batch.append(opened)
            else:
                yield opened
        if batch:
            running.append((batch, start([each.scenes for each in batch])))
        while running:
            yield from _finished(*running.popleft())


@contextmanager
def _starter(
    function: Callable[[Any], Any], predictor: ImagePredictor, cluster: Cluster | None
) -> Iterator[Starter]:
    """Yield a way to start ``function`` on an item, on the cluster or else on a thread."""
    if cluster is not None:
        yield cluster.starter(function)
        return
    with single_threaded_libraries(predictor.starts_threads):
        pool = ThreadPoolExecutor(predictor.threads, "vicinal")
        try:
            yield lambda item: pool.submit(function, item).result
        finally:
            pool.shutdown(cancel_futures=True)


def _read(opened: _OpenImage, predictor: ImagePredictor, wanted: Outputs, memory: int) -> bool:
    """Read its pixels if labeling them takes no more than ``memory``, and tell whether it does."""
    needed = scratch_bytes(predictor, opened.scenes[0], wanted.probabilities)
    if sum(needed) * len(opened.scenes) > memory:
        return False
    with workspace(1, 2 * memory) as work:
        for scene in opened.scenes:
            for source in filter(None, (scene.source, scene.maps)):
                source.prepare(work)
    return True


def _label_batch(
    predictor: ImagePredictor, wanted: Outputs, files: list[list[ImageScene]]
) -> list[tuple[Prediction[Any], bool | None]]:
    """Also return whether each scene has gaps, since a worker finds that out on its own copy."""
    scenes = [scene for own in files for scene in own]
    with predictor.workspace() as work:
        answers = predictor.answers(scenes, work, wanted)
    return [
        (
            answer.map(
                lambda labels: np.ascontiguousarray(labels[...]), lambda values: values[...]
            ),
            scene.has_gaps,
        )
        for answer, scene in zip(answers, scenes, strict=True)
    ]


def _finished(batch: list[_OpenImage], wait: Callable[[], Any]) -> list[_OpenImage]:
    """Wait for a batch, and give its files their answers unless it failed."""
    try:
        results = iter(wait())
    except Exception as error:
        if ends_the_run(error):
            raise
        return batch
    for opened in batch:
        for scene in opened.scenes:
            answer, scene.has_gaps = next(results)
            opened.answers.append(answer)
    return batch
