"""Project files and recovery copies. Neither needs Qt or napari.

A project is a zip file of a JSON index, arrays of strokes and pixels, and a model file.
"""

import json
import os
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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

from vicinal.archive import codec
from vicinal.atomic import Mover, move, replacing_all
from vicinal.errors import InputError, import_extra
from vicinal.io.images.files import time_points
from vicinal.io.images.image_file import ImageFile
from vicinal.io.outputs import check_outputs, deliver
from vicinal.io.stains import first_file
from vicinal.napari.painting import ClassLegend, LoadedImage, Model, open_model, read_image
from vicinal.progress import report

SUFFIX = ".vicinal-project"
_FORMAT = 1
_INDEX, _MODEL = "project.json", "model.vicinal"
_MOST_COPIES = 20
_LONGEST_NAME = 40


@dataclass(frozen=True, eq=False)
class ProjectImage:
    """An image and its ``strokes``, which have its axes but for C.

    An image from a file is in the first of the ``places`` that exists. ``shape`` is its array's,
    and ``axes``, ``scale`` and ``units`` are its layers'. For other images the project holds the
    ``pixels``. ``strokes_id`` identifies the open layer of the strokes, and isn't saved.
    """

    name: str
    places: Sequence[Path] = ()
    shape: tuple[int, ...] = ()
    axes: str = ""
    scale: Sequence[float] = ()
    units: Sequence[str] = ()
    pixels: ImageFile | None = None
    strokes: NDArray | None = None
    strokes_id: Hashable | None = None

    def load(self) -> LoadedImage:
        if (held := self.pixels) is not None:
            return LoadedImage(self.name, held.read(), held.axes, held.spacing, time_points(held))
        path = next((place for place in self.places if first_file(place).exists()), None)
        if path is None:
            raise InputError(f"{self.places[0]} is missing.")
        image = read_image(path)
        if image.values.shape != self.shape:
            raise InputError(f"{path} has the shape {image.values.shape}, but had {self.shape}.")
        return image._replace(name=self.name)

    def matches(self, image: LoadedImage) -> bool:
        """Tell whether a file is this image, wherever it is now."""
        is_named = any(image.path and place.name == image.path.name for place in self.places)
        return is_named and image.values.shape == self.shape

    def identity(self) -> Hashable:
        return self.name, *map(Path.resolve, self.places[-1:])


@dataclass(frozen=True, eq=False)
class Project:
    """All that the widget saves. ``current`` is the index of the ticked image.

    ``is_learned`` tells that the ``model`` was trained on the strokes as they are.
    """

    images: Sequence[ProjectImage]
    classes: ClassLegend
    model: Model | None
    preset: str
    current: int
    is_learned: bool

    def painted(self) -> list[ProjectImage]:
        return [each for each in self.images if each.strokes is not None and each.strokes.any()]

    def strokes_ids(self) -> set[Hashable]:
        return {each.strokes_id for each in self.images}


def save_project(path: Path, project: Project) -> None:
    if path.suffix != SUFFIX:
        raise InputError(f"{path.name} isn't named like a project. End it in {SUFFIX}.")
    check_outputs([path], [])
    _write_project(path, project, deliver)


def open_project(path: Path) -> Project:
    """Read what the file holds. `ProjectImage.load` reads the images in other files."""
    try:
        members, _ = codec.read_members(path)
        with codec.reporting_damage(path):
            index = json.loads(members[_INDEX])
            project = _parse(index, members, path.parent) if index["format"] <= _FORMAT else None
    except codec.ModelFileError as error:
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


class RecoveryCopies:
    """Keeps one copy of the work up to date, and offers the copies that are no longer in use.

    The copy in use is locked, so that another viewer doesn't offer it. If a layer of strokes is
    deleted, the copy is released as it is, and further work goes into a new one.
    """

    def __init__(self) -> None:
        platformdirs = import_extra("platformdirs", "napari", "Keeping a recovery copy")
        usual = platformdirs.user_data_path("vicinal", appauthor=False) / "recovery"
        self.folder = Path(os.environ.get("VICINAL_RECOVERY_DIR") or usual).absolute()
        self._held: tuple[Path, BaseFileLock] | None = None
        self._kept: set[Hashable] = set()  # what the last copy or saved project holds
        self._kept_in: Path | None = None  # that copy
        self._layers: set[Hashable] = set()  # the ids of the layers whose strokes it holds

    def offers(self) -> dict[Path, str]:
        """Return the copies that no viewer is working on, with their titles, the newest first."""
        times = {}
        for path in self.folder.glob(f"*{SUFFIX}"):
            with suppress(OSError):  # also raised for a copy that is locked
                _unlock(_locked(path))
                times[path] = datetime.fromtimestamp(path.stat().st_mtime)
        return {
            path: f"{times[path]:%d %b %H:%M:%S}, {path.stem.rpartition('-')[0]}"
            for path in sorted(times, key=times.__getitem__, reverse=True)
        }

    def keep(self, project: Project) -> None:
        """Write the project, if it has strokes and anything that isn't kept yet."""
        if not self._layers <= project.strokes_ids():
            self.release()
        images, contents = project.painted(), _contents(project)
        if not images or contents <= self._kept:
            return
        if self._held is None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for old in list(self.offers())[_MOST_COPIES:]:
                old.unlink(missing_ok=True)
            name = re.sub(r"[^\w-]+", " ", images[0].name)[:_LONGEST_NAME]
            path = self.folder / f"{name}-{token_hex(4)}{SUFFIX}"
            self._held = path, _locked(path)
        _write_project(self._held[0], project)
        self._note(project, contents)

    def release(self) -> None:
        """Put the copy on offer. Any further work gets a new one."""
        if self._held is not None:
            _unlock(self._held[1])
        self._held, self._layers = None, set()

    def mark_as_saved(self, project: Project) -> None:
        """Drop the copy, since the user's own file holds the project."""
        if self._held is not None and self._layers <= project.strokes_ids():
            self._held[0].unlink(missing_ok=True)
        self.release()
        self._note(project, _contents(project))

    def resume(self, path: Path, project: Project) -> None:
        """Go on with the work that was read from a copy."""
        self.release()
        self._held = path, _locked(path)
        self._note(project, _contents(project))

    def absorb(self, path: Path, old: Project, new: Project) -> None:
        """Keep the ``new`` work, and drop the ``old`` copy if all its strokes are part of that."""
        self._kept = set()
        self.keep(new)
        now = {image.name: image.strokes for image in new.images}
        if all(_is_within(image.strokes, now.get(image.name)) for image in old.images):
            self.discard(path)

    def discard(self, path: Path) -> None:
        lock = _locked(path)
        path.unlink(missing_ok=True)
        _unlock(lock)
        if self._kept_in == path:  # so the strokes that are still open need another
            self._kept = set()

    def _note(self, project: Project, contents: set[Hashable]) -> None:
        self._kept, self._kept_in = contents, self._held[0] if self._held else None
        self._layers = {image.strokes_id for image in project.painted()} - {None}


