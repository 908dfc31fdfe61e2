"""Lines a mask or a detector's maps up with their image.

Lining up goes by what both files say of their place. Axes are swapped and reversed, but nothing
is resampled. A file that says nothing is taken to be stored as its image is.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra
from vicinal.io.images import arrays
from vicinal.io.images.image_file import (
    SIDEWAYS,
    ImageFile,
    rearranged,
    standard,
    to_ground,
    upright,
)
from vicinal.lattice.geometry import Shape
from vicinal.lattice.raster import MICROMETERS

_TOLERANCE = 0.25  # pixels
_STEP_TOLERANCE = 0.05  # People round pixel sizes as they type them.


class _Alignment(NamedTuple):
    """The file's axis for each of the image's, those that run backward, and why it fails, if so."""

    order: list[int | None]
    flipped: list[int]
    fault: str | None


class _AxisScale(NamedTuple):
    """An axis's step, and its start if that is stated: in micrometers, or in no known unit."""

    step: float
    start: float | None
    is_metric: bool


def aligned(file: ImageFile, image: ImageFile) -> ImageFile:
    """Return the file with its pixels in the image's stored order, or refuse another grid."""
    if file.nifti_header is not None and image.nifti_header is not None:
        # An affine says nothing of an image whose channels lie along one of its three axes.
        return file if 0 <= _channel_axis(image) < 3 else _by_affines(file, image)
    if all(to_ground(each.georeference) is not None for each in (file, image)):
        return _on_the_ground(file, image)
    sides = tuple(_spatial(file).values()) or file.shape
    if image.unturned == sides[-2:] and not (file.unturned or file.is_upright):
        if image.orientation not in SIDEWAYS or sides[-2] == sides[-1]:
            raise InputError(
                f"{image.name} is turned by its orientation tag, and {file.name} has none, so it "
                "may fit the image as shown or as stored. If it fits as shown, save the image "
                "upright without the tag. If it fits as stored, give it the image's tag."
            )
        named = replace(file, axes=file.axes or "YX".rjust(len(sides), "?"))
        file = replace(upright(named, image.orientation), axes=file.axes)  # Only that fits.
    # A plain picture's axes are called Y and X only for want of other names.
    states_axes = file.zarr_axes or file.spacing or len(_spatial(file)) == 3
    if states_axes and not image.is_renamed and _share_names(file, image):
        return _by_names(file, image)
    return file


def reshaped(file: ImageFile, image: ImageFile) -> ImageFile | None:
    """Add and drop axes of length one to match the image, or return None if that isn't enough."""
    own = [axis for axis in range(len(file.shape)) if axis != _channel_axis(file)]
    shapes = _spatial_shapes(image)
    if tuple(file.shape[axis] for axis in own) in shapes:
        return file
    long = [axis for axis in own if file.shape[axis] > 1]
    for shape in shapes:
        if [n for n in shape if n > 1] == [file.shape[axis] for axis in long]:
            return _in_order(file, [long.pop(0) if n > 1 else None for n in shape])
    if _share_names(file, image) and _spatial(file) == _spatial(image):
        return _by_names(file, image)
    return None


def _channel_axis(file: ImageFile) -> int:
    return (file.axes or "").find("C")


def _spatial(file: ImageFile) -> dict[str, int]:
    return {a: n for a, n in zip(file.axes or "", file.shape, strict=False) if a != "C"}


def _spatial_shapes(image: ImageFile) -> list[Shape]:
    """List the shapes that its mask may have. If it names no axes, any may hold its channels."""
    if image.axes is not None:
        return [tuple(_spatial(image).values())]
    shapes = [image.shape[:axis] + image.shape[axis + 1 :] for axis in range(len(image.shape))]
    return [shape for shape in (*shapes, image.shape) if len(shape) in (2, 3)]


def _in_order(
    file: ImageFile, order: Sequence[int | None], flipped: Sequence[int] = ()
) -> ImageFile:
    channels = [axis] if (axis := _channel_axis(file)) >= 0 else []
    return rearranged(
        file, [*order, *channels], "ZYX"[-len(order) :] + "C" * len(channels), flipped
    )


