"""Satellite scenes, with a few polygons to learn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy import ndimage

from benchmarks.datasets.facts import Facts
from benchmarks.datasets.pixels import LabeledImages
from benchmarks.datasets.protocol import Kind, Metric, Trait, Trial

BRIGHTNESS = {"brightness × 0.85": 0.85, "brightness × 1.15": 1.15}
_UNLABELED = 0
# The training labels, the polygons that they were made from, and the truth.
_LAYOUTS = (
    ("train.tif", "train.geojson", "test.tif"),
    ("labels.tif", "polygons.shp", "landcover_map.tif"),
)


@dataclass(frozen=True)
class LandSet:
    """``image.tif``, and labels on its grid. Pixels that lack a band aren't scored."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "land"
    metric: ClassVar[Metric] = Metric("accuracy", higher_is_better=True)

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return _label_files(folder) is not None

    @property
    def traits(self) -> set[Trait]:
        return set()

    def read(self, *, for_peer: bool) -> list[Trial]:
        labels, polygons, truth = _label_files(self.folder)
        image = np.ascontiguousarray(np.moveaxis(_bands(self.folder / "image.tif"), 0, -1))
        has_data = ~np.isnan(image).any(axis=-1)
        taught, true = (
            np.uint8(np.nan_to_num(_bands(path)[0], nan=_UNLABELED) * has_data)
            for path in (labels, truth)
        )
        training = LabeledImages([image], [taught], _UNLABELED, [_nearest(polygons, labels)])
        changed = {name: ([image * gain], [true]) for name, gain in BRIGHTNESS.items()}
        return [Trial(training, [image], [true], true.size, changed)]

    def score(self, truth: list[np.ndarray], predicted: list[np.ndarray]) -> float:
        (true,), (guessed,) = truth, predicted
        return float((true == guessed)[true != _UNLABELED].mean())


def _label_files(folder: Path) -> list[Path] | None:
    for names in _LAYOUTS:
        if all((folder / name).is_file() for name in ("image.tif", *names)):
            return [folder / name for name in names]
    return None


def _bands(path: Path) -> np.ndarray:
    """Return (bands, y, x), with NaN where there is no data."""
    import rasterio

    with rasterio.open(path) as raster:
        return raster.read(masked=True).astype(np.float32).filled(np.nan)


def _nearest(polygons: Path, grid: Path) -> np.ndarray:
    """Number each pixel by its nearest polygon, since a label may lie just outside its own."""
    import geopandas
    import rasterio
    from rasterio.features import rasterize

    with rasterio.open(grid) as raster:
        shapes = geopandas.read_file(polygons).to_crs(raster.crs).geometry
        numbered = ((shape, number) for number, shape in enumerate(shapes, 1))
        drawn = rasterize(
            numbered, raster.shape, transform=raster.transform, all_touched=True, dtype="int32"
        )
    nearest = ndimage.distance_transform_edt(
        drawn == 0, return_distances=False, return_indices=True
    )
    return drawn[tuple(nearest)]
