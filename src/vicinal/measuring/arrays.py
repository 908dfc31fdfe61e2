"""`vicinal.measure`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, as_raster
from vicinal.lattice.geometry import whole
from vicinal.lattice.raster import Bands, Raster
from vicinal.lattice.workspace import workspace
from vicinal.measuring.columns import channel_names
from vicinal.measuring.grid import Grid
from vicinal.measuring.objects import Layer, Reading, measured
from vicinal.settings import numbers, threads_of, whole_number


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
    raster = as_raster(labels, "labels")
    ndim = len(raster.shape)
    if ndim not in (2, 3):
        raise InputError(f"labels must be an image or a volume, not of shape {raster.shape}.")
    axes = Axes.checked("ZYX"[-ndim:], raster)
    steps = None if spacing is None else numbers("spacing", spacing, 1e-100, 1e100)
    if steps is not None and len(steps) != ndim:
        raise InputError(f"spacing must have a number for each of the {ndim} axes, not {spacing}.")
    reading = _reading(classes, split, whole_number("min_size", min_size, 0))
    layer = None if image is None else _image(as_raster(image, "image"), axes, channels)
    with workspace(threads_of(n_jobs)) as work:
        found = measured(Layer(raster, axes), layer, reading, Grid.of(ndim, steps), work)
        if not return_numbers:
            return found.table
        every = found.numbers(whole(axes.lattice)).reshape(raster.shape)
    return found.table, every * np.isin(every, found.table["object"])


def _reading(classes: Any, split: bool, min_size: int) -> Reading:
    if classes is None:
        if split:
            raise InputError("split cuts the objects of a class map. Say which with classes.")
        return Reading(numbered=True, min_size=min_size)
    listed = (
        classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    )
    values = [whole_number("Each of classes", value, -(2**63)) for value in listed]
    return Reading(False, values, split, min_size, classes if isinstance(classes, Mapping) else {})


def _image(image: Raster, axes: Axes, channels: Sequence[str] | None) -> Layer:
    layer = on_lattice(image, axes)
    if channels is None:
        return layer
    names, count = list(map(str, channels)), layer.axes.channels
    if channel_names(names, count) != names:
        raise InputError(f"channels must be {count} different name(s), not {channels!r}.")
    return Layer(replace(image, bands=Bands(tuple(names))), layer.axes)


def on_lattice(image: Raster, axes: Axes) -> Layer:
    """Find the axis of channels, if any, of an image that goes with labels of these ``axes``."""
    letters, shape = axes.letters, image.shape
    if shape == axes.shape:
        return Layer(image, Axes.checked(letters, image))
    stated = (image.axes or "").find("C")
    for at in [stated] if stated >= 0 else [len(letters), *range(len(letters))]:
        if (*shape[:at], *shape[at + 1 :]) == axes.shape:
            return Layer(image, Axes.checked(f"{letters[:at]}C{letters[at:]}", image))
    raise InputError(
        f"{image.name} has the shape {shape}, which doesn't fit labels of the shape {axes.shape}. "
        "Give the image that they were made from."
    )
