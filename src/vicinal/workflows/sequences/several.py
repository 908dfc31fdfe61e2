"""Refuses a table that holds several recordings where one is expected."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.formats.tables.table import Table
from vicinal.workflows.sequences.clocks import parts_of

_WHO = re.compile(
    r"(subj(ect)?|person|participant|patient|volunteer|user|individual|animal|mouse|rat|cow|bird"
    r"|well|borehole|device|session|trial|recording|file|[ps]?id)[ _.-]?(id|name|no|nr|number)?",
    re.IGNORECASE,
)
_FEWEST_ROWS = 10  # of a recording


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
        head = Table.lines(table, name)[:200]  # of its cells, which is quick if it is long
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
