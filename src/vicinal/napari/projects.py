"""A project's file: its images, their strokes, the classes and the model, as JSON and arrays."""

import json
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from io import BytesIO
from math import prod
from os.path import normpath, relpath
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import BaseFileLock, FileLock
from numpy.typing import NDArray

from vicinal.archive import container
from vicinal.atomic import Mover, move, replacing_all
from vicinal.errors import USERS_ERRORS, InputError, explained, import_extra
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.opening import time_points
from vicinal.io.outputs import check_outputs, deliver
from vicinal.labeling import PixelLabeler
from vicinal.napari.painting import Classes, Picture, open_model, read_picture
from vicinal.progress import report

SUFFIX = ".vicinal-project"
_FORMAT = 1
_INDEX, _MODEL = "project.json", "model.vicinal"
_MOST_COPIES = 20
_LONGEST_NAME = 40


@dataclass(frozen=True, eq=False)
class Entry:
    """An image and its ``strokes``, which have its axes but for C.

    It is in the first of the ``places`` that exists. Without any, the project holds its ``pixels``.
    ``axes``, ``scale`` and ``units`` are what the viewer was told about a file, and ``shape`` is
    its array's.
    """

    name: str
    places: Sequence[Path] = ()
    pixels: ImageFile | None = None
    strokes: NDArray | None = None
    axes: str = ""
    scale: Sequence[float] = ()
    shape: tuple[int, ...] = ()
    units: Sequence[str] = ()

    def is_of(self, path: Path, picture: Picture) -> bool:
        """Tell whether a file is this image, wherever it is now."""
        is_named = any(place.name == path.name for place in self.places)
        return is_named and picture.values.shape == self.shape


@dataclass(frozen=True, eq=False)
class Project:
    """``current`` is the index of the entry at hand.

    ``is_learned`` tells that the ``model`` was trained on the strokes as they are.
    """

    entries: Sequence[Entry]
    classes: Classes = field(default_factory=Classes)
    model: PixelLabeler | None = None
    preset: str = "scribbles"
    current: int = 0
    is_learned: bool = False


def save_project(path: Path, project: Project) -> None:
    if path.suffix != SUFFIX:
        raise InputError(f"{path.name} isn't named like a project. End it in {SUFFIX}.")
    check_outputs([path], [])
    write_project(path, project, deliver)


def write_project(path: Path, project: Project, mover: Mover = move) -> None:
    held = [a for e in project.entries for a in (e.pixels, e.strokes) if a is not None]
    if sum(prod(each.shape) * each.dtype.itemsize for each in held) > container.MOST_BYTES:
        raise InputError(
            f"{path.name} would hold over {container.MOST_BYTES >> 30} GiB of strokes and pixels. "
            "Close some images, or open them with Open images, so that only their paths are kept."
        )
    members, images = {}, []
    for number, entry in enumerate(project.entries):
        report("Saving", number, len(project.entries))
        images.append(_described(entry, path.parent))
        if entry.pixels is not None:
            members[f"pixels-{number}.npy"] = _packed(entry.pixels.read()[...])
        if entry.strokes is not None:
            members[f"strokes-{number}.npy"] = _packed(entry.strokes)
    classes = project.classes
    index = {
        "format": _FORMAT,
        "images": images,
        "classes": [[v, classes.names.get(v, ""), classes.colors[v]] for v in classes.values],
        "preset": project.preset,
        "current": project.current,
        "is_learned": project.is_learned,
    }
    members[_INDEX] = json.dumps(index).encode()
    with replacing_all([path], mover) as (draft,):
        if project.model is not None:
            project.model.save(draft)
            members[_MODEL] = draft.read_bytes()
        container.write_members(draft, members)


