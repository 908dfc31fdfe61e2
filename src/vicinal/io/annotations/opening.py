"""Opens other tools' annotations, finds the image of each, and puts the shapes on its planes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PureWindowsPath

from vicinal.errors import InputError, listed, note
from vicinal.io.annotations.shapes import AnnotatedImage, Annotations, Shape
from vicinal.io.catalog import (
    FORMATS,
    IMAGE_SUFFIXES,
    VECTOR_SUFFIXES,
    DrawingFormat,
    collection_of,
    is_folder,
    is_image,
    members_in,
    on_disk,
    stem_of,
    suffix_of,
)
from vicinal.io.decoding import decoding, how_to_export, safe
from vicinal.io.images import arrays
from vicinal.io.images.files import ImageReader, frames_of, squeezed
from vicinal.io.images.image_file import ImageFile
from vicinal.io.inputs import (
    FileSelection,
    candidates_in_trees,
    check_file,
    entries_of,
    list_images,
)
from vicinal.io.pairing import named_as_masks
from vicinal.io.stains import stain_files

_PLAIN_ARRAYS = (".h5", ".hdf5", ".npy")  # whose axes are whatever a project says
_ABOUT_ROIS = re.compile(r"(^|[-_. ])(roi[-_ ]?set|rois?)(?![a-z])[-_. ]?", re.IGNORECASE)
# QuPath names an export after the image's whole name, and then its series.
_IMAGE_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})( - .*)?$", re.IGNORECASE)
# Bio-Formats numbers the series that have no name, from 1 or from 0.
_NUMBERED = re.compile(r".*(?:#|\(series )(\d+)\)?|(?:ScanRegion|Image[:_]?)(\d+)", re.IGNORECASE)
_MOST_OUTSIDE = 0.1  # of a table's points
_TRIED_ROWS = 256  # at a time, in search of a pixel that a shape covers


def _read_points(path: Path, unused: None, field: str | None) -> Annotations | None:
    from vicinal.io.annotations import point_tables  # imports pandas

    return point_tables.read(path, unused, field)


_POINTS = DrawingFormat(
    "a table with the columns x and y", (".csv", ".tsv", ".xlsx", ".parquet"), _read_points
)


@dataclass
class LabeledFrame:
    """An ``image``, which is the time point ``time`` of ``count`` in the file at ``path``.

    It has ``shapes``, the later on top, if its ``label_file`` is from a drawing tool.
    """

    path: Path
    image: ImageFile
    time: int
    count: int
    label_file: Path
    shapes: list[Shape] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return spatial_sizes(self.image).get("Z", 1)


def is_project(path: Path) -> bool:
    return suffix_of(path) == ".ilp"


def sources_of(source: Path, labels: Path | None, moved: Path | None) -> tuple[Path, Path]:
    """Return where the images and labels are. A project has both, unless its images ``moved``."""
    if is_project(source):
        if labels is not None:
            raise InputError(f"{source} holds its own labels. Leave out {labels}.")
        return moved or source, source
    if moved is not None:
        raise InputError(f"--images goes with an ilastik project, but {source} is none. Omit it.")
    if labels is None:
        raise InputError(how_to_export(source) or f"Give the masks or annotations after {source}.")
    return source, labels


def find_annotations(
    source: Path, labels: Path, field: str | None, selection: FileSelection
) -> list[Annotations]:
    """Read the file or the folder, unless it holds masks or a GIS layer."""
    if not is_folder(labels):
        if not _tools_for(labels):
            return []
        check_file(labels)
        found = read_annotations(labels, field)
        if found is None and suffix_of(labels) not in VECTOR_SUFFIXES:
            raise InputError(
                f"{labels} doesn't hold {_tools_for(labels)}. Export the annotations as that, or "
                "as masks."
            )
        return [found] if found else []
    visible = entries_of(labels, selection=selection)
    paths = [path for path in visible if _tools_for(path) and not is_project(path)]
    # Beside other annotations, a table is more likely about something else.
    if any(_rows(path) != [_POINTS] for path in paths) or _has_layers(visible):
        paths = [path for path in paths if _rows(path) != [_POINTS]]
    masks = [path for path in visible if is_image(path)]
    folder = source if is_folder(source) else on_disk(source).parent
    if paths and folder.exists() and folder.samefile(labels):
        masks = sorted(named_as_masks(masks))
    if masks or not paths:
        return []
    files = {path: read_annotations(path, field) for path in paths if path.is_file()}
    read = [file for file in files.values() if file]
    others = [path for path in visible if suffix_of(path) in VECTOR_SUFFIXES or path in files]
    others = [path for path in others if not files.get(path)]
    if others:
        if not any(image.shapes for file in read for image in file.images):
            return []
        names = listed([path.name for path in others])
        note(f"In {labels}, skipped files that hold no annotations in pixels: {names}.")
    return read


def _has_layers(paths: Sequence[Path]) -> bool:
    return any(suffix_of(path) in VECTOR_SUFFIXES for path in paths)


def read_annotations(path: Path, field: str | None = None) -> Annotations | None:
    """Return None for a file that none of the tools wrote."""
    load = cache(lambda loader: loader(path))
    for row in _rows(path):
        with decoding(path, _tools_for(path)):
            content = load(row.load)
        with decoding(path, row.name):
            if annotations := row.read(path, content, field):
                return annotations
    return None


def _rows(path: Path) -> list[DrawingFormat]:
    suffix = suffix_of(path)
    rows = [row for row in FORMATS if isinstance(row, DrawingFormat)]
    return [row for row in (*rows, _POINTS) if suffix in row.suffixes]


def _tools_for(path: Path) -> str:
    """Name the formats that a file of this name could have, if any."""
    return " or ".join(row.name for row in _rows(path))


def pair_images(
    source: Path, labels: Path, files: Sequence[Annotations], selection: FileSelection
) -> list[tuple[Annotations, AnnotatedImage, Path]]:
    """Find each annotated image in ``source``, and name what has no partner."""
    if is_project(labels):
        (project,) = files
        moved = None if source == labels else source
        return [(project, each, _linked(project, each, moved)) for each in project.images]
    entries = entries_of(source, selection=selection) if is_folder(source) else []
    beside = [path for path in entries if _tools_for(path)]
    images = list_images(source, [labels, *beside, *(f.path for f in files)], selection=selection)
    by_stem = defaultdict(list)
    for image in images:
        for stem in {stem_of(image), *map(stem_of, stain_files(image).values())}:
            by_stem[stem].append(image)
    by_series = _by_series([file.path for file in files if not file.lists_images], images)
    own_names = [_as_image(f.path) for f in files if not f.lists_images and f.path not in by_series]
    found_names = candidates_in_trees(images, source, own_names, labels)
    by_name = {name: image for image, names in found_names.items() for name in names}
    matches, missing = defaultdict(list), []
    for file in files:
        named = None if file.lists_images else by_name.get(_as_image(file.path))
        named = by_series.get(file.path, named)
        # Renaming a file leaves the name inside it outdated, so the very same stem wins.
        is_exact = named is not None and stem_of(named) == stem_of(file.path)
        for annotated in file.images:
            found = named if is_exact else _stated(file, annotated.name, by_stem) or named
            if found is None and _is_meant_for(images, file, labels):
                found = images[0]
            if found is None:
                missing.append(annotated.name if file.lists_images else file.path.name)
            else:
                matches[file, found].append(annotated)
    if not matches:
        raise InputError(
            f"No annotation in {labels} belongs to an image in {source}: {listed(missing)}. Give "
            "the images that were annotated, and name each file of annotations after its image."
        )
    if missing:
        note(f"Skipped annotations whose image isn't in {source}: {listed(missing)}.")
    if bare := sorted(set(images).difference(path for _, path in matches)):
        note(f"Skipped images without annotations: {listed([path.name for path in bare])}.")
    return [(file, _closest(file, own, path), path) for (file, path), own in matches.items()]


def _as_image(path: Path) -> Path:
    """Return a name that pairs as a mask's does: ``a.tif_RoiSet.zip`` is about ``a``."""
    stem = _IMAGE_SUFFIX.sub("", _ABOUT_ROIS.sub(r"\1", stem_of(path)).strip("-_. "))
    return path.parent / f"{stem}.png"


