"""Running a fitted stack at other scales, for objects of another size."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from math import log

import numpy as np
from numpy.typing import NDArray

from vicinal._settings import numbers
from vicinal.context import MultiScale, Pyramid
from vicinal.kernels.probabilities import reweigh
from vicinal.labeling.stack.scene import Scene
from vicinal.labeling.stack.stages import Stack
from vicinal.lattice.fields import Field, pointwise
from vicinal.lattice.workspace import Workspace

POOLINGS = ("max", "mean")
_LARGEST_ZOOM = 16


def zooms_of(shifts: object, stack: Stack) -> list[float]:
    """Return the factor γ^k of each shift k. γ is a built-in context's, or else 2."""
    gamma = next((c.gamma for c in stack.contexts if isinstance(c, MultiScale | Pyramid)), 2)
    farthest = round(log(_LARGEST_ZOOM, gamma), 6)
    listed = numbers("shifts", () if shifts is None else shifts, -farthest, farthest)
    return [float(gamma) ** shift for shift in dict.fromkeys(listed or [0])]


class Shifted:
    """Runs a stack at each of ``zooms``, and pools the answers.

    With ``features``, those are scaled along with the contexts. Of two classes, the ``rarest`` is
    the object, whose largest likelihood a sample keeps.
    """

    def __init__(
        self, stack: Stack, zooms: Sequence[float], features: bool, pooling: str, rarest: int
    ) -> None:
        self.stack, self.features = stack, features
        self.readers = {zoom: stack.readers() for zoom in zooms}
        self.pool = _mean if pooling == "mean" else partial(_largest, rarest)

    def run(self, scene: Scene, work: Workspace, task: str) -> Iterator[Field]:
        """Yield each stage's probabilities, like `Stack.run`."""
        scene.view(work)  # what it finds out about the scene holds for the zoomed copies too
        runs = [
            self.stack.run(scene.zoomed(zoom), readers, work, task)
            if self.features
            else self.stack.run(scene, readers, work, task, zoom)
            for zoom, readers in self.readers.items()
        ]
        for answers in zip(*runs, strict=True):
            several = len(answers) > 1
            yield pointwise(self.pool, answers, answers[0].count) if several else answers[0]


def _mean(*answers: NDArray) -> NDArray:
    return reduce(np.add, answers) / np.float32(len(answers))


def _largest(rarest: int, *answers: NDArray) -> NDArray:
    largest = reduce(np.maximum, answers)
    if len(largest) > 2:
        return reweigh(largest, np.ones(len(largest)))
    largest[1 - rarest] = 1 - largest[rarest]
    return largest
