"""Keeps the work on many files beside the output, so that a stopped run can be resumed.

Each piece of work has a subfolder there, named by a `fingerprint` of all that it depends on.
"""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from filelock import FileLock, Timeout

from vicinal.atomic import naming_full_disk
from vicinal.errors import (
    FULL_DISK,
    USERS_ERRORS,
    ClusterError,
    InputError,
    MissingDependencyError,
    explained,
    listed,
    note,
)
from vicinal.io.catalog import files_of, is_folder, is_image, on_disk, output_suffix, stem_of
from vicinal.io.images import files as image_files
from vicinal.io.inputs import name_of, subfolder_of
from vicinal.io.outputs import check_outputs, check_table_name, deliver
from vicinal.io.stains import stain_files
from vicinal.progress import report
from vicinal.version import __version__

if TYPE_CHECKING:
    import pandas as pd

RESUMES = "The same command resumes from there."
_LOCK = "lock"
_ENDINGS = (".unfinished", ".probabilities.unfinished")


class Outcome(NamedTuple):
    """How many files were labeled, what was wrong with the others, and any counts of objects."""

    labeled: int
    failures: list[str]
    counts: "pd.DataFrame | None" = None


@dataclass(eq=False)
class Task:
    """A ``file`` to label, its ``outputs``, and a folder to work in for each of those.

    ``findings`` are what measuring needs to know of an image's labeling, as plain data. They are
    kept for a later run.
    """

    file: Path
    outputs: list[Path]
    folders: list[Path]
    is_done: bool = False
    findings: dict[str, Any] = field(default_factory=dict)

    @property
    def scratch(self) -> Path:
        return self.folders[0] / "scratch"

    @contextmanager
    def drafting(self) -> Iterator[list[Path]]:
        """Yield a draft for each output. Once they are written, deliver them and record that."""
        places = list(zip(self.folders, self.outputs, strict=True))
        drafts = [folder / "writing" / output.name for folder, output in places]
        for draft in drafts:
            shutil.rmtree(draft.parent, ignore_errors=True)
            draft.parent.mkdir(parents=True)
        self.scratch.mkdir(exist_ok=True)
        with ExitStack() as stack:
            # The outputs may lie on different disks. The labels' is asked first.
            for folder, output in reversed(places):
                stack.enter_context(naming_full_disk(output, folder.parent))
            yield drafts
            for draft, output in zip(drafts, self.outputs, strict=True):
                deliver(draft, output)
            self._receipt().write_text(json.dumps(self.findings), encoding="utf-8")
        for spent in self.scratch, drafts[0].parent, *self.folders[1:]:
            shutil.rmtree(spent)
        self.is_done = True

    def resume(self) -> None:
        """It is done if an earlier run delivered the outputs, and they are as it left them."""
        if (receipt := self._receipt()).exists():
            self.is_done = True
            self.findings = json.loads(receipt.read_text(encoding="utf-8") or "{}")

    def discard(self) -> None:
        for folder in self.folders:
            shutil.rmtree(folder, ignore_errors=True)

    def _receipt(self) -> Path:
        return self.folders[0] / fingerprint(self.outputs, "delivered")


@dataclass(eq=False)
class FileRun:
    """The ``tasks`` of a command. In a folder, a bad file is listed and doesn't end the run."""

    tasks: list[Task]
    is_folder: bool
    failures: list[str] = field(default_factory=list)

    @property
    def done(self) -> list[Task]:
        return [task for task in self.tasks if task.is_done]

    def __iter__(self) -> Iterator[Task]:
        """Yield the tasks that are left, and report the progress."""
        left, total = [task for task in self.tasks if not task.is_done], len(self.tasks)
        for finished, task in enumerate(left, total - len(left)):
            if self.is_folder:
                report("Labeling files", finished, total)
            yield task
        if self.is_folder:
            report("Labeling files", total, total)

    @contextmanager
    def attempting(self, task: Task) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.is_folder or ends_the_run(error):
                raise
            self.failures.append(failure_of(task.file, error))
            task.discard()


