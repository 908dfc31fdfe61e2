"""Objects to JSON and raw arrays, and back.

Only the classes in a ``known`` mapping are rebuilt, each through its constructor. Anything else is
stored by skops, and is opened only if the user trusts the file.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from vicinal._errors import import_extra
from vicinal.archive.container import (
    ModelFileError,
    read_members,
    reporting_damage,
    write_members,
)

_MODEL = "model.json"

# Each class by its name in the file. A function stands for a class that is slow to import.
Known = Mapping[str, Callable[[], type]]


def by_name(*classes: type) -> dict[str, Callable[[], type]]:
    def constant(kind: type) -> Callable[[], type]:
        return lambda: kind

    return {kind.__name__: constant(kind) for kind in classes}


class _Encoder:
    def __init__(self, known: Known) -> None:
        self.known = known
        self.members: dict[str, bytes] = {}

    def _member(self, suffix: str, data: bytes) -> str:
        name = f"{len(self.members)}.{suffix}"
        self.members[name] = data
        return name

    def encode(self, value: Any) -> Any:
        if isinstance(value, timedelta | np.timedelta64):
            return {"seconds": float(value / np.timedelta64(1, "s"))}
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(each) for each in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state())}
        if isinstance(value, np.ndarray):
            return self._array(value)
        name = type(value).__name__
        if name in self.known and self.known[name]() is type(value):
            return {"class": name, "fields": self._fields(value)}
        return self._foreign(value)

    def _fields(self, value: Any) -> dict[str, Any]:
        """A known estimator is stored as its settings, unless its field says that it is fitted."""
        if not dataclasses.is_dataclass(value):
            return {k: self.encode(v) for k, v in value.get_params(deep=False).items()}
        return {
            field.name: (self._foreign if field.metadata.get("fitted") else self.encode)(
                getattr(value, field.name)
            )
            for field in dataclasses.fields(value)
        }

    def _foreign(self, value: Any) -> Any:
        name = type(value).__name__
        skops = import_extra("skops.io", "skops", f"Saving a model with {name}")
        return {"skops": self._member("skops", skops.dumps(value)), "class": name}

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind not in "buif":
            return {"objects": self.encode(array.tolist()), "text": array.dtype.kind == "U"}
        little = array.astype(array.dtype.newbyteorder("<"))
        member = self._member("bin", little.tobytes())
        return {"array": member, "dtype": little.dtype.str, "shape": list(array.shape)}


class _Decoder:
    def __init__(self, path: Path, known: Known, trust: bool) -> None:
        self.path, self.known, self.trust = path, known, trust
        self.members = read_members(path)

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(each) for each in node]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"seconds": seconds}:
                return timedelta(seconds=seconds)
            case {"random_state": state}:
                generator = np.random.RandomState()
                generator.set_state(self.decode(state))
                return generator
            case {"objects": items, "text": text}:
                return np.array(self.decode(items), str if text else object)
            case {"array": member, "dtype": str(dtype), "shape": shape}:
                if np.dtype(dtype).kind not in "buif":
                    raise ValueError(f"an array has the type {dtype}")
                # Each member is used once, so a small file can't unfold into many large arrays.
                stored = np.frombuffer(self.members.pop(member), dtype).reshape(shape)
                return stored.astype(stored.dtype.newbyteorder("="))
            case {"skops": member, "class": name}:
                return self._foreign(name, self.members.pop(member))
            case {"class": name, "fields": fields}:
                return self._rebuild(self.known[name](), fields)
            case dict():
                raise ValueError("it holds an entry of an unknown kind")
        return node

    def _rebuild(self, kind: type, fields: Mapping[str, Any]) -> Any:
        accepted = signature(kind).parameters
        # Another library's class may have dropped a setting since; our own never do.
        strict = kind.__module__.startswith("vicinal.") or "kwargs" in accepted
        return kind(**{k: self.decode(v) for k, v in fields.items() if strict or k in accepted})

    def _foreign(self, name: str, data: bytes) -> Any:
        if not self.trust:
            raise ModelFileError(
                f"{self.path} holds a {name}, which Vicinal can't check, and opening it may run "
                "code. If you trust the file's source, use load(path, trust=True) or --trust."
            )
        skops = import_extra("skops.io", "skops", f"Opening a model with {name}")
        try:
            return skops.loads(data, trusted=skops.get_untrusted_types(data=data))
        except (ImportError, AttributeError) as error:
            raise ModelFileError(
                f"{self.path} holds a {name} whose code can't be found ({error}). Install or "
                "import it first."
            ) from error


def write(path: Path, value: Any, known: Known) -> None:
    encoder = _Encoder(known)
    text = json.dumps(encoder.encode(value))
    write_members(path, {_MODEL: text.encode(), **encoder.members})


def read(path: Path, known: Known, trust: bool) -> Any:
    decoder = _Decoder(path, known, trust)
    with reporting_damage(path):
        return decoder.decode(json.loads(decoder.members[_MODEL]))
