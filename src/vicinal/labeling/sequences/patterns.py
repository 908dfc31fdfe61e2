"""Which patterns of categories the linear learner looks for around a row."""

from collections.abc import Hashable

from vicinal.features.tables import TableSchema
from vicinal.labeling.stack.tokens import Pattern

_SYMBOLS, _FEW_SYMBOLS = 64, 8  # levels, up to which runs of three and of four recur often enough
_FEW_COLUMNS = 4
WIDEST = 8


def patterns_of(
    table: TableSchema, words: Hashable | None, behind: int, ahead: int
) -> list[Pattern]:
    """Return those that reach no more than so many rows ``behind`` and ``ahead``."""
    pairs = zip(table.columns, table.categories, strict=True)
    sizes = {name: len(known) for name, known in pairs if known is not None}
    found: list[Pattern] = [[(column, 0)] for column in range(len(sizes))]
    spelling = {} if words is None else _attributes(list(sizes), words)
    others = [(c, size) for c, size in enumerate(sizes.values()) if c not in spelling.values()]
    for column, size in others:
        is_symbol = size <= _SYMBOLS and len(others) <= _FEW_COLUMNS
        reach = WIDEST if is_symbol else 2
        found += [[(column, by)] for by in range(-reach, reach + 1) if by]
        longest = (4 if size <= _FEW_SYMBOLS else 3) if is_symbol else 1
        for length in range(2, longest + 1):
            found += [[(column, s + by) for by in range(length)] for s in range(-length, 2)]
    if spelling:
        lower, shape = spelling["lower case"], spelling["shape"]
        for by in (-1, 1):
            found += [
                [(each, by)] for each in (lower, shape, spelling["last 2"], spelling["last 3"])
            ]
            found += [[(lower, 2 * by)], [(lower, 0), (lower, by)], [(shape, 0), (shape, by)]]
    return [each for each in found if all(-behind <= by <= ahead for _, by in each)]


def _attributes(names: list[Hashable], words: Hashable) -> dict[str, int]:
    prefix = f"{words}: "
    return {
        str(name).removeprefix(prefix): column
        for column, name in enumerate(names)
        if str(name).startswith(prefix)
    }
