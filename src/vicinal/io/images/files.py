"""Opens images, masks and maps, and writes results, in the format that a file's name asks for.

Opening reads only a header. The formats themselves are found through `catalog`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.catalog import (
    FORMATS,
    GEOTIFF,
    TIFF,
    ImageFormat,
    format_of,
    member_of,
    on_disk,
    output_suffix,
)
from vicinal.io.decoding import decoding, how_to_export
from vicinal.io.images.geotiff import sidecar_of, with_sidecar
from vicinal.io.images.grids import aligned, reshaped
from vicinal.io.images.image_file import (
    ImageFile,
    Resolution,
    Window,
    derived,
    lazily_derived,
    rearranged,
    without_alpha,
)
from vicinal.io.images.joining import joined
from vicinal.io.images.results import SILENT, Legend, OutputImage, StoredLegend
from vicinal.io.stains import first_file, stain_files
from vicinal.lattice.raster import Bands, PixelSize

GRAY = 0x010101  # A gray value times this is its color, as 0xRRGGBB.
_MOST_VALUES = 2**42
_LABEL_DTYPES = (np.uint8, np.uint16, np.int16, np.int32, np.uint32)
_OBJECT_DTYPES = (np.uint16, np.uint32)


@dataclass(frozen=True)
class ImageReader:
    """Opens images with the user's ``axes`` and ``spacing``, which override what files say.

    For a fitted model, get it from `format1.reader_for`. Open an image's masks and maps with the
    same reader as the image.
    """

    axes: str | None = None
    spacing: PixelSize | None = None
    names_stains: bool = True  # Else a joined image's channels go by their order alone.
    clouds: Callable[[Path, list[ImageFile]], list[ImageFile]] | None = None  # as `io.clouds` has

    def frames(self, path: Path) -> list[ImageFile]:
        """Describe each time point of an image."""
        if self.clouds is not None:
            return self.clouds(path, replace(self, clouds=None).frames(path))
        if files := stain_files(path):
            return self._joined_frames(path, files)
        image = self._describe(path, as_mask=False)
        if not (image.spacing or image.georeference):
            image = replace(image, resolution=read_resolution(path))  # It may be a microscope's.
        return frames_of(image, self.axes, self.spacing)

    def _joined_frames(self, path: Path, files: Mapping[str, Path]) -> list[ImageFile]:
        for stain, file in files.items():
            if not file.exists():
                raise InputError(f"{path} lacks {stain}: there is no {file.name}. Add that file.")
        parts = [self.frames(file) for file in files.values()]
        if len({len(frames) for frames in parts}) > 1:
            raise InputError(f"The files of {path} differ in their number of time points.")
        found = []
        for time, frames in enumerate(zip(*parts, strict=True)):
            name = f"{path}, time {time}" if frames[0].is_timed else str(path)
            image = joined(name, dict(zip(files, frames, strict=True)))
            found.append(image if self.names_stains else replace(image, bands=Bands()))
        return found

    def image(self, path: Path) -> ImageFile:
        """Describe an image that must not be a time series."""
        return _only_frame(path, self.frames(path))

    def masks(self, path: Path) -> list[ImageFile]:
        """Describe each time point of a mask. It has the images' axes but for C, if they fit."""
        mask = self._describe(path, as_mask=True)
        if self.axes is not None:
            with suppress(InputError):
                return frames_of(mask, self.axes.replace("C", ""), None)
        return frames_of(mask, None, None)

    def masks_on(self, path: Path, image: ImageFile, n_times: int) -> list[ImageFile]:
        """Like `masks`, but lined up with an ``image`` that is one of so many time points."""
        stated: list[ImageFile] = []
        with suppress(InputError):  # Its own axes may make no sense, where the image's do.
            stated = frames_of(self._describe(path, as_mask=True), None, None)
        stated = [aligned(mask, image) for mask in stated]
        renamed = _renamed(stated[0], self.axes) if len(stated) == 1 and self.axes else []
        for masks in stated, renamed:
            fitting = [each for mask in masks if (each := reshaped(mask, image))]
            if len(fitting) == n_times:
                return fitting
        return self.masks(path)

    def maps(self, path: Path, image: ImageFile) -> ImageFile:
        """Describe a detector's probabilities, lined up with ``image`` and with the maps last."""
        if image.is_timed:
            raise InputError(
                f"{image.name} is part of a time series, but --maps needs a file for each time "
                "point. Split the series and its maps."
            )
        plain = replace(self, axes=None, spacing=None, clouds=None)  # Those are the image's.
        maps = _only_frame(path, plain.frames(path))
        if any(scale < 0 for scale, _ in maps.bands.calibration):
            maps = plain.masks(path)[0]  # tifffile saves booleans with zero as white.
        maps = aligned(maps, image)
        if "C" not in (maps.axes or "") and len(maps.shape) > 2 and not reshaped(maps, image):
            maps = replace(maps, axes="C".rjust(len(maps.shape), "?"))
        maps = reshaped(maps, image) or maps
        channels = (maps.axes or "").find("C")
        return rearranged(maps, sorted(range(len(maps.shape)), key=lambda a: a == channels), None)

    def _describe(self, path: Path, as_mask: bool) -> ImageFile:
        """Describe the whole file, with its own axes."""
        row = format_of(path, ImageFormat)
        if row is None:
            names = dict.fromkeys(row.name for row in FORMATS if isinstance(row, ImageFormat))
            *others, last = names
            raise InputError(
                how_to_export(path)
                or f"{path} is not a {', '.join(others)} or {last} file. Convert it to one."
            )
        if (member := member_of(path)) is not None:
            image = self._read_header(row, on_disk(path), as_mask=as_mask, member=member)
        else:
            image = self._read_header(row, path, as_mask=as_mask)
            image = with_sidecar(image, path) if row.has_sidecars else image
        image = replace(image, name=str(path))
        if image.dtype.kind not in "biuf":
            raise InputError(
                f"{path} holds values of type {image.dtype}. Save it with integers or real numbers."
            )
        if not 0 < prod(image.shape) <= _MOST_VALUES:
            raise InputError(
                f"{path} has the shape {image.shape}, but an image needs from 1 to 2**42 values. "
                "Check the file, or split it."
            )
        return without_alpha(image) if as_mask else image

    def _read_header(self, row: ImageFormat, file: Path, **options: Any) -> ImageFile:
        """Call the format's reader. `format1.Format1Reader` overrides this step."""
        return row.describe(file, **options)


