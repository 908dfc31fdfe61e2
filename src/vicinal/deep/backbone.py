"""A pretrained model that describes a picture by a grid of tokens, and where PyTorch runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from inspect import signature
from pathlib import Path
from threading import Lock, RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError, import_extra
from vicinal.settings import is_auto, whole_number

_ACCELERATOR = RLock()
_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
DEFAULT = "facebook/dinov2-with-registers-small"
_DEFAULT_REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"
_STRIDE = 16  # of a model that has no patches
# What an image processor does unless its file says otherwise.
_PROCESSOR: dict[str, Any] = {
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
}
_LOADING = Lock()


@dataclass(frozen=True)
class Placement:
    """Where a fitted model finds its ``backbone`` now, and the ``device`` to run on."""

    backbone: Any = "auto"
    device: str = "auto"


@saved_as("backbone")
@dataclass(frozen=True)
class Backbone:
    """A hub ``name`` at a ``revision``, or a folder, whose weights have this ``digest``.

    A token stands for ``patch`` pixels each way, and has ``width`` values.
    """

    name: str
    revision: str | None
    digest: str
    patch: int
    width: int
    device: str = "auto"

    def __post_init__(self) -> None:
        whole_number("A backbone's patch", self.patch, 2, 64)
        whole_number("A backbone's width", self.width, 1, 2**14)

    @classmethod
    def named(cls, setting: Any, device: str) -> "Backbone":
        """Fetch it if need be, and try it."""
        name = DEFAULT if is_auto(setting) else str(setting)
        folder = folder_of(name, _DEFAULT_REVISION if name == DEFAULT else None)
        is_local = Path(name).expanduser().is_dir()
        name, revision = (str(folder.resolve()), None) if is_local else (name, folder.name)
        found, device = _loaded(name, revision, device), str(device)
        try:
            with computing_on(found.device):
                width = len(found.tokens(np.zeros((3, 64, 64), np.float32), (7, 7)))
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise InputError(f"The backbone {name} gives no grid of tokens: {error}") from error
        return cls(name, revision, found.digest, found.patch, width, device)

    def placed(self, where: Placement) -> "Backbone":
        moved = not is_auto(where.backbone) and Path(where.backbone).expanduser().is_dir()
        name = str(Path(where.backbone).expanduser().resolve()) if moved else self.name
        return replace(self, name=name, device=where.device)

    def tokens(self, picture: NDArray, grid: tuple[int, int]) -> NDArray:
        """Return (width, *grid) for an RGB ``picture`` (3, y, x) from 0 to 1, scaled to fit."""
        model = self._model()
        with computing_on(model.device):
            return model.tokens(picture, grid)

    def summary(self, picture: NDArray, grid: tuple[int, int]) -> NDArray:
        """Return a vector for the whole: the last layer's first token, and its mean one."""
        model = self._model()
        with computing_on(model.device):
            return model.summary(picture, grid)

    def _model(self) -> "_LoadedBackbone":
        found = _loaded(self.name, self.revision, self.device)
        if found.digest != self.digest:
            raise InputError(
                f"The weights of {self.name} are not those that the model was fitted with, whose "
                f"SHA-256 starts with {self.digest[:12]}. {_how_to_fetch(self.name, self.revision)}"
            )
        return found


def _loaded(name: str, revision: str | None, device: str) -> "_LoadedBackbone":
    with _LOADING:
        folder = _cached_folder(name, revision)
        stamp = tuple(path.stat().st_mtime_ns for path in folder.glob("model*.safetensors"))
        return _cached_model(folder, device, stamp)


@lru_cache(2)
def _cached_model(folder: Path, device: str, stamp: tuple[int, ...]) -> "_LoadedBackbone":
    place = device_of(device)
    with computing_on(place):
        return _LoadedBackbone(folder, place)


def _normalization(folder: Path) -> tuple[NDArray, NDArray]:
    """Return what to take off a picture from 0 to 1, and divide it by, as its processor would."""
    path = folder / "preprocessor_config.json"
    stated = json.loads(path.read_bytes()) if path.is_file() else {}
    levels = _PROCESSOR | {key: value for key, value in stated.items() if value is not None}
    mean, spread = (levels["image_mean"], levels["image_std"]) if levels["do_normalize"] else (0, 1)
    white = 255 * (levels["rescale_factor"] if levels["do_rescale"] else 1)
    mean, spread = (np.array(each, np.float32).reshape(-1, 1, 1) for each in (mean, spread))
    return mean / white, spread / white


