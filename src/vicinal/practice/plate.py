"""A simulated plate of stained nuclei, in which a drug thins out the cells."""

from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.ndimage import gaussian_filter

from vicinal.practice.noise import smooth_noise
from vicinal.practice.strokes import draw_strokes

CONTENTS = {
    "train/images": "four fields of nuclei, from sparse to crowded",
    "train/labels": "their masks, in which each nucleus has a number",
    "train/strokes": "a few strokes on them: 1 on the background, 2 on nuclei",
    "wells": "twelve wells to count; the last is empty",
    "truth": "the wells' true masks",
    "doses.csv": "each well's dose of the drug",
}
_SHAPE = (192, 192)
_PIXEL = 0.65  # micrometers
_RADII = 7, 11
_COUNTS = {0: 70, 1: 55, 3: 25, 10: 6}  # by dose


def write(folder: Path, random: np.random.Generator) -> None:
    for name, count in zip("abcd", (15, 40, 60, 80), strict=True):
        _write_field(folder / "train/images", folder / "train/labels", f"{name}.tif", count, random)
    doses = {
        f"{row}{column:02}.tif": dose for row in "ABC" for column, dose in enumerate(_COUNTS, 1)
    }
    for name, dose in doses.items():
        count = random.poisson(_COUNTS[dose]) * (name != max(doses))
        _write_field(folder / "wells", folder / "truth", name, count, random)
    pd.Series(doses, name="dose").rename_axis("file").to_csv(folder / "doses.csv")
    for mask in sorted((folder / "train/labels").iterdir()):
        strokes = draw_strokes(1 + (tifffile.imread(mask) > 0).astype(np.uint8), random)
        tifffile.imwrite(folder / "train/strokes" / mask.name, strokes)


def _write_field(
    images: Path, masks: Path, name: str, count: int, random: np.random.Generator
) -> None:
    metadata = {"axes": "YX", "unit": "um"}
    for path, values in zip((images, masks), make_nuclei(count, random), strict=True):
        resolution = 1 / _PIXEL, 1 / _PIXEL
        tifffile.imwrite(path / name, values, imagej=True, resolution=resolution, metadata=metadata)


def make_nuclei(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a uint16 image of up to ``count`` nuclei, some of which touch, and their numbers."""
    rows, columns = np.indices(_SHAPE)
    places, centers = rows + 1j * columns, list[complex]()
    for center in random.uniform(0, _SHAPE, (20 * count, 2)) @ (1, 1j):
        if len(centers) < count and all(abs(center - other) > 2 * _RADII[0] for other in centers):
            centers.append(center)
    distances = [np.ones(_SHAPE)]  # in each nucleus's radii, after the background's
    for center in centers:
        turned = (places - center) * np.exp(2j * np.pi * random.random())
        long, short = random.uniform(*_RADII, 2)
        distances.append(np.hypot(turned.real / long, turned.imag / short))
    numbers, nearest = np.argmin(distances, axis=0), np.min(distances, axis=0)
    stain = random.uniform(0.5, 1.3, len(distances))[numbers] * (1 - nearest**4) ** 0.4
    stain *= np.exp(0.15 * smooth_noise(_SHAPE, (1.2, 1.2), random))
    photons = random.poisson(40 * gaussian_filter(stain + 0.08, 1))
    image = 100 + 20 * photons + random.normal(0, 10, _SHAPE)
    return image.astype(np.uint16), numbers.astype(np.uint16)