def read_resolution(path: Path) -> Resolution | None:
    """Return a picture's pixels per inch or centimeter, if it states them."""
    row = format_of(path, ImageFormat)
    if not row or not row.read_resolution or member_of(path):
        return None
    return row.read_resolution(first_file(path))


def read_legend(path: Path) -> StoredLegend:
    """Return what a label image says of its values."""
    row = format_of(path, ImageFormat)
    if not row or not row.read_legend or member_of(path):
        return SILENT
    with decoding(path, row.name):
        return row.read_legend(path)


def frames_of(image: ImageFile, axes: str | None, spacing: PixelSize | None) -> list[ImageFile]:
    """Split a file into its time points, after giving it any ``axes`` and ``spacing``."""
    if axes is None or len(axes) != len(image.shape):
        image = squeezed(image)
    image = _side_view_as_plane(image) if axes is None else _with_axes(image, axes)
    letters = image.axes or ""
    if set(letters) - set("TZYXC") or len(set(letters)) < len(letters):
        raise InputError(
            f"{image.name} has the axes {letters}, but only T, Z, Y, X and C can be labeled, once "
            "each. Split the file, or name its axes with --axes."
        )
    if letters and sum(letter in "ZYX" for letter in letters) < 2:
        raise InputError(
            f"{image.name} has the axes {letters}, but an image needs two in space. To label a "
            "line scan as a picture, call its axes Y and X with --axes."
        )
    if spacing is not None:
        steps, unit = spacing
        image = replace(image, spacing=steps, unit=unit, origin=None, is_respaced=True)
    return time_points(image)


def time_points(image: ImageFile) -> list[ImageFile]:
    if "T" not in (image.axes or ""):
        return [image]
    return [
        replace(_sliced(image, {"T": time}), name=f"{image.name}, time {time}", is_timed=True)
        for time in range(image.shape[str(image.axes).index("T")])
    ]


def squeezed(image: ImageFile) -> ImageFile:
    """Drop named axes of length one, so that a single slice isn't taken for a volume."""
    if image.axes is None or image.nifti_header is not None:
        return image
    single = [a for a, n in zip(image.axes, image.shape, strict=False) if n == 1 and a not in "YX"]
    return _sliced(image, dict.fromkeys(single, 0)) if single else image


