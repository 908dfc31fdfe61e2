"""Reads a file's columns as a `SequenceLabeler` takes them, and refuses mixed-up recordings."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.io.catalog import TABLE_OR_TEXT_SUFFIXES, TEXT_SUFFIX, suffix_of
from vicinal.io.inputs import NO_SELECTION, FileSelection, list_files
from vicinal.io.tables.clocks import occurs_twice, parts_of, row_times
from vicinal.io.tables.columns import known_features
from vicinal.io.tables.files import LINE, pieces_in, read_lines, read_pieces, read_table
from vicinal.io.tables.instruments import converted
from vicinal.io.tables.table import TOP_ROWS, Table
from vicinal.labeling import SequenceLabeler, summarize
from vicinal.labeling.fitted import predictor_of
from vicinal.progress import report

_WHO = re.compile(
    r"(subj(ect)?|person|participant|patient|volunteer|user|individual|animal|mouse|rat|cow|bird"
    r"|well|borehole|device|session|trial|recording|file|[ps]?id)[ _.-]?(id|name|no|nr|number)?",
    re.IGNORECASE,
)
_DAY_OR_MONTH = r"\s*\d\d?[-./]\d\d?[-./]"
_FEWEST_ROWS = 10  # of a recording
ROLES = ("text", "words", "sequence", "order")  # settings that name a column
APART = "Put each recording in a file of its own, and give their folder."


def list_tables(
    source: Path,
    model: SequenceLabeler,
    besides: Collection[Path] = (),
    *,
    or_text: bool = False,
    selection: FileSelection = NO_SELECTION,
) -> list[Path]:
    """List tables, ``or_text`` if the model needs no more. Other ``.txt`` files are mere notes."""
    takes_all = or_text and _takes_plain_text(model)

    def fits(path: Path) -> bool:
        return takes_all or suffix_of(path) != TEXT_SUFFIX or _is_table_for(path, model)

    return list_files(source, TABLE_OR_TEXT_SUFFIXES, besides, fits, selection=selection)


def read_for_model(
    path: Path, model: SequenceLabeler, zone: tzinfo | None = None
) -> tuple[Table, pd.DataFrame]:
    """Read a table, and the model's features as it knows them, whatever they look like there.

    The order stays in the file's own unit, as intervals and bouts have it; see `in_units`.
    """
    return model_columns(read_whole(path, model), model, zone)


def model_columns(
    table: Table, model: SequenceLabeler, zone: tzinfo | None
) -> tuple[Table, pd.DataFrame]:
    """Do what `read_for_model` does with the table that it has read."""
    table, columns = columns_for(table, model)
    return _checked(table, on_one_clock(table, columns, model, zone), model)


def _checked(
    table: Table, columns: pd.DataFrame, model: SequenceLabeler
) -> tuple[Table, pd.DataFrame]:
    if model.order is not None:
        names, times = columns.get(model.sequence), columns[model.order]
        check_restarts(table, times, names, APART)
        if names is None and times.duplicated().mean() > 0.25:
            used = {table.find(name) for name in needed(model)}
            if name := column_of_sequences(table, set(table.columns) - used, times):
                raise InputError(f"{table.name} has several recordings, by {name!r}. {APART}")
    return table, columns


@dataclass(frozen=True, eq=False)
class Pieces:
    """A long table, which is read again for each pass. Some ``wanted`` columns tell its header."""

    path: Path
    model: SequenceLabeler
    wanted: Collection[str]
    missing: Collection[str]

    @classmethod
    def for_fitted(cls, path: Path, model: SequenceLabeler) -> Self:
        return cls(path, model, needed(model), conventions_of(model).missing)

    def read(self, parsed: Collection[str] | None = None, task: str = "Reading") -> Iterator[Table]:
        """Yield the pieces. Naming the only columns that need to be ``parsed`` saves time."""
        order, total, dates = self.model.order, pieces_in(self.path), None
        for done, piece in enumerate(self._plain(parsed)):
            report(task, min(done, total - 1), total)
            if dates is None:
                has_days = order and re.match(_DAY_OR_MONTH, piece.lines(str(order), 1).item())
                dates = self._some_dates if has_days else ()
            yield replace(without_padding(piece, self.model), other_dates=dates)
        report(task, total, total)

    def _plain(self, parsed: Collection[str] | None) -> Iterator[Table]:
        holds_lines = self.model.text is not None
        return read_pieces(
            self.path, self.wanted, missing=self.missing, holds_lines=holds_lines, parsed=parsed
        )

    @cached_property
    def _some_dates(self) -> tuple[str, ...]:
        """Whether 03/04 is in March may show only on another day."""
        ends = (piece.lines(str(self.model.order)).iloc[[0, -1]] for piece in self._plain(()))
        return tuple(cell.strip() for cells in ends for cell in cells)

    def for_model(self, zone: tzinfo | None) -> Iterator[tuple[Table, pd.DataFrame]]:
        """Yield what `read_for_model` returns, a piece at a time."""
        pairs = (columns_for(piece, self.model) for piece in self.read())
        timed = on_one_clock_in_pieces(pairs, self.model, zone)
        return (_checked(table, columns, self.model) for table, columns in timed)


def is_plain_text(path: Path, model: SequenceLabeler) -> bool:
    """Tell whether a file is no table, but text for a model that needs no more."""
    may_be_text = suffix_of(path) == TEXT_SUFFIX and _takes_plain_text(model)
    return may_be_text and not _is_table_for(path, model)


def read_plain_text(path: Path, model: SequenceLabeler) -> tuple[Table, pd.DataFrame]:
    table = read_lines(path)
    # The file is one sequence without gaps, and rows at one position stay in their order.
    constants = {name: 0 for name in (model.sequence, model.order) if name is not None}
    return table, pd.DataFrame({model.text: table.lines(LINE), **constants})


def columns_for(table: Table, model: SequenceLabeler) -> tuple[Table, pd.DataFrame]:
    """Return the table without padding, and the columns that a fitted model reads."""
    table, schema = without_padding(table, model), predictor_of(model).schema.table
    features = known_features(table, schema, summarize(model)["columns"], conventions_of(model))
    return table, with_roles(dict(features.items()), table, model)


def on_one_clock(
    table: Table, columns: pd.DataFrame, model: SequenceLabeler, zone: tzinfo | None
) -> pd.DataFrame:
    if model.order is not None:
        names = columns.get(model.sequence)
        columns[model.order] = row_times(table, columns[model.order], str(model.order), names, zone)
    return columns


def on_one_clock_in_pieces(
    pairs: Iterable[tuple[Table, pd.DataFrame]], model: SequenceLabeler, zone: tzinfo | None
) -> Iterator[tuple[Table, pd.DataFrame]]:
    """The pieces that share an hour which occurs twice wait for each other, to tell it apart."""
    order, roles = model.order, [name for name in (model.order, model.sequence) if name is not None]
    waiting: list[tuple[Table, pd.DataFrame]] = []
    before: list[pd.DataFrame] = []  # the row before them, since the clock may jump after it

    def settled() -> list[tuple[Table, pd.DataFrame]]:
        joined = pd.concat([*before, *(columns[roles] for _, columns in waiting)])
        before[:] = [joined[-1:].copy()]
        times = on_one_clock(waiting[0][0], joined, model, zone)[order]
        for _, columns in waiting:
            columns[order] = times.loc[columns.index[0] : columns.index[-1]]
        return waiting

    for table, columns in pairs:
        if order is None or columns[order].dtype.kind != "M" or not table.is_local(str(order)):
            yield table, columns
            continue
        waiting.append((table, columns))
        if not occurs_twice(columns[order].iloc[-1], zone):
            yield from settled()
            waiting = []
    if waiting:
        yield from settled()


def in_units(
    table: Table, columns: pd.DataFrame, order: Any, units: dict[str, str]
) -> pd.DataFrame:
    """Return the columns with their order in the model's unit, in which it knows steps and gaps."""
    if str(order) not in units or not table.units:
        return columns
    columns = columns.copy(deep=False)
    own = columns[order].rename(table.find(str(order)))
    columns[order] = converted(table, own, units[str(order)])
    return columns


