"""What a limit on memory leaves for threads and arrays, and what spills to disk."""

import re
from collections.abc import Sequence
from math import inf, prod
from typing import Any

from vicinal.errors import InputError
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.lattice import geometry
from vicinal.lattice.workspace import Workspace

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_LIBRARIES = 350 * 10**6
_LEARNING, _BINNING = 250 * 10**6, 100 * 10**6
# A table of bytes is held in several versions, once as floats, and as LightGBM's bins and sums.
_BYTES_A_CELL, _USUAL_SAMPLES = 13, 100_000
_TORCH, _TORCH_A_THREAD = 650 * 10**6, 150 * 10**6  # with the default backbone


def bytes_of(memory: Any) -> int:
    """Read a number of bytes, or text such as "2GB" or "512 MiB"."""
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(memory).lower())
    if found is None:
        raise InputError(f"memory must be a size such as '2GB' or '800MB', not {memory!r}.")
    unit = found[2] or ""
    return int(float(found[1]) * (1024 ** list(_UNITS).index(unit) if found[3] else _UNITS[unit]))


def shared_out(
    memory: Any, threads: int, n_classes: int, n_channels: int, fitting: bool, deep: bool = False
) -> tuple[int, int | None]:
    """Return the threads that ``memory`` allows, and the bytes that are left for whole arrays."""
    if memory is None:
        return threads, None
    fixed = _LIBRARIES + fitting * _LEARNING + deep * _TORCH
    return _threads_and_rest(memory, threads, fixed, _of_a_thread(n_classes, n_channels, deep))


def plan_fit(
    memory: Any, scenes: Sequence[ImageScene], n_classes: int, deep: bool, work: Workspace
) -> None:
    """Share out ``memory`` again, now that the classes are known. Each adds to every sample."""
    if memory is None:
        return
    channels, largest = scenes[0].schema.channels, max(prod(scene.shape) for scene in scenes)
    per_thread = _of_a_thread(n_classes, channels, deep, largest)
    # While tiles are worked on, the table is held only once, which leaves most of its share free.
    fixed = _LIBRARIES + _LEARNING // 3 + deep * _TORCH
    threads, rest = _threads_and_rest(memory, work.threads, fixed, per_thread)
    full_table = _BYTES_A_CELL * _USUAL_SAMPLES * (100 * channels + 100 * n_classes)
    spare = bytes_of(memory) - _LIBRARIES - _BINNING - deep * _TORCH
    arrays = min(rest, max(spare - full_table, spare // 8))
    work.replan(threads, arrays, (spare - arrays) // _BYTES_A_CELL)


def _of_a_thread(n_classes: int, n_channels: int, deep: bool, samples: float = inf) -> int:
    """Estimate the bytes for one tile, of a scene with this many ``samples``."""
    tile = int(min(geometry.TILE_SAMPLES, samples))
    return tile * (350 + 60 * n_classes + 40 * n_channels) + deep * _TORCH_A_THREAD


def _threads_and_rest(memory: Any, threads: int, fixed: int, per_thread: int) -> tuple[int, int]:
    left = bytes_of(memory) - fixed
    if left < per_thread:
        raise InputError(
            f"memory={memory} is too little for this job. Allow at least "
            f"{(fixed + per_thread) // 10**6 + 1}MB."
        )
    threads = min(threads, left // per_thread)
    return threads, left - threads * per_thread


def scratch_bytes(
    predictor: ImagePredictor, scene: ImageScene, probabilities: bool
) -> tuple[int, int]:
    """Estimate what labeling a scene stores: in passing, and until the output is written too."""
    raster, channels = scene.source.raster, scene.source.count
    stack, n_classes, n_zooms = (
        predictor.stack,
        len(predictor.classes),
        len(predictor.shifting.zooms),
    )
    maps = 1 if n_classes == 2 else n_classes
    guide = 1 if channels == 1 else 3
    textured = 1 if scene.schema.color else channels
    # These planes are also kept at every coarser scale.
    halved = channels + 3 * textured + (guide + maps) * (1 + guide) + maps + 2
    if raster.dtype.kind == "f":  # gaps are filled from such scales too
        halved += 2 * (channels + maps)
    is_cubic = scene.geometry.ndim == 3 and max(scene.geometry.aspect) < 2
    passing = n_zooms * (2 + 4 * halved / (7 if is_cubic else 3))
    if predictor.zones:  # their maps, and each block's numbers
        passing += 4 * (len(predictor.zones) + 1)
    lasting = n_zooms * 4 * (len(stack.stages) - 1) * maps + 2 * (1 + 4 * n_classes * probabilities)
    samples, copy = prod(scene.shape), prod(raster.shape) * raster.dtype.itemsize
    if scene.is_resampled:  # the last maps, and the answer once more on the image's own grid
        own = 2 * (1 + 4 * n_classes * probabilities) + 4 * bool(predictor.zones)
        lasting += 4 * n_classes
        copy += prod(scene.axes.spatial_shape) * own
    return int(samples * passing), copy + samples * lasting