def _sliced(image: ImageFile, indices: dict[str, int]) -> ImageFile:
    """Return the image at these ``indices`` of some of its axes."""
    axes = str(image.axes)
    shape = tuple(n for letter, n in zip(axes, image.shape, strict=True) if letter not in indices)
    spatial = [letter for letter in axes if letter in "ZYX"]
    spacing, origin = (
        sizes and tuple(s for a, s in zip(spatial, sizes, strict=False) if a not in indices)
        for sizes in (image.spacing, image.origin)
    )
    left = "".join(letter for letter in axes if letter not in indices)
    compute = partial(_at_indices, [indices.get(letter) for letter in axes])
    return derived(image, compute, shape=shape, axes=left, spacing=spacing, origin=origin)


def _at_indices(indices: list[int | None], array: Any, window: Window) -> NDArray:
    sides = iter(window)
    values = array[tuple(next(sides) if at is None else slice(at, at + 1) for at in indices)]
    return values[tuple(slice(None) if at is None else 0 for at in indices)]


def _with_axes(image: ImageFile, axes: str) -> ImageFile:
    if len(axes) != len(image.shape):
        raise InputError(
            f"{image.name} has the shape {image.shape}, which the axes {axes} don't fit. "
            "Give --axes one of T, Z, Y, X and C for each axis."
        )
    image = replace(image, is_renamed=axes != image.axes)
    if image.spacing is not None and len(image.spacing) != sum(a in "ZYX" for a in axes):
        return replace(image, axes=axes, spacing=None, unit=None, origin=None)
    return replace(image, axes=axes)


def _side_view_as_plane(image: ImageFile) -> ImageFile:
    """Call the axes of a side view, such as a confocal's XZ scan, Y and X."""
    spatial = "".join(letter for letter in image.axes or "" if letter in "ZYX")
    if len(spatial) != 2 or "Z" not in spatial:
        return image
    names = str.maketrans(spatial, "YX")
    stated = image.zarr_axes and {a.translate(names): each for a, each in image.zarr_axes.items()}
    return replace(image, axes=str(image.axes).translate(names), zarr_axes=stated)


def _renamed(mask: ImageFile, image_axes: str) -> list[ImageFile]:
    """Split a mask as if it had its image's axes but for C. Return nothing if it can't."""
    letters, order = image_axes.replace("C", ""), list(range(len(mask.shape)))
    if len(order) > len(letters):
        order = [axis for axis in order if mask.shape[axis] > 1]
    if len(order) != len(letters):
        return []
    return time_points(replace(rearranged(mask, order, letters), is_renamed=True, spacing=None))


def _only_frame(path: Path, frames: list[ImageFile]) -> ImageFile:
    if len(frames) > 1:
        raise InputError(f"{path} has {len(frames)} time points. Save each as a file.")
    return frames[0]


def has_channels(mask: ImageFile) -> bool:
    return "C" in (mask.axes or "")


def holds_colors(mask: ImageFile) -> bool:
    """Tell whether its `stored_values` are colors, though perhaps only gray ones."""
    if not has_channels(mask) or mask.dtype != np.uint8:
        return False
    return mask.shape[str(mask.axes).index("C")] > 1


def stored_values(mask: ImageFile) -> ImageFile:
    """Return the mask with one value a pixel: 0xRRGGBB for a color, and masked if transparent."""
    if not has_channels(mask):
        return mask
    axes = str(mask.axes)
    axis = axes.index("C")
    dtype = np.dtype(np.int32) if holds_colors(mask) else mask.dtype

    def merge(array: Any, window: Window) -> NDArray:
        piece = array[(*window[:axis], slice(None), *window[axis:])]
        channels = np.moveaxis(piece, axis, 0)
        colors = channels[:3].astype(dtype)
        is_clear = channels[3] == 0 if len(channels) == 4 else False
        if len(channels) in (3, 4) and holds_colors(mask):
            return np.ma.array(colors[0] << 16 | colors[1] << 8 | colors[2], mask=is_clear)
        if len(channels) in (1, 3, 4) and (colors[1:] == colors[0]).all():
            return np.ma.array(colors[0], mask=is_clear)
        raise InputError(
            f"{mask.name} has {len(channels)} channels of {mask.dtype}. Save it with one value a "
            "pixel, or as 8-bit RGB with one color a class."
        )

    shape = mask.shape[:axis] + mask.shape[axis + 1 :]
    return lazily_derived(mask, merge, shape=shape, dtype=dtype, axes=axes.replace("C", ""))


