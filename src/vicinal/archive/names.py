"""The names that classes have in a model file, also inside the objects that skops stores."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from inspect import signature
from io import BytesIO
from pkgutil import resolve_name
from typing import Any, TypeVar
from zipfile import ZipFile

from vicinal.errors import import_extra

T = TypeVar("T", bound=type)
OURS = "vicinal"  # in place of a module, beside a saved name
_SCHEMA = "schema.json"

# Takes a module and a name in it, and gives those to use instead.
Mover = Callable[[str, str], tuple[str, str]]


@dataclass(frozen=True)
class SavedName:
    """The ``name`` of the class that ``load`` gives, and its ``renamed`` fields by their names."""

    name: str
    class_name: str
    load: Callable[[], Any]
    renamed: Mapping[str, str] = field(default_factory=dict)

    def fields_of(self, value: Any) -> dict[str, Any]:
        """Return a dataclass's fields, or an estimator's settings."""
        if not is_dataclass(value):
            return value.get_params(deep=False)
        in_file = {attribute: name for name, attribute in self.renamed.items()}
        return {in_file.get(f.name, f.name): getattr(value, f.name) for f in fields(value)}


NAMES: dict[str, SavedName] = {}

# Looks a name up, after importing whatever declares it. It raises a KeyError for an unknown one.
Finder = Callable[[str], SavedName]


def saved_as(name: str, /, **renamed: str) -> Callable[[T], T]:
    """Let files hold a dataclass or an estimator. To rename a field, give ``old="new"``.

    Opening a file calls the constructor with whatever the file says, so that must check it.
    """

    def register(kind: T) -> T:
        NAMES[name] = SavedName(name, kind.__name__, lambda: kind, renamed)
        return kind

    return register


def saved_name(kind: type) -> SavedName | None:
    """Find a class's own name. A subclass has none."""
    alike = (each for each in NAMES.values() if each.class_name == kind.__name__)
    return next((each for each in alike if each.load() is kind), None)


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
