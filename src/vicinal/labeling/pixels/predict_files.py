"""Labels image files of any size with a fitted model, and writes the results.

Only computing is spread. Files are read and written in order by the caller's thread, so stopping,
resuming and messages are as for files that are labeled one by one.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.commands.job import Job
from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.familiarity import pooled, refuse_if_mostly, warn_of
from vicinal.io.annotations.opening import is_project
from vicinal.io.images import writing as label_images
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.opening import open_frames, open_maps, read_resolution
from vicinal.io.images.results import Legend, distinct_colors
from vicinal.io.inputs import check_file, list_images, pair_files
from vicinal.io.outputs import Batch
from vicinal.io.resuming import check_space, ends_the_run, label_files
from vicinal.labeling.model import predictor_of
from vicinal.labeling.pixels.predictor import ImagePredictor, scratch_bytes
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.lattice import geometry
from vicinal.lattice.cluster import Cluster, Starter, connected
from vicinal.lattice.geometry import three_axes, tiles
from vicinal.lattice.workspace import MEMORY, single_threaded_libraries, workspace
from vicinal.stack.predict import BOTH, LABELS, Outputs, Prediction

_WAITING = 2  # batches for each thread
_MOST_FILES = 64  # in a batch; each may hold its file open
_FLAGS = (
    "--maps --axes --spacing --shift --graph-cut --set --memory --scheduler --unannotated "
    "--measure --class --split"
)


@dataclass(eq=False)
class Opened:
    """A file's first ``image``, and a scene for each time point.

    If it was labeled ahead of its turn, it has their ``answers``.
    """

    source: Path
    image: ImageFile
    scenes: list[ImageScene]
    answers: list[Prediction[NDArray]] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(max(prod(scene.shape), prod(scene.axes.spatial_shape)) for scene in self.scenes)


def open_image(
    predictor: ImagePredictor, as_stored: bool, job: Job, map_files: dict[Path, Path], source: Path
) -> Opened:
    frames = open_frames(source, job.axes, job.spacing, as_stored=as_stored)
    maps = [open_maps(map_files[source], frames[0])] if source in map_files else None
    scenes = predictor.scenes(frames, maps=maps)
    return Opened(source, replace(frames[0], resolution=read_resolution(source)), scenes)


@dataclass(eq=False)
class Ahead:
    """Opens files by ``open_file``. Its threads end with the ``cleanup``."""

    predictor: ImagePredictor
    wanted: Outputs
    open_file: Callable[[Path], Opened]
    cluster: Cluster | None
    cleanup: ExitStack
    _found: Iterator[tuple[Path, Opened | None]] = field(default_factory=lambda: iter(()))

    def expect(self, files: Sequence[Path]) -> None:
        self._found = self._in_order(files)

    def take(self, file: Path) -> Opened | None:
        """Return an expected file, with answers if it is small. Of a bad one, return None."""
        return next((opened for each, opened in self._found if each == file), None)

    def _in_order(self, files: Sequence[Path]) -> Iterator[tuple[Path, Opened | None]]:
        threads = max(self.cluster.threads, 1) if self.cluster else self.predictor.threads
        memory = self.predictor.memory
        each = MEMORY // 2 if memory is None else memory // threads
        alone = replace(self.predictor, threads=1, memory=each // 2, warns=False, refuses=False)
        start = self._starter(partial(_labeled, alone, self.wanted), threads)
        # An image of several tiles does better on all threads, unless there are many.
        most = geometry.TILE_SAMPLES * max(len(files) // (_WAITING * threads), 1)
        running: deque[tuple[list[Opened], Callable[[], Any]]] = deque()
        for batch in self._batches(files, most, each, -(-len(files) // threads)):
            if isinstance(batch, list):
                running.append((batch, start([s for opened in batch for s in opened.scenes])))
            while len(running) > _WAITING * threads * isinstance(batch, list):
                yield from _finished(*running.popleft())
            if isinstance(batch, tuple):
                yield batch
        while running:
            yield from _finished(*running.popleft())

    def _starter(self, function: Callable[[Any], Any], threads: int) -> Starter:
        if self.cluster is not None:
            return self.cluster.starter(function)
        self.cleanup.enter_context(single_threaded_libraries(self.predictor.starts_threads))
        pool = ThreadPoolExecutor(threads, "vicinal")
        self.cleanup.callback(pool.shutdown, cancel_futures=True)
        return lambda item: pool.submit(function, item).result

    def _batches(
        self, files: Sequence[Path], samples: int, memory: int, count: int
    ) -> Iterator[list[Opened] | tuple[Path, Opened | None]]:
        """Yield up to ``count`` small files and about a tile together, and any other alone."""
        batch: list[Opened] = []
        for file in files:
            opened, is_small = None, False
            with suppress(Exception):  # It is raised again in the file's own turn.
                check_file(file)
                opened = self.open_file(file)
                is_small = opened.samples <= samples and self._read(opened, memory)
            size = sum(each.samples for each in [*batch, opened] if each)
            is_full = size > geometry.TILE_SAMPLES or len(batch) == min(count, _MOST_FILES)
            if batch and (is_full or not is_small):
                yield batch
                batch = []
            if opened and is_small:
                batch.append(opened)
            else:
                yield file, opened
        if batch:
            yield batch

    def _read(self, opened: Opened, memory: int) -> bool:
        """Read its pixels, if labeling them takes no more than ``memory``."""
        needed = scratch_bytes(self.predictor, opened.scenes[0], self.wanted.probabilities)
        if sum(needed) * len(opened.scenes) > memory:
            return False
        with workspace(1, 2 * memory) as work:
            for scene in opened.scenes:
                for source in filter(None, (scene.source, scene.maps)):
                    source.prepare(work)
        return True


def _labeled(predictor: ImagePredictor, wanted: Outputs, scenes: list[ImageScene]) -> list[Any]:
    answers = predictor.predict(scenes, wanted)
    return [(answer, scene.has_gaps) for answer, scene in zip(answers, scenes, strict=True)]


def _finished(batch: list[Opened], wait: Callable[[], Any]) -> Iterator[tuple[Path, Opened]]:
    """If a batch fails, its files get no answers. Labeling each in turn then finds the bad one."""
    try:
        found = iter(wait())
    except Exception as error:
        if ends_the_run(error):
            raise
        found = iter(())
    for opened in batch:
        for scene, (answer, has_gaps) in zip(opened.scenes, found, strict=False):
            scene.has_gaps = has_gaps
            opened.answers.append(answer)
        yield opened.source, opened


def label_image(
    model: Any,
    job: Job,
    map_files: dict[Path, Path],
    cluster: Cluster | None,
    source: Path,
    scratch: Path,
    output: Path,
    probabilities: Path | None = None,
    *,
    take: Callable[[Path], Opened | None] = lambda _: None,
) -> list[float]:
    """Return each time point's unfamiliar share, if the model can measure it.

    ``take`` may give the file as it was opened, or even labeled, ahead of its turn.
    """
    predictor, conventions = predictor_of(model), conventions_of(model)
    opened = take(source) or open_image(predictor, conventions.as_stored, job, map_files, source)
    scenes, image, wanted = opened.scenes, opened.image, BOTH if probabilities else LABELS
    legend = _legend(predictor, conventions.legend)
    answers: Sequence[Prediction[Any]] = opened.answers
    with predictor.workspace(*() if answers else (scratch, cluster)) as work:
        for path in filter(None, (output, probabilities)):
            _check_output(path, scenes, legend, image, lambda: predictor.have_gaps(scenes, work))
        if not answers:
            passing, lasting = scratch_bytes(predictor, scenes[0], wanted.probabilities)
            check_space(scratch, passing + len(scenes) * lasting - work.memory, str(source))
            # A single image is refused before the work. Time points are judged together.
            quiet = replace(predictor, warns=False, refuses=predictor.refuses and len(scenes) == 1)
            answers = quiet.answers(scenes, work, wanted)
        findings = [answer.unfamiliar for answer in answers if answer.unfamiliar]
        if predictor.refuses:
            refuse_if_mostly(pooled(source, findings))
        labels = [answer.labels for answer in answers]
        has_gaps = any(scene.has_gaps for scene in scenes)
        own = _numbers(labels) if predictor.zones else legend
        label_images.write_labels(output, labels, own, image, has_gaps=has_gaps)
        if probabilities is not None:
            values = [answer.probabilities for answer in answers]
            label_images.write_probabilities(probabilities, values, legend, image)
    warn_of(findings)
    return [each.share for each in findings]


def _legend(predictor: ImagePredictor, learned: Mapping[str, Any]) -> Legend:
    colors, names = (learned.get(key, {}) for key in ("colors", "names"))
    if predictor.zones:
        names = dict(enumerate(predictor.zones))
    elif "field" in learned:  # Polygons have no colors, and a map needs some.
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


def _check_output(
    path: Path,
    scenes: Sequence[ImageScene],
    legend: Legend,
    image: ImageFile,
    have_gaps: Callable[[], bool],
) -> None:
    """Refuse, before the work, a format that can't hold its result."""
    blanks = [np.broadcast_to(0, scene.axes.spatial_shape) for scene in scenes]
    label_images.check_labels(path, blanks, legend, image)
    try:
        label_images.check_labels(path, blanks, legend, image, has_gaps=True)
    except InputError:  # Only the label for no data doesn't fit, so see whether it is needed.
        if have_gaps():
            raise


