"""Simulated images: stacks of cells, plates of nuclei, a landscape, figures and texture mosaics.

Each sample's settings and ``*_CONTENTS`` stand above the function that writes it.
"""

from collections.abc import Sequence
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from PIL.ImageDraw import ImageDraw
from scipy.ndimage import binary_dilation, distance_transform_edt, gaussian_filter
from scipy.spatial import KDTree
from skimage import data
from skimage.morphology import disk
from skimage.transform import downscale_local_mean

from vicinal.errors import import_extra
from vicinal.io.decoding import utf8_path

SPACING = (1.0, 0.5, 0.5)  # micrometers
CHANNELS = ("membranes", "nuclei")
CLASSES = ("background", "cytoplasm", "nucleus")
CELLS_CONTENTS = {
    "train/images": "two ImageJ stacks; channel 1 shows membranes, and channel 2 nuclei",
    "train/strokes": "strokes on them: 1 background, 2 cytoplasm, 3 nucleus, and 0 unpainted",
    "test/images": "two other stacks",
    "test/masks": "their true classes, for every voxel",
}
_CELLS_SHAPE = (16, 128, 128)
_CELLS_A_SIDE = 3
_NUCLEUS = 0.55  # of a cell's radius


def write_cells(folder: Path, random: Generator) -> None:
    for name in ("a.tif", "b.tif"):
        image, mask = make_cells(random)
        _write_imagej(folder / "train/images" / name, image.swapaxes(0, 1), "ZCYX", SPACING)
        _write_imagej(folder / "train/strokes" / name, draw_strokes(mask, random), "ZYX", SPACING)
    for name in ("c.tif", "d.tif"):
        image, mask = make_cells(random)
        _write_imagej(folder / "test/images" / name, image.swapaxes(0, 1), "ZCYX", SPACING)
        _write_imagej(folder / "test/masks" / name, mask, "ZYX", SPACING)


def make_cells(random: Generator) -> tuple[NDArray, NDArray]:
    """Return a uint16 image (2, Z, Y, X) and its mask (Z, Y, X), with `CLASSES` from 1."""
    distances = _distances_from_cells(random)
    owner, distance = distances.argmin(axis=0), distances.min(axis=0)
    is_cell, is_nucleus = distance < 1, distance < _NUCLEUS
    membrane = np.exp(-(((distance - 0.95) / 0.06) ** 2))
    stains = (0.5 * (is_cell & ~is_nucleus) + membrane, 0.1 * is_cell + is_nucleus)
    uptakes = random.uniform(0.5, 1.3, (len(stains), len(distances)))[:, owner]
    image = np.stack([_photograph_cells(stain, random) for stain in stains * uptakes])
    return image, (1 + is_cell + is_nucleus).astype(np.uint8)


def _distances_from_cells(random: Generator) -> NDArray:
    """Return each voxel's distance from each cell's center, in that cell's radii."""
    spacing = np.array(SPACING)
    wobble = np.stack([_smooth_noise(_CELLS_SHAPE, 4 / spacing, random) for _ in SPACING], axis=-1)
    places = np.moveaxis(np.indices(_CELLS_SHAPE), 0, -1) * spacing + 0.9 * wobble
    grid = (1, _CELLS_A_SIDE, _CELLS_A_SIDE)
    corners = np.array(list(np.ndindex(grid)))
    centers = (corners + random.uniform(0.3, 0.7, corners.shape)) / grid * _CELLS_SHAPE * spacing
    radii = random.uniform((6, 7, 7), (8, 11, 11), centers.shape)
    return np.stack(
        [np.linalg.norm((places - c) / r, axis=-1) for c, r in zip(centers, radii, strict=True)]
    )


def _photograph_cells(stain: NDArray, random: Generator) -> NDArray:
    """Add grain, haze, the microscope's blur, shot noise and the camera's offset."""
    grain = np.exp(0.35 * _smooth_noise(_CELLS_SHAPE, (0.7, 1.5, 1.5), random))
    haze = 0.15 * np.exp(0.4 * _smooth_noise(_CELLS_SHAPE, (3, 6, 6), random))
    photons = random.poisson(12 * gaussian_filter(stain * grain + haze, 0.8))
    return (100 + 40 * photons + random.normal(0, 12, _CELLS_SHAPE)).astype(np.uint16)