def needed(model: SequenceLabeler) -> list[str]:
    """Name the columns that a fitted model reads."""
    names = (getattr(model, role) for role in ROLES)
    return [*summarize(model)["columns"], *(str(name) for name in names if name is not None)]


def without_padding(table: Table, model: SequenceLabeler) -> Table:
    """Drop rows of empty cells, where a blank line of text would have had a sequence or order."""
    return table.without_empty_rows() if model.text and (model.sequence or model.order) else table


def with_roles(columns: dict[Any, pd.Series], table: Table, model: SequenceLabeler) -> pd.DataFrame:
    """Add the model's text, words, sequence and order to the ``columns`` of features."""
    if model.text is not None:
        columns[model.text] = table.lines(str(model.text))
    if model.words is not None:  # As typed: "NA" and "1.0" are words like any other.
        words = table.lines(str(model.words)).str.strip().astype(object)
        columns[model.words] = words.where(words != "", None)
    if model.sequence is not None:
        columns[model.sequence] = table.groups(str(model.sequence))
    if model.order is not None:
        columns[model.order] = table.positions(str(model.order))
    return pd.DataFrame(columns, copy=False)


def check_restarts(table: Table, times: pd.Series, names: pd.Series | None, remedy: str) -> None:
    """Refuse runs of rows that cover the same times, which sorting would shuffle together."""
    for rows in parts_of(names, len(times)):
        own = times.to_numpy()[rows]
        back, forth = own[1:] < own[:-1], own[1:] > own[:-1]
        restarts = back if back.sum() < forth.sum() else forth
        if not 0 < restarts.sum() < len(rows) / _FEWEST_ROWS:
            continue
        runs = np.append(0, np.cumsum(restarts))[np.argsort(own, kind="stable")]
        if np.count_nonzero(np.diff(runs)) > max(len(rows) / 10, _FEWEST_ROWS * restarts.sum()):
            raise InputError(
                f"{table.name}, line {times.index[rows[restarts.argmax() + 1]]}: {times.name!r} "
                f"starts again, so one sequence would mix several recordings. {remedy}"
            )


