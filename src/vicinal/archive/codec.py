"""An estimator to a zip of checked JSON and raw arrays, and back.

Only classes that have a saved name are rebuilt, each through its constructor. Anything else is
stored by skops, and is opened only if the user trusts the file.
"""

import dataclasses
import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from inspect import signature
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo, is_zipfile

import numpy as np

from vicinal.archive import format1
from vicinal.archive.names import Finder, SavedName, from_skops, saved_name, to_skops
from vicinal.atomic import replacing
from vicinal.errors import InputError
from vicinal.version import __version__

FORMAT = 2
MOST_BYTES = 2 * 2**30
MOST_JSON_BYTES = 64 * 2**20
_MOST_MEMBERS = 50_000
_HEADER = "header.json"
_FIRST_NAME = 30  # where a zip has the name of its first member
# Whatever the standard library and our own checks raise on bytes that aren't what they should be.
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RuntimeError,
)
_MODEL = "model.json"


class ModelFileError(InputError):
    """A model file that can't be opened or written."""


class NoModelError(ModelFileError):
    """A file of another format, given in place of a model."""


def write_members(path: Path, members: Mapping[str, bytes]) -> None:
    _check_sizes(path, {name: len(data) for name, data in members.items()})
    header = {"format": FORMAT, "vicinal": __version__, "sha256": _digest(members)}
    with replacing(path) as draft, ZipFile(draft, "w") as archive:
        for name, data in {_HEADER: json.dumps(header).encode(), **members}.items():
            # A ZipInfo has a fixed date, so that equal models make equal files.
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED)


def read_header(path: Path) -> dict[str, Any]:
    """Return the file's ``format`` version, and the version of ``vicinal`` that wrote it."""
    with _opened(Path(path)) as (_, header):
        return {"format": header["format"], "vicinal": str(header["vicinal"])}


def read_members(path: Path) -> tuple[dict[str, bytes], int]:
    """Return the members, and the file's format."""
    with _opened(path) as (archive, header):
        members = {name: _read(archive, name) for name in set(archive.namelist()) - {_HEADER}}
        if _digest(members) != header["sha256"]:
            raise ValueError("its contents have changed since it was saved")
        return members, header["format"]


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Report whatever goes wrong inside as damage to the file."""
    try:
        yield
    except ModelFileError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(
            f"{path} is damaged, or is no Vicinal model ({error}). Copy it again from its source, "
            "or fit the model again."
        ) from error


def _digest(members: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(f"{name}:{len(members[name])}:".encode())
        digest.update(members[name])
    return digest.hexdigest()


def _check_sizes(path: Path, sizes: Mapping[str, int]) -> None:
    text = sum(size for name, size in sizes.items() if name.endswith(".json"))
    if sum(sizes.values()) > MOST_BYTES or text > MOST_JSON_BYTES or len(sizes) > _MOST_MEMBERS:
        raise ModelFileError(
            f"{path} is too large for a model file: unpacked, it may hold {MOST_BYTES >> 20} MiB, "
            f"of which {MOST_JSON_BYTES >> 20} MiB text. Fit fewer or smaller trees."
        )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[ZipFile, dict[str, Any]]]:
    with path.open("rb") as file, reporting_damage(path), _zip(path, file) as archive:
        _check_sizes(path, {member.filename: member.file_size for member in archive.infolist()})
        header = json.loads(_read(archive, _HEADER))
        if type(header["format"]) is not int or header["format"] < 1:
            raise ValueError("it has no valid format version")
        if header["format"] > FORMAT:
            raise ModelFileError(
                f"{path} has format {header['format']}, from a newer Vicinal; this one reads up to "
                f"format {FORMAT}. Upgrade Vicinal to open it."
            )
        yield archive, header


def _zip(path: Path, file: BinaryIO) -> ZipFile:
    """A model starts with its header's entry, which tells a damaged one from another format."""
    start = file.read(_FIRST_NAME + len(_HEADER))
    if is_zipfile(file):
        if _HEADER in (archive := ZipFile(file)).namelist() or start.endswith(_HEADER.encode()):
            return archive
    elif b"PK".startswith(start[:2]) or not any(start):
        raise ValueError("it is cut off or overwritten")
    raise NoModelError(f"{path} is no Vicinal model. Give a file that `vicinal fit` has written.")


