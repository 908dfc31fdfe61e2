"""The members of a collection: series, datasets, wells or layers. ``file.lif/Series 2`` is one."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from vicinal.errors import InputError

_MOST_LISTED = 20
_LONGEST = 100  # bytes, so that the file's stem and a suffix fit beside it in a name


def safe(title: str) -> str:
    """Return what can be part of a file's name on any system.

    >>> safe("../Mark&Find 1/Pos: 2")
    'Mark&Find 1_Pos_ 2'
    """
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "_", title).strip("._ ")
    return name.encode(errors="replace")[-_LONGEST:].decode(errors="ignore")


def distinct(titles: Iterable[str | None]) -> list[str]:
    """Name each series by its title, or else by its number. Microscopes repeat titles.

    >>> distinct(["a", None, "A"])
    ['a', '2', 'A_2']
    """
    names: dict[str, str] = {}
    for number, title in enumerate(titles, 1):
        base = safe(title or "") or str(number)
        tries = (base + f"_{n}" * (n > 1) for n in count(1))
        name = next(each for each in tries if each.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def chosen(path: Path, names: Sequence[str], member: str | None, noun: str = "image") -> str:
    """Return the ``member`` if the file has it, or with None the only one."""
    if member is not None and member in names:
        return member
    if not names:
        raise InputError(f"{path} holds no {noun}s. Check that it is the right file.")
    if member is not None:
        raise InputError(f"{path} has no {noun} called {member!r}. It holds: {listing(names)}.")
    if len(names) > 1:
        raise InputError(
            f"{path} holds {len(names)} separate {noun}s: {listing(names)}. "
            f"Give one, as in {path / names[0]}."
        )
    return names[0]


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