def column_of_sequences(
    table: Table,
    columns: Collection[str],
    times: pd.Series | None,
    labels: pd.Series | None = None,
) -> str | None:
    """Return one of the ``columns`` that seems to tell recordings apart.

    Each of its values has one block of rows, or its own series of ``times``. Any name will do
    for text whose blocks each hold several ``labels``, unless times or depths run through them.
    """
    repeats = times is not None and times.duplicated().mean() > 0.25
    for name in sorted(columns, key=lambda name: not _WHO.fullmatch(name)):
        is_named = bool(_WHO.fullmatch(name))
        head = table.lines(name, TOP_ROWS)
        is_text = head.str.contains(r"[^\W\d_eE]").all()
        if not (is_named or is_text or (repeats and head.str.isdigit().all())):
            continue
        codes, distinct = pd.factorize(table.text(name))
        if not 1 < len(distinct) <= len(codes) / _FEWEST_ROWS or (codes < 0).any():
            continue
        if repeats and times is not None:
            pairs = pd.DataFrame({"who": codes, "when": times.to_numpy()})
            if not pairs.duplicated().any():
                return name
        if np.count_nonzero(np.diff(codes)) == len(distinct) - 1:
            is_varied = labels is not None and labels.groupby(codes).nunique().median() > 1
            if is_named or (is_text and is_varied and not (times is not None and times.is_unique)):
                return name
    return None


def _takes_plain_text(model: SequenceLabeler) -> bool:
    return model.text is not None and model.words is None and not summarize(model)["columns"]


def _is_table_for(path: Path, model: SequenceLabeler) -> bool:
    """Tell a ``.txt`` table that has the model's columns from prose, such as a folder's notes."""
    with suppress(InputError, OSError):
        table = next(Pieces.for_fitted(path, model)._plain(()))
        is_prose = _takes_plain_text(model) and (len(table.columns) == 1 or table.lines_above)
        return not is_prose and all(map(table.find, needed(model)))
    return False


def read_whole(path: Path, model: SequenceLabeler) -> Table:
    missing, holds_lines = conventions_of(model).missing, model.text is not None
    return read_table(path, needed(model), missing=missing, holds_lines=holds_lines)