def _read(archive: ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type > ZIP_DEFLATED:
        raise ValueError("it uses an unknown compression")
    with archive.open(member) as file:
        return file.read(member.file_size)  # never more than was declared and checked


def write(path: str | PathLike[str], model: Any) -> None:
    """Save an estimator's settings, and the fitted attributes that its ``_STATE`` lists."""
    encoder, unfitted = _Encoder(), copy(model)
    for attribute in (*model._STATE.values(), "_cache"):  # skops would store a subclass's too
        vars(unfitted).pop(attribute, None)
    state = {name: encoder.encode(getattr(model, each)) for name, each in model._STATE.items()}
    text = json.dumps({"estimator": encoder.encode(unfitted), "state": state})
    write_members(Path(path), {_MODEL: text.encode(), **encoder.members})


def read(
    path: Path, trust: bool, find: Finder, stand_ins: Mapping[str, Callable[..., Any]]
) -> tuple[Any, int]:
    """Return the estimator, which is yet to be checked as a whole, and the file's format.

    If the estimator's name is among the ``stand_ins``, that is built from its settings instead.
    """
    members, version = read_members(path)
    with reporting_damage(path):
        tree = json.loads(members[_MODEL])
        if version == 1:
            tree = format1.migrated(tree, members, find)
        decoder = _Decoder(path, members, trust, find)
        if make := stand_ins.get(tree["estimator"].get("name")):
            model = make(**{k: decoder.decode(v) for k, v in tree["estimator"]["fields"].items()})
        else:
            model = decoder.decode(tree["estimator"])
        for name, attribute in model._STATE.items():
            if name in tree["state"] or not hasattr(model, attribute):  # else it has a default
                setattr(model, attribute, decoder.decode(tree["state"][name]))
        return model, version


class _Encoder:
    """Turns values into JSON, and collects the ``members`` that hold their arrays."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def _member(self, suffix: str, data: bytes) -> str:
        name = f"{len(self.members)}.{suffix}"
        self.members[name] = data
        return name

    def encode(self, value: Any) -> Any:
        if isinstance(value, timedelta | np.timedelta64):
            return {"seconds": float(value / np.timedelta64(1, "s"))}
        if isinstance(value, PurePath):
            return str(value)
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
        saved = saved_name(type(value))
        return self._foreign(value) if saved is None else self._record(saved, value)

    def _record(self, saved: SavedName, value: Any) -> dict[str, Any]:
        """A named estimator is stored as its settings, unless its field says that it is fitted."""
        declared = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        fitted = [field.name for field in declared if field.metadata.get("fitted")]
        fields = {
            name: self._foreign(each) if name in fitted else self.encode(each)
            for name, each in saved.fields_of(value).items()
        }
        return {"name": saved.name, "fields": fields}

    def _foreign(self, value: Any) -> Any:
        member = self._member("skops", to_skops(value))
        return {"skops": member, "class": type(value).__name__}

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype.kind not in "buif":
            return {"objects": self.encode(array.tolist()), "text": array.dtype.kind == "U"}
        little = array.astype(array.dtype.newbyteorder("<"))
        member = self._member("bin", little.tobytes())
        return {"array": member, "dtype": little.dtype.str, "shape": list(array.shape)}


class _Decoder:
    """Reverses `_Encoder`. It must expect any JSON, since the file may be damaged."""

    def __init__(self, path: Path, members: dict[str, bytes], trust: bool, find: Finder) -> None:
        self.path, self.members, self.trust, self.find = path, members, trust, find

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
            case {"name": name, "fields": fields}:
                return self._rebuild(self.find(name), fields)
            case dict():
                raise ValueError("it holds an entry of an unknown kind")
        return node

    def _rebuild(self, saved: SavedName, fields: Mapping[str, Any]) -> Any:
        cls, fields = saved.load(), {saved.renamed.get(k, k): v for k, v in fields.items()}
        accepted = signature(cls).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
        if not takes_any and not cls.__module__.startswith("vicinal."):
            # Another library's class may have dropped a setting since; our own never do.
            fields = {name: value for name, value in fields.items() if name in accepted}
        return cls(**{name: self.decode(value) for name, value in fields.items()})

    def _foreign(self, name: str, data: bytes) -> Any:
        if not self.trust:
            raise ModelFileError(
                f"{self.path} holds a {name}, which Vicinal can't check, and opening it may run "
                "code. If you trust the file's source, use load(path, trust=True) or --trust."
            )
        try:
            return from_skops(data, name, self.find)
        except (ImportError, AttributeError) as error:
            raise ModelFileError(
                f"{self.path} holds a {name} whose code can't be found ({error}). Install or "
                "import it first."
            ) from error
