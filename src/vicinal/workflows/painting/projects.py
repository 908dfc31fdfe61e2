"""A project's file: its images, their strokes, the classes and the model, as JSON and arrays."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from math import prod
from os.path import normpath, relpath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive import container
from vicinal.atomic import Mover, move, replacing_all
from vicinal.errors import USERS_ERRORS, InputError, explained
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.opening import time_points
from vicinal.labeling import PixelLabeler
from vicinal.progress import report
from vicinal.workflows.outputs import check_outputs, deliver
from vicinal.workflows.painting.classes import Classes
from vicinal.workflows.painting.files import Picture, read_picture
from vicinal.workflows.painting.rounds import open_model

SUFFIX = ".vicinal-project"
_FORMAT = 1
_INDEX, _MODEL = "project.json", "model.vicinal"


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
