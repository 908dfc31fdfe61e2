"""One image or sequence with its labels, made small enough to keep and show."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LONGEST_SIDE = 512


@dataclass(frozen=True, eq=False)
class Case:
    """An image (y, x), a volume's slice with the most errors (y, x), or a sequence (n,).

    ``truth``, ``predicted`` and ``scored``, which says where the truth counts, have that shape.
    ``picture`` is uint8 (y, x) or (y, x, 3). ``score`` is that of the whole, at its full size.
    """

    name: str
    score: float
    truth: NDArray
    predicted: NDArray
    scored: NDArray
    picture: NDArray | None


def small_case(
    name: str,
    score: float,
    truth: NDArray,
    predicted: NDArray,
    scored: NDArray,
    picture: NDArray | None,
) -> Case:
    """Return copies, thinned unless of a sequence, which don't keep the full arrays alive."""
    step = -(-max(truth.shape[-2:]) // LONGEST_SIDE) if truth.ndim > 1 else 1
    where: tuple[int | slice, ...] = (slice(None, None, step),) * min(truth.ndim, 2)
    if truth.ndim == 3:
        errors = (scored & (truth != predicted)).sum(axis=(1, 2))
        where = (int(np.lexsort([scored.sum(axis=(1, 2)), errors])[-1]), *where)
    shown = None if picture is None else _as_bytes(np.atleast_3d(picture[where]))
    return Case(
        name, score, truth[where].copy(), predicted[where].copy(), scored[where].copy(), shown
    )


def _as_bytes(channels: NDArray) -> NDArray:
    """Return the first three channels or else the first, stretched unless they are color bytes."""
    is_color = channels.shape[2] >= 3
    channels = channels[..., :3] if is_color else channels[..., 0]
    if is_color and channels.dtype == np.uint8:
        return np.array(channels)
    values = np.ma.masked_invalid(channels.astype(float))
    low, high = np.quantile(values.compressed(), [0.005, 0.995]) if values.count() else (0, 1)
    stretched = (values.filled(low) - low) / (high - low or 1)
    return np.rint(255 * stretched.clip(0, 1)).astype(np.uint8)
