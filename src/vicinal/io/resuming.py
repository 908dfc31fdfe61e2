"""Labels a file, or every file of a folder."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from os.path import exists
from pathlib import Path

from filelock import FileLock, Timeout

from vicinal.atomic import naming_full_disk
from vicinal.commands.job import Job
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
from vicinal.io.catalog import is_folder, is_image, on_disk, output_suffix, stem_of
from vicinal.io.images import writing as label_images
from vicinal.io.inputs import check_file, name_of, subfolder_of
from vicinal.io.outputs import Batch, check_outputs, check_table_name, deliver
from vicinal.progress import report
from vicinal.version import __version__

RESUMES = "The same command resumes from there."
_LOCK = "lock"
# Takes a file, a folder for scratch files, and the paths for its labels and any probabilities.
# For an image, it returns the unfamiliar share of each time point.
FileLabeler = Callable[..., list[float] | None]

_ENDINGS = (".unfinished", ".probabilities.unfinished")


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
            for path in sorted(file.rglob("*")) if file.is_dir() else [on_disk(file)]:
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


def check_space(folder: Path, needed: int, name: str) -> None:
    """Refuse work that needs more bytes than are free, or are already held by it in ``folder``."""
    held = sum(path.stat().st_size for path in folder.rglob("*"))
    free = shutil.disk_usage(folder).free + held
    if needed > free:
        raise InputError(
            f"Labeling {name} needs about {needed / 1e9:.3g} GB of space beside the output, "
            f"but {free / 1e9:.3g} GB are free there. Put the output on a larger disk."
        )


def label_files(
    job: Job,
    files: list[Path],
    places: list[Path],
    label_file: FileLabeler,
    map_files: dict[Path, Path],
    expect: Callable[[list[Path]], None] = lambda files: None,
) -> Batch:
    """Write each file's labels, and any probabilities, to the ``places`` as soon as it is done.

    A folder's bad files are listed, and don't end the run. ``expect`` is told which are to come.
    """
    source = job.source
    outputs = [_destinations(source, files, place, place is not places[0]) for place in places]
    inputs = map(on_disk, [job.model_file, *files, *map_files.values()])
    check_outputs([path for paths in outputs for path in paths], filter(exists, inputs))

    settings: tuple[object, ...]
    settings = job.axes, job.spacing, job.shifts, job.graph_cut, job.settings, job.missing
    settings += (job.timezone,) if job.timezone else ()
    tasks = []
    for file, *paths in zip(files, *outputs, strict=True):
        depends_on = [job.model_file, file, map_files.get(file, file)]
        key = fingerprint(depends_on, (settings, [path.name for path in paths]))
        tasks.append(_Task(file, paths, key))
    with ExitStack() as stack:
        keys = [task.key for task in tasks]
        folders = [
            stack.enter_context(unfinished(place_for(place, place != paths[0], ending), keys))
            for place, paths, ending in zip(places, outputs, _ENDINGS, strict=False)
        ]
        if is_folder(source) or len(files) > 1:
            return _label_folder(label_file, tasks, folders, expect)
        return _label_file(label_file, tasks, folders)


@dataclass(frozen=True)
class _Task:
    """A ``file`` to label. Its work is under ``key`` in an `unfinished` folder for each output."""

    file: Path
    outputs: list[Path]
    key: str

    def is_done(self, folders: list[Path]) -> bool:
        """Tell whether an earlier run delivered the outputs, and they are as it left them."""
        return self._receipt(folders).exists()

    def run(self, label_file: FileLabeler, folders: list[Path]) -> None:
        check_file(self.file)
        scratch = folders[0] / self.key / "scratch"
        drafts = [
            folder / self.key / "writing" / path.name
            for folder, path in zip(folders, self.outputs, strict=True)
        ]
        for draft in drafts:
            shutil.rmtree(draft.parent, ignore_errors=True)
            draft.parent.mkdir(parents=True)
        scratch.mkdir(exist_ok=True)
        with ExitStack() as stack:
            # The outputs may lie on different disks. The labels' is asked first.
            for folder, path in reversed(list(zip(folders, self.outputs, strict=True))):
                stack.enter_context(naming_full_disk(path, folder))
            shares = label_file(self.file, scratch, *drafts)
            for draft, path in zip(drafts, self.outputs, strict=True):
                deliver(draft, path)
            self._receipt(folders).write_text(json.dumps(shares or []), encoding="utf-8")
        for spent in scratch, drafts[0].parent, *(folder / self.key for folder in folders[1:]):
            shutil.rmtree(spent)

    def unfamiliar(self, folders: list[Path]) -> list[float]:
        """Return the shares of a file that is done. A later run finds them in the receipt."""
        return json.loads(self._receipt(folders).read_text(encoding="utf-8") or "[]")

    def give_up(self, folders: list[Path]) -> None:
        for folder in folders:
            shutil.rmtree(folder / self.key, ignore_errors=True)

    def _receipt(self, folders: list[Path]) -> Path:
        return folders[0] / self.key / fingerprint(self.outputs, "delivered")


def _label_file(label_file: FileLabeler, tasks: list[_Task], folders: list[Path]) -> Batch:
    (task,) = tasks
    try:
        task.run(label_file, folders)
    except (InputError, MissingDependencyError, KeyboardInterrupt):
        task.give_up(folders)
        raise
    except (*USERS_ERRORS, SystemExit):
        note(f"The work so far is kept in {folders[0]}. {RESUMES}")
        raise
    shares = {task.outputs[0]: task.unfamiliar(folders)}
    task.give_up(folders)
    return Batch(1, [], [(task.outputs[0], task.file)], unfamiliar=shares)


def _label_folder(
    label_file: FileLabeler,
    tasks: list[_Task],
    folders: list[Path],
    expect: Callable[[list[Path]], None],
) -> Batch:
    left = [task for task in tasks if not task.is_done(folders)]
    expect([task.file for task in left])
    labeled = len(tasks) - len(left)
    failures: list[str] = []
    if labeled:
        note(f"Resuming: {labeled:,} of the {len(tasks):,} files are done already.")
    try:
        for task in left:
            report("Labeling files", labeled + len(failures), len(tasks))
            try:
                task.run(label_file, folders)
                labeled += 1
            except Exception as error:
                if ends_the_run(error):
                    raise
                failures.append(failure_of(task.file, error))
                task.give_up(folders)
        report("Labeling files", len(tasks), len(tasks))
    except BaseException:
        note(f"Stopped with {labeled:,} of the {len(tasks):,} files done. {RESUMES}")
        raise
    done = [task for task in tasks if task.is_done(folders)]
    delivered = [(task.outputs[0], task.file) for task in done]
    shares = {task.outputs[0]: task.unfamiliar(folders) for task in done}
    if not failures:
        for folder in folders:
            discard(folder)
    elif labeled:
        note(f"The same command labels only the rest, as long as {folders[0]} is there.")
    return Batch(labeled, failures, delivered, unfamiliar=shares)


def _destinations(source: Path, files: list[Path], output: Path, probabilities: bool) -> list[Path]:
    is_collection = files != [source] and not is_folder(source)
    if is_collection and is_image(output) and len(files) > 1:
        raise InputError(
            f"{source} holds {len(files)} images, but {output} names one file. Give a folder for "
            f"the output, or choose with --pick from: {listed([name_of(file) for file in files])}."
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
        label_images.check_format(output, source, probabilities=probabilities)
    else:
        check_table_name(output)
    return [output]


def _last_stem(path: Path) -> str:
    return stem_of(Path(path.name))
