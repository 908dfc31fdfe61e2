"""A predictor's answer as a Dask array: one task labels the image, and the others read that."""

import atexit
import shutil
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import joblib
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from vicinal.atomic import replacing
from vicinal.errors import import_extra
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.labeling.predictor import Wanted
from vicinal.lattice.axes import InImageOrder, Source
from vicinal.lattice.cluster import cluster_of_task
from vicinal.lattice.geometry import extent, tiles


def lazy_answer(predictor: ImagePredictor, scene: ImageScene, spacing: Any, wanted: Wanted) -> Any:
    """Return the labels, or else the probabilities. Nothing is read until they are computed."""
    dask, arrays = (import_extra(name, "dask", "A Dask array") for name in ("dask", "dask.array"))
    folder = Path(mkdtemp(prefix="vicinal-", dir=dask.config.get("temporary-directory", None)))
    # Tasks on a cluster may read it after the last array here has gone.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    maps = scene.maps.raster if isinstance(scene.maps, Source) else None
    given = scene.source.raster, scene.axes.letters, spacing, maps
    run = _Run(predictor, given, wanted, folder.absolute())
    planes = () if wanted.labels else (len(predictor.classes),)
    shape = (*scene.axes.spatial_shape, *planes)
    tile = (*scene.axes.in_image_order(extent(tiles(scene.axes.native.lattice)[0])), *planes)
    dtype = predictor.label_type(_may_have_gaps(scene)) if wanted.labels else np.float32
    meta = np.empty((0,) * len(shape), dtype)
    stored = dask.delayed(run, name=f"label-{folder.name}", pure=False, traverse=False)()
    chunks = arrays.core.normalize_chunks(tile, shape)
    return arrays.map_blocks(_block, stored, meta.dtype, chunks=chunks, dtype=meta.dtype, meta=meta)


def _may_have_gaps(scene: ImageScene) -> bool:
    """Ask a copy, since the scene would take an array that it holds for its local copy."""
    source = copy(scene.source)
    source.array = scene.source.raster.read()
    return source.may_have_gaps()


@dataclass(frozen=True, eq=False)
class _Run:
    """Labels the image that is ``given`` as `ImagePredictor.scenes` takes it, once."""

    predictor: ImagePredictor
    given: tuple[Any, ...]
    wanted: Wanted
    folder: Path

    def __call__(self) -> InImageOrder:
        finished = self.folder / "answer"
        # The task leaves its worker's pool first, or it might hold the only thread while it waits.
        with cluster_of_task() as cluster, FileLock(self.folder / "lock"):
            if not finished.exists():
                scenes = self.predictor.scenes(*self.given)
                with self.predictor.workspace(self.folder, cluster) as work:
                    (answer,) = self.predictor.answers(scenes, work, self.wanted)
                self._keep(answer.labels if self.wanted.labels else answer.probabilities, finished)
        return joblib.load(finished, mmap_mode="r")

    def _keep(self, answer: InImageOrder, finished: Path) -> None:
        with replacing(finished) as draft:
            joblib.dump(answer, draft)
        for spent in self.folder.glob("*/*"):
            if not spent.name.startswith("labels" if self.wanted.labels else "probabilities"):
                shutil.rmtree(spent, ignore_errors=True)


def _block(stored: InImageOrder, dtype: np.dtype[Any], block_info: Any = None) -> NDArray:
    values = stored[tuple(slice(*side) for side in block_info[None]["array-location"])]
    return np.array(values, dtype)