def recoded(mask: ImageFile, classes: Mapping[int, int], dtype: np.dtype[Any]) -> ImageFile:
    """Replace `stored_values` by their ``classes``. Any other value is masked."""
    import pandas as pd  # slow to import, and `vicinal predict` reads no masks

    values, table = pd.Index(list(classes)), np.array([*classes.values(), 0], dtype)

    def look_up(array: Any, window: Window) -> NDArray:
        stored = array[window]
        found = values.get_indexer(np.asarray(stored, float).ravel()).reshape(stored.shape)
        return np.ma.array(table[found], mask=(found < 0) | np.ma.getmaskarray(stored))

    return lazily_derived(mask, look_up, dtype=dtype)


def check_format(path: Path, source: Path, *, probabilities: bool = False) -> None:
    """Refuse a name whose format can't hold what is predicted for ``source``."""
    row, own = format_of(path, ImageFormat), format_of(source, ImageFormat)
    if (
        row is None
        or not row.can_write(probabilities)
        or (row.needs_own_header and not (own and own.name == row.name))
    ):
        raise InputError(
            f"{path} doesn't name a format for the {'probabilities' if probabilities else 'labels'}"
            f" of {source}. End it in {output_suffix(source, probabilities)}."
        )
    is_picture = own and own.has_sidecars and row.has_sidecars and row is not TIFF
    if is_picture and (sidecar := sidecar_of(first_file(source))):
        raise InputError(
            f"{path} would lose the georeference in {sidecar}. Give it the suffix .tif."
        )


def check_labels(
    path: Path, frames: Sequence[Any], legend: Legend, source: ImageFile, *, has_gaps: bool = False
) -> None:
    """Refuse what `write_labels` would. It needs only the shape of the ``frames``."""
    _writer(path, _labels(frames, legend, source, has_gaps))


def write_labels(
    path: Path, frames: Sequence[Any], legend: Legend, source: ImageFile, *, has_gaps: bool = False
) -> None:
    """Write labels in the smallest type that holds all classes, so that a batch has one type."""
    result = _labels(frames, legend, source, has_gaps)
    _writer(path, result)(path, result)


def write_probabilities(
    path: Path, frames: Sequence[Any], legend: Legend, source: ImageFile
) -> None:
    """Write one channel a class, from arrays with the class axis last."""
    result = OutputImage(frames, np.dtype(np.float32), legend, source, has_classes=True)
    _writer(path, result)(path, result)


def _labels(
    frames: Sequence[Any], legend: Legend, source: ImageFile, has_gaps: bool
) -> OutputImage:
    values = legend.classes.astype(int).tolist()
    values += [legend.nodata] * (has_gaps or source.georeference is not None)
    low, high = min(values), max(values)
    dtypes = _OBJECT_DTYPES if legend.are_objects else _LABEL_DTYPES
    fitting = [t for t in dtypes if np.iinfo(t).min <= low and high <= np.iinfo(t).max]
    if not fitting:
        raise InputError(
            f"The labels of {source.name} run from {low} to {high}, beyond 32 bits. "
            "Fit on masks with smaller values, and with a small --set nodata_label=VALUE."
        )
    return OutputImage(frames, np.dtype(fitting[0]), legend, source, has_classes=False)


def _writer(path: Path, result: OutputImage) -> Callable[[Path, OutputImage], None]:
    """Return the writer for this name, once it is known to be installed and to hold the result."""
    row = format_of(path, ImageFormat)
    assert row, "The name is checked first."
    remedy = "Predict that file to a .tif name."
    if row is TIFF and result.source.georeference is not None:
        row, remedy = GEOTIFF, "Its bands can only be channels, so leave out --axes."
    if misfit := _misfit(row, result):
        raise InputError(f"{path.name}: {row.name} holds {misfit}. {remedy}")
    row.check_installed()
    assert row.write
    return row.write


def _misfit(row: ImageFormat, result: OutputImage) -> str | None:
    """Say what the format holds, if the result is beyond that."""
    name, limits = result.source.name, np.iinfo(row.widest_labels)
    if not row.holds_stacks and (result.source.is_timed or len(result.spatial) > 2):
        stack = "a time series" if result.source.is_timed else "a volume"
        return f"one 2-D image, but the labels of {name} are {stack}"
    if not result.has_classes and not np.can_cast(result.dtype, row.widest_labels):
        if result.legend.are_objects:
            return f"up to {limits.max:,} objects, but {name} has {result.legend.classes.max():,}"
        return (
            f"labels from {limits.min} to {limits.max}, "
            f"but those of {name} have values outside that range"
        )
    return None
