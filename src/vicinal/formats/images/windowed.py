"""An array that is computed window by window."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Windowed:
    """``compute`` gets a slice with a start and a stop for each axis. It may mask elements."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    compute: Callable[[Window], NDArray]

    def __getitem__(self, key: Any) -> NDArray:
        sides = [slice(None)] * len(self.shape) if key is Ellipsis else key
        return self.compute(
            tuple(slice(*side.indices(n)[:2]) for side, n in zip(sides, self.shape, strict=True))
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[...], dtype)
