"""The objects of one class of a painted image's labels, and their measurements."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.formats.images import placing
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.opening import time_points
from vicinal.lattice.axes import Axes, as_raster
from vicinal.lattice.geometry import whole
from vicinal.lattice.workspace import workspace
from vicinal.measuring.arrays import on_lattice
from vicinal.measuring.grid import Grid
from vicinal.measuring.objects import Layer, Reading, measured
from vicinal.runtime import threads_of


@dataclass(frozen=True, eq=False)
class Objects:
    """A ``table`` as ``vicinal measure`` gives it, and its rows' ``numbers`` as an image."""

    table: pd.DataFrame
    numbers: NDArray
    is_timed: bool

    def place_of(self, row: int) -> NDArray:
        """Return the index of the object's middle."""
        time, number = self.table.loc[row, ["time", "object"]]
        frame = self.numbers[time] if self.is_timed else self.numbers
        middle = np.argwhere(frame == number).mean(axis=0).round()
        return np.append([time] * self.is_timed, middle).astype(int)


def find_objects(
    image: ImageFile, labels: NDArray, reading: Reading, stated: ImageFile | None = None
) -> Objects:
    """``labels`` have the image's axes but for C. Its file, if ``stated``, gives the units."""
    frames, tables, numbers = time_points(image), [], []
    is_timed = frames[0].is_timed
    with workspace(threads_of(None)) as work:
        for time, frame in enumerate(frames):
            raster = as_raster(labels[time] if is_timed else labels, "labels")
            axes = Axes.checked(str(frame.axes).replace("C", ""), raster)
            grid = placing.grid_of(stated or frame, axes) or Grid.of(len(axes.letters))
            picture = on_lattice(replace(frame, bands=(stated or frame).bands), axes)
            found = measured(Layer(raster, axes), picture, reading, grid, work)
            every = axes.restore(found.numbers(whole(axes.lattice))[..., None])[..., 0]
            numbers.append(every * np.isin(every, found.table["object"]))
            found.table.insert(0, "time", time)
            found.table.insert(found.table.columns.get_loc("size") + 2, "unit", grid.unit)
            tables.append(found.table)
    table = pd.concat(tables, ignore_index=True)
    return Objects(table, np.stack(numbers) if is_timed else numbers[0], is_timed)