def _refusal(file: ImageFile, image: ImageFile, cause: str, tool: str) -> InputError:
    return InputError(
        f"{file.name} is on another grid than {image.name}: {cause}. Resample it to the image's "
        f"grid by nearest neighbor{tool}"
    )


def _sizes(own: Sequence[int], wanted: Sequence[int]) -> str:
    return f"it has {' x '.join(map(str, own))} pixels, not {' x '.join(map(str, wanted))}"


def _alignment(shape: Shape, wanted: Shape, to_image: Callable[[NDArray], NDArray]) -> _Alignment:
    """Find it by where ``to_image``, which maps indices (ndim, n), puts the file's corners."""
    ndim, long = len(shape), [axis for axis, n in enumerate(shape) if n > 1]
    ends = [(-0.5, n - 0.5) if n > 1 else (0.0,) for n in shape]
    corners = np.transpose(list(product(*ends)))
    places, expected = to_image(corners), np.zeros(corners.shape)
    order: list[int | None] = [None] * ndim
    flipped = []
    for axis in long:
        direction = (places - places[:, :1]) @ np.sign(corners[axis] - corners[axis].mean())
        target = int(np.abs(direction).argmax())
        order[target], expected[target] = axis, corners[axis]
        if direction[target] < 0:
            flipped.append(axis)
            expected[target] = shape[axis] - 1 - corners[axis]
    own = tuple(1 if axis is None else shape[axis] for axis in order)
    shift, fault = np.abs(places - expected).max(), None
    if own[: len(wanted)] != wanted and sorted(shape[: len(wanted)]) != sorted(wanted):
        fault = _sizes(shape, wanted)
    elif own[: len(wanted)] != wanted or not {*long} <= {*order}:
        fault = "its axes point in other directions"
    elif not shift <= _TOLERANCE:
        fault = f"its corners lie up to {shift:,.1f} pixels away"
    return _Alignment(order, flipped, fault)


def _by_affines(file: ImageFile, image: ImageFile) -> ImageFile:
    """Line up two NIfTI files."""
    ours, theirs = arrays.nifti_affines(file.nifti_header), arrays.nifti_affines(image.nifti_header)
    shape, wanted = (*file.shape, 1, 1)[:3], image.nifti_header.get_data_shape()[:3]
    scale = 1.0
    if (unit := arrays.nifti_unit(image.nifti_header)) and file.unit:
        scale = MICROMETERS[file.unit] / MICROMETERS[unit]

    def align(own: NDArray, its: NDArray) -> _Alignment:
        matrix = np.linalg.solve(its, own * [[scale], [scale], [scale], [1]])
        return _alignment(shape, wanted, lambda indices: matrix[:3, :3] @ indices + matrix[:3, 3:])

    # Editors keep one or the other of a header's two affines.
    candidates = [align(*pair) for pair in product(ours, theirs)]
    if found := next((each for each in candidates if each.fault is None), None):
        axes = file.axes and "ZYX" + "C" * (len(file.shape) > 3)
        return rearranged(file, [*found.order, *range(3, len(file.shape))], axes, found.flipped)
    if not candidates:
        return file
    if arrays.is_default_affine(ours[0]):
        # Its maker kept either the image's order or the directions that it states.
        directions = np.linalg.solve(theirs[0], ours[0])[:3, :3]
        if (2 * np.diag(directions) > np.abs(directions).sum(axis=0)).all():
            return file
        raise InputError(
            f"{file.name} has only a default affine, whose axes point otherwise than those of "
            f"{image.name}, so the order of its voxels is unknown. If it is the image's, save it "
            "with the image's affine: nibabel.Nifti1Image(VALUES, IMAGE.affine)."
        )
    raise _refusal(
        file,
        image,
        str(candidates[0].fault),
        ", for instance with nibabel.processing.resample_from_to(MASK, IMAGE, order=0). If only "
        "its header is wrong, save it with the image's affine.",
    )


