"""Running a fitted stack at other scales, for objects of another size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import log

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context, MultiScale, Pyramid
from vicinal.kernels.probabilities import reweigh
from vicinal.labeling.stack.scene import Scene
from vicinal.labeling.stack.stack import Stack
from vicinal.lattice.fields import Field, pointwise
from vicinal.lattice.workspace import Workspace
from vicinal.settings import numbers

POOLINGS = ("max", "mean")
_LARGEST_ZOOM = 16


def zooms_of(shifts: object, contexts: Sequence[Context]) -> tuple[float, ...]:
    """Return the factor γ^k of each shift k. γ is a built-in context's, or else 2."""
    gamma = next((c.gamma for c in contexts if isinstance(c, MultiScale | Pyramid)), 2)
    farthest = round(log(_LARGEST_ZOOM, gamma), 6)
    listed = numbers("shifts", () if shifts is None else shifts, -farthest, farthest)
    return tuple(float(gamma) ** shift for shift in dict.fromkeys(listed or [0]))


@dataclass(frozen=True)
class Shifting:
    """Runs a stack at each of ``zooms``, and pools the answers.

    With ``features``, those are scaled along with the contexts. Of two classes, the ``rarest`` is
    the object, whose largest probability a sample keeps.
    """

    zooms: tuple[float, ...]
    features: bool
    pooling: str
    rarest: int

    @property
    def states_size(self) -> bool:
        """Whether the zooms say that things are larger, or smaller, whatever the pixel size."""
        return not min(self.zooms) <= 1 <= max(self.zooms)

    def run(self, stack: Stack, scene: Scene, work: Workspace, task: str) -> Iterator[Field]:
        """Yield each stage's probabilities, like `Stack.run`."""
        scene.view(work)  # what it finds out about the scene holds for the zoomed copies too
        runs = [
            stack.run(scene.zoomed(zoom), work, task)
            if self.features
            else stack.run(scene, work, task, zoom)
            for zoom in self.zooms
        ]
        pool = _mean if self.pooling == "mean" else partial(_largest, self.rarest)
        for answers in zip(*runs, strict=True):
            yield pointwise(pool, answers, answers[0].count) if len(answers) > 1 else answers[0]


def _mean(*answers: NDArray) -> NDArray:
    return reduce(np.add, answers) / np.float32(len(answers))


def _largest(rarest: int, *answers: NDArray) -> NDArray:
    largest = reduce(np.maximum, answers)
    if len(largest) > 2:
        return reweigh(largest, np.ones(len(largest)))
    largest[1 - rarest] = 1 - largest[rarest]
    return largest
