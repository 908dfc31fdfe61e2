"""Output that appears whole or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

Mover = Callable[[Path, Path], object]  # takes a finished draft and its place


def move(draft: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


@contextmanager
def replacing_all(paths: Sequence[Path], mover: Mover = move) -> Iterator[list[Path]]:
    """Yield a draft of the same name for each file of one folder, and move them all on success."""
    with TemporaryDirectory(prefix=".vicinal-", dir=nearest_existing(paths[0].parent)) as folder:
        drafts = [Path(folder) / path.name for path in paths]
        yield drafts
        for draft, path in zip(drafts, paths, strict=True):
            mover(draft, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    with replacing_all([path]) as (draft,):
        yield draft


def nearest_existing(folder: Path) -> Path:
    return folder if folder.exists() else next(filter(Path.exists, folder.absolute().parents))
