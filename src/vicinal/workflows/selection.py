"""Which of a folder's or a collection's items a command works on, and what they are called.

``--recursive`` and ``--pick`` hold for a whole command, whatever its kind, so they are set around
it, and every listing of inputs looks them up.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.byte_names import legible
from vicinal.formats.names import (
    collection_of,
    folder_of,
    format_of,
    is_folder,
    members_in,
    stem_of,
)
from vicinal.formats.rows import AnnotationFormat
from vicinal.workflows.messages import listed


@dataclass(frozen=True)
class Selection:
    """The paths that a command was ``given``, its input first, and the patterns for some."""

    given: Sequence[Path] = ()
    recursive: bool = False
    patterns: dict[Path, list[str]] = field(default_factory=dict)


_CURRENT: ContextVar[Selection | None] = ContextVar("selection", default=None)


def current() -> Selection:
    return _CURRENT.get() or Selection()


@contextmanager
def selecting(
    source: Path,
    labels: Path | None = None,
    *,
    recursive: bool = False,
    pick: Sequence[str] = (),
    others: Collection[object] = (),
) -> Iterator[None]:
    """Search subfolders, and ``pick`` from the source, or from ``labels`` that are a collection.

    Paths among the ``others`` have a role of their own, and aren't searched as subfolders.
    """
    patterns = {source: list(pick)}
    if pick and labels is not None and labels != source and (held := members_in(labels)):
        is_single = not is_folder(source) and len(members_in(source)) < 2
        layers = held if format_of(labels, AnnotationFormat) else []
        theirs = [p for p in pick if is_single or _matching(p, layers, labels)]
        patterns = {source: [p for p in pick if p not in theirs], labels: theirs}
    given = [path for path in (source, labels, *others) if isinstance(path, Path)]
    token = _CURRENT.set(Selection(given, recursive, patterns))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def picked(items: list[Path], source: Path) -> list[Path]:
    """Return the source's items that any pattern matches. Each pattern must match one."""
    patterns = current().patterns.get(source)
    if not patterns:
        return items
    found: set[Path] = set()
    for pattern in patterns:
        if not (matches := _matching(pattern, items, source)):
            names = [_within(item, source) for item in items]
            raise InputError(
                f"--pick {pattern!r} matches nothing in {source}. It holds: {listed(names)}."
            )
        found.update(matches)
    return [item for item in items if item in found]


def _matching(pattern: str, items: list[Path], source: Path) -> list[Path]:
    """A name that is spelled out wins, so that brackets in it are no pattern."""
    names = {item: _names(item, source) for item in items}
    pattern = pattern.rstrip("/")
    return [item for item in items if pattern in names[item]] or [
        item
        for item in items
        if any(fnmatchcase(name.casefold(), pattern.casefold()) for name in names[item])
    ]


def _names(item: Path, source: Path) -> set[str]:
    """An item answers to its name and stem, and to its path or any start of that."""
    names = {item.name, stem_of(item)}
    for top in {source, collection_of(item) or source}:
        steps = _within(item, top).split("/")
        names |= {"/".join(steps[: n + 1]) for n in range(len(steps))}
    return names | set(map(legible, names))


def _within(item: Path, source: Path) -> str:
    return item.name if item == source else item.relative_to(source).as_posix()


def subfolder_of(item: Path, source: Path) -> Path:
    """Return the way from the source to the folder in which the item, or its collection, lies."""
    folder = folder_of(item)
    return folder.relative_to(source) if folder.is_relative_to(source) else Path()


def name_of(item: Path, source: Path | None = None) -> str:
    """Tell an item from the others of its source, which is the command's by default.

    >>> name_of(Path("scans/day 1/a.tif"), Path("scans"))
    'day 1/a.tif'
    """
    file = collection_of(item) or item
    source = source or next(iter(current().given), file)
    return legible((subfolder_of(item, source) / file.name / item.relative_to(file)).as_posix())
