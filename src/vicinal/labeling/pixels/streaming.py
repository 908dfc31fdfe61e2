"""Labeling an image into scratch space, so that neither it nor the answer has to fit in memory."""

import atexit
import shutil
from collections import deque
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import import_extra
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.stack.scene import visiting
from vicinal.lattice.axes import Axes
from vicinal.lattice.chunks import ChunkedArray
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.fields import Field, Kept
from vicinal.lattice.geometry import extent
from vicinal.lattice.workspace import Workspace

if TYPE_CHECKING:
    from vicinal.labeling.pixels.labeler import PixelLabeler


class InImageOrder:
    """A stored field as an array with an image's spatial axes, and perhaps a last one of planes."""

    def __init__(self, field: Field, axes: Axes, with_planes: bool) -> None:
        self.field, self.axes, self.with_planes = field, axes, with_planes
        self.shape = (*axes.spatial_shape, *[field.count] * with_planes)
        self.dtype, self.ndim = np.dtype(field.dtype), len(self.shape)
        tile = dict(zip("ZYX", extent(field.tiles()[0]), strict=True))
        self.chunks = (*map(tile.get, axes.spatial), *[field.count] * with_planes)

    def __getitem__(self, index: Any) -> NDArray:
        given = () if index is ... else index if isinstance(index, tuple) else (index,)
        padded = (*given, *[slice(None)] * (self.ndim - len(given)))
        sides = [side.indices(length) for side, length in zip(padded, self.shape, strict=True)]
        by_letter = dict(zip(self.axes.spatial, sides, strict=False))
        box = tuple(slice(*by_letter.get(letter, (0, 1))[:2]) for letter in "ZYX")
        values = self.axes.restore(np.moveaxis(self.field.read(box), 0, -1))
        values = values[..., padded[-1]] if self.with_planes else values[..., 0]
        return values[tuple(slice(None, None, step) for _, _, step in by_letter.values())]


class Answer(NamedTuple):
    """Those of the two that were asked for, and whether some pixel has no data."""

    labels: InImageOrder | None
    probabilities: InImageOrder | None
    has_gaps: bool


def stored_answer(
    model: "PixelLabeler", scene: ImageScene, work: Workspace, labels: bool, probabilities: bool
) -> Answer:
    """Run every stage. What an earlier run left under the workspace's scope isn't done again."""
    with visiting(scene), model._predicting():
        (final,) = deque(model._stages(model._shifted_stack(), scene, work, "Labeling"), 1)
        found: list[InImageOrder | None] = [None, None]
        if probabilities:
            final = Kept(final, name="probabilities")
            final.prepare(work, "Labeling")
            found[1] = InImageOrder(final, scene.axes, True)
        if labels:
            values = model._label_values(bool(scene.has_gaps))
            chosen = Kept(model._labels(final, scene, values, work), name="labels")
            chosen.prepare(work, "Labeling")
            found[0] = InImageOrder(chosen, scene.axes, False)
    scene.forget()
    return Answer(found[0], found[1], bool(scene.has_gaps))


def dask_answer(model: "PixelLabeler", scene: ImageScene, labels: bool) -> Any:
    """Label a Dask array on the current cluster, or else on threads, into a Dask array."""
    dask, arrays = (import_extra(name, "dask", "A Dask array") for name in ("dask", "dask.array"))
    folder = Path(mkdtemp(prefix="vicinal-", dir=dask.config.get("temporary-directory", None)))
    # Tasks on a cluster may read it after the last array here has gone.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    needed = None
    try:
        with model._workspace(folder=folder.absolute(), cluster=Cluster.current()) as work:
            answer = stored_answer(model, scene, work, labels, not labels)
        stored = answer.labels or answer.probabilities
        assert stored is not None and isinstance(stored.field, Kept)
        if isinstance(stored.field.values, ChunkedArray):
            needed = stored.field.values.folder.name
    finally:
        for each in folder.iterdir():
            if each.name != needed:
                shutil.rmtree(each, ignore_errors=True)
    meta = np.empty((0,) * stored.ndim, stored.dtype)
    return arrays.from_array(
        stored, stored.chunks, name=False, fancy=False, getitem=_part, meta=meta
    )


def _part(stored: InImageOrder, index: tuple[Any, ...], *_: Any) -> NDArray:
    """Dask folds a user's own indexing into the read, so integers and None arrive here too."""
    sides = [side for side in index if side is not None]
    box = tuple(s if isinstance(s, slice) else slice(s, s + 1) for s in sides)
    return stored[box][
        tuple(s if s is None else slice(None) if isinstance(s, slice) else 0 for s in index)
    ]
