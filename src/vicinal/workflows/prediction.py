"""Labels a file, or every file of a folder."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from vicinal._errors import InputError
from vicinal._progress import report
from vicinal.formats import label_images
from vicinal.formats.names import (
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIX,
    is_folder,
    is_image,
    stem_of,
    suffix_of,
)
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.tagging import Tagger
from vicinal.workflows.inputs import list_files
from vicinal.workflows.job import Job
from vicinal.workflows.outputs import (
    Batch,
    check_outputs,
    check_table_name,
    deliver,
    nearest_existing,
)
from vicinal.workflows.pixels.prediction import connected, label_image
from vicinal.workflows.sequences.prediction import label_table
from vicinal.workflows.tags.jobs import predict_tags
from vicinal.workflows.unfinished import fingerprint, unfinished

# Takes a file, a folder for scratch files, and the paths for its labels and any probabilities.
FileLabeler = Callable[..., None]

_ENDINGS = (".unfinished", ".probabilities.unfinished")


def predict_files(job: Job, output: Path, probabilities: Path | None = None) -> Batch:
    """Label the job's input. Nothing appears until all is done; a folder's bad files are listed."""
    model, source = job.open_model(), job.source
    if isinstance(model, Tagger):
        return predict_tags(model, job, output, probabilities)
    map_files = job.map_files()
    if isinstance(model, PixelLabeler):
        files = list_files(source, IMAGE_SUFFIXES)
    else:
        needs_only_text = not summarize(model)["columns"]
        files = list_files(source, TABLE_SUFFIXES + (TEXT_SUFFIX,) * needs_only_text)
    places = [output] if probabilities is None else [output, probabilities]
    outputs = [_destinations(source, files, place, place is not output) for place in places]
    inputs = [job.model_file, *files, *map_files.values()]
    check_outputs([path for paths in outputs for path in paths], inputs)

    settings = job.axes, job.spacing, job.shifts, job.graph_cut, job.settings
    keys = [
        fingerprint(
            [job.model_file, file, map_files.get(file, file)],
            (settings, [path.name for path in paths]),
        )
        for file, *paths in zip(files, *outputs, strict=True)
    ]
    with ExitStack() as stack:
        label_file: FileLabeler = partial(_label_table, model)
        if isinstance(model, PixelLabeler):
            cluster = stack.enter_context(connected(job.scheduler))
            label_file = partial(label_image, model, job, map_files, cluster)
        folders = [
            stack.enter_context(unfinished(_beside(place, paths[0], ending), keys))
            for place, paths, ending in zip(places, outputs, _ENDINGS, strict=False)
        ]
        finished, failures = [], []
        for done, (file, key, *paths) in enumerate(zip(files, keys, *outputs, strict=True)):
            report("Labeling files", done, len(files))
            try:
                finished += _drafts(label_file, file, [each / key for each in folders], paths)
            except (InputError, PermissionError) as error:
                if not is_folder(source):
                    raise
                failures.append(str(error))
        report("Labeling files", len(files), len(files))
        for draft, path in finished:
            deliver(draft, path)
    return Batch(len(files) - len(failures), failures)


def _beside(place: Path, first_output: Path, ending: str) -> Path:
    return nearest_existing(first_output.parent).absolute() / (place.resolve().name + ending)


def _drafts(
    label_file: FileLabeler, file: Path, folders: list[Path], outputs: list[Path]
) -> list[tuple[Path, Path]]:
    """Return each output with its finished draft, which an earlier run may have made."""
    ready = [folder / "ready" / path.name for folder, path in zip(folders, outputs, strict=True)]
    if not all(path.exists() for path in ready):
        drafts = [path.parent.with_name("writing") / path.name for path in ready]
        for path in *ready, *drafts:
            shutil.rmtree(path.parent, ignore_errors=True)
        scratch = folders[0] / "scratch"
        for folder in scratch, *(draft.parent for draft in drafts):
            folder.mkdir(parents=True, exist_ok=True)
        label_file(file, scratch, *drafts)
        for draft, path in zip(drafts, ready, strict=True):
            draft.parent.rename(path.parent)
        shutil.rmtree(scratch)
    return list(zip(ready, outputs, strict=True))


def _label_table(model: SequenceLabeler, source: Path, scratch: Path, *outputs: Path) -> None:
    label_table(model, source, *outputs)


def _destinations(source: Path, files: list[Path], output: Path, probabilities: bool) -> list[Path]:
    if is_folder(source) or is_folder(output):
        if output.is_dir() and output.samefile(files[0].parent):
            raise InputError(f"{output} holds the input. Choose another folder for the output.")
        return [output / (stem_of(file) + _suffix_for(file, probabilities)) for file in files]
    if is_image(source):
        label_images.check_format(output, source, probabilities=probabilities)
    else:
        check_table_name(output)
    return [output]


def _suffix_for(source: Path, probabilities: bool) -> str:
    if suffix_of(source) == TEXT_SUFFIX:
        return ".csv"
    return label_images.default_suffix(source, probabilities=probabilities)
