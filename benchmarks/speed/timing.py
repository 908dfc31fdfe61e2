"""A row of the speed table."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Timing:
    """One method's prediction time. A case returns its reference peer first."""

    method: str
    seconds: float
    n_pixels: int
    peak_memory_mb: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
