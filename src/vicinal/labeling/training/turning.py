"""Mirrored and rotated training samples, made by reordering a sample's taps.

Mirroring an image moves each tap to the opposite offset and negates odd derivatives. Doing just
that to the gathered columns costs no second pass over any image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import Planes


@dataclass(frozen=True)
class Turn:
    """Axis a of the turned lattice runs along the original's ``axes[a]``, times ``signs[a]``."""

    axes: tuple[int, ...] = (0, 1, 2)
    signs: tuple[int, ...] = (1, 1, 1)


def symmetries(geometries: Sequence[Geometry]) -> dict[str, list[Turn]]:
    """Return the sets of turns that are worth a try, by name. Only axes spaced alike swap."""
    used, aspects = geometries[0].axes, {geometry.aspect for geometry in geometries}
    swaps = [
        axes
        for axes in permutations(range(3))
        if all(a == b or (a in used and b in used) for a, b in enumerate(axes))
        and all(aspect[a] == aspect[b] for aspect in aspects for a, b in enumerate(axes))
    ]
    flips = list(product(*([1, -1] if axis in used else [1] for axis in range(3))))
    return {
        "left-right mirroring": [Turn(), Turn(signs=(1, 1, -1))],
        "mirroring and rotation": [Turn(*pair) for pair in product(swaps, flips)],
    }


def _sources(planes: Planes, turn: Turn) -> list[tuple[int, int, int, int]] | None:
    """For each tap, return its plane, and the original's plane, offset and sign that it equals."""
    if planes.directions is None:
        return None
    offsets = [tuple(offset) for offset in planes.offsets.tolist()]
    moved = np.empty_like(planes.offsets)
    moved[:, turn.axes] = planes.offsets * turn.signs
    if not set(map(tuple, moved.tolist())) <= set(offsets):
        return None
    places = [offsets.index(tuple(offset)) for offset in moved.tolist()]
    sources = []
    for plane in range(planes.field.count):
        first, rank = divmod(plane, len(planes.directions))
        along = planes.directions[rank]
        if along:
            rank = planes.directions.index(tuple(sorted(turn.axes[axis] for axis in along)))
        sign = int(np.prod([turn.signs[axis] for axis in along]))
        sources += [(plane, first * len(planes.directions) + rank, p, sign) for p in places]
    return sources


def can_turn(layout: Sequence[Planes], turns: Sequence[Turn]) -> bool:
    return all(_sources(planes, turn) is not None for planes in layout for turn in turns)


def turned(columns: NDArray, layout: Sequence[Planes], turns: Sequence[Turn]) -> NDArray:
    """Return the byte ``columns`` (n_columns, n) with the rows taking the ``turns`` in rotation."""
    if len(turns) == 1:
        return columns
    out = np.empty_like(columns)
    for rank, turn in enumerate(turns):
        rows, start = slice(rank, None, len(turns)), 0
        for planes in layout:
            sources = _sources(planes, turn)
            assert sources is not None
            assert planes.quantizer is not None
            for column, (plane, source, place, sign) in enumerate(sources, start):
                codes = columns[start + source * len(planes.offsets) + place, rows]
                if (plane, 1) != (source, sign):
                    codes = planes.quantizer.recoding(source, sign, plane)[codes]
                out[column, rows] = codes
            start += planes.n_taps
    return out
