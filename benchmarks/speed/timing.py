"""Rows of the speed tables."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Timing:
    """One method's time. Every row of a case is compared with each of its reference rows."""

    method: str
    seconds: float
    n_pixels: int
    peak_memory_mb: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    is_reference: bool = False


@dataclass(frozen=True)
class Growth:
    """One task's times on a small and a large input."""

    task: str
    sizes: tuple[int, int]
    seconds: tuple[float, float]
    details: dict[str, Any] = field(default_factory=dict)
