"""Finds the objects of a label image of any size, and measures them tile by tile."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, as_raster, local_copy
from vicinal.lattice.geometry import Box, Shape, grown, tiles, whole, within
from vicinal.lattice.necks import split_at_necks
from vicinal.lattice.numbering import OBJECT, ObjectKinds, numbered
from vicinal.lattice.raster import Bands, Raster
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.measuring.columns import Sums, intensity_columns, merged, shape_columns, tile_sums
from vicinal.measuring.grid import PhysicalGrid
from vicinal.settings import number, numbers, threads_of, whole_number

WHOLE = 2**22  # samples; in a larger image, objects are found block by block
TILE = 2**20
_WIDEST_RING = 256
_SPLIT_MARGINS = {2: 64, 3: 24}


@dataclass(frozen=True)
class ObjectDefinition:
    """What counts as an object in a label image.

    If the labels are ``numbered``, each value but 0 is one object. Otherwise an object is a
    connected piece of one of the ``classes``, by default of any value but 0. An object that meets
    samples without data counts as touching the border, unless ``nodata_is_background``.
    """

    numbered: bool
    classes: Collection[int] | None = None
    split: bool = False
    min_size: int = 1
    names: Mapping[int, str] = field(default_factory=dict)
    nodata: int | None = None
    nodata_is_background: bool = False


@dataclass(frozen=True)
class MeasuredObjects:
    """A ``table`` with a row for each object, from labels with these ``axes``.

    ``n_samples`` counts the samples that have data. ``numbers`` reads the objects' numbers
    (z, y, x) in a box, where it may also show objects that were too small for the table.
    """

    table: pd.DataFrame
    n_samples: int
    axes: Axes
    numbers: Callable[[Box], NDArray]
    sizes: NDArray  # of the rows, also if the table leaves them out

    def number_image(self) -> NDArray:
        """Return an array like the labels that holds the table's objects, and else 0."""
        every = self.axes.restore(self.numbers(whole(self.axes.lattice))[..., None])[..., 0]
        return every * np.isin(every, self.table["object"])


def measure(
    labels: Any,
    image: Any = None,
    *,
    classes: int | Iterable[int] | Mapping[int, str] | None = None,
    split: bool = False,
    min_size: int = 1,
    spacing: Sequence[float] | None = None,
    channels: Sequence[str] | None = None,
    return_numbers: bool = False,
    n_jobs: int | None = None,
    ring: float = 0,
) -> Any:
    """Measure each object of a label image.

    Parameters
    ----------
    labels : array of shape ([z,] y, x)
        A number for each object and 0 for the background, unless ``classes`` are given.
        NaN and masked samples have no data.
    image : array of shape ([z,] y, x), perhaps with a last or else a first axis of channels
        Adds each channel's mean, std, min, max and sum.
    classes : int, list of int, or dict from int to name
        Reads ``labels`` as a class map. An object is then a connected piece of one of these.
    split : bool
        Cut touching objects of the ``classes`` apart at their necks.
    min_size : int
        Leave out objects of fewer samples.
    spacing : sequence of float
        The distance between samples along each axis of ``labels``. All but ``size`` is in its unit.
    channels : sequence of str
        The channels' names, for the columns. By default they are numbered from 1.
    return_numbers : bool
        Also return an array like ``labels`` that holds each row's ``object``, and else 0.
    n_jobs : int or None
        The number of threads. None means all cores.
    ring : float
        Also measure the ``image`` up to this many pixels around each object. That leaves out
        other objects, and what lies nearer to one of those.

    Returns
    -------
    pandas.DataFrame
        A row for each object, with the columns of ``vicinal measure``.

    Examples
    --------
    >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 2]])
    >>> measure(labels, classes={1: "cell"}, spacing=(2, 2))[["object", "class", "size", "area"]]
       object class  size  area
    0       1  cell     4  16.0
    1       2  cell     1   4.0
    """
    labels = as_raster(labels, "labels")
    ndim = len(labels.shape)
    if ndim not in (2, 3):
        raise InputError(f"labels must be an image or a volume, not of shape {labels.shape}.")
    axes = Axes.checked("ZYX"[-ndim:], labels)
    steps = None if spacing is None else numbers("spacing", spacing, 1e-100, 1e100)
    if steps is not None and len(steps) != ndim:
        raise InputError(f"spacing must have a number for each of the {ndim} axes, not {spacing}.")
    definition = _definition(classes, split, whole_number("min_size", min_size, 0))
    image = None if image is None else as_raster(image, "image")
    if image and channels is not None:
        names, count = list(map(str, channels)), image_axes_of(image, axes).channels
        if _channel_names(names, count) != names:
            raise InputError(f"channels must be {count} different name(s), not {channels!r}.")
        image = replace(image, bands=Bands(tuple(names)))
    with workspace(threads_of(n_jobs)) as work:
        grid = PhysicalGrid.of(ndim, steps)
        found = measure_objects(labels, axes, image, definition, grid, work, width=ring)
        return (found.table, found.number_image()) if return_numbers else found.table


