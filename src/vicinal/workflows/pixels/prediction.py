"""Labels one image file, of any size, a time point after the other."""

from pathlib import Path
from typing import Any

from vicinal.formats import label_images
from vicinal.formats.images import open_frames, open_maps
from vicinal.formats.legend import Legend
from vicinal.labeling import PixelLabeler
from vicinal.labeling.pixels.budget import scratch_bytes
from vicinal.labeling.pixels.streaming import stored_answer
from vicinal.lattice.cluster import Cluster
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
    frames = open_frames(source, job.axes, job.spacing)
    maps = [open_maps(map_files[source], frames[0])] if source in map_files else None
    scenes, wanted = model._scenes(frames, maps=maps), probabilities is not None
    with model._workspace(folder=scratch, cluster=cluster) as work:
        n_zooms = len(model._shifted_stack().readers)
        passing, lasting = scratch_bytes(model._stack, scenes[0], n_zooms, wanted)
        check_space(scratch, passing + len(scenes) * lasting - work.memory, str(source))
        answers: list[Any] = []
        for number, scene in enumerate(scenes):
            work.scope = f"time {number}"
            answers.append(stored_answer(model, scene, work, True, wanted))
        colors, names = (model._legend.get(key, {}) for key in ("colors", "names"))
        legend = Legend(model.classes_, model.nodata_label_, colors, names)
        labels, has_gaps = [each.labels for each in answers], any(each.has_gaps for each in answers)
        label_images.write_labels(output, labels, legend, frames[0], has_gaps=has_gaps)
        if probabilities is not None:
            values = [each.probabilities for each in answers]
            label_images.write_probabilities(probabilities, values, legend, frames[0])
