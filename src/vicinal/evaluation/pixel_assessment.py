"""Scores images of any size, a tile at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.atomic import scratch_folder
from vicinal.errors import InputError
from vicinal.evaluation.assessment import Assessor
from vicinal.labeling.model import predictor_of
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import Box, Shape, tiles
from vicinal.lattice.raster import Raster
from vicinal.metrics import Confusion
from vicinal.stack.predict import EVERY_STAGE, Outputs
from vicinal.stack.scene import is_labeled

LONGEST_SIDE = 512


@contextmanager
def stored_stages(
    model: ImageLabeler[Any], image: Raster, maps: Any = None, wanted: Outputs = EVERY_STAGE
) -> Iterator[tuple[Axes, list[Any]]]:
    """Yield the image's axes and each stage's labels, which are on disk unless they fit."""
    # The model's own cache would keep planes whose files go with the folder.
    predictor = replace(predictor_of(model), cache=SceneCache())
    scenes = predictor.scenes(image, maps=maps)
    with scratch_folder() as folder, predictor.workspace(folder) as work:
        yield scenes[0].axes.native, predictor.answers(scenes, work, wanted)[0].by_stage


class PixelAssessor(Assessor):
    """Counts images, and keeps thumbnails of those to show."""

    kind, metric, score_of = "pixels", "mean IoU", staticmethod(Confusion.mean_iou)

    def __init__(self, ignore_label: Any = None) -> None:
        super().__init__()
        self._ignore_label = ignore_label

    def add(
        self, name: str, image: Raster, mask: Raster, classes: Any, axes: Axes, stages: list[Any]
    ) -> Confusion:
        """Count each stage's sliceable labels, in which any but the ``classes`` is no data."""
        check_size(image, mask, stages[-1].shape)
        read, labels = axes.of_mask().read, mask.read()

        def compared(box: Box) -> tuple[NDArray, NDArray, NDArray]:
            truth, final = read(labels, box), read(stages[-1], box)
            scored = is_labeled(truth, self._ignore_label) & np.isin(final, classes)
            return whole_numbers(np.asarray(truth), scored, mask.name), final, scored

        confusions = [Confusion() for _ in stages]
        n_scored, n_wrong = np.zeros((2, axes.lattice[0]), np.int64)
        for box in tiles(axes.lattice):
            truth, final, scored = compared(box)
            n_scored[box[0]] += scored.sum(axis=(0, 2, 3))
            n_wrong[box[0]] += (scored & (truth != final)).sum(axis=(0, 2, 3))
            for confusion, stage in zip(confusions, stages, strict=True):
                confusion.add(truth[scored], read(stage, box)[scored])
        if n_scored.any():
            worst = int(np.lexsort([n_scored, n_wrong])[-1])
            read_image = partial(axes.read, image.read())
            *maps, picture = _thinned(
                lambda box: (*compared(box), read_image(box)[:3]), axes.lattice, worst
            )
            self._record(name, confusions, *(each.data[0] for each in maps), as_bytes(picture))
        return confusions[-1]


def check_size(image: Raster, mask: Raster, shape: tuple[int, ...]) -> None:
    if shape != mask.shape:
        raise InputError(
            f"{mask.name} has the size {mask.shape}, but {image.name} has {shape}. "
            "Give each image a mask of its own size."
        )


def whole_numbers(labels: NDArray, scored: NDArray, name: str) -> NDArray:
    if labels.dtype.kind not in "fO":
        return labels
    labels = np.where(scored, labels, 0).astype(float)
    if (labels != np.round(labels)).any():
        raise InputError(f"{name} has fractional values. Give each class or object a whole number.")
    return labels.astype(np.int64)


def _thinned(read: Callable[[Box], Sequence[NDArray]], shape: Shape, z: int) -> list[Any]:
    """Return every so many pixels (n, y, x) of the slice ``z``, for each array that is ``read``."""
    step = -(-max(shape[1:]) // LONGEST_SIDE)
    sides, small = [-(-side // step) for side in shape[1:]], list[Any]()
    for _, y, x in tiles((1, *shape[1:])):
        pieces = read((slice(z, z + 1), y, x))
        small = small or [np.ma.zeros((len(piece), *sides), piece.dtype) for piece in pieces]
        place = [slice(-(-side.start // step), -(-side.stop // step)) for side in (y, x)]
        for whole, piece in zip(small, pieces, strict=True):
            whole[:, *place] = piece[:, 0, -y.start % step :: step, -x.start % step :: step]
    return small


def as_bytes(channels: NDArray) -> NDArray:
    """Return three channels or else the first, stretched unless they are color bytes."""
    is_color = len(channels) == 3
    channels = np.moveaxis(channels, 0, -1) if is_color else channels[0]
    if is_color and channels.dtype == np.uint8:
        return np.array(channels)
    values = np.ma.masked_invalid(channels.astype(float))
    low, high = np.quantile(values.compressed(), [0.005, 0.995]) if values.count() else (0, 1)
    stretched = (values.filled(low) - low) / (high - low or 1)
    return np.rint(255 * stretched.clip(0, 1)).astype(np.uint8)
