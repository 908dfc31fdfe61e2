"""Run as a program, this compiles the kernels that a job on images needs last.

Numba compiles on one core, so a second process halves the wait. They meet in its cache on disk.
"""

import numpy as np

from vicinal.context import Appearance, EdgeAware
from vicinal.kernels.pointwise import likeliest, reweigh, softmax
from vicinal.lattice.planes import Tile
from vicinal.learners.forest import Forest


def warm() -> None:
    trees, image = Forest.constant(0, boosted=True), np.ones((8, 8, 1))
    probabilities = trees.probabilities(Tile.of_columns(np.zeros((0, 8), np.uint8)))
    likeliest(reweigh(probabilities, np.ones(2)))
    for context in Appearance(), EdgeAware():
        context.transform(image, image)
    softmax(np.zeros((3, 8)))


if __name__ == "__main__":
    warm()
