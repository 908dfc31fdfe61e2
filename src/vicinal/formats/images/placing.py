"""Where a file says that its samples lie: on a map, in a scanner, or a spacing apart."""

from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.formats.images import nifti
from vicinal.formats.images.georeferences import to_ground
from vicinal.formats.images.image_file import ImageFile, Resolution
from vicinal.lattice.axes import Axes
from vicinal.measuring.grid import PIXEL, Globe, Grid

_UNNAMED = "unknown"
_HECTARE = 1e4  # square meters
_FAITHFUL = 0.002  # A map whose lengths are off by less, as in a UTM zone, is taken at its word.


def grid_of(image: ImageFile, axes: Axes) -> Grid | None:
    """Return the grid of an image with these spatial ``axes``, unless it states none."""
    ndim, ground = len(axes.letters), to_ground(image.georeference)
    if ground is not None and ndim == 2:
        matrix = ground[1::-1, 1::-1]
        return _on_map(Grid(matrix, ground[1::-1, 2] + matrix @ (0.5, 0.5), _UNNAMED), image, axes)
    if image.nifti_header is not None and ndim == 3:
        for affine in nifti.affines(image.nifti_header):
            matrix = affine[2::-1, :3][:, axes.order]
            return Grid(matrix, affine[2::-1, 3], image.unit or _UNNAMED)
    if not image.spacing or min(image.spacing) <= 0:
        return None
    grid = spaced(image.spacing, axes, image.name, image.unit)
    return replace(grid, origin=np.take(image.origin, axes.order)) if image.origin else grid


def microscopic(stated: Resolution | None) -> Grid:
    """Return a plane's grid, in pixels unless its resolution is too fine to be meant for print."""
    size = stated.pixel_size() if stated else None
    return Grid.of(2, size.steps, "µm") if size else Grid.of(2)


def spaced(spacing: tuple[float, ...], axes: Axes, name: str, unit: str | None = None) -> Grid:
    if len(spacing) != len(axes.letters):
        raise InputError(
            f"{name} has the spatial axes {axes.letters}, but {len(spacing)} spacings. "
            "Give --spacing a number for each."
        )
    unit = unit or (PIXEL if set(spacing) == {1} else _UNNAMED)
    return Grid.of(len(spacing), [spacing[axis] for axis in axes.order], unit)


def _on_map(grid: Grid, image: ImageFile, axes: Axes) -> Grid:
    assert image.georeference
    if not image.georeference.crs:
        return grid
    pyproj = import_extra("pyproj", "geo", f"Measuring {image.name}")
    crs = pyproj.CRS(image.georeference.crs)
    axis = crs.axis_info[0]
    meters = 1 if crs.is_geographic else axis.unit_conversion_factor
    grid = replace(grid, unit="m" if meters == 1 else axis.unit_name, hectares=meters**2 / _HECTARE)
    if not (crs.is_geographic or crs.is_projected):  # a site's own coordinates
        return grid
    try:
        on_ground = replace(grid, globe=_globe(pyproj, crs, meters))
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"{image.name} has a projection that can't be traced back to the ground ({error}). "
            "Warp it to UTM or an equal-area CRS."
        ) from error
    samples = (np.indices((9, 9)).reshape(2, -1).T / 8) * np.subtract(axes.lattice[1:], 1)
    scales = np.linalg.svd(on_ground.steps(samples) @ np.linalg.inv(grid.matrix), compute_uv=False)
    return on_ground if crs.is_geographic or np.abs(scales - 1).max() > _FAITHFUL else grid


def _globe(pyproj: Any, crs: Any, meters: float) -> Globe:
    """Lengths on it are in units of so many ``meters``."""
    radius, polar = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    radians, flattening = crs.geodetic_crs.axis_info[0].unit_conversion_factor, 1 - polar / radius
    if crs.is_geographic:
        return Globe(radius, flattening, lambda *xy: np.multiply(xy, radians), radius * radians)
    inverse = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform
    return Globe(radius / meters, flattening, lambda x, y: np.multiply(inverse(x, y), radians))