def open_project(path: Path) -> Project:
    """Read what the file holds. The images in other files are left to `picture_of`."""
    try:
        members, _ = container.read_members(path)
        with container.reporting_damage(path):
            index = json.loads(members[_INDEX])
            project = _project(index, members, path.parent) if index["format"] <= _FORMAT else None
    except container.ModelFileError as error:
        raise InputError(
            f"{path.name} is damaged, or is no Vicinal project. Copy it again from its source. "
            "A model is opened with Load model."
        ) from error
    if project is None:
        raise InputError(f"{path.name} is from a newer Vicinal. Upgrade Vicinal to open it.")
    if _MODEL not in members:
        return project
    with TemporaryDirectory() as folder:
        (model_file := Path(folder) / path.name).write_bytes(members[_MODEL])
        return replace(project, model=open_model(model_file))


def picture_of(entry: Entry) -> tuple[Path | None, Picture]:
    """Return where the image was found, if it is in a file, and the image."""
    if (pixels := entry.pixels) is not None:
        letters = [letter for letter in pixels.axes or "" if letter in "ZYX"]
        spacing = dict(zip(letters, pixels.spacing or (), strict=False))
        return None, Picture(entry.name, pixels.read(), pixels.axes, spacing, time_points(pixels))
    path = next(filter(Path.exists, entry.places), None)
    if path is None:
        raise InputError(f"{entry.places[0]} is missing.")
    picture = read_picture(path)
    if picture.values.shape != entry.shape:
        raise InputError(f"{path} has the shape {picture.values.shape}, but had {entry.shape}.")
    return path, picture._replace(name=entry.name)


def read_images(
    entries: Sequence[Entry],
) -> tuple[dict[Entry, tuple[Path | None, Picture]], dict[Entry, str]]:
    """Return the images that can be read, and what is wrong with each of the others."""
    found, problems = {}, {}
    for number, entry in enumerate(entries):
        report("Reading", number, len(entries))
        try:
            found[entry] = picture_of(entry)
        except USERS_ERRORS as error:
            problems[entry] = explained(error)
    return found, problems


def _described(entry: Entry, folder: Path) -> dict[str, Any]:
    if (pixels := entry.pixels) is not None:
        spacing, unit = pixels.pixel_size() or (pixels.spacing, None)
        return {"name": entry.name, "axes": pixels.axes, "spacing": spacing, "unit": unit}
    places = [str(entry.places[-1].absolute())]
    with suppress(ValueError):  # it is on another drive
        places.insert(0, relpath(entry.places[0], folder))
    return {
        "name": entry.name,
        "places": [Path(place).as_posix() for place in places],
        "axes": entry.axes,
        "scale": list(entry.scale),
        "shape": entry.shape,
        "units": list(entry.units),
    }


def _project(index: dict[str, Any], members: dict[str, bytes], folder: Path) -> Project:
    entries = []
    for number, image in enumerate(index["images"]):
        packed = members.get(f"strokes-{number}.npy")
        entry = Entry(str(image["name"]), strokes=None if packed is None else _unpacked(packed))
        if "places" in image:
            entry = replace(
                entry,
                places=[Path(normpath(folder / place)) for place in image["places"]],
                axes=str(image["axes"]),
                scale=[float(step) for step in image["scale"]],
                shape=tuple(image["shape"]),
                units=[str(unit) for unit in image.get("units", [])],
            )
        else:
            values = _unpacked(members[f"pixels-{number}.npy"])
            spacing = image["spacing"] and tuple(map(float, image["spacing"]))
            pixels = ImageFile(
                entry.name, values.shape, values.dtype, values.view, str(image["axes"]), spacing
            )
            entry = replace(entry, pixels=replace(pixels, unit=image.get("unit")))
        entries.append(entry)
    classes = Classes()
    for value, name, color in index["classes"]:
        red, green, blue = bytes(color)
        classes.colors[int(value)] = red, green, blue
        classes.rename(int(value), name)
    preset, current = str(index["preset"]), int(index["current"])
    return Project(entries, classes, None, preset, current, bool(index.get("is_learned")))


def _packed(values: NDArray) -> bytes:
    np.save(buffer := BytesIO(), np.asarray(values), allow_pickle=False)
    return buffer.getvalue()


def _unpacked(data: bytes) -> NDArray:
    return np.load(BytesIO(data), allow_pickle=False)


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
