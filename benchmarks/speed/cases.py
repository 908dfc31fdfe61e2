"""Every speed case, by name."""

from collections.abc import Callable
from functools import partial

from benchmarks.speed.forest_kernel import compare_kernels
from benchmarks.speed.timing import Timing
from benchmarks.speed.whole_image import compare_on_mosaic

_on_large_image = partial(compare_on_mosaic, shape=(2048, 2048), training_shape=(512, 512))

# A case takes the number of threads.
CASES: dict[str, Callable[[int], list[Timing]]] = {
    "kernel": compare_kernels,
    "two-classes": partial(_on_large_image, n_classes=2),
    "eight-classes": partial(_on_large_image, n_classes=8),
}
