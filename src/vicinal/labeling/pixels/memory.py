"""How the ``memory`` setting is divided among libraries, threads, whole arrays and samples."""

from collections.abc import Sequence
from math import inf, prod
from typing import Any

from vicinal.errors import InputError
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.lattice import geometry
from vicinal.lattice.workspace import Workspace
from vicinal.settings import bytes_of

_LIBRARIES = 350 * 10**6
_LEARNING, _TREES = 250 * 10**6, 100 * 10**6
# A table of bytes is held in several versions, and a user's own classifier gets it as floats.
_BYTES_A_CELL, _USUAL_SAMPLES = 13, 100_000
_TORCH, _TORCH_A_THREAD = 650 * 10**6, 150 * 10**6  # with the default backbone


def divide_memory(
    memory: Any,
    threads: int,
    n_classes: int,
    n_channels: int,
    *,
    deep: bool = False,
    reserved: int = 0,
    samples: float = inf,
) -> tuple[int, int | None]:
    """Return the threads that ``memory`` allows, and the bytes that are left for whole arrays.

    Some bytes may be ``reserved``. A thread works on one tile, of a scene of up to ``samples``.
    """
    if memory is None:
        return threads, None
    fixed = _LIBRARIES + reserved + deep * _TORCH
    tile = int(min(geometry.TILE_SAMPLES, samples))
    per_thread = tile * (350 + 60 * n_classes + 40 * n_channels) + deep * _TORCH_A_THREAD
    left = bytes_of(memory) - fixed
    if left < per_thread:
        raise InputError(
            f"memory={memory} is too little for this job. Allow at least "
            f"{(fixed + per_thread) // 10**6 + 1}MB."
        )
    threads = min(threads, left // per_thread)
    return threads, left - threads * per_thread


def plan_reading(memory: Any, threads: int, n_channels: int, deep: bool) -> tuple[int, int | None]:
    """Divide ``memory`` for reading the masks. Their classes are yet unknown, so assume four."""
    return divide_memory(memory, threads, 4, n_channels, deep=deep, reserved=_LEARNING)


def plan_fit(
    memory: Any, scenes: Sequence[ImageScene], n_classes: int, deep: bool, work: Workspace
) -> None:
    """Divide ``memory`` for the fit itself, whose table of samples grows with the classes."""
    n_channels, samples = scenes[0].schema.channels, max(prod(scene.shape) for scene in scenes)
    # While tiles are worked on, the table is held only once, which leaves most of its share free.
    reserved = _LEARNING // 3
    threads, rest = divide_memory(
        memory, work.threads, n_classes, n_channels, deep=deep, reserved=reserved, samples=samples
    )
    if rest is None:
        return
    full_table = _BYTES_A_CELL * _USUAL_SAMPLES * (100 * n_channels + 100 * n_classes)
    spare = bytes_of(memory) - _LIBRARIES - _TREES - deep * _TORCH
    arrays = min(rest, max(spare - full_table, spare // 8))
    work.replan(threads, arrays, (spare - arrays) // _BYTES_A_CELL)
