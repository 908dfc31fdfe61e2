"""Lets a front end watch long work without the library knowing the front end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's reports to ``listener(task, done, total)``, which may raise to cancel."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(task: str, done: int, total: int) -> None:
    listener = _listener.get()
    if listener is not None:
        listener(task, done, total)


before_compiling: list[Callable[[], None]] = []  # each is called once, from any thread


def compiling() -> None:
    """Tell that a kernel isn't in the cache."""
    while before_compiling:
        before_compiling.pop()()
