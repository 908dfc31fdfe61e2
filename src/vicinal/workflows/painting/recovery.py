"""Copies of work that isn't saved, as projects in a folder of the user's."""

import os
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

import numpy as np
from filelock import BaseFileLock, FileLock
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.workflows.painting.projects import SUFFIX, Entry, Project, write_project

_MOST_COPIES = 20
_LONGEST_NAME = 40


class Recovery:
    """Rewrites one copy as the work goes on, and leaves it for good if strokes go missing.

    The copy in use is locked, so that another viewer doesn't offer it. ``painted`` gives the entry
    of each layer of strokes, by any key that stays with the layer.
    """

    def __init__(self) -> None:
        platformdirs = import_extra("platformdirs", "napari", "Keeping a recovery copy")
        usual = platformdirs.user_data_path("vicinal", appauthor=False) / "recovery"
        self.folder = Path(os.environ.get("VICINAL_RECOVERY_DIR") or usual).absolute()
        self._held: tuple[Path, BaseFileLock] | None = None
        self._kept: set[Hashable] = set()  # what the last copy or saved project holds
        self._kept_in: Path | None = None  # that copy
        self._layers: set[Hashable] = set()  # those with strokes in it

    def offers(self) -> dict[Path, str]:
        """Return the copies that no viewer is working on, with their titles, the newest first."""
        times = {}
        for path in self.folder.glob(f"*{SUFFIX}"):
            with suppress(OSError):  # which a lock's timeout is too
                _release(_locked(path))
                times[path] = datetime.fromtimestamp(path.stat().st_mtime)
        return {
            path: f"{times[path]:%d %b %H:%M:%S}, {path.stem.rpartition('-')[0]}"
            for path in sorted(times, key=times.__getitem__, reverse=True)
        }

    def keep(self, project: Project, painted: Mapping[Hashable, Entry]) -> None:
        """Write the project, if it has strokes and anything that isn't kept yet."""
        if not self._layers <= painted.keys():
            self.leave()
        entries, contents = [*filter(_has_strokes, project.entries)], _contents(project)
        if not entries or contents <= self._kept:
            return
        if self._held is None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for old in list(self.offers())[_MOST_COPIES:]:
                old.unlink(missing_ok=True)
            name = re.sub(r"[^\w-]+", " ", entries[0].name)[:_LONGEST_NAME]
            path = self.folder / f"{name}-{token_hex(4)}{SUFFIX}"
            self._held = path, _locked(path)
        write_project(self._held[0], project)
        self._note(contents, painted)

    def leave(self) -> None:
        """Put the copy on offer. Any further work gets a new one."""
        if self._held is not None:
            _release(self._held[1])
        self._held, self._layers = None, set()

    def take_as_saved(self, project: Project, painted: Mapping[Hashable, Entry]) -> None:
        """Drop the copy, since the user's own file holds the project."""
        if self._held is not None and self._layers <= painted.keys():
            self._held[0].unlink(missing_ok=True)
        self.leave()
        self._note(_contents(project), painted)

    def resume(self, path: Path, project: Project, painted: Mapping[Hashable, Entry]) -> None:
        """Go on with the work that was read from a copy."""
        self.leave()
        self._held = path, _locked(path)
        self._note(_contents(project), painted)

    def absorb(
        self, path: Path, old: Project, new: Project, painted: Mapping[Hashable, Entry]
    ) -> None:
        """Keep the ``new`` work, and drop the ``old`` copy if all its strokes are part of that."""
        self._kept = set()
        self.keep(new, painted)
        now = {entry.name: entry.strokes for entry in new.entries}
        if all(_is_within(entry.strokes, now.get(entry.name)) for entry in old.entries):
            self.discard(path)

    def discard(self, path: Path) -> None:
        lock = _locked(path)
        path.unlink(missing_ok=True)
        _release(lock)
        if self._kept_in == path:  # so the strokes that are still open need another
            self._kept = set()

    def _note(self, contents: set[Hashable], painted: Mapping[Hashable, Entry]) -> None:
        self._kept, self._kept_in = contents, self._held[0] if self._held else None
        self._layers = {key for key, entry in painted.items() if _has_strokes(entry)}


def _has_strokes(entry: Entry) -> bool:
    return entry.strokes is not None and bool(entry.strokes.any())


def _is_within(old: NDArray | None, new: NDArray | None) -> bool:
    if old is None or new is None or old.shape != new.shape:
        return old is None or not old.any()
    return not old[old != new].any()


def _contents(project: Project) -> set[Hashable]:
    """Describe what would be missed, so that a part of a project gives a subset."""
    strokes = {
        (entry.name, *entry.places[-1:], sha256(np.ascontiguousarray(entry.strokes).data).digest())
        for entry in filter(_has_strokes, project.entries)
    }
    return {
        *strokes,
        *project.classes.names.items(),
        *project.classes.colors.items(),
        project.model,
    }


def _locked(path: Path) -> BaseFileLock:
    lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
    lock.acquire()
    return lock


def _release(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
