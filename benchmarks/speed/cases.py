"""Every speed case, by name."""

from collections.abc import Callable
from functools import partial

from benchmarks.speed.forest_kernel import compare_kernels
from benchmarks.speed.mosaics import MosaicTask
from benchmarks.speed.scaling import compare_sizes
from benchmarks.speed.scribbles import compare_refits
from benchmarks.speed.timing import Growth, Timing
from benchmarks.speed.whole_image import compare_on_mosaic, compare_threads

_TWO_CLASSES = MosaicTask(shape=(2048, 2048), training_shape=(512, 512), n_classes=2)
_EIGHT_CLASSES = MosaicTask(shape=(2048, 2048), training_shape=(512, 512), n_classes=8)
_VOLUME = MosaicTask(shape=(96, 160, 160), training_shape=(48, 64, 64), n_classes=2)

# A case takes the number of threads.
CASES: dict[str, Callable[[int], list[Timing] | list[Growth]]] = {
    "kernel": compare_kernels,
    "two-classes": partial(compare_on_mosaic, task=_TWO_CLASSES, with_unet=True),
    "eight-classes": partial(compare_on_mosaic, task=_EIGHT_CLASSES),
    "volume": partial(compare_on_mosaic, task=_VOLUME),
    "threads": partial(compare_threads, task=_TWO_CLASSES),
    "scribbles": partial(compare_refits, shape=(512, 512)),
    "scaling": partial(compare_sizes, shape=(1000, 1000), n_sequences=20),
}