def _by_series(exports: Sequence[Path], images: Sequence[Path]) -> dict[Path, Path | None]:
    """Pair the exports that QuPath called ``scan.lif - series``, if ``scan.lif`` has several."""
    collections = {each for image in images if (each := collection_of(image))}
    found: dict[Path, Path | None] = {}
    whole: dict[Path, Path] = {}
    for export in exports:
        stem = stem_of(export)
        if " - " not in stem:
            continue
        owners = [
            (collection, stem.removeprefix(f"{name} - "))
            for collection in sorted(collections)
            for name in (collection.name, stem_of(collection))
            if stem.startswith(f"{name} - ")
        ]
        if alike := [image for image in images if stem_of(image) == stem]:
            found[export] = _nearest(alike, export)
        elif owners:
            collection = _nearest([each for each, _ in owners], export)
            member = _member(collection, dict(owners)[collection])
            found[export] = member if member in images else None
        elif _IMAGE_SUFFIX.search(stem):
            first = whole.setdefault(_as_image(export), export)
            if stem_of(first) != stem and suffix_of(export) not in (".roi", ".zip"):
                raise InputError(
                    f"{first} and {export} are about different series of a file that isn't among "
                    "the images. Give that file, or name each export after its image."
                )
    return found


def _nearest(paths: Sequence[Path], export: Path) -> Path:
    return max(paths, key=lambda path: _shared_end(path.parent, export.absolute().parent))


