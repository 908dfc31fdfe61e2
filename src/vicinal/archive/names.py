"""The names that a model file uses. They stay, whatever becomes of the classes and their fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

T = TypeVar("T", bound=type)


@dataclass(frozen=True)
class SavedName:
    """The ``name`` of the class that ``load`` gives, and its ``renamed`` fields by their names."""

    name: str
    class_name: str
    load: Callable[[], type]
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
