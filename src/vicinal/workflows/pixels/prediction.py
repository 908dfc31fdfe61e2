"""Labels one image file, of any size, a time point after the other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vicinal._errors import InputError
from vicinal.formats import label_images
from vicinal.formats.image_file import ImageFile
from vicinal.formats.images import open_frames, open_maps
from vicinal.formats.legend import Legend, distinct_colors
from vicinal.formats.resolutions import read_resolution
from vicinal.labeling import PixelLabeler
from vicinal.labeling.pixels.budget import scratch_bytes
from vicinal.labeling.pixels.streaming import stored_answer
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.workspace import Workspace
from vicinal.workflows.job import Job
from vicinal.workflows.unfinished import check_space


def label_image(
    model: PixelLabeler,
    job: Job,
    map_files: dict[Path, Path],
    cluster: Cluster | None,
    source: Path,
    scratch: Path,
    output: Path,
    probabilities: Path | None = None,
) -> None:
    frames = open_frames(source, job.axes, job.spacing, as_stored=model._schema.as_stored)
    maps = [open_maps(map_files[source], frames[0])] if source in map_files else None
    scenes, wanted = model._scenes(frames, maps=maps), probabilities is not None
    legend, image = _legend(model), replace(frames[0], resolution=read_resolution(source))
    with model._workspace(folder=scratch, cluster=cluster) as work:
        for path in filter(None, (output, probabilities)):
            _check_output(path, scenes, legend, image, work)
        n_zooms = len(model._shifted_stack().readers)
        passing, lasting = scratch_bytes(model._stack, scenes[0], n_zooms, wanted)
        check_space(scratch, passing + len(scenes) * lasting - work.memory, str(source))
        answers: list[Any] = []
        for number, scene in enumerate(scenes):
            work.scope = f"time {number}"
            answers.append(stored_answer(model, scene, work, True, wanted))
        labels, has_gaps = [each.labels for each in answers], any(each.has_gaps for each in answers)
        label_images.write_labels(output, labels, legend, image, has_gaps=has_gaps)
        if probabilities is not None:
            values = [each.probabilities for each in answers]
            label_images.write_probabilities(probabilities, values, legend, image)


def _legend(model: PixelLabeler) -> Legend:
    colors, names = (model._legend.get(key, {}) for key in ("colors", "names"))
    if "field" in model._legend:  # Polygons have no colors, and a map needs some.
        colors = distinct_colors(model.classes_.astype(int).tolist())
    return Legend(model.classes_, model.nodata_label_, colors, names)


def _check_output(
    path: Path, scenes: Sequence[Any], legend: Legend, image: ImageFile, work: Workspace
) -> None:
    """Refuse, before the work, a format that can't hold its result."""
    blanks = [np.broadcast_to(0, scene.axes.spatial_shape) for scene in scenes]
    label_images.check_labels(path, blanks, legend, image)
    try:
        label_images.check_labels(path, blanks, legend, image, has_gaps=True)
    except InputError:  # Only the label for no data doesn't fit, so see whether it is needed.
        for number, scene in enumerate(scenes):
            work.scope = f"time {number}"
            if scene.nodata(work) is not None:
                raise
            scene.release()