PLATE_CONTENTS = {
    "train/images": "four fields of nuclei, from sparse to crowded",
    "train/labels": "their masks, in which each nucleus has a number",
    "train/strokes": "a few strokes on them: 1 on the background, 2 on nuclei",
    "wells": "twelve wells to count; the last is empty",
    "truth": "the wells' true masks",
    "doses.csv": "each well's dose of the drug",
}
_PLATE_SHAPE = (192, 192)
_PLATE_SPACING = (0.65, 0.65)  # micrometers
_RADII = 7, 11
_COUNTS = {0: 70, 1: 55, 3: 25, 10: 6}  # by dose


def write_plate(folder: Path, random: Generator) -> None:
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


def _write_field(images: Path, masks: Path, name: str, count: int, random: Generator) -> None:
    image, mask = _make_nuclei(count, random)
    _write_imagej(images / name, image, "YX", _PLATE_SPACING)
    _write_imagej(masks / name, mask, "YX", _PLATE_SPACING)


def _make_nuclei(count: int, random: Generator) -> tuple[NDArray, NDArray]:
    """Return a uint16 image of up to ``count`` nuclei, some of which touch, and their numbers."""
    rows, columns = np.indices(_PLATE_SHAPE)
    places, centers = rows + 1j * columns, list[complex]()
    for center in random.uniform(0, _PLATE_SHAPE, (20 * count, 2)) @ (1, 1j):
        if len(centers) < count and all(abs(center - other) > 2 * _RADII[0] for other in centers):
            centers.append(center)
    distances = [np.ones(_PLATE_SHAPE)]  # in each nucleus's radii, after the background's
    for center in centers:
        turned = (places - center) * np.exp(2j * np.pi * random.random())
        long, short = random.uniform(*_RADII, 2)
        distances.append(np.hypot(turned.real / long, turned.imag / short))
    numbers, nearest = np.argmin(distances, axis=0), np.min(distances, axis=0)
    stain = random.uniform(0.5, 1.3, len(distances))[numbers] * (1 - nearest**4) ** 0.4
    return _photograph_plate(stain, random), numbers.astype(np.uint16)


def _photograph_plate(stain: NDArray, random: Generator) -> NDArray:
    grain = np.exp(0.15 * _smooth_noise(_PLATE_SHAPE, (1.2, 1.2), random))
    photons = random.poisson(40 * gaussian_filter(stain * grain + 0.08, 1))
    return (100 + 20 * photons + random.normal(0, 10, _PLATE_SHAPE)).astype(np.uint16)


STAINS_CONTENTS = {
    "wells": "eight wells at two sites; w1 shows all nuclei, and w2 a marker in some of them",
    "strokes": "strokes on two sites: 1 on the background, 2 on negative and 3 on positive nuclei",
    "truth.csv": "each well's true numbers of negative and of positive nuclei",
}
_POSITIVE_SHARES = (0.05, 0.3, 0.6, 0.9)  # by column
_PAINTED_SITES = ("A02_s1", "A03_s1")


def write_stains(folder: Path, random: Generator) -> None:
    counts = []
    for row, (column, share), site in product("AB", enumerate(_POSITIVE_SHARES, 1), (1, 2)):
        name = f"{row}{column:02}_s{site}"
        image, numbers = _make_nuclei(random.poisson(40), random)
        kinds = np.append(1, 2 + (random.random(numbers.max()) < share)).astype(np.uint8)
        amounts = np.take([0, 0, 0.08, 0.8], kinds) * random.uniform(0.6, 1.4, len(kinds))
        marker = _photograph_plate(amounts[numbers], random)
        for stain, values in ("w1", image), ("w2", marker):
            _write_imagej(folder / "wells" / f"{name}_{stain}.tif", values, "YX", _PLATE_SPACING)
        if name in _PAINTED_SITES:
            strokes = _dab(numbers, kinds, random)
            tifffile.imwrite(folder / "strokes" / f"{name}.tif", strokes)
        counts.append((name[:3], (kinds == 2).sum(), (kinds == 3).sum()))
    table = pd.DataFrame(counts, columns=["well", "negative", "positive"])
    table.groupby("well").sum().to_csv(folder / "truth.csv")


