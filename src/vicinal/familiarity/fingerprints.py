"""Recognizes training data by hashes of some of its labeled samples, which hold no values."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as

_KEPT = 4096
_LEAST_OVERLAP = 0.002
_AROUND = 16  # rows each way that tell a row of a sequence from others of the same values


@saved_as("fingerprints")
@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The training samples' ``hashes`` up to a ``limit``, which makes them a random choice.

    The share ``repeated`` of them belongs to several samples, so new data matches by chance too.
    """

    hashes: NDArray
    limit: int
    repeated: float

    def __post_init__(self) -> None:
        if not (
            (self.hashes.ndim, self.hashes.dtype) == (1, np.uint64)
            and 0 <= self.limit < 2**64
            and 0 <= self.repeated <= 1
        ):
            raise ValueError("its fingerprints are inconsistent")

    @classmethod
    def learn(cls, parts: Iterable[NDArray]) -> Self:
        kept, limit = np.empty(0, np.uint64), 2**64 - 1
        for hashes in parts:
            kept = np.append(kept, hashes[hashes <= np.uint64(limit)])
            if len(kept) > _KEPT:
                limit = int(np.partition(kept, _KEPT - 1)[_KEPT - 1])
                kept = kept[kept <= np.uint64(limit)]
        distinct, counts = np.unique(kept, return_counts=True)
        return cls(distinct, limit, float((counts > 1).sum() / max(len(counts), 1)))

    def overlap(self, parts: Iterable[NDArray]) -> float:
        """Estimate the share of the samples with these hashes that the model learned from."""
        limit = np.uint64(self.limit)
        chosen = np.unique(np.concatenate([hashes[hashes <= limit] for hashes in parts]))
        share = float(np.isin(chosen, self.hashes).sum() / max(len(chosen), 1))
        by_chance = min(2 * self.repeated, (1 + self.repeated) / 2)
        return share if share > max(by_chance, _LEAST_OVERLAP) else 0


def of_places(content: NDArray, places: NDArray) -> NDArray:
    """Hash numbered ``places`` in the image that has this ``content``."""
    digest = blake2b(_bits(content).tobytes(), digest_size=8).digest()
    return _mixed(places.astype(np.uint64) + np.frombuffer(digest, "<u8"))


def of_rows(values: NDArray) -> NDArray:
    """Hash each row of a table (n_columns, n)."""
    hashes = np.zeros(values.shape[1], np.uint64)
    for column in values:
        hashes = _mixed(hashes + _bits(column))
    return hashes


def of_sequences(values: NDArray, lengths: NDArray) -> NDArray:
    """Hash each row (n_columns, n) of sequences of these ``lengths``, with the rows around it."""
    own, rows, stops = of_rows(values), np.arange(values.shape[1]), np.cumsum(lengths)
    sums = np.append(np.uint64(0), np.cumsum(own))
    first = np.maximum(rows - _AROUND, np.repeat(stops - lengths, lengths))
    stop = np.minimum(rows + _AROUND + 1, np.repeat(stops, lengths))
    return _mixed(_mixed(sums[stop] - sums[first]) + own)


def _bits(values: NDArray) -> NDArray:
    """Return float32's bits, with one pattern for all NaNs and one for both zeros."""
    return np.where(np.isnan(values), np.inf, values + 0.0).astype("<f4").view("<u4")


def _mixed(numbers: NDArray) -> NDArray:
    """Scramble 64-bit numbers, as SplitMix64 does."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))
