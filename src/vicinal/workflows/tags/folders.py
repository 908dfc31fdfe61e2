"""Tags a folder of images a batch at a time, so that a stopped run can resume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vicinal.atomic import replacing
from vicinal.conventions import conventions_of
from vicinal.progress import report
from vicinal.tagging import Tagger
from vicinal.workflows.failures import failure_of
from vicinal.workflows.listing import check_file
from vicinal.workflows.messages import note
from vicinal.workflows.tags.pictures import open_picture
from vicinal.workflows.unfinished import RESUMES, discard, fingerprint, place_for, unfinished

_BATCH = 256


def tag_folder(
    model: Tagger, model_file: Path, images: Sequence[Path], output: Path
) -> tuple[NDArray, dict[Path, str]]:
    """Return the probabilities of the good images, and what is wrong with each of the others."""
    batches = [images[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
    keys = [fingerprint([model_file, *batch], "tags") for batch in batches]
    values: list[NDArray] = []
    failures: dict[Path, str] = {}
    with unfinished(place_for(output, False), keys) as folder:
        try:
            for done, (batch, key) in enumerate(zip(batches, keys, strict=True)):
                report("Tagging images", done, len(batches))
                values += _tag_batch(model, batch, folder / key / "probabilities.npy", failures)
        except BaseException:
            if values:
                note(f"Stopped with {len(values):,} of the {len(images):,} images done. {RESUMES}")
            raise
        report("Tagging images", len(batches), len(batches))
        discard(folder)
    return np.array(values), failures


def _tag_batch(
    model: Tagger, batch: Sequence[Path], saved: Path, failures: dict[Path, str]
) -> list[NDArray]:
    if saved.exists():
        return list(np.load(saved))
    try:
        values = _probabilities(model, batch)
    except Exception:  # Going one by one tells whose fault it was.
        return _tag_each(model, batch, failures)
    with replacing(saved) as draft:
        np.save(draft, values)
    return list(values)


def _probabilities(model: Tagger, images: Sequence[Path]) -> NDArray:
    as_stored = conventions_of(model).as_stored
    return model.predict_proba([open_picture(path, as_stored) for path in images])


def _tag_each(model: Tagger, batch: Sequence[Path], failures: dict[Path, str]) -> list[NDArray]:
    values = []
    for image in batch:
        try:
            check_file(image)
            values += list(_probabilities(model, [image]))
        except Exception as error:
            failures[image] = failure_of(image, error)
    return values
