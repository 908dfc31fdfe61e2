"""Labels one image file, of any size, a time point after the other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.familiarity.findings import pooled, refuse_if_mostly, warn_of
from vicinal.formats.images import label_images
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.legend import Legend, distinct_colors
from vicinal.labeling.model import predictor_of
from vicinal.labeling.pixels.budget import scratch_bytes
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.model import ImageModel
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.labeling.predictor import BOTH, LABELS, Answer
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.geometry import three_axes, tiles
from vicinal.workflows.job import Job
from vicinal.workflows.pixels.image_files import Opened, open_image
from vicinal.workflows.unfinished import check_space


def label_image(
    model: ImageModel[Any],
    job: Job,
    map_files: dict[Path, Path],
    cluster: Cluster | None,
    source: Path,
    scratch: Path,
    output: Path,
    probabilities: Path | None = None,
    *,
    take: Callable[[Path], Opened | None] = lambda _: None,
) -> list[float]:
    """Return each time point's unfamiliar share, if the model can measure it.

    ``take`` may give the file as it was opened, or even labeled, ahead of its turn.
    """
    predictor, conventions = predictor_of(model), conventions_of(model)
    opened = take(source) or open_image(predictor, conventions.as_stored, job, map_files, source)
    scenes, image, wanted = opened.scenes, opened.image, BOTH if probabilities else LABELS
    legend = _legend(predictor, conventions.legend)
    answers: Sequence[Answer[Any]] = opened.answers
    with predictor.workspace(*() if answers else (scratch, cluster)) as work:
        for path in filter(None, (output, probabilities)):
            _check_output(path, scenes, legend, image, lambda: predictor.have_gaps(scenes, work))
        if not answers:
            passing, lasting = scratch_bytes(predictor, scenes[0], wanted.probabilities)
            check_space(scratch, passing + len(scenes) * lasting - work.memory, str(source))
            # A single image is refused before the work. Time points are judged together.
            quiet = replace(predictor, warns=False, refuses=predictor.refuses and len(scenes) == 1)
            answers = quiet.answers(scenes, work, wanted)
        findings = [answer.unfamiliar for answer in answers if answer.unfamiliar]
        if predictor.refuses:
            refuse_if_mostly(pooled(source, findings))
        labels = [answer.labels for answer in answers]
        has_gaps = any(scene.has_gaps for scene in scenes)
        own = _numbers(labels) if predictor.zones else legend
        label_images.write_labels(output, labels, own, image, has_gaps=has_gaps)
        if probabilities is not None:
            values = [answer.probabilities for answer in answers]
            label_images.write_probabilities(probabilities, values, legend, image)
    warn_of(findings)
    return [each.share for each in findings]


def _legend(predictor: ImagePredictor, learned: Mapping[str, Any]) -> Legend:
    colors, names = (learned.get(key, {}) for key in ("colors", "names"))
    if predictor.zones:
        names = dict(enumerate(predictor.zones))
    elif "field" in learned:  # Polygons have no colors, and a map needs some.
        colors = distinct_colors(predictor.classes.astype(int).tolist())
    return Legend(predictor.classes, predictor.nodata_label, colors, names)


def _numbers(frames: Sequence[Any]) -> Legend:
    """Return the legend of numbered objects, which tells only how high the numbers go."""
    highest = max(
        int(frame[box[-len(frame.shape) :]].max())
        for frame in frames
        for box in tiles(three_axes(frame.shape))
    )
    return Legend(np.array([0, max(highest, 1)]), 0, {}, {}, are_objects=True)


def _check_output(
    path: Path,
    scenes: Sequence[ImageScene],
    legend: Legend,
    image: ImageFile,
    have_gaps: Callable[[], bool],
) -> None:
    """Refuse, before the work, a format that can't hold its result."""
    blanks = [np.broadcast_to(0, scene.axes.spatial_shape) for scene in scenes]
    label_images.check_labels(path, blanks, legend, image)
    try:
        label_images.check_labels(path, blanks, legend, image, has_gaps=True)
    except InputError:  # Only the label for no data doesn't fit, so see whether it is needed.
        if have_gaps():
            raise
