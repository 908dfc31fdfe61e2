"""The classes that are painted, with their names and colors."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

from vicinal.conventions import conventions_of, set_conventions
from vicinal.errors import InputError
from vicinal.formats.images.image_file import Color


@dataclass
class Classes:
    """Every class has one of the ``colors``, by its label. Some have ``names``."""

    colors: dict[int, Color] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)

    @property
    def values(self) -> list[int]:
        return sorted(self.colors)

    def title(self, value: int) -> str:
        return self.names.get(value, f"Class {value}")

    def free_value(self) -> int:
        return next(value for value in count(1) if value not in self.colors)

    def rename(self, value: int, name: str) -> None:
        """Name a class, or with blank text, take its name away."""
        name = " ".join(name.split())
        if any(its == name and other != value for other, its in self.names.items()):
            raise InputError(f"Another class is called “{name}”. Give each its own name.")
        self.names.pop(value, None)
        if name:
            self.names[value] = name

    def remove(self, value: int) -> None:
        del self.colors[value]
        self.names.pop(value, None)

    def take_from(self, model: Any) -> None:
        """Go by the names and colors that a model has."""
        legend = conventions_of(model).legend
        names = legend.get("names", {})
        self.colors |= {v: color for v, color in legend.get("colors", {}).items() if v}
        self.names = {v: name for v, name in self.names.items() if name not in names.values()}
        self.names |= {v: name for v, name in names.items() if v in self.colors}

    def give_to(self, model: Any) -> None:
        """Put the names and colors in the model's legend, and so in the files that it writes."""
        legend = dict(conventions_of(model).legend)
        known = [value for value in model.classes_.astype(int).tolist() if value in self.colors]
        names = {v: name for v, name in legend.pop("names", {}).items() if v not in known}
        if names := names | {v: self.names[v] for v in known if v in self.names}:
            legend["names"] = names
        legend["colors"] = legend.get("colors", {}) | {v: self.colors[v] for v in known}
        set_conventions(model, legend=legend)
