"""Finding a backbone's files, on disk or on the Hugging Face Hub."""

import hashlib
from contextlib import suppress
from pathlib import Path

from vicinal.errors import InputError, import_extra

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors*"]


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
            + how_to_fetch(name, revision)
        ) from error


def how_to_fetch(name: str, revision: str | None) -> str:
    if Path(name).is_absolute():
        return "Copy that folder here, and give its new place with --set backbone=FOLDER."
    pinned = f" --revision {revision}" if revision else ""
    return (
        f"With a network, run: hf download {name}{pinned} --local-dir FOLDER. "
        "Copy that folder here, and give --set backbone=FOLDER."
    )


def digest_of(folder: Path) -> str:
    """Return the SHA-256 of the weights."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