def _dab(numbers: NDArray, kinds: NDArray, random: Generator) -> NDArray:
    """Paint strokes on the background, and a short one on five nuclei of each kind."""
    strokes = draw_strokes(1 + (numbers > 0).astype(np.uint8), random)
    strokes[strokes > 1] = 0
    for kind in 2, 3:
        for number in np.flatnonzero(kinds == kind)[:5]:
            depth = distance_transform_edt(numbers == number)
            row = np.unravel_index(depth.argmax(), depth.shape)[0]
            strokes[row - 1 : row + 2][depth[row - 1 : row + 2] > 2] = kind
    return strokes


LAND_CONTENTS = {
    "scene.tif": "a GeoTIFF of blue, green, red and near infrared at 10 m, with an edge of no data",
    "training.gpkg": "polygons in the west, with their class in the field cover",
    "check.gpkg": "other polygons, in the east",
    "answered.gpkg": "random points, with their true class in the field label",
}
_CHECK_POINTS = 500
_BANDS = ("blue", "green", "red", "near infrared")
# Each cover's reflectance in those bands, times 10,000, and how rough it looks.
_COVERS = {
    "crops": ((520, 800, 640, 3100), 0.08),
    "forest": ((420, 640, 460, 2800), 0.14),
    "town": ((680, 880, 820, 2500), 0.20),
    "water": ((560, 640, 420, 900), 0.04),
}
_WATER = list(_COVERS).index("water")
_LAND_SHAPE = (144, 216)
_PARCELS = 80
_CRS, _WEST, _NORTH, _METERS = "EPSG:32631", 400_000, 4_650_000, 10
_PURPOSE = "The land sample"


def write_land(folder: Path, random: Generator) -> None:
    rasterio = import_extra("rasterio", "geo", _PURPOSE)
    geopandas = import_extra("geopandas", "geo", _PURPOSE)
    parcels, covers = _landscape(random)
    scene = _photograph_land(parcels, covers, random)
    rows, columns = np.indices(_LAND_SHAPE)
    is_outside = columns < 0.2 * (_LAND_SHAPE[0] - rows)  # beyond the satellite's swath
    scene[:, is_outside], parcels[is_outside] = 0, -1

    transform = rasterio.Affine(_METERS, 0, _WEST, 0, -_METERS, _NORTH)
    grid = {"height": _LAND_SHAPE[0], "width": _LAND_SHAPE[1], "crs": _CRS, "transform": transform}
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
    for name, is_in in ("training", x < 0.55 * _LAND_SHAPE[1]), ("check", x > 0.6 * _LAND_SHAPE[1]):
        with utf8_path(folder / f"{name}.gpkg") as path:
            plots[is_in].to_file(path, layer=name)

    y, x = random.choice(np.argwhere(~is_outside), _CHECK_POINTS, replace=False).T
    places = geopandas.points_from_xy(_WEST + _METERS * (x + 0.5), _NORTH - _METERS * (y + 0.5))
    answers = {"label": np.array(list(_COVERS))[covers[parcels[y, x]]]}
    with utf8_path(folder / "answered.gpkg") as path:
        geopandas.GeoDataFrame(answers, geometry=places, crs=_CRS).to_file(path, layer="points")


def _landscape(random: Generator) -> tuple[NDArray, NDArray]:
    """Return each pixel's parcel, and each parcel's cover. The river is cut into parcels too."""
    rows, columns = np.indices(_LAND_SHAPE)
    seeds = random.uniform(0, _LAND_SHAPE, (_PARCELS, 2))
    parcels = KDTree(seeds).query(np.dstack([rows, columns]), p=1)[1]
    is_river = abs(rows - 70 - 30 * np.sin(columns / 25)) < 6
    parcels[is_river] = _PARCELS + columns[is_river] // 30
    covers = np.full(parcels.max() + 1, _WATER)
    covers[:_PARCELS] = random.choice(_WATER, _PARCELS, p=(0.4, 0.35, 0.25))
    return parcels, covers