def _write_project(path: Path, project: Project, mover: Mover = move) -> None:
    held = [a for e in project.images for a in (e.pixels, e.strokes) if a is not None]
    if sum(prod(each.shape) * each.dtype.itemsize for each in held) > codec.MOST_BYTES:
        raise InputError(
            f"{path.name} would hold over {codec.MOST_BYTES >> 30} GiB of strokes and pixels. "
            "Close some images, or open them with Open images, so that only their paths are kept."
        )
    members, entries = {}, []
    for number, image in enumerate(project.images):
        report("Saving", number, len(project.images))
        entries.append(_index_entry(image, path.parent))
        if image.pixels is not None:
            members[f"pixels-{number}.npy"] = _packed(image.pixels.read()[...])
        if image.strokes is not None:
            members[f"strokes-{number}.npy"] = _packed(image.strokes)
    classes = project.classes
    index = {
        "format": _FORMAT,
        "images": entries,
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
        codec.write_members(draft, members)


def _index_entry(image: ProjectImage, folder: Path) -> dict[str, Any]:
    if (pixels := image.pixels) is not None:
        spacing, unit = pixels.pixel_size() or (pixels.spacing, None)
        return {"name": image.name, "axes": pixels.axes, "spacing": spacing, "unit": unit}
    # The relative path comes first, so that a project can move with its images.
    places = [str(image.places[-1].absolute())]
    with suppress(ValueError):  # it is on another drive
        places.insert(0, relpath(image.places[0], folder))
    return {
        "name": image.name,
        "places": [Path(place).as_posix() for place in places],
        "axes": image.axes,
        "scale": list(image.scale),
        "shape": image.shape,
        "units": list(image.units),
    }


def _parse(index: dict[str, Any], members: dict[str, bytes], folder: Path) -> Project:
    images = []
    for number, entry in enumerate(index["images"]):
        name, axes = str(entry["name"]), str(entry["axes"])
        packed = members.get(f"strokes-{number}.npy")
        strokes = None if packed is None else _unpacked(packed)
        if "places" in entry:
            places = [Path(normpath(folder / place)) for place in entry["places"]]
            scale, units = [*map(float, entry["scale"])], [*map(str, entry.get("units", []))]
            image = ProjectImage(name, places, tuple(entry["shape"]), axes, scale, units)
        else:
            values = _unpacked(members[f"pixels-{number}.npy"])
            spacing = entry["spacing"] and tuple(map(float, entry["spacing"]))
            pixels = ImageFile(name, values.shape, values.dtype, values.view, axes, spacing)
            image = ProjectImage(name, pixels=replace(pixels, unit=entry.get("unit")))
        images.append(replace(image, strokes=strokes))
    classes = ClassLegend()
    for value, name, color in index["classes"]:
        red, green, blue = bytes(color)
        classes.colors[int(value)] = red, green, blue
        classes.rename(int(value), name)
    preset, current = str(index["preset"]), int(index["current"])
    return Project(images, classes, None, preset, current, bool(index.get("is_learned")))


def _packed(values: NDArray) -> bytes:
    np.save(buffer := BytesIO(), np.asarray(values), allow_pickle=False)
    return buffer.getvalue()


def _unpacked(data: bytes) -> NDArray:
    return np.load(BytesIO(data), allow_pickle=False)


def _is_within(old: NDArray | None, new: NDArray | None) -> bool:
    """Tell whether every ``old`` stroke is among the ``new``."""
    if old is None or new is None or old.shape != new.shape:
        return old is None or not old.any()
    return not old[old != new].any()


def _contents(project: Project) -> set[Hashable]:
    """Return a set of what could be lost, so that a part of a project gives a subset."""
    strokes = {
        (image.name, *image.places[-1:], sha256(np.ascontiguousarray(image.strokes).data).digest())
        for image in project.painted()
    }
    classes = project.classes
    return {*strokes, *classes.names.items(), *classes.colors.items(), project.model}


def _locked(path: Path) -> BaseFileLock:
    lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
    lock.acquire()
    return lock


def _unlock(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
