"""A simulated satellite scene of parcels and a river, with polygons of known land cover."""

from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial import KDTree

from vicinal.errors import import_extra
from vicinal.formats.byte_names import utf8_path
from vicinal.practice.noise import smooth_noise

CONTENTS = {
    "scene.tif": "a GeoTIFF of blue, green, red and near infrared at 10 m, with an edge of no data",
    "training.gpkg": "polygons in the west, with their class in the field cover",
    "check.gpkg": "other polygons, in the east",
}
_BANDS = ("blue", "green", "red", "near infrared")
# Each cover's reflectance in those bands, times 10,000, and how rough it looks.
_COVERS = {
    "crops": ((520, 800, 640, 3100), 0.08),
    "forest": ((420, 640, 460, 2800), 0.14),
    "town": ((680, 880, 820, 2500), 0.20),
    "water": ((560, 640, 420, 900), 0.04),
}
_WATER = list(_COVERS).index("water")
_SHAPE = (144, 216)
_PARCELS = 80
_CRS, _WEST, _NORTH, _METERS = "EPSG:32631", 400_000, 4_650_000, 10
_PURPOSE = "The land sample"


def write(folder: Path, random: np.random.Generator) -> None:
    rasterio = import_extra("rasterio", "geo", _PURPOSE)
    geopandas = import_extra("geopandas", "geo", _PURPOSE)
    parcels, covers = _landscape(random)
    scene = _photograph(parcels, covers, random)
    rows, columns = np.indices(_SHAPE)
    is_outside = columns < 0.2 * (_SHAPE[0] - rows)  # the slanted edge of the satellite's swath
    scene[:, is_outside], parcels[is_outside] = 0, -1

    transform = rasterio.Affine(_METERS, 0, _WEST, 0, -_METERS, _NORTH)
    grid = {"height": _SHAPE[0], "width": _SHAPE[1], "crs": _CRS, "transform": transform}
    with (
        utf8_path(folder / "scene.tif") as path,
        rasterio.open(path, "w", count=len(scene), dtype=scene.dtype, nodata=0, **grid) as file,
    ):
        file.write(scene)
        file.descriptions = _BANDS

    numbers, y, x, radii = _plots(parcels).T
    centers = geopandas.GeoSeries.from_xy(_WEST + _METERS * x, _NORTH - _METERS * y, crs=_CRS)
    plots = geopandas.GeoDataFrame(
        {"cover": np.array(list(_COVERS))[covers[numbers.astype(int)]]},
        geometry=centers.buffer(_METERS * radii, 2),  # octagons
    )
    for name, is_in in ("training", x < 0.55 * _SHAPE[1]), ("check", x > 0.6 * _SHAPE[1]):
        with utf8_path(folder / f"{name}.gpkg") as path:
            plots[is_in].to_file(path, layer=name)


def _landscape(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's parcel, and each parcel's cover. The river is cut into parcels too."""
    rows, columns = np.indices(_SHAPE)
    seeds = random.uniform(0, _SHAPE, (_PARCELS, 2))
    parcels = KDTree(seeds).query(np.dstack([rows, columns]), p=1)[1]
    is_river = abs(rows - 70 - 30 * np.sin(columns / 25)) < 6
    parcels[is_river] = _PARCELS + columns[is_river] // 30
    covers = np.full(parcels.max() + 1, _WATER)
    covers[:_PARCELS] = random.choice(_WATER, _PARCELS, p=(0.4, 0.35, 0.25))
    return parcels, covers


def _photograph(parcels: np.ndarray, covers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    spectra, roughness = (np.array(values) for values in zip(*_COVERS.values(), strict=True))
    # Gardens, clearings and barns: small patches of land that look like another cover.
    patches = np.dstack([smooth_noise(_SHAPE, 2, random) for _ in range(_WATER)])
    is_odd = (patches.max(axis=-1) > 1.0) & (covers[parcels] != _WATER)
    looks = np.where(is_odd, patches.argmax(axis=-1), covers[parcels])
    tints = random.lognormal(0, 0.06, (len(covers), len(_BANDS)))[parcels]
    grain = np.dstack([smooth_noise(_SHAPE, 0.8, random) for _ in _BANDS])
    reflectance = spectra[looks] * tints * np.exp(roughness[looks, None] * grain)
    scene = gaussian_filter(reflectance, 0.6, axes=(0, 1)) + random.normal(0, 50, grain.shape)
    return np.moveaxis(scene, -1, 0).clip(1).astype(np.uint16)


def _plots(parcels: np.ndarray) -> np.ndarray:
    """Return a row (parcel, y, x, radius) for the largest circle in each parcel that has room."""
    plots = []
    for parcel in np.unique(parcels[parcels >= 0]):
        depth = distance_transform_edt(np.pad(parcels == parcel, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), _SHAPE)
        if depth.max() >= 4:
            plots.append((parcel, y + 0.5, x + 0.5, depth.max() - 1))
    return np.array(plots)