def _photograph_land(parcels: NDArray, covers: NDArray, random: Generator) -> NDArray:
    spectra, roughness = (np.array(values) for values in zip(*_COVERS.values(), strict=True))
    # Gardens, clearings and barns: small patches of land that look like another cover.
    patches = np.dstack([_smooth_noise(_LAND_SHAPE, 2, random) for _ in range(_WATER)])
    is_odd = (patches.max(axis=-1) > 1.0) & (covers[parcels] != _WATER)
    looks = np.where(is_odd, patches.argmax(axis=-1), covers[parcels])
    tints = random.lognormal(0, 0.06, (len(covers), len(_BANDS)))[parcels]
    grain = np.dstack([_smooth_noise(_LAND_SHAPE, 0.8, random) for _ in _BANDS])
    reflectance = spectra[looks] * tints * np.exp(roughness[looks, None] * grain)
    scene = gaussian_filter(reflectance, 0.6, axes=(0, 1)) + random.normal(0, 50, grain.shape)
    return np.moveaxis(scene, -1, 0).clip(1).astype(np.uint16)


def _plots(parcels: NDArray) -> NDArray:
    """Return a row (parcel, y, x, radius) for the largest circle in each parcel that has room."""
    plots = []
    for parcel in np.unique(parcels[parcels >= 0]):
        depth = distance_transform_edt(np.pad(parcels == parcel, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), _LAND_SHAPE)
        if depth.max() >= 4:
            plots.append((parcel, y + 0.5, x + 0.5, depth.max() - 1))
    return np.array(plots)


FIGURES_CONTENTS = {
    "train/images": "figures of one or two panels",
    "train.csv": "their file names and tags, such as chart/bar|diagram/network",
    "test/images": "other figures",
    "test.csv": "their file names and tags",
}
_PANEL = 96
_MARGIN = 10
_TAGS = ("chart/bar", "chart/line", "chart/scatter", "diagram/flowchart", "diagram/network")


def write_figures(folder: Path, random: Generator) -> None:
    for part, numbers in (("train", range(1, 301)), ("test", range(301, 381))):
        rows = []
        for number in numbers:
            tags = random.choice(_TAGS, random.choice([1, 2], p=[0.7, 0.3]), False)
            name = f"{number:03}.png"
            panels = np.hstack([_panel(tag, random) for tag in tags])
            Image.fromarray(panels).save(folder / part / "images" / name)
            rows.append({"file": name, "tags": "|".join(sorted(tags))})
        pd.DataFrame(rows).to_csv(folder / f"{part}.csv", index=False)


def _panel(tag: str, random: Generator) -> NDArray:
    panel = Image.new("RGB", (_PANEL, _PANEL), "white")
    draw, near, far = ImageDraw(panel), _MARGIN // 2, _PANEL - _MARGIN // 2
    if tag.startswith("chart") and random.random() < 0.8:
        draw.line([(near, near), (near, far), (far, far)], "black")
    points = random.integers(_MARGIN, _PANEL - _MARGIN, (random.integers(6, 16), 2))
    color = tuple(random.integers(200, size=3).tolist())
    if tag == "chart/bar":
        edges = np.linspace(_MARGIN, _PANEL - _MARGIN, len(points) + 1)
        for (left, right), top in zip(pairwise(edges), points[:, 1], strict=True):
            draw.rectangle((left, top, right - 3, far), color)
    elif tag == "chart/line":
        draw.line(points[points[:, 0].argsort(kind="stable")].ravel().tolist(), color, width=2)
    elif tag == "chart/scatter":
        for point in points.tolist():
            draw.circle(point, 2, color)
    elif tag == "diagram/flowchart":
        steps = np.column_stack([points[:4, 0], np.linspace(_MARGIN, _PANEL - _MARGIN, 4)])
        draw.line(steps.ravel().tolist(), "gray")
        for x, y in steps.tolist():
            draw.rectangle((x - 9, y - 5, x + 9, y + 5), "white", color)
    else:
        draw.line(points[:7].ravel().tolist(), "gray")
        for point in points[:7].tolist():
            draw.circle(point, 5, color)
    return np.asarray(panel)


