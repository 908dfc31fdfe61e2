"""The strokes of an ilastik project, and where its images are. Its pickles are never read."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from vicinal.errors import InputError, import_extra
from vicinal.io.annotations.shapes import AnnotatedImage, Annotations, Shape, bitmap, refuse_field

_EXPORT = (
    "In ilastik, export the Labels of its Training step, or a segmentation, as TIFF. Give the "
    "images and those files: with --ignore-label 0 for Labels, and to fit objects for Object "
    "Identities."
)


def read(path: Path, _: None, field: str | None) -> Annotations:
    refuse_field(path, field)
    h5py = import_extra("h5py", "hdf5", f"The ilastik project {path}")
    path.open("rb").close()  # h5py's own errors don't carry the file's name
    try:
        project = h5py.File(path, "r")
    except BlockingIOError:
        raise InputError(f"{path} is open in ilastik. Save and close it there.") from None
    with project:
        workflow = _text(project["workflowName"][()]) if "workflowName" in project else "unknown"
        is_pixels = workflow.replace(" ", "").removesuffix("Workflow") == "PixelClassification"
        if not is_pixels or "PixelClassification" not in project:
            raise InputError(
                f"{path} is a project of ilastik's {workflow} workflow, but only Pixel "
                f"Classification is read. {_EXPORT}"
            )
        training = project["PixelClassification"]
        names = _class_names(training)
        strokes = _in_order(training.get("LabelSets", {}))
        lanes = _in_order(project["Input Data/infos"])
        images = [
            _image(lane["Raw Data"], blocks, names)
            for lane, blocks in zip(lanes, strokes, strict=False)
            if len(blocks)
        ]
        shades = np.reshape(training["LabelColors"][()] if names else [], (-1, 3)).tolist()
    if not any(image.shapes for image in images):
        raise InputError(f"{path} has no strokes. Paint some in ilastik, and save the project.")
    colors = {name: (r, g, b) for name, (r, g, b) in zip(names, map(bytes, shades), strict=False)}
    numbers = {name: number for number, name in enumerate(names, 1)}
    bare = len(lanes) - len(images)
    left_out = [f"{bare} image(s) without strokes"] if bare else []
    return Annotations(
        path, images, colors=colors, numbers=numbers, left_out=left_out, lists_images=True
    )


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _in_order(group: Any) -> list[Any]:
    return [group[name] for name in sorted(group, key=lambda name: (len(name), name))]


def _letters(tags: Any) -> str:
    return "".join(tag["key"] for tag in json.loads(tags)["axes"]).upper()


def _class_names(training: Any) -> list[str]:
    stored = training.get("LabelNames")
    if stored is None or stored.attrs.get("isEmpty"):
        return []
    names = [_text(name).strip() for name in stored[()]]
    return [
        name if name and names.count(name) == 1 else f"{name} ({number})".strip()
        for number, name in enumerate(names, 1)
    ]


def _image(info: Any, blocks: Any, names: list[str]) -> AnnotatedImage:
    letters = _letters(info["axistags"][()]) if "axistags" in info else ""
    letters = letters or _text(info["axisorder"][()]).upper()
    # Old projects don't state the shape.
    lengths = info["shape"][()].tolist() if "shape" in info else [0] * len(letters)
    axes = dict(zip(letters, lengths, strict=True))
    shapes = [shape for block in _in_order(blocks) for shape in _strokes(block, axes, names)]
    size = (axes["Y"], axes["X"]) if axes["Y"] else None
    if _text(info["location"][()]) != "ProjectInternal":
        return AnnotatedImage(shapes, _text(info["filePath"][()]), size, axes)
    if "inner_path" in info:
        dataset = _text(info["inner_path"][()])
    else:
        dataset = "Input Data/local_data/" + _text(info["datasetId"][()])
    nickname = _text(info["nickname"][()]) if "nickname" in info else ""
    return AnnotatedImage(shapes, nickname or Path(dataset).name, size, axes, dataset)


def _block_axes(block: Any, axes: dict[str, int]) -> str:
    """Before blocks had tags, they had the image's axes, with or without those of length one."""
    if "axistags" in block.attrs:
        return _letters(block.attrs["axistags"])
    for letters in "".join(axes), "".join(a for a, n in axes.items() if n != 1 or a in "YXC"):
        if "C" not in letters and len(letters) < block.ndim:
            letters += "C"
        if len(letters) == block.ndim:
            return letters
    raise ValueError(f"the axes of {block.name} don't fit its image")


def _strokes(block: Any, axes: dict[str, int], names: list[str]) -> Iterator[Shape]:
    letters = _block_axes(block, axes)
    starts = map(int, re.findall(r"(\d+):", _text(block.attrs["blockSlice"])))
    start = dict.fromkeys("TZ", 0) | dict(zip(letters, starts, strict=True))
    letters += "".join(letter for letter in "TZYXC" if letter not in letters)
    values = block[()].reshape(block.shape + (1,) * (5 - block.ndim))
    values = values.transpose([letters.index(letter) for letter in "TZYXC"])[..., 0]
    for t, z in np.argwhere(values.any(axis=(2, 3))).tolist():
        for number, box in enumerate(scipy.ndimage.find_objects(values[t, z]), 1):
            if box is None:
                continue
            name = names[number - 1] if number <= len(names) else f"Label {number}"
            top, left = start["Y"] + box[0].start, start["X"] + box[1].start
            shape = bitmap(values[t, z][box] == number, top, left)
            shape.z, shape.t = start["Z"] + z, start["T"] + t
            yield replace(shape, role="stroke", title=f"a stroke of {name}", label=name)
