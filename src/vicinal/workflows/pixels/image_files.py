"""An image file that is open to be labeled."""

from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

from numpy.typing import NDArray

from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.opening import open_frames, open_maps, read_resolution
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.labeling.predictor import Answer
from vicinal.workflows.job import Job


@dataclass(eq=False)
class Opened:
    """A file's first ``image``, and a scene for each time point.

    If it was labeled ahead of its turn, it has their ``answers``.
    """

    source: Path
    image: ImageFile
    scenes: list[ImageScene]
    answers: list[Answer[NDArray]] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(max(prod(scene.shape), prod(scene.axes.spatial_shape)) for scene in self.scenes)


def open_image(
    predictor: ImagePredictor, as_stored: bool, job: Job, map_files: dict[Path, Path], source: Path
) -> Opened:
    frames = open_frames(source, job.axes, job.spacing, as_stored=as_stored)
    maps = [open_maps(map_files[source], frames[0])] if source in map_files else None
    scenes = predictor.scenes(frames, maps=maps)
    return Opened(source, replace(frames[0], resolution=read_resolution(source)), scenes)
