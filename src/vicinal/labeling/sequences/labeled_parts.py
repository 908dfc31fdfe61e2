"""Reads only the labeled rows of long tables and their surroundings, to fit or score on those."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.io.tables.columns import MARKERS
from vicinal.io.tables.files import bytes_to_read
from vicinal.io.tables.table import Table
from vicinal.labeling import SequenceLabeler
from vicinal.labeling.sequences.epochs import bouts_in
from vicinal.labeling.sequences.intervals import Intervals
from vicinal.labeling.sequences.tables import Pieces, on_one_clock_in_pieces, with_roles

_LONG = 2**30  # bytes that reading all tables whole would take
_LEAST_MARGIN = 1024  # rows
_MARGIN_SHARE = 16  # The rows kept on each side of a labeled run are this part of its length.


class LabeledPart(NamedTuple):
    """Some of a file's ``n_rows``. Where intervals count rows, ``counts`` has their numbers."""

    table: Table
    n_rows: int
    counts: NDArray | None = None

    @classmethod
    def whole(cls, table: Table) -> "LabeledPart":
        return cls(table, len(table.index))


def are_long(files: Sequence[Path]) -> bool:
    return sum(map(bytes_to_read, files)) > _LONG


def labeled_part(
    pieces: Pieces, labels: Intervals | str, zone: tzinfo | None, margin: int = _LEAST_MARGIN
) -> LabeledPart:
    """Keep the rows that have ``labels``, by intervals or in that column, and a ``margin``.

    The first pass over the file finds them, and the second takes them.
    """
    model = pieces.model
    roles = [str(name) for name in (model.sequence, model.order) if name is not None]
    counter, found = _RowCounter(model), []
    if isinstance(labels, str):
        ignored = () if model.ignore_label is None else (str(model.ignore_label),)
        for piece in pieces.read([labels]):
            marked = replace(piece, missing=(*piece.missing, *MARKERS, *ignored))
            found.append(marked.text(labels).notna().to_numpy())
    else:
        pairs = ((piece, with_roles({}, piece, model)) for piece in pieces.read(roles))
        for piece, columns in on_one_clock_in_pieces(pairs, model, zone):
            given = columns.get(model.order), columns.get(model.sequence), counter.count(piece)
            found.append(labels.labels(pieces.path, piece, *given).notna().to_numpy())
    is_kept = _widened(np.concatenate(found), margin)
    del found
    counter, counts, done = _RowCounter(model), [], 0

    def thinned(piece: Table) -> Table:
        nonlocal done
        own, done = is_kept[done : done + len(piece.index)], done + len(piece.index)
        if (numbers := counter.count(piece)) is not None:
            counts.append(numbers[own])
        return piece.with_rows(own)

    rest = map(thinned, pieces.read(()))
    first = next(rest)
    table = first.joined(chain([first], rest))
    return LabeledPart(table, len(is_kept), np.concatenate(counts) if counts else None)


def _widened(is_labeled: NDArray, margin: int) -> NDArray:
    """A file without labels keeps its first rows, so that it is checked like the others."""
    starts, lengths, is_run = bouts_in(is_labeled)
    is_kept = np.zeros_like(is_labeled)
    is_kept[:margin] = not is_run.any()
    for start, length in zip(starts[is_run].tolist(), lengths[is_run].tolist(), strict=True):
        own = max(margin, length // _MARGIN_SHARE)
        is_kept[max(start - own, 0) : start + length + own] = True
    return is_kept


class _RowCounter:
    """Numbers each sequence's rows from 0 across pieces, if the model has no order column."""

    def __init__(self, model: SequenceLabeler) -> None:
        self._model, self._before = model, pd.Series(dtype=int)

    def count(self, piece: Table) -> NDArray | None:
        if self._model.order is not None:
            return None
        sequence = self._model.sequence
        names = pd.Series(0, piece.index) if sequence is None else piece.groups(str(sequence))
        counts = names.groupby(names).cumcount() + names.map(self._before).fillna(0).astype(int)
        self._before = self._before.add(names.value_counts(), fill_value=0)
        return counts.to_numpy()
