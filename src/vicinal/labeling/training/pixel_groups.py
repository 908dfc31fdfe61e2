"""Groups that are given pixel by pixel, such as the polygons that labels were drawn as."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.stack.targets import UNLABELED, Targets, is_labeled
from vicinal.late import pd
from vicinal.lattice.geometry import bounding_box, starts
from vicinal.lattice.raster import Raster


@dataclass(frozen=True, eq=False)
class PixelGroups:
    """An array like the mask for each scene. Equal values are one group, in whichever scene."""

    rasters: list[Raster]

    def class_counts(self, scenes: Sequence[Any], targets: Targets) -> pd.DataFrame:
        """Count the labeled pixels, with a row for each scene and group, and a column a class."""
        found = []
        for index, (scene, raster) in enumerate(zip(scenes, self.rasters, strict=True)):
            array, axes = raster.read(), scene.axes.of_mask()
            if raster.shape != axes.shape:
                raise InputError(
                    f"{raster.name} has shape {raster.shape}, but the mask has {axes.shape}."
                )
            for box in targets.codes[index].tiles():
                codes = targets.codes[index].read(box)
                if not (labeled := codes != UNLABELED).any():
                    continue
                groups = axes.read(array, box)[labeled]
                if not is_labeled(groups, None).all():
                    raise InputError(
                        f"{raster.name}: some labeled pixels have no group. Give each one a group."
                    )
                pixels = {"scene": index, "group": np.asarray(groups), "code": codes[labeled]}
                found.append(pd.DataFrame(pixels).value_counts())
        counts = pd.concat(found).reset_index()
        return counts.pivot_table("count", ["scene", "group"], "code", "sum", fill_value=0)

    def positions(self, index: int, scene: Any, groups: pd.Index, points: NDArray) -> NDArray:
        """Return where in ``groups`` that of each of a scene's ``points`` (n, 3) is."""
        if not len(points):
            return np.zeros(0, int)
        box = bounding_box(points)
        values = scene.axes.of_mask().read(self.rasters[index].read(), box)[0]
        return groups.get_indexer(np.asarray(values)[*(points - starts(box)).T])