@contextmanager
def resumable_run(
    source: Path,
    files: list[Path],
    outputs: list[Path],
    model_file: Path,
    settings: object,
    map_files: Mapping[Path, Path] = {},
) -> Iterator[FileRun]:
    """Plan and check the ``outputs`` of the source's ``files``, and find those that are done.

    The first output is for labels, and any second one for probabilities. The work is removed
    at the end, unless a later run with the same model and ``settings`` could go on from it.
    """
    planned = [_destinations(source, files, path, index > 0) for index, path in enumerate(outputs)]
    inputs = [model_file, *files, *map_files.values()]
    check_outputs([path for paths in planned for path in paths], inputs)
    folders = [
        place_for(output, output != paths[0], ending)
        for output, paths, ending in zip(outputs, planned, _ENDINGS, strict=False)
    ]
    tasks = {}
    for file, *paths in zip(files, *planned, strict=True):
        depends_on = [model_file, file, map_files.get(file, file)]
        key = fingerprint(depends_on, (settings, [path.name for path in paths]))
        tasks[key] = Task(file, paths, [folder / key for folder in folders])
    run = FileRun(list(tasks.values()), is_folder(source) or len(files) > 1)

    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(unfinished(folder, tasks))
        for task in run.tasks if run.is_folder else ():
            task.resume()
        if run.done:
            note(f"Resuming: {len(run.done):,} of the {len(files):,} files are done already.")
        try:
            yield run
        except BaseException as error:
            if run.is_folder:
                note(f"Stopped with {len(run.done):,} of the {len(files):,} files done. {RESUMES}")
            elif isinstance(error, InputError | MissingDependencyError | KeyboardInterrupt):
                run.tasks[0].discard()
            elif isinstance(error, (*USERS_ERRORS, SystemExit)):
                note(f"The work so far is kept in {folders[0]}. {RESUMES}")
            raise
        if not run.failures:
            for folder in folders:
                discard(folder)
        elif run.done:
            note(f"The same command labels only the rest, as long as {folders[0]} is there.")


def ends_the_run(error: Exception) -> bool:
    """Tell whether every further file would fail alike."""
    return isinstance(error, ClusterError) or (
        isinstance(error, OSError) and error.errno in FULL_DISK
    )


def failure_of(file: Path, error: Exception) -> str:
    """Say what went wrong, naming the file."""
    if not isinstance(error, USERS_ERRORS):
        return f"{file}: an unexpected {error!r}. Give this file alone to see the traceback."
    message = explained(error)
    return message if str(file) in message else f"{file}: {message}"


def fingerprint(files: Iterable[Path], settings: object) -> str:
    """Name a piece of work, so that it is resumed only if nothing that it depends on changed."""
    digest = sha256(repr((__version__, settings)).encode(errors="backslashreplace"))
    for file in files:
        digest.update(ascii(file.absolute()).encode())
        with suppress(OSError):  # whoever reads the file will say what is wrong with it
            for path in sorted(file.rglob("*")) if file.is_dir() else files_of(file):
                status = path.stat()
                digest.update(ascii((path.absolute(), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:24]


@contextmanager
def unfinished(folder: Path, keys: Iterable[str]) -> Iterator[Path]:
    """Hold the folder, cleared of all but the subfolders that ``keys`` name.

    It is removed at the end, unless some of those are still there for a later run.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _LOCK).exists():
        raise InputError(f"{folder} is in the way of Vicinal's scratch files. Move it.")
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is working in {folder}. Wait for it, or stop it.") from None
    try:
        discard(folder, but=keys)
        yield folder
    finally:
        lock.release()
        if any(each.name != _LOCK for each in folder.glob("*")):
            (folder / _LOCK).touch()  # some platforms delete it on release
        else:
            shutil.rmtree(folder, ignore_errors=True)


def place_for(output: Path, is_folder: bool, ending: str = ".unfinished") -> Path:
    """Return where to work: on the output's disk, and where an earlier run did."""
    output = output.resolve() if is_folder else output.absolute()
    beside = output.parent / (output.name + ending)
    return output / beside.name if is_folder and output.is_dir() and not beside.exists() else beside


def discard(folder: Path, but: Iterable[str] = ()) -> None:
    """Give up the work in an `unfinished` folder."""
    kept = {*but, _LOCK}
    for each in [each for each in folder.iterdir() if each.name not in kept]:
        shutil.rmtree(each, ignore_errors=True)


def _destinations(source: Path, files: list[Path], output: Path, probabilities: bool) -> list[Path]:
    if len(files) == 1 and stain_files(files[0]) and is_image(output):  # the bands of one scene
        source = files[0]
    is_collection = files != [source] and not is_folder(source)
    if is_collection and is_image(output) and len(files) > 1:
        names = listed([name_of(file, source) for file in files])
        raise InputError(
            f"{source} holds {len(files)} images, but {output} names one file. Give a folder for "
            f"the output, or choose with --pick from: {names}."
        )
    if is_folder(source) or is_folder(output) or (is_collection and not is_image(output)):
        home = source if is_folder(source) else on_disk(source).parent
        if output.is_dir() and output.samefile(home):
            raise InputError(f"{output} holds the input. Choose another folder for the output.")
        if is_collection and output.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{output} lies in {source}. Choose another folder for the output.")
        # A part of a store that is given by its own path keeps its own name.
        stem = stem_of if files != [source] or not source.is_dir() else _last_stem
        return [
            output / subfolder_of(file, source) / (stem(file) + output_suffix(file, probabilities))
            for file in files
        ]
    if is_image(source):
        image_files.check_format(output, source, probabilities=probabilities)
    else:
        check_table_name(output)
    return [output]


def _last_stem(path: Path) -> str:
    return stem_of(Path(path.name))