TEXTURES = ("brick", "grass", "gravel")
MOSAICS_CONTENTS = {
    "train/images": "gray mosaics of three photographs",
    "train/masks": "their classes: 0 brick, 1 grass, 2 gravel",
    "test/images": "mosaics of other parts of the photographs",
    "test/masks": "their classes",
}
_MOSAIC = 128
_REGION_SCALE = 22


def write_mosaics(folder: Path, random: Generator) -> None:
    for part, count in (("train", 24), ("test", 8)):
        images, masks = make_mosaics(count, random, held_out=part == "test")
        for kind, arrays in (("images", images), ("masks", masks)):
            for number, values in enumerate(arrays, 1):
                picture = Image.fromarray(values.round().astype(np.uint8))
                picture.save(folder / part / kind / f"{number:02}.png")


def make_mosaics(
    count: int, random: Generator, *, held_out: bool
) -> tuple[list[NDArray], list[NDArray]]:
    """Return images and masks, cut from the photographs' top halves, or held out: the bottom."""
    photographs = [downscale_local_mean(getattr(data, name)(), 2) for name in TEXTURES]
    halves = [np.split(photograph, 2)[held_out] for photograph in photographs]
    masks = [_regions(random) for _ in range(count)]
    images = [np.choose(mask, [_patch(half, random) for half in halves]) for mask in masks]
    return images, masks


def _regions(random: Generator) -> NDArray:
    noise = random.standard_normal((len(TEXTURES), _MOSAIC, _MOSAIC))
    heights = gaussian_filter(noise, _REGION_SCALE, axes=(1, 2))
    # Centered, so that no texture covers a whole mosaic.
    return (heights - heights.mean(axis=(1, 2), keepdims=True)).argmax(axis=0).astype(np.uint8)


def _patch(photograph: NDArray, random: Generator) -> NDArray:
    top, left = random.integers(np.subtract(photograph.shape, _MOSAIC), endpoint=True)
    turns = int(random.integers(4))
    return np.rot90(photograph[top : top + _MOSAIC, left : left + _MOSAIC], turns)


_SLICES = 3  # of a volume that get strokes
_STROKES = 4  # of each class in each slice
_STROKE_LENGTH = 24
_BRUSH = disk(1)


def draw_strokes(mask: NDArray, random: Generator) -> NDArray:
    """Return a few strokes of each class of a 2-D or 3-D mask, whose values start at 1, on 0."""
    strokes = np.zeros_like(mask)
    if mask.ndim == 3:
        for z in np.linspace(0, len(mask) - 1, _SLICES + 2, dtype=int)[1:-1]:
            strokes[z] = draw_strokes(mask[z], random)
        return strokes
    for label in np.unique(mask):
        region = mask == label
        depth = distance_transform_edt(region)
        inside = depth >= min(2, depth.max())  # People keep off the very edge.
        for _ in range(_STROKES):
            strokes[binary_dilation(_wander(inside, random), _BRUSH) & region] = label
    return strokes


def _wander(inside: NDArray, random: Generator) -> NDArray:
    """Return a gently curving path, which turns aside where it would leave the region."""
    path = np.zeros_like(inside)
    walled = np.pad(inside, 1)
    place, heading = random.choice(np.argwhere(inside)), random.uniform(0, 2 * np.pi)
    for _ in range(_STROKE_LENGTH):
        path[tuple(np.rint(place).astype(int))] = True
        for turn in (0, 0.5, -0.5, 1, -1):
            ahead = place + np.array([np.sin(heading + turn), np.cos(heading + turn)])
            if walled[tuple(np.rint(ahead).astype(int) + 1)]:
                place, heading = ahead, heading + turn + random.normal(0, 0.1)
                break
    return path


def _smooth_noise(
    shape: Sequence[int], sigma: float | Sequence[float], random: Generator
) -> NDArray:
    """Return blurred noise with a mean of 0 and a standard deviation of 1."""
    noise = gaussian_filter(random.standard_normal(shape), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def _write_imagej(path: Path, values: NDArray, axes: str, spacing: tuple[float, ...]) -> None:
    *z, y, x = spacing
    metadata = {"axes": axes, **({"spacing": z[0]} if z else {}), "unit": "um"}
    tifffile.imwrite(path, values, imagej=True, resolution=(1 / x, 1 / y), metadata=metadata)
