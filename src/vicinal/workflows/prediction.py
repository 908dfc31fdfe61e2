"""Labels a file, or every file of a folder."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from vicinal._errors import InputError
from vicinal._progress import report
from vicinal.formats import label_images
from vicinal.formats.csv import write_table
from vicinal.formats.names import IMAGE_SUFFIXES, TABLE_SUFFIXES, TEXT_SUFFIX, stem_of, suffix_of
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.tagging import Tagger
from vicinal.workflows.columns import PREDICTED, check_unpredicted, naming, read_for_model
from vicinal.workflows.inputs import list_files
from vicinal.workflows.opening import Job
from vicinal.workflows.outputs import check_outputs, check_table_name, drafting
from vicinal.workflows.tag_jobs import predict_tags


def predict_files(job: Job, output: Path, probabilities: Path | None = None) -> int:
    """Write the labels of the job's input, all or none, and return the number of files labeled."""
    model, source = job.open_model(), job.source
    if isinstance(model, Tagger):
        return predict_tags(model, job, output, probabilities)
    map_files = job.map_files()
    label_file: Callable[..., None]
    if isinstance(model, PixelLabeler):
        files = list_files(source, IMAGE_SUFFIXES)
        label_file = partial(_label_image, model, job, map_files)
    else:
        needs_only_text = not summarize(model)["columns"]
        files = list_files(source, TABLE_SUFFIXES + (TEXT_SUFFIX,) * needs_only_text)
        label_file = partial(_label_table, model)

    batches = [_destinations(source, files, output, probabilities=False)]
    if probabilities is not None:
        batches.append(_destinations(source, files, probabilities, probabilities=True))
    inputs = [job.model_file, *files, *map_files.values()]
    check_outputs([path for batch in batches for path in batch], inputs)

    with ExitStack() as stack:
        drafts = [stack.enter_context(drafting(batch)) for batch in batches]
        for done, paths in enumerate(zip(files, *drafts, strict=True)):
            report("Labeling files", done, len(files))
            label_file(*paths)
        report("Labeling files", len(files), len(files))
    return len(files)


def _destinations(
    source: Path, files: list[Path], output: Path, *, probabilities: bool
) -> list[Path]:
    if source.is_dir() or output.is_dir():
        if output.is_dir() and output.samefile(files[0].parent):
            raise InputError(f"{output} holds the input. Choose another folder for the output.")
        return [output / (stem_of(file) + _suffix_for(file, probabilities)) for file in files]
    if suffix_of(source) in IMAGE_SUFFIXES:
        label_images.check_format(output, source, probabilities=probabilities)
    else:
        check_table_name(output)
    return [output]


def _suffix_for(source: Path, probabilities: bool) -> str:
    if suffix_of(source) == TEXT_SUFFIX:
        return ".csv"
    return label_images.default_suffix(source, probabilities=probabilities)


def _label_image(
    model: PixelLabeler,
    job: Job,
    map_files: dict[Path, Path],
    source: Path,
    output: Path,
    probabilities: Path | None = None,
) -> None:
    image, maps = job.open_input(source, map_files.get(source))
    if probabilities is not None:
        values = model.predict_proba(image, maps=maps)
        classes = [str(each) for each in model.classes_]
        label_images.write_probabilities(probabilities, values, classes, image)
    if probabilities is None or model.graph_cut is not None:
        labels = model.predict(image, maps=maps)
    else:
        # The same labels as `predict` gives, without running every stage again.
        likeliest = model.classes_[values.argmax(axis=-1)]
        labels = np.where(np.isnan(values[..., 0]), np.array(model.nodata_label_), likeliest)
    label_images.write_labels(output, labels, model.classes_, image)


def _label_table(
    model: SequenceLabeler, source: Path, output: Path, probabilities: Path | None = None
) -> None:
    table, columns = read_for_model(source, model)
    check_unpredicted(table)
    with naming(source):
        predicted = [str(label) for label in model.predict(columns)]
    write_table(output, table.cells.assign(**{PREDICTED: predicted}), table.delimiter)
    if probabilities is not None:
        names = [str(each) for each in model.classes_]
        values = pd.DataFrame(model.predict_proba(columns), columns=names)
        write_table(probabilities, values.map("{:.6g}".format), table.delimiter)