def _on_the_ground(file: ImageFile, image: ImageFile) -> ImageFile:
    """Line up two maps. Their CRS may differ, as long as the pixels lie in the same places."""
    ours, theirs = file.georeference, image.georeference
    own, its = to_ground(ours), to_ground(theirs)
    assert ours and theirs and own is not None and its is not None
    shape, wanted = (tuple(_spatial(each).values())[-2:] for each in (file, image))
    if ours == theirs and shape == wanted:
        return file  # Control points that lie in a line would fit no transform.

    def to_image(indices: NDArray) -> NDArray:
        places = own[:2, :2] @ (indices[::-1] + 0.5) + own[:2, 2:]
        if ours.crs and theirs.crs and ours.crs != theirs.crs:
            warp = import_extra("rasterio.warp", "geo", "Comparing two map projections")
            try:
                places = np.array(warp.transform(ours.crs, theirs.crs, *places))
            except Exception as error:  # GDAL's errors have no public type.
                cause = f"it lies outside that map projection ({error})"
                raise _refusal(file, image, cause, ", or assign it the right CRS.") from error
        return (np.linalg.pinv(its[:2, :2]) @ (places - its[:2, 2:]))[::-1] - 0.5

    order, flipped, fault = _alignment(shape, wanted, to_image)
    if fault:
        raise _refusal(
            file, image, fault, ", for instance with: rio warp LABELS NEW.tif --like IMAGE"
        )
    first = 0 if _channel_axis(file) == 2 else len(file.shape) - 2
    order = [axis if axis is None else axis + first for axis in order]
    order = [*range(first), *order, *range(first + 2, len(file.shape))]
    return rearranged(file, order, file.axes, [axis + first for axis in flipped])


def _share_names(file: ImageFile, image: ImageFile) -> bool:
    """Tell whether both name the same axes. NIfTI's have no names, whatever we call them."""
    has_names = all(each.axes and each.nifti_header is None for each in (file, image))
    return has_names and _spatial(file).keys() == _spatial(image).keys()


def _by_names(file: ImageFile, image: ImageFile) -> ImageFile:
    """Line up by the axes' letters, and refuse another pixel size or position."""
    own, wanted, axes = _spatial(file), _spatial(image), str(file.axes)
    remedy = ". If only its metadata is wrong, give it the image's axes, pixel size and position."
    if own != wanted:
        if list(own) == list(wanted):
            return file  # The labeler's own message covers this.
        cause = f"along {''.join(wanted)} {_sizes([own[a] for a in wanted], [*wanted.values()])}"
        raise _refusal(file, image, cause, remedy)
    ours, theirs, flipped = _axis_scales(file), _axis_scales(image), []
    if all(each in ((1, None, False), (1, 0, False)) for each in ours.values()):
        ours = {}  # OME-Zarr demands a scale, so writers that know none give 1.
    for letter, length in wanted.items():
        mine, its = ours.get(letter), theirs.get(letter)
        if not mine or not its or length == 1 or mine.is_metric != its.is_metric:
            continue
        ratio = mine.step / its.step
        flipped += [axes.index(letter)] * (ratio < 0)
        if not abs(abs(ratio) - 1) <= _STEP_TOLERANCE:
            cause = f"along {letter} its pixels are {abs(ratio):.3g} times as large"
            raise _refusal(file, image, cause, remedy)
        if mine.start is not None and image.zarr_axes:
            shift = abs((mine.start - (its.start or 0)) / its.step - (length - 1) * (ratio < 0))
            if not shift <= _TOLERANCE:
                cause = f"along {letter} it lies {shift:,.1f} pixels away"
                raise _refusal(file, image, cause, remedy)
    return _in_order(file, [axes.index(letter) for letter in wanted], flipped)


def _axis_scales(file: ImageFile) -> dict[str, _AxisScale]:
    if file.is_renamed:
        return {}
    if file.zarr_axes is None:
        size = MICROMETERS.get(file.unit or "")
        steps = zip(_spatial(file), file.spacing or (), strict=False)
        # ImageJ takes slices to be 1 apart unless it is told.
        return {
            a: _AxisScale(s * size, None, True) for a, s in steps if size and (a, s) != ("Z", 1)
        }
    scales = {}
    for letter, (entry, scale, shift) in file.zarr_axes.items():
        factor, unit = standard((1, entry.get("unit")))
        size = factor * MICROMETERS.get(unit or "", 0)
        if scale and letter in "ZYX":
            scales[letter] = _AxisScale(
                scale * (size or 1), shift and shift * (size or 1), bool(size)
            )
    return scales