def _definition(classes: Any, split: bool, min_size: int) -> ObjectDefinition:
    if classes is None:
        if split:
            raise InputError("split cuts the objects of a class map. Say which with classes.")
        return ObjectDefinition(numbered=True, min_size=min_size)
    names = classes if isinstance(classes, Mapping) else {}
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        classes = [classes]
    values = [whole_number("Each of classes", value, -(2**63)) for value in classes]
    return ObjectDefinition(False, values, split, min_size, names)


def measure_objects(
    labels: Raster,
    axes: Axes,
    image: Raster | None,
    definition: ObjectDefinition,
    grid: PhysicalGrid,
    work: Workspace,
    task: str = "",
    width: float = 0,
) -> MeasuredObjects:
    """Measure labels that have these ``axes``, and a ring of this ``width`` around each object.

    It reports progress if a ``task`` is named.
    """
    if number("The ring's width in pixels", width, 0, _WIDEST_RING) and not image:
        raise InputError("A ring measures the image around each object, so give the image too.")
    image_axes = image_axes_of(image, axes) if image else axes
    stored = local_copy(labels.read(), work, "")
    read = partial(read_labels, labels.name, stored, axes, definition.nodata)
    pieces = None if definition.numbered else _pieces(read, axes, definition, grid, work, task)
    pixels = image and local_copy(image.read(), work, "")
    ring = (grid.ndim - 2, 1, 1)  # Borders and perimeters depend on the samples around a tile.

    def sum_up(box: Box) -> tuple[Sums, int]:
        around = grown(box, ring, ring, axes.lattice)
        own, (classes, has_data) = within(box, around), read(around)
        found = pieces(around) if pieces else classes
        sides = zip(ring, own, found.shape, strict=True)
        padding = [(r - side.start, r - (n - side.stop)) for r, side, n in sides]
        channels = list(image_axes.read(pixels, around)) if image else []
        is_gap = ~has_data & (not definition.nodata_is_background)
        for channel in channels:
            is_gap |= np.ma.getmaskarray(channel) | np.isnan(np.asarray(channel))
        is_border = _beside(np.pad(is_gap, padding, constant_values=True), ring)
        ringed = np.pad(found[own[0]], [(0, 0), *padding[1:]])
        sums = tile_sums(ringed, classes[own], is_border, [c[own] for c in channels], box, grid)
        return sums, int(np.count_nonzero(has_data[own]))

    def numbers_in(box: Box) -> NDArray:
        return pieces(box) if pieces else read(box)[0]

    def sum_up_rings(box: Box) -> Sums:
        rings = np.pad(_rings(numbers_in, box, axes.lattice, grid, width), [(0, 0), (1, 1), (1, 1)])
        inner = rings[:, 1:-1, 1:-1]
        return tile_sums(rings, inner, inner < 0, list(image_axes.read(pixels, box)), box, grid)

    boxes = tiles(axes.lattice, TILE)
    parts, counts = zip(*work.map(sum_up, boxes, task and "Measuring"), strict=True)
    sums = merged(parts)
    is_kept = sums["size"] >= definition.min_size
    sums = {key: sums.pop(key)[is_kept] for key in list(sums)}
    names = _channel_names(image.bands.names, image_axes.channels) if image else []
    columns = {
        "object": sums["object"].astype(np.uint64 if sums["object"].dtype == np.uint64 else int),
        "class": _class_column(sums["class"], definition),
        **shape_columns(sums, grid),
        **intensity_columns(sums, names),
    }
    table = pd.DataFrame(columns, copy=False)
    if width:
        around = merged(work.map(sum_up_rings, boxes, task and "Measuring rings"))
        rings = pd.DataFrame({"size": around["size"], **intensity_columns(around, names)})
        rings = rings.set_axis(around["object"]).reindex(sums["object"]).reset_index(drop=True)
        rings["size"] = rings["size"].fillna(0).astype(int)
        table = table.join(rings.add_prefix("ring_"))
    return MeasuredObjects(table, sum(counts), axes, numbers_in, sums["size"])