def _member(collection: Path, series: str) -> Path | None:
    """Find a series by its name, or else by the number that Bio-Formats gave it."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()  # File names can't hold every sign.

    members = members_in(collection)
    for spelled in safe, letters:
        if len(alike := [m for m in members if spelled(m.name) == spelled(series)]) == 1:
            return alike[0]
    if not (numbered := _NUMBERED.fullmatch(series)):
        return None
    index = int(numbered[1]) - 1 if numbered[1] else int(numbered[2])
    return members[index] if 0 <= index < len(members) else None


def _stated(file: Annotations, name: str, by_stem: dict[str, list[Path]]) -> Path | None:
    """Return the image that best fits the ``name`` that a file states."""
    stated = _portable(name)
    found = by_stem.get(stem_of(stated), []) if name else []
    fits = [(_shared_end(image, stated), image.parent == file.path.parent) for image in found]
    best = [image for image, fit in zip(found, fits, strict=True) if fit == max(fits)]
    if len(best) > 1:
        raise InputError(
            f"{file.path} is about {name}, which could be {best[0]} or {best[1]}. Give only the "
            "folder that it belongs to, or keep it beside its images."
        )
    return best[0] if best else None


def _portable(name: str) -> Path:
    return Path(PureWindowsPath(name).as_posix())


def _shared_end(image: Path, stated: Path) -> int:
    """Count the parts in which the two paths end alike."""
    ours, theirs = image.absolute().parts, stated.parts
    return sum(ours[-count:] == theirs[-count:] for count in range(1, len(theirs) + 1))


def _is_meant_for(images: Sequence[Path], file: Annotations, labels: Path) -> bool:
    """A lone image takes a file that was given by itself, or ROIs that name no other image."""
    if len(images) > 1 or len(file.images) > 1:
        return False
    if file.path == labels:
        return True
    stem = stem_of(_as_image(file.path))
    others = (stem_of(path) for path in on_disk(images[0]).parent.iterdir() if is_image(path))
    return not stem or (suffix_of(file.path) == ".roi" and stem not in others)


def _closest(file: Annotations, namesakes: list[AnnotatedImage], image: Path) -> AnnotatedImage:
    """Where a file lists images of one name in several folders, pick the one that was given."""
    paths = [_portable(each.name) for each in namesakes]
    fits = [_shared_end(image, path) for path in paths]
    if fits.count(max(fits)) > 1:
        raise InputError(
            f"{file.path} lists several images that could be {image}: {listed(paths)}. "
            "Keep the images in folders of those names."
        )
    if others := [path for path, fit in zip(paths, fits, strict=True) if fit < max(fits)]:
        note(f"Skipped annotations of other images named {image.name}: {listed(others)}.")
    return namesakes[fits.index(max(fits))]


def _linked(project: Annotations, image: AnnotatedImage, moved: Path | None) -> Path:
    """Return where a project's image is: where it says, or ``moved`` to that folder or file."""
    if image.dataset is not None:
        return project.path / f"{project.images.index(image) + 1} {safe(image.name)}"
    if re.search(r"\*|://|\.\w{2,5}[:;]", image.name):
        raise InputError(
            f"{project.path} takes an image from a sequence of files or a server: {image.name}. "
            "In ilastik's Input Data, set its storage to be copied into the project file."
        )
    stated = _portable(image.name)
    # A dataset's path may follow the file's.
    parts = stated.parts
    last = next((i for i, part in enumerate(parts) if suffix_of(Path(part))), len(parts) - 1)
    if moved is None:
        places = [project.path.parent / stated, project.path.parent.joinpath(*parts[last:])]
    elif is_folder(moved) or not moved.exists():
        check_file(moved)
        places = [moved.joinpath(*parts[start:]) for start in range(bool(stated.anchor), last + 1)]
    else:
        is_meant = len(project.images) == 1 or moved.name == parts[last]
        is_alike = suffix_of(moved) == suffix_of(Path(parts[last]))
        place = moved.joinpath(*parts[last + 1 :]) if is_alike else moved
        places = [place] if is_meant else []
    for place in places:
        if on_disk(place).exists():
            return place
    raise InputError(
        f"{project.path} has strokes on {image.name}, which isn't "
        f"{f'in {moved}' if moved else 'there'}. Give its images' folder with --images."
    )


