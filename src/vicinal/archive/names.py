"""The names that classes have in a model file, also inside the objects that skops stores."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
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
# skops also stores a fitted labeler's caches, under the modules that their classes then lay in.
_MOVED = {
    "vicinal.familiarity.ranges": "vicinal.familiarity",
    "vicinal.labeling.pixels.scene_cache": "vicinal.labeling.pixels.predictor",
}


@dataclass(frozen=True)
class SavedName:
    """A class's ``name`` in a file. ``load`` returns the class, which may have to be imported.

    ``renamed`` maps a field's name in the file to its name in the class.
    """

    name: str
    class_name: str
    load: Callable[[], Any]
    renamed: Mapping[str, str] = field(default_factory=dict)

    def fields_of(self, value: Any) -> dict[str, Any]:
        """Return a dataclass's fields, or an estimator's settings."""
        if hasattr(value, "get_params"):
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

    def register(cls: T) -> T:
        NAMES[name] = SavedName(name, cls.__name__, lambda: cls, renamed)
        return cls

    return register


def saved_name(cls: type) -> SavedName | None:
    """Find a class's own name. A subclass has none."""
    alike = (each for each in NAMES.values() if each.class_name == cls.__name__)
    return next((each for each in alike if each.load() is cls), None)


def to_skops(value: Any) -> bytes:
    """Store any object, with our own classes in it under their saved names."""
    skops = import_extra("skops.io", "skops", f"Saving a model with {type(value).__name__}")
    return moved(skops.dumps(value), _to_saved_name)


def from_skops(data: bytes, name: str, find: Finder) -> Any:
    """Rebuild an object of the class ``name``. This trusts the data."""
    skops = import_extra("skops.io", "skops", f"Opening a model with {name}")
    data = moved(data, partial(_to_class, find))
    value = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    # A subclass of ours lacks the settings that were added after it was saved.
    for base in filter(saved_name, type(value).__mro__):
        for setting in signature(base).parameters.values():
            if setting.default is not setting.empty:
                vars(value).setdefault(setting.name, setting.default)
    return value


def moved(data: bytes, move: Callable[[str, str], tuple[str, str]]) -> bytes:
    """Rewrite the module and the name under which a skops file looks for each of our classes."""

    def rewritten(node: dict[str, Any]) -> dict[str, Any]:
        module = node.get("__module__")
        if isinstance(module, str) and module.partition(".")[0] == OURS:
            name = node["__class__"]
            node["__module__"], node["__class__"] = move(module, name)
            if module == OURS and (renamed := NAMES[name].renamed):
                state = node["content"]
                state["content"] = {renamed.get(k, k): v for k, v in state["content"].items()}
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
    cls = find(name).load() if module == OURS else None
    return (cls.__module__, cls.__name__) if cls else (_MOVED.get(module, module), name)
