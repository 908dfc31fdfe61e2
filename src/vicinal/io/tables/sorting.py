"""Keeps more rows than fit in memory in a scratch file, and sorts them there."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

_IN_MEMORY = 2**24  # bytes
_BLOCK = 2**10  # rows that are read at a time when runs are merged
_MERGED = 2**24  # bytes that are sorted at a time


class RowFile:
    """Records that are added at the end, and read by slices from any thread.

    Once they are many, they go to a nameless file in ``folder``, which ``cleanup`` closes.
    """

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder, self._cleanup, self._lock = folder, cleanup, Lock()
        self._file = cleanup.enter_context(SpooledTemporaryFile(_IN_MEMORY, dir=str(folder)))  # noqa: SIM115
        self._length = 0
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: slice) -> NDArray:
        start, stop, _ = rows.indices(self._length)
        with self._lock:
            self._file.seek(start * self.dtype.itemsize)
            data = self._file.read((stop - start) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype)

    def append(self, records: NDArray) -> None:
        with self._lock:
            self._file.seek(0, 2)
            self._file.write(records.tobytes())
        self._length, self.dtype = self._length + len(records), records.dtype

    def batches(self, size: int) -> Iterator[NDArray]:
        return (self[start : start + size] for start in range(0, self._length, size))

    def add_sorted(self, batches: Iterable[NDArray], keys: Sequence[str]) -> bool:
        """Fill the empty file with rows in the order of these fields, which together are unique.

        Return whether batches had to be merged.
        """
        marks, blocks, last, must_merge = [], [], None, False
        for batch in filter(len, batches):
            run, start = batch[_order(batch, keys)], len(self)
            self.append(run)
            marks.append(run[::_BLOCK].copy())
            blocks += [
                slice(a, min(a + _BLOCK, len(self))) for a in range(start, len(self), _BLOCK)
            ]
            must_merge |= last is not None and _order(np.append(last, run[:1]), keys)[0] == 1
            last = run[-1:].copy()
        if must_merge:
            merged = RowFile(self._folder, self._cleanup)
            for rows in self._merged(np.concatenate(marks), blocks, keys):
                merged.append(rows)
            self._file.close()
            self._file = merged._file
        return must_merge

    def _merged(
        self, marks: NDArray, blocks: list[slice], keys: Sequence[str]
    ) -> Iterator[NDArray]:
        """Read the ``blocks`` in the order of their first rows, the ``marks``.

        Whatever sorts before the mark of the next unread block is final.
        """
        order, waiting = _order(marks, keys), marks[:0]
        count = max(_MERGED // (_BLOCK * self.dtype.itemsize), 1)
        for start in range(0, len(order), count):
            bound = marks[order[start + count : start + count + 1]]
            read = [self[blocks[each]] for each in order[start : start + count]]
            pool = np.concatenate([waiting, *read, bound])
            places = _order(pool, keys)
            final = int(places.argmax()) if len(bound) else len(pool)
            yield pool[places[:final]]
            waiting = pool[places[final + 1 :]]


def _order(records: NDArray, keys: Sequence[str]) -> NDArray:
    return np.lexsort([records[key] for key in reversed(keys)])