def annotated_frames(
    pairs: Sequence[tuple[Annotations, AnnotatedImage, Path]], reader: ImageReader
) -> list[LabeledFrame]:
    """Open the annotated images, and give each time point the shapes of all files about it."""
    for file in dict.fromkeys(file for file, _, _ in pairs):
        if file.left_out:
            note(f"In {file.path}, left out {listed(file.left_out)}.")
    frames: dict[tuple[Path, int], LabeledFrame] = {}
    for file, annotated, path in pairs:
        images = _open_image(file, annotated, path, reader)
        placed, outside = _by_time(file, annotated, images)
        if _rows(file.path) == [_POINTS] and len(outside) > 1 + _MOST_OUTSIDE * len(
            annotated.shapes
        ):
            raise InputError(
                f"{len(outside)} of {len(annotated.shapes)} points in {file.path} lie outside "
                f"{path}: {listed(outside)}. Give x as the column and y as the row, in its pixels."
            )
        if outside:
            note(f"In {file.path}, these lie outside {path}: {listed(outside)}.")
        for time, (image, shapes) in enumerate(zip(images, placed, strict=True)):
            # A lone image without shapes is empty, but a time point may just be unannotated.
            if shapes or (len(images) == 1 and not outside):
                new = LabeledFrame(path, image, time, len(images), file.path)
                frames.setdefault((path, time), new).shapes.extend(shapes)
    if not any(frame.shapes for frame in frames.values()):
        file, _, path = pairs[0]
        raise InputError(
            f"No shape of {file.path} lies on {path}. Check that it was drawn on that image, at "
            "that size."
        )
    return list(frames.values())


