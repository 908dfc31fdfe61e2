"""Simulated fluorescence stacks of cells, with a membrane stain and a nuclear stain."""

from pathlib import Path

import numpy as np
import tifffile
from scipy.ndimage import gaussian_filter

from vicinal.practice.noise import smooth_noise
from vicinal.practice.strokes import draw_strokes

SPACING = (1.0, 0.5, 0.5)  # micrometers
CHANNELS = ("membranes", "nuclei")
CLASSES = ("background", "cytoplasm", "nucleus")
CONTENTS = {
    "train/images": "two ImageJ stacks; channel 1 shows membranes, and channel 2 nuclei",
    "train/strokes": "strokes on them: 1 background, 2 cytoplasm, 3 nucleus, and 0 unpainted",
    "test/images": "two other stacks",
    "test/masks": "their true classes, for every voxel",
}
_SHAPE = (16, 128, 128)
_CELLS_A_SIDE = 3
_NUCLEUS = 0.55  # of a cell's radius


def write(folder: Path, random: np.random.Generator) -> None:
    for name in ("a.tif", "b.tif"):
        image, mask = make_cells(random)
        _write_stack(folder / "train/images" / name, image.swapaxes(0, 1), "ZCYX")
        _write_stack(folder / "train/strokes" / name, draw_strokes(mask, random), "ZYX")
    for name in ("c.tif", "d.tif"):
        image, mask = make_cells(random)
        _write_stack(folder / "test/images" / name, image.swapaxes(0, 1), "ZCYX")
        _write_stack(folder / "test/masks" / name, mask, "ZYX")


def _write_stack(path: Path, values: np.ndarray, axes: str) -> None:
    z, y, x = SPACING
    metadata = {"axes": axes, "spacing": z, "unit": "um"}
    tifffile.imwrite(path, values, imagej=True, resolution=(1 / x, 1 / y), metadata=metadata)


def make_cells(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a uint16 image (2, Z, Y, X) and its mask (Z, Y, X), with `CLASSES` from 1."""
    distances = _distances_from_cells(random)
    owner, distance = distances.argmin(axis=0), distances.min(axis=0)
    is_cell, is_nucleus = distance < 1, distance < _NUCLEUS
    membrane = np.exp(-(((distance - 0.95) / 0.06) ** 2))
    stains = (0.5 * (is_cell & ~is_nucleus) + membrane, 0.1 * is_cell + is_nucleus)
    uptakes = random.uniform(0.5, 1.3, (len(stains), len(distances)))[:, owner]
    image = np.stack([_photograph(stain, random) for stain in stains * uptakes])
    return image, (1 + is_cell + is_nucleus).astype(np.uint8)


def _distances_from_cells(random: np.random.Generator) -> np.ndarray:
    """Return each voxel's distance from each cell's center, in that cell's radii."""
    spacing = np.array(SPACING)
    wobble = np.stack([smooth_noise(_SHAPE, 4 / spacing, random) for _ in SPACING], axis=-1)
    places = np.moveaxis(np.indices(_SHAPE), 0, -1) * spacing + 0.9 * wobble
    grid = (1, _CELLS_A_SIDE, _CELLS_A_SIDE)
    corners = np.array(list(np.ndindex(grid)))
    centers = (corners + random.uniform(0.3, 0.7, corners.shape)) / grid * _SHAPE * spacing
    radii = random.uniform((6, 7, 7), (8, 11, 11), centers.shape)
    return np.stack(
        [np.linalg.norm((places - c) / r, axis=-1) for c, r in zip(centers, radii, strict=True)]
    )


def _photograph(stain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Add grain, haze, the microscope's blur, shot noise and the camera's offset."""
    grain = np.exp(0.35 * smooth_noise(_SHAPE, (0.7, 1.5, 1.5), random))
    haze = 0.15 * np.exp(0.4 * smooth_noise(_SHAPE, (3, 6, 6), random))
    photons = random.poisson(12 * gaussian_filter(stain * grain + haze, 0.8))
    return (100 + 40 * photons + random.normal(0, 12, _SHAPE)).astype(np.uint16)