def prepare_pixels(model: Any, job: Job) -> None:
    job.allow_only(_FLAGS + " --images" * is_project(job.source), "labels pixels")
    model.set_params(memory=job.memory)
    takes_maps = predictor_of(model).stack.given_maps  # also refuses a bad value, before any file
    if takes_maps and job.maps is None:
        raise InputError(
            f"{job.model_file} was fitted with a detector's maps. "
            f"Give that detector's maps of {job.source} with --maps."
        )
    if not takes_maps and job.maps is not None:
        raise InputError(f"{job.model_file} was fitted without maps. Leave out --maps.")


def predict_images(model: Any, job: Job, outputs: list[Path]) -> Batch:
    files = list_images(job.source, [*outputs, job.model_file, job.maps or job.source])
    map_files = map_files_of(job, files)
    predictor, wanted = predictor_of(model), BOTH if len(outputs) > 1 else LABELS
    open_file = partial(open_image, predictor, conventions_of(model).as_stored, job, map_files)
    with connected(job.scheduler) as cluster, ExitStack() as cleanup:
        ahead = Ahead(predictor, wanted, open_file, cluster, cleanup)
        label_file = partial(label_image, model, job, map_files, cluster, take=ahead.take)
        return label_files(job, files, outputs, label_file, map_files, ahead.expect)


def map_files_of(job: Job, images: list[Path]) -> dict[Path, Path]:
    return {} if job.maps is None else pair_files(job.source, job.maps, "map", among=images)
