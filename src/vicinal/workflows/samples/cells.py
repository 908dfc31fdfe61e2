"""Simulated fluorescence stacks of cells, with a membrane stain and a nuclear stain."""

import numpy as np
from scipy.ndimage import gaussian_filter

from vicinal.workflows.samples.noise import smooth_noise

SPACING = (1.0, 0.5, 0.5)  # micrometers
CHANNELS = ("membranes", "nuclei")
CLASSES = ("background", "cytoplasm", "nucleus")
_SHAPE = (16, 128, 128)
_CELLS_A_SIDE = 3
_NUCLEUS = 0.55  # of a cell's radius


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