class _LoadedBackbone:
    """A transformer's tokens of its last and middle layer, or a pyramid's at strides 8 and 16."""

    def __init__(self, folder: Path, device: Any) -> None:
        self.device, self.digest = device, _digest_of(folder)
        transformers = import_extra("transformers", "deep", "A deep model")
        transformers.logging.set_verbosity_error()  # It would list the unused classifier's weights.
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, local_files_only=True
            )
        except Exception as error:
            raise InputError(f"{folder} can't be loaded as a backbone: {error}") from error
        self.model = getattr(model, "vision_model", model).float().eval().to(self.device)
        patch = getattr(self.model.config, "patch_size", None)
        self.patch = patch if isinstance(patch, int) and patch >= 8 else _STRIDE
        flexible = "interpolate_pos_encoding" in signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if flexible else {}
        self.mean, self.spread = _normalization(folder)

    def tokens(self, picture: NDArray, grid: tuple[int, int]) -> NDArray:
        torch, layers = import_torch(), self._layers(picture, grid)
        if layers[-1].ndim == 3:
            chosen = layers[-1], layers[len(layers) // 2]
            maps = [each[0, -grid[0] * grid[1] :].T.reshape(-1, *grid) for each in chosen]
        else:
            by_width = {each.shape[-1]: each[0] for each in layers}
            chosen = by_width[grid[1]], by_width[2 * grid[1]]
            maps = [torch.nn.functional.adaptive_avg_pool2d(each, grid) for each in chosen]
        arrays = [each.float().cpu().numpy() for each in maps]
        return np.vstack(
            [(each - each.mean(axis=0)) / (each.std(axis=0) + 1e-6) for each in arrays]
        )

    def summary(self, picture: NDArray, grid: tuple[int, int]) -> NDArray:
        last = self._layers(picture, grid)[-1][0].float().cpu().numpy()
        if last.ndim == 3:
            return last.mean(axis=(1, 2))
        return np.append(last[0], last[-grid[0] * grid[1] :].mean(axis=0))

    def _layers(self, picture: NDArray, grid: tuple[int, int]) -> list[Any]:
        torch = import_torch()
        values = torch.from_numpy((picture - self.mean) / self.spread)[None].to(self.device)
        size = [self.patch * each for each in grid]
        with torch.inference_mode():
            values = torch.nn.functional.interpolate(values, size, mode="bicubic", antialias=True)
            with quick_precision(self.device):
                found = self.model(pixel_values=values, output_hidden_states=True, **self.options)
        if pyramid := getattr(found, "reshaped_hidden_states", None):
            return list(pyramid)
        return [*found.hidden_states[:-1], found.last_hidden_state]


@cache
def import_torch() -> Any:
    return import_extra("torch", "deep", "A deep model")


@cache
def _usual_threads() -> int:
    return int(import_torch().get_num_threads())


def device_of(setting: str) -> Any:
    torch = import_torch()
    if setting == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        with computing_on(torch.device(setting)):
            return torch.empty(0, device=setting).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"PyTorch can't use the device {setting!r}: {error}") from error


def has_bfloat16(device: Any) -> bool:
    """Without its own instructions, a CPU is slower in bfloat16 than in float32."""
    flags = import_torch().cpu.get_capabilities()
    return device.type == "cpu" and bool(flags.get("avx512_bf16") or flags.get("amx_bf16"))


def is_accelerator(device: Any) -> bool:
    return bool(device.type != "cpu")


@contextmanager
def computing_on(device: Any) -> Iterator[None]:
    """Surround every use of PyTorch, so that it starts no threads and ours take turns at a GPU.

    Our own threads share out the work, so that results don't depend on their number. On a Mac,
    PyTorch's threads crash beside LightGBM's, and its GPU crashes if two threads use it at once.
    """
    torch, usual = import_torch(), _usual_threads()
    torch.get_num_threads()  # A thread's first call would undo the setting.
    torch.set_num_threads(1)
    try:
        with _ACCELERATOR if is_accelerator(device) else nullcontext():
            yield
    finally:
        torch.set_num_threads(usual)


def quick_precision(device: Any) -> Any:
    """Return a context in which the large products are in bfloat16, where that is faster."""
    return import_torch().autocast("cpu", enabled=has_bfloat16(device))


def folder_of(name: str, revision: str | None) -> Path:
    """Return a local folder as it is, and else the Hub's files from the cache or the network."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _from_hub(name, revision)
    if not _is_whole(folder):
        raise InputError(
            f"The backbone {name} needs a config.json and a model.safetensors, as transformers "
            "saves them. Other kinds of weights can run code, and aren't loaded."
        )
    return folder


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _from_hub(name: str, revision: str | None) -> Path:
    hub = import_extra("huggingface_hub", "deep", "A deep model")
    wanted = {"revision": revision, "allow_patterns": _FILES}
    with suppress(Exception):
        if _is_whole(folder := Path(hub.snapshot_download(name, **wanted, local_files_only=True))):
            return folder
    try:
        return Path(hub.snapshot_download(name, **wanted))
    except Exception as error:  # Its errors are of many types, some of its HTTP library's.
        raise InputError(
            f"The backbone {name} is no folder, and can't be downloaded ({type(error).__name__}). "
            + _how_to_fetch(name, revision)
        ) from error


def _how_to_fetch(name: str, revision: str | None) -> str:
    if Path(name).is_absolute():
        return "Copy that folder here, and give its new place with --set backbone=FOLDER."
    pinned = f" --revision {revision}" if revision else ""
    return (
        f"With a network, run: hf download {name}{pinned} --local-dir FOLDER. "
        "Copy that folder here, and give --set backbone=FOLDER."
    )


def _digest_of(folder: Path) -> str:
    """Return the SHA-256 of the weights."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


_cached_folder = lru_cache(8)(folder_of)
