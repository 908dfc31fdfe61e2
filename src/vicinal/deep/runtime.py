"""Where PyTorch computes, and in which precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from threading import RLock
from typing import Any

from vicinal.errors import InputError, import_extra

_ACCELERATOR = RLock()


@cache
def import_torch() -> Any:
    return import_extra("torch", "deep", "A deep model")


@cache
def _usual_threads() -> int:
    return int(import_torch().get_num_threads())


def device_of(setting: str) -> Any:
    torch = import_torch()
    if setting == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        with computing_on(torch.device(setting)):
            return torch.empty(0, device=setting).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"PyTorch can't use the device {setting!r}: {error}") from error


def has_bfloat16(device: Any) -> bool:
    """Without its own instructions, a CPU is slower in bfloat16 than in float32."""
    flags = import_torch().cpu.get_capabilities()
    return device.type == "cpu" and bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))


def is_accelerator(device: Any) -> bool:
    return bool(device.type != "cpu")


@contextmanager
def computing_on(device: Any) -> Iterator[None]:
    """Surround every use of PyTorch, so that it starts no threads and ours take turns at a GPU.

    Our own threads share out the work, so that results don't depend on their number. On a Mac,
    PyTorch's threads crash beside LightGBM's, and its GPU crashes if two threads use it at once.
    """
    torch, usual = import_torch(), _usual_threads()
    torch.get_num_threads()  # A thread's first call would undo the setting.
    torch.set_num_threads(1)
    try:
        with _ACCELERATOR if is_accelerator(device) else nullcontext():
            yield
    finally:
        torch.set_num_threads(usual)


def quick_precision(device: Any) -> Any:
    """Return a context in which the large products are in bfloat16, where that is faster."""
    return import_torch().autocast("cpu", enabled=has_bfloat16(device))
