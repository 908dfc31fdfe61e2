"""Other people's objects, which skops stores. Our own classes in them go by their saved names."""

import json
from collections.abc import Callable
from functools import partial
from inspect import signature
from io import BytesIO
from pkgutil import resolve_name
from typing import Any
from zipfile import ZipFile

from vicinal.archive.names import Finder, saved_name
from vicinal.errors import import_extra

OURS = "vicinal"  # in place of a module, beside a saved name
_SCHEMA = "schema.json"

# Takes a module and a name in it, and gives those to use instead.
Mover = Callable[[str, str], tuple[str, str]]


def dumped(value: Any) -> bytes:
    skops = import_extra("skops.io", "skops", f"Saving a model with {type(value).__name__}")
    return moved(skops.dumps(value), _to_saved_name)


def loaded(data: bytes, name: str, find: Finder) -> Any:
    skops = import_extra("skops.io", "skops", f"Opening a model with {name}")
    data = moved(data, partial(_to_class, find))
    value = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    # A subclass of ours lacks the settings that were added after it was saved.
    for base in filter(saved_name, type(value).__mro__):
        for setting in signature(base).parameters.values():
            if setting.default is not setting.empty:
                vars(value).setdefault(setting.name, setting.default)
    return value


def moved(data: bytes, move: Mover) -> bytes:
    """Rewrite where a skops file looks for the things of our package."""

    def rewritten(node: dict[str, Any]) -> dict[str, Any]:
        module = node.get("__module__")
        if isinstance(module, str) and module.partition(".")[0] == OURS:
            node["__module__"], node["__class__"] = move(module, node["__class__"])
        return node

    out = BytesIO()
    with ZipFile(BytesIO(data)) as old, ZipFile(out, "w") as new:
        for member in old.infolist():
            content = old.read(member)
            if member.filename == _SCHEMA:
                content = json.dumps(json.loads(content, object_hook=rewritten)).encode()
            new.writestr(member, content)
    return out.getvalue()


def public_home(module: str, name: str) -> str | None:
    """Return the package that exports a name, if the one that the module lies in does."""
    package = ".".join(module.split(".")[:2])
    return package if name in getattr(resolve_name(package), "__all__", ()) else None


def _to_saved_name(module: str, name: str) -> tuple[str, str]:
    saved = saved_name(resolve_name(f"{module}:{name}"))
    return (OURS, saved.name) if saved else (public_home(module, name) or module, name)


def _to_class(find: Finder, module: str, name: str) -> tuple[str, str]:
    kind = find(name).load() if module == OURS else None
    return (kind.__module__, kind.__name__) if kind else (module, name)