def _rings(
    numbers: Callable[[Box], NDArray], box: Box, shape: Shape, grid: PhysicalGrid, width: float
) -> NDArray:
    """Number the background in a box by the nearest object, if that is within the ``width``."""
    geometry = grid.geometry(shape)
    reach = tuple(map(ceil, geometry.samples(width)))
    around = grown(box, reach, reach, shape)
    found = numbers(around)
    if found.any():
        distances, nearest = ndimage.distance_transform_edt(
            found == 0, geometry.aspect, return_indices=True
        )
        found = found[*nearest] * ((distances > 0) & (distances <= width))
    return found[within(box, around)]


def with_kinds(table: pd.DataFrame, kinds: ObjectKinds | None, are_points: bool) -> pd.DataFrame:
    """Give a table of numbered objects what their model says of them.

    Objects that ``are_points`` only mark places, so all that depends on an outline is left out.
    """
    if are_points:
        kept = table.columns.str.fullmatch(r"file|time|object|class|unit|[xyz]|(ring_)?mean_.*")
        table = table.loc[:, kept]
    if kinds is None:
        return table
    if len(kinds.names) == 1:
        return table.assign(**{"class": kinds.names[0]})
    # An object that somebody drew in afterwards has no kind.
    rows = table["object"].to_numpy() - 1
    rows = np.where((rows >= 0) & (rows < len(kinds.codes)), rows, -1).astype(int)
    names = np.array([*kinds.names, OBJECT], object)[np.append(kinds.codes, -1).astype(int)]
    table = table.assign(**{"class": names[rows]})
    probabilities = np.append(kinds.probabilities, np.nan).round(3)[rows]
    table.insert(table.columns.get_loc("class") + 1, "probability", probabilities)
    return table


def image_axes_of(image: Raster, axes: Axes) -> Axes:
    """Find the axis of channels, if any, of an image that goes with labels of these ``axes``."""
    letters, shape = axes.letters, image.shape
    if shape == axes.shape:
        return Axes.checked(letters, image)
    stated = (image.axes or "").find("C")
    for at in [stated] if stated >= 0 else [len(letters), *range(len(letters))]:
        if (*shape[:at], *shape[at + 1 :]) == axes.shape:
            return Axes.checked(f"{letters[:at]}C{letters[at:]}", image)
    raise InputError(
        f"{image.name} has the shape {shape}, which doesn't fit labels of the shape {axes.shape}. "
        "Give the image that they were made from."
    )


def _channel_names(stated: Sequence[str], count: int) -> list[str]:
    """Return the ``stated`` names if each channel has one of its own, or else 1, 2 and so on."""
    if len(stated) == len(set(filter(None, stated))) == count:
        return list(stated)
    return [str(number + 1) for number in range(count)]


