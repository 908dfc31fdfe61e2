"""Gives each parameter its own entry, where a docstring describes several at once.

The reference would else show them all with the first one's type and default.
"""

import re
from typing import Any

import griffe

_SHARED = re.compile(r"^(\w+(?:, \w+)+)( : .*)?\n((?:    .*(?:\n|$))+)", re.MULTILINE)


class OneEntryEach(griffe.Extension):
    """Rewrites each docstring before it is parsed."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _SHARED.sub(_apart, obj.docstring.value)


def _apart(entry: re.Match[str]) -> str:
    names, kind, text = entry.groups("")
    return "".join(f"{name}{kind}\n{text.rstrip()}\n" for name in names.split(", "))
