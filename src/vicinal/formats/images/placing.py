"""Where a file says that its samples lie: on a map, in a scanner, or a spacing apart."""

from dataclasses import replace

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.formats.images import nifti
from vicinal.formats.images.georeferences import to_ground
from vicinal.formats.images.image_file import ImageFile, Resolution
from vicinal.lattice.axes import Axes
from vicinal.measuring.grid import PIXEL, Globe, Grid

_UNNAMED = "unknown"
_HECTARE = 1e4  # square meters


def grid_of(image: ImageFile, axes: Axes) -> Grid | None:
    """Return the grid of an image with these spatial ``axes``, unless it states none."""
    ndim, ground = len(axes.letters), to_ground(image.georeference)
    if ground is not None and ndim == 2:
        matrix = ground[1::-1, 1::-1]
        return _on_map(Grid(matrix, ground[1::-1, 2] + matrix @ (0.5, 0.5), _UNNAMED), image)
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


def _on_map(grid: Grid, image: ImageFile) -> Grid:
    assert image.georeference
    if not image.georeference.crs:
        return grid
    crs = import_extra("pyproj", "geo", f"Measuring {image.name}").CRS(image.georeference.crs)
    axis = crs.axis_info[0]
    if crs.is_geographic:
        radius, polar = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
        globe = Globe(radius, 1 - polar / radius, axis.unit_conversion_factor)
        return replace(grid, unit="m", hectares=1 / _HECTARE, globe=globe)
    meters = axis.unit_conversion_factor
    return replace(grid, unit="m" if meters == 1 else axis.unit_name, hectares=meters**2 / _HECTARE)


def exaggeration(image: ImageFile, grid: Grid) -> float:
    """Return how many times its true size the map's projection shows the image's middle."""
    if image.georeference is None or grid.hectares is None or grid.globe is not None:
        return 1.0
    pyproj = import_extra("pyproj", "geo", f"Measuring {image.name}")
    if not (crs := pyproj.CRS(image.georeference.crs)).is_projected:
        return 1.0
    middle = [
        n / 2 for n, letter in zip(image.shape, str(image.axes), strict=True) if letter != "C"
    ]
    y, x = grid.places(np.add(middle, [(0, 0), (0, 1), (1, 1), (1, 0)])).T
    corners = pyproj.Proj(crs)(x, y, inverse=True)
    true = abs(crs.get_geod().polygon_area_perimeter(*corners)[0])
    shown = abs(np.linalg.det(grid.matrix)) * grid.hectares * _HECTARE
    return float(shown / true) if true > 0 else 1.0