def _beside(is_gap: NDArray, ring: Shape) -> NDArray:
    """Tell which of the samples inside the ``ring`` are a gap, or share a side with one."""
    inner = [slice(r, n - r) for r, n in zip(ring, is_gap.shape, strict=True)]
    found = is_gap[*inner].copy()
    for axis in np.flatnonzero(ring):
        for side in slice(None, -2), slice(2, None):
            found |= is_gap[*inner[:axis], side, *inner[axis + 1 :]]
    return found


def _class_column(values: NDArray, definition: ObjectDefinition) -> NDArray:
    if definition.numbered:
        return np.array([OBJECT], object).repeat(len(values))
    if not definition.names:
        return values.astype(int)
    found, indices = np.unique(values, return_inverse=True)
    return np.array([definition.names.get(v, str(v)) for v in found.tolist()], object)[indices]


def read_labels(
    name: str, array: Any, axes: Axes, nodata: int | None, box: Box
) -> tuple[NDArray, NDArray]:
    """Return whole numbers (z, y, x) with 0 for no data, and where there is data."""
    stored = axes.read(array, box)[0]
    values, has_data = np.asarray(stored), ~np.ma.getmaskarray(stored)
    if nodata is not None:
        has_data &= values != nodata
    if values.dtype.kind == "f":
        has_data &= ~np.isnan(values)
    if not has_data.all():
        values = np.where(has_data, values, values.dtype.type(0))
    if values.dtype.kind in "ui":
        return values, has_data
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    if (is_odd := integers != values).any():
        raise InputError(
            f"{name} holds the value {values[is_odd][0]:g}, but labels are whole numbers. "
            "Give the label image, not a picture or probabilities."
        )
    return integers, has_data


def _pieces(
    read: Callable[[Box], tuple[NDArray, NDArray]],
    axes: Axes,
    definition: ObjectDefinition,
    grid: PhysicalGrid,
    work: Workspace,
    task: str,
) -> Callable[[Box], NDArray]:
    """Number the connected pieces of a class map, and return a function that reads the numbers."""
    geometry, is_whole = grid.geometry(axes.lattice), prod(axes.lattice) <= WHOLE
    wanted, reach = definition.classes, _SPLIT_MARGINS[grid.ndim] if definition.split else 0

    def find(box: Box) -> NDArray:
        classes, inside = read(box)
        inside &= classes != 0 if wanted is None else np.isin(classes, list(wanted))
        if not definition.split:
            codes = (classes.astype(np.int64) + (classes >= 0)) * inside  # Class 0 may be wanted.
            found = label(codes, connectivity=1)
            return found if is_whole else _without_specks(found, definition.min_size)
        found = np.zeros(classes.shape, np.int32)
        for value in pd.unique(classes[inside]):
            own = inside & (classes == value)
            # A block can't tell a neck from a bulge where the shape is thicker than its margin.
            parts = split_at_necks(own, geometry, np.inf if is_whole else 0.75 * reach)
            found = np.where(own, parts + found.max(), found)
        return found

    if is_whole:
        return find(whole(axes.lattice)).__getitem__
    margin = tuple(map(ceil, geometry.samples(reach)))
    agreement = 0.5 if definition.split else 0
    pieces = numbered(find, axes.lattice, margin, work, agreement, task and "Finding objects")
    return lambda box: pieces.read(box)[0]


def _without_specks(found: NDArray, min_size: int) -> NDArray:
    """Drop the small pieces that end within a block, of which a noisy map has too many to hold."""
    if min_size <= 1:
        return found
    is_kept = np.bincount(found.ravel()) >= min_size
    for axis in np.flatnonzero(np.array(found.shape) > 1):
        is_kept[found.take([0, -1], axis)] = True
    return found * is_kept[found]
