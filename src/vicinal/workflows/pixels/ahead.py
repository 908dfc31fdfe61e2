"""Spreads a folder by image: the next small files are labeled while the last ones are written.

Only computing is spread. Files are read and written in order by the caller's thread, so stopping,
resuming and messages are as for files that are labeled one by one.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from vicinal.labeling.pixels.budget import scratch_bytes
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.labeling.predictor import Wanted
from vicinal.lattice import geometry
from vicinal.lattice.cluster import Cluster, Starter
from vicinal.lattice.workspace import MEMORY, single_threaded_libraries, workspace
from vicinal.workflows.failures import ends_the_run
from vicinal.workflows.listing import check_file
from vicinal.workflows.pixels.image_files import Opened

_WAITING = 2  # batches for each thread
_MOST_FILES = 64  # in a batch; each may hold its file open


@dataclass(eq=False)
class Ahead:
    """Opens files by ``open_file``. Its threads end with the ``cleanup``."""

    predictor: ImagePredictor
    wanted: Wanted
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


def _labeled(predictor: ImagePredictor, wanted: Wanted, scenes: list[ImageScene]) -> list[Any]:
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