def _open_image(
    file: Annotations, annotated: AnnotatedImage, path: Path, reader: ImageReader
) -> list[ImageFile]:
    """Open the image at ``path``, with the axes that it has in its project, if any."""

    def opened(letters: str | None) -> list[ImageFile]:
        if annotated.dataset is None:
            return replace(reader, axes=letters).frames(path)
        image = arrays.describe_hdf5(file.path, as_mask=False, member=annotated.dataset)
        return frames_of(replace(image, name=str(path)), letters, reader.spacing)

    axes = annotated.axes
    if reader.axes or not axes:
        return opened(reader.axes)
    stated = ["".join(a for a, n in axes.items() if n != 1 or a in "YX"), "".join(axes)]
    is_plain = annotated.dataset or suffix_of(path) in _PLAIN_ARRAYS
    # ilastik puts channels last, wherever a picture's file has them.
    for letters in stated if is_plain else [None, *stated]:
        with suppress(InputError):
            frames = [squeezed(frame) for frame in opened(letters)]
            sizes = {"T": len(frames), "Z": 1, **spatial_sizes(frames[0])}
            if all(axes.get(letter, 1) in (0, sizes[letter]) for letter in "TZYX"):
                return frames
    shape = ", ".join(f"{letter} {length or '?'}" for letter, length in axes.items())
    frames = opened(None)  # If it can't be opened at all, that is the message.
    raise InputError(
        f"{path} has {len(frames)} time point(s) of the shape {frames[0].shape}, but its strokes "
        f"in {file.path} were painted on {shape}. Give the image as it was then."
    )


def _by_time(
    file: Annotations, annotated: AnnotatedImage, frames: list[ImageFile]
) -> tuple[list[list[Shape]], list[str]]:
    """Return each time point's shapes, and the titles of those that cover none of the pixels."""
    image, sizes = frames[0], spatial_sizes(frames[0])
    depth, height, width = sizes.get("Z", 1), sizes["Y"], sizes["X"]
    if image.unturned and not file.upright:
        raise InputError(
            f"{image.name} is turned by an orientation tag, which the tool that made {file.path} "
            "may not have followed. Save the image from that tool as a TIFF, and give that."
        )
    if not file.in_pixels and image.pixel_size():
        raise InputError(
            f"{image.name} is calibrated, so the places in {file.path} may not be in pixels. In "
            "Fiji, save the points as a ROI, and give that."
        )
    if (drawn_on := annotated.size) and drawn_on != (height, width):
        raise InputError(
            f"{file.path} was drawn on an image of {drawn_on[1]} × {drawn_on[0]} pixels, but "
            f"{image.name} has {width} × {height}. Give the image as it was annotated."
        )
    placed: list[list[Shape]] = [[] for _ in frames]
    outside = []
    for shape in annotated.shapes:
        z, t = _plane(shape, depth, len(frames))
        if z is None or t is None:
            raise InputError(
                f"{file.path}: {shape.title} names no {'slice' if z is None else 'time point'}, "
                f"but {image.name} has several. Give the plane that it was drawn on as the image; "
                "or, in Fiji's ROI Manager, set its position under Properties."
            )
        if 0 <= z < depth and 0 <= t < len(frames) and _covers_any(shape, height, width):
            placed[t].append(replace(shape, z=z))
        else:
            outside.append(shape.title)
    return placed, outside


def _plane(shape: Shape, depth: int, duration: int) -> tuple[int | None, int | None]:
    """Return the shape's slice and time point, or None for one that it fails to state."""
    z, t = shape.z, shape.t
    if z is None and t is None and shape.page is not None and depth * duration > 1:
        t, z = divmod(shape.page, depth)
    elif depth == 1 < duration and z and not t:  # Tools may call a plain stack either.
        z, t = 0, z
    elif duration == 1 < depth and t and not z:
        z, t = t, 0
    if z is None and depth == 1:
        z = 0
    if t is None and duration == 1:
        t = 0
    return z, t


def _covers_any(shape: Shape, height: int, width: int) -> bool:
    top, left, bottom, right = shape.box
    columns, bottom = slice(max(left, 0), min(right, width)), min(bottom, height)
    return columns.start < columns.stop and any(
        shape.covers(slice(row, min(row + _TRIED_ROWS, bottom)), columns).any()
        for row in range(max(top, 0), bottom, _TRIED_ROWS)
    )


def spatial_sizes(image: ImageFile) -> dict[str, int]:
    """Return the length of each spatial axis, in the image's order."""
    if image.axes is None and len(image.shape) != 2:
        raise InputError(
            f"{image.name} has the shape {image.shape} and doesn't name its axes, so annotations "
            "can't be placed on it. Name them with --axes."
        )
    return {a: n for a, n in zip(image.axes or "YX", image.shape, strict=True) if a != "C"}
