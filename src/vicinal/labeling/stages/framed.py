"""A stage that goes by position in whole images, and without it in crops, tiles and mosaics.

Most of those have another shape than the training images. In the rest, the classes aren't where
they used to be, which shows even in a map that was made with the wrong position.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.labeling.stages.taps import Classified, TapMapper
from vicinal.labeling.training.lesson import Learned, Lesson
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box, whole
from vicinal.lattice.planes import Taps
from vicinal.lattice.resampling import interpolated
from vicinal.lattice.workspace import Workspace
from vicinal.learners.fitted import Fitted
from vicinal.settings import number

_ALIKE = 1.2  # the ratio of two images' sides
_CELLS = 8  # along each axis of an atlas
_MOST_IMAGES = 48  # to make one from
# A whole image's correlation with it may lie this far below the training images' median.
_DEVIATIONS, _LEAST_MARGIN = 7, 0.1  # median absolute deviations; and at the least


@saved_as("framing")
@dataclass(frozen=True, eq=False)
class Framing:
    """The training images' ``shapes`` (n, 3), and the mean of their thumbnail class maps.

    A whole image's thumbnail has a correlation of at ``least`` this with that ``atlas``, if any.
    """

    shapes: NDArray
    atlas: NDArray | None = None
    least: float = -1

    def __post_init__(self) -> None:
        number("least", self.least, -1, 1)
        is_sound = self.shapes.shape[1:] == (3,) and (self.shapes > 0).all()
        if not is_sound or (self.atlas is not None and self.atlas.ndim != 2):
            raise ValueError("a stage's framing is inconsistent")

    def has_shape_of(self, scene: Scene) -> bool:
        ratios = (self.shapes / scene.frame)[:, scene.geometry.axes]
        return bool((np.maximum(ratios, 1 / ratios) <= _ALIKE).all(axis=1).any())

    def fits(self, maps: Field, ndim: int) -> NDArray:
        """Tell, for each slice of prepared ``maps``, whether its image is laid out as usual."""
        assert self.atlas is not None
        found = [_correlation(each, self.atlas) >= self.least for each in _thumbnails(maps, ndim)]
        return np.resize(found, maps.shape[0])


@saved_as("framed taps")
@dataclass(frozen=True, eq=False)
class FramedMapper(TapMapper):
    """An image that doesn't fit the ``framing`` gets a classifier ``without`` position."""

    without: Fitted
    framing: Framing

    def __post_init__(self) -> None:
        super().__post_init__()
        is_alike = self.without.model.reads_bytes == self.classifier.model.reads_bytes
        if not is_alike or len(self.without.seen) != self.n_classes:
            raise ValueError("a stage's classifiers are inconsistent")

    def probabilities(self, given: StageInput) -> Classified:
        scene, placed = given.scene, super().probabilities(given)
        make = partial(Taps, placed.layout, self.without.model.columns)
        taps = given.work.once((self, "without", scene.geometry, given.zoom), make)
        unplaced = Classified(self.without, placed.layout, taps, scene.shape)
        # Made for any scene, so that opening a model file checks all of its parts.
        either = _Either(placed, unplaced, self.framing, given)
        if not self.framing.has_shape_of(scene):
            return unplaced
        return placed if self.framing.atlas is None else either


class _Either(Classified):
    """``placed`` for the images that fit the ``framing``, and ``unplaced`` for the others.

    The first stage tells by its own maps, and a later one by those that it is ``given``.
    """

    def __init__(
        self, placed: Classified, unplaced: Classified, framing: Framing, given: StageInput
    ) -> None:
        super().__init__(placed.classifier, placed.layout, placed.taps, placed.shape)
        self.placed = Cached(placed) if given.is_first else placed
        self.judged = self.placed if given.is_first or given.maps is None else given.maps
        self.unplaced, self.framing, self.ndim = unplaced, framing, given.scene.geometry.ndim
        self.fits: NDArray | None = None
        atlas = framing.atlas
        if atlas is not None and atlas.shape != (self.judged.count, _CELLS**self.ndim):
            raise ValueError("a stage's atlas is inconsistent")

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.fits is None:
            self.judged.prepare(work)
            self.fits = self.framing.fits(self.judged, self.ndim)
        if not self.fits.all():
            self.unplaced.prepare(work)

    def read(self, box: Box) -> NDArray:
        assert self.fits is not None
        fits = self.fits[box[0], None, None]
        if fits.all() or not fits.any():
            return (self.placed if fits.all() else self.unplaced).read(box)
        return np.where(fits, self.placed.read(box), self.unplaced.read(box))


def learn_framing(lesson: Lesson, learned: Learned) -> Framing:
    """Go by the maps that the stage will judge, as they are out of fold."""
    inputs, work = lesson.inputs, lesson.work
    shapes = np.unique([given.scene.frame for given in inputs], axis=0)
    by_scene = {g.scene: i for i, g in enumerate(inputs) if g.scene.shape == g.scene.frame}
    if len(by_scene) < 2:  # Large images are seen only in crops.
        return Framing(shapes)
    scenes = list(by_scene)[:: -(-len(by_scene) // _MOST_IMAGES)]

    def thumbnail(rank: int) -> NDArray:
        index = by_scene[scenes[rank]]
        given, maps = inputs[index], inputs[index].maps
        if given.is_first or maps is None:
            maps = Cached(learned.by_fold[lesson.holdouts[index].fold].probabilities(given))
        maps.prepare(work)
        return _thumbnails(maps, given.scene.geometry.ndim)[0]

    found = np.array(each_scene(thumbnail, scenes, work))
    total = found.sum(axis=0)
    scores = np.array([_correlation(each, total - each) for each in found])
    usual = np.median(scores)
    least = max(usual - max(_DEVIATIONS * np.median(np.abs(scores - usual)), _LEAST_MARGIN), -1)
    return Framing(shapes, total / len(found), float(least))


def _thumbnails(maps: Field, ndim: int) -> NDArray:
    """Return (n_images, n_maps, n_cells), less each map's mean. In 2-D, each slice is an image."""
    n_images = 1 if ndim == 3 else maps.shape[0]
    shape = (_CELLS if ndim == 3 else n_images, _CELLS, _CELLS)
    cells = interpolated(maps.read, maps.shape, shape, whole(shape))
    cells = np.ascontiguousarray(cells.reshape(maps.count, n_images, -1).swapaxes(0, 1), float)
    known = np.maximum((~np.isnan(cells)).sum(axis=2, keepdims=True), 1)
    return np.nan_to_num(cells - np.nansum(cells, axis=2, keepdims=True) / known)


def _correlation(first: NDArray, second: NDArray) -> float:
    return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-12))
