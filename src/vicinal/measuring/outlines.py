"""Objects' outlines along the edges of their pixels, with their holes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import import_extra
from vicinal.lattice.geometry import Shape, starts, tiles
from vicinal.measuring.objects import TILE, Measured
from vicinal.progress import report

PURPOSE = "Tracing outlines"


class Outline(NamedTuple):
    """A Shapely ``shape`` in slice ``z`` of a table's ``row``. (0, 0) is the image's corner."""

    row: int
    z: int
    shape: Any


def outlines(found: Measured, lattice: Shape) -> Iterator[list[Outline]]:
    """Yield, for each tile, the objects that end in it. Only unfinished ones are held."""
    shapely = import_extra("shapely", "geo", PURPOSE)
    numbers, missing = pd.Index(found.table["object"]), found.table["size"].to_numpy(copy=True)
    parts: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    boxes = tiles(lattice, TILE)
    for done, box in enumerate(boxes, 1):
        values, (front, top, left) = found.numbers(box), starts(box)
        rows = np.full(values.shape, -1, np.int32)
        rows[values != 0] = numbers.get_indexer(values[values != 0])
        for z, plane in enumerate(rows, front):
            for row, shape in _traced(plane, left, top):
                parts[row][z].append(shape)
        seen, counts = np.unique(rows[rows >= 0], return_counts=True)
        missing[seen] -= counts
        yield [
            # Without tolerance, simplifying only drops the corners that a seam left on an edge.
            Outline(row, z, own[0] if len(own) == 1 else shapely.union_all(own).simplify(0))
            for row in seen[missing[seen] == 0].tolist()
            for z, own in sorted(parts.pop(row).items())
        ]
        report(PURPOSE, done, len(boxes))


def _traced(rows: NDArray, left: int, top: int) -> Iterator[tuple[int, Any]]:
    shapely = import_extra("shapely", "geo", PURPOSE)
    features = import_extra("rasterio.features", "geo", PURPOSE)
    corner = import_extra("rasterio.transform", "geo", PURPOSE).Affine.translation(left, top)
    for polygon, row in features.shapes(rows, rows >= 0, transform=corner):
        shell, *holes = map(np.array, polygon["coordinates"])
        shape = shapely.polygons(shell, [shapely.linearrings(hole) for hole in holes] or None)
        # A ring may touch itself at a corner, which GIS programs and QuPath refuse.
        yield int(row), shape if shape.is_valid else shapely.make_valid(shape)
