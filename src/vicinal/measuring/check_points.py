"""Draws random points on a map for somebody to check, and corrects its areas by their answers."""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError, import_extra, listed, note
from vicinal.io.annotations.vectors import as_text, field_of, read_layer
from vicinal.io.catalog import is_folder, suffix_of
from vicinal.io.decoding import utf8_path
from vicinal.io.inputs import check_file
from vicinal.io.outputs import check_outputs, check_table_name, drafting
from vicinal.io.tables.files import write_values
from vicinal.lattice.geometry import Box, extent, starts, tiles
from vicinal.measuring.label_files import MeasureOptions, open_labels
from vicinal.measuring.objects import TILE, read_labels
from vicinal.metrics.areas import stratified_estimates
from vicinal.progress import report
from vicinal.stack.scene import check_class_count

_PURPOSE = "Checking a map"
_FEWEST = 50  # points of a class, however rare it is
# A class of less area than this many points stand for may hide in a large class without being hit.
_ENOUGH = 10
_OTHER = "other"  # the answer for anything that the map has no class for
# A layer's metadata: which map its points were drawn from, and how many.
_MAP_KEY, _COUNT_KEY = "VICINAL_MAP", "VICINAL_POINTS"


class ClassMap:
    """A georeferenced map of classes, of any size."""

    def __init__(self, path: Path) -> None:
        check_file(path)
        if is_folder(path):
            raise InputError(
                f"Points check one map, but {path} is a folder. Give a map, or a mosaic."
            )
        self.path, self.file = path, open_labels(path, None, MeasureOptions())
        self.frame, *later = self.file.frames
        where = self.frame.placed.georeference
        if later or self.frame.grid.hectares is None or where is None or self.file.key.are_objects:
            raise InputError(
                f"{path} is no map of classes with a coordinate reference system, so points can't "
                "check it. Give a GeoTIFF of classes."
            )
        self.crs, self._stored = where.crs, self.frame.labels.read()

    def read(self, box: Box) -> tuple[NDArray, NDArray]:
        """Return the classes (y, x), and where there is data."""
        axes, nodata = self.frame.axes, self.file.definition.nodata
        values, has_data = read_labels(str(self.path), self._stored, axes, nodata, box)
        return values[0], has_data[0]

    def pixels(self) -> Iterator[tuple[Box, NDArray, NDArray, NDArray]]:
        """Yield each tile's box, and the flat places, classes and hectares of those with data."""
        boxes = tiles(self.frame.axes.lattice, TILE)
        for done, box in enumerate(boxes, 1):
            values, has_data = self.read(box)
            yield box, np.flatnonzero(has_data), values[has_data], self._hectares(box)[has_data]
            report("Reading the map", done, len(boxes))

    def _hectares(self, box: Box) -> NDArray:
        """Return each pixel's area on the ground, which in degrees shrinks towards the poles."""
        grid, (_, height, width) = self.frame.grid, extent(box)
        run = min(grid.longest_run or width, width)
        firsts = np.arange(0, width, run)
        middles = (firsts + np.minimum(firsts + run, width) - 1) / 2
        places = (
            np.stack(np.meshgrid(np.arange(height), middles, indexing="ij"), -1) + starts(box)[1:]
        )
        areas = np.abs(np.linalg.det(grid.steps(places.reshape(-1, 2)))) * grid.hectares
        areas = np.broadcast_to(areas, height * len(firsts)).reshape(height, -1)
        return areas.repeat(run, axis=1)[:, :width]

    def at(self, rows: NDArray, columns: NDArray) -> tuple[NDArray, NDArray]:
        """Return the classes of these pixels, and whether each is on the map and has data."""
        values, is_known = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
        for box in tiles(self.frame.axes.lattice, TILE):
            (_, top, left), (_, height, width) = starts(box), extent(box)
            own = (
                (rows >= top) & (rows < top + height) & (columns >= left) & (columns < left + width)
            )
            if own.any():
                places = (rows[own] - top).astype(int), (columns[own] - left).astype(int)
                values[own], is_known[own] = (each[places] for each in self.read(box))
        return values, is_known


class _Totals:
    """Each class's pixels and hectares, and a digest that tells this map from any other."""

    def __init__(self, path: Path) -> None:
        self._path, self._digest = path, sha256()
        self.sizes: Counter[int] = Counter()
        self.hectares: dict[int, float] = {}

    def add(self, places: NDArray, values: NDArray, hectares: NDArray) -> tuple[NDArray, NDArray]:
        """Return the tile's classes, and each pixel's index among them."""
        codes, found = pd.factorize(values)
        check_class_count(len({*self.sizes, *found[:256].tolist()}), str(self._path))
        sums = zip(found.tolist(), np.bincount(codes), np.bincount(codes, hectares), strict=True)
        for value, size, area in sums:
            self.sizes[value] += int(size)
            self.hectares[value] = self.hectares.get(value, 0) + area
        self._digest.update(np.append(len(places), found).astype("<i8").tobytes())
        self._digest.update(codes.astype(np.uint8).tobytes())
        return found, codes

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()[:32]


def drawn_points(source: ClassMap, count: int, seed: int) -> tuple[pd.DataFrame, str]:
    """Return random pixels' ``row``, ``column`` and ``value``, and the map's digest.

    The classes share ``count`` points by their areas, and a rare one gets more than its share.
    Within a class, the pixels with the smallest random keys are taken, so one pass is enough.
    """
    rng, totals, most = np.random.default_rng(seed), _Totals(source.path), max(count, _FEWEST)
    kept, cutoffs = None, dict[int, float]()
    for box, places, values, hectares in source.pixels():
        found, codes = totals.add(places, values, hectares)
        keys = rng.standard_exponential(len(places)) / hectares
        new = keys < np.array([cutoffs.get(value, np.inf) for value in found.tolist()])[codes]
        rows, columns = np.add(np.divmod(places[new], extent(box)[2]), np.c_[list(starts(box)[1:])])
        own = pd.DataFrame({"row": rows, "column": columns, "value": values[new], "key": keys[new]})
        kept = pd.concat([kept, own]).sort_values("key").groupby("value").head(most)
        cutoffs = kept.groupby("value").nth(most - 1).set_index("value")["key"].to_dict()
    if kept is None or kept.empty:
        raise InputError(f"{source.path} has no data, so there is nothing to check.")
    shares = pd.Series(totals.hectares) / sum(totals.hectares.values())
    quotas = (count * shares).round().clip(lower=_FEWEST)
    kept = kept[kept.groupby("value").cumcount().to_numpy() < kept["value"].map(quotas).to_numpy()]
    # In a random order, so that neither the list nor stopping early favors any class or place.
    return kept.iloc[rng.permutation(len(kept))].drop(columns="key"), totals.digest


def write_check_points(path: Path, output: Path, count: int, seed: int) -> tuple[int, list[str]]:
    """Write a layer with an empty field ``label``. Return its length, and the possible answers."""
    geopandas = import_extra("geopandas", "geo", _PURPOSE)
    if suffix_of(output) != ".gpkg":
        raise InputError(f"The points are written as a GeoPackage, so end {output} in .gpkg.")
    check_outputs([output], [path])
    source = ClassMap(path)
    points, digest = drawn_points(source, count, seed)
    y, x = source.frame.grid.places(points[["row", "column"]].to_numpy(float)).T
    fields = {"point": np.arange(1, len(x) + 1), "label": np.full(len(x), None, object)}
    layer = geopandas.GeoDataFrame(fields, geometry=geopandas.points_from_xy(x, y), crs=source.crs)
    stated = {_MAP_KEY: digest, _COUNT_KEY: str(len(x))}
    with drafting([output]) as (draft,), utf8_path(draft) as alias:
        layer.to_file(alias, layer="points", driver="GPKG", metadata=stated)
    return len(x), [
        source.file.name_of(value) for value in sorted(points["value"].unique().tolist())
    ]


def write_areas(path: Path, checked: Path, summary: Path | None) -> pd.DataFrame:
    """Return the `corrected_areas`, and write them if there is a path for that."""
    if summary is None:
        return corrected_areas(path, checked)
    check_table_name(summary)
    check_outputs([summary], [path, checked])
    table = corrected_areas(path, checked)
    with drafting([summary]) as (draft,):
        write_values(draft, table)
    return table


def corrected_areas(path: Path, checked: Path) -> pd.DataFrame:
    """Return a row for each class, with its estimated area and its accuracies."""
    source, totals = ClassMap(path), _Totals(path)
    check_file(checked)
    layer, stated = read_layer(checked)
    for _, *pixels in source.pixels():
        totals.add(*pixels)
    if _MAP_KEY not in stated:
        note(
            f"{checked} doesn't say how it was drawn. The estimates hold only if its points lie at "
            f"random within each class of {path}."
        )
    elif stated[_MAP_KEY] != totals.digest:
        raise InputError(
            f"The points of {checked} were drawn from another map than {path}, so they would "
            "misjudge its areas. Give that map, or draw new points with --check-points."
        )
    if set(layer.geom_type.dropna()) != {"Point"}:
        raise InputError(f"{checked} must hold points. Draw them with --check-points.")
    labels = as_text(layer[field_of(checked, layer, None)])
    on_map, is_known = _classes_at(source, layer)
    values = sorted({*totals.sizes, *source.file.key.classes})
    names = [source.file.name_of(value) for value in values]
    answers = _answers(checked, labels, values, names)
    if n_outside := int((~is_known & (answers >= 0)).sum()):
        note(f"Left out {n_outside} answered point(s) of {checked} where the map has no data.")
    n_deleted = max(int(stated.get(_COUNT_KEY, 0)) - len(layer), 0)
    if n_blank := int((answers < 0).sum()) + n_deleted:
        note(f"Left out {n_blank} of {len(layer) + n_deleted} points, which have no answer.")

    strata, is_used = np.searchsorted(values, on_map), is_known & (answers >= 0)
    size = max(len(values), answers.max() + 1)
    counts = np.zeros((size, size), int)
    np.add.at(counts, (strata[is_used], answers[is_used]), 1)
    needed = [min(totals.sizes[value], 2) for value in values]
    if few := [
        name for name, n, least in zip(names, counts.sum(axis=1), needed, strict=False) if n < least
    ]:
        raise InputError(
            f"{checked} has fewer than two answered points where the map shows {listed(few)}, so "
            "no area can be estimated. Fill in the field label for more of its points."
        )
    mapped = np.array([*(totals.hectares.get(value, 0) for value in values), 0])[:size]
    table = _estimates(counts, mapped)
    table.insert(0, "class", [*names, _OTHER][:size])
    table.insert(2, "unanswered", np.bincount(strata[is_known & ~is_used], minlength=size))
    return table


def _classes_at(source: ClassMap, layer: Any) -> tuple[NDArray, NDArray]:
    grid, points = source.frame.grid, layer.geometry.to_crs(source.crs)
    offsets = np.array([points.y, points.x]) - grid.origin[:, None]
    with np.errstate(invalid="ignore"):  # of points without a place
        return source.at(*np.floor(np.linalg.inv(grid.matrix) @ offsets + 0.5))


def _answers(path: Path, labels: pd.Series, values: list[int], names: list[str]) -> NDArray:
    """Return each label's index among the classes, one more for `_OTHER`, or −1 for none."""
    known = {"": -1, _OTHER: len(values)}
    for spellings in map(str, values), map(str.casefold, names), names:
        known |= {spelling: index for index, spelling in enumerate(spellings)}
    answers = labels.map(lambda label: known.get(label, known.get(label.casefold())))
    if answers.isna().any():
        raise InputError(
            f"{path} has the label {listed(labels[answers.isna()].map(repr).unique())}, which is "
            f"none of the map's classes: {', '.join(names)}. Correct it, or write {_OTHER!r} for "
            "what the map has no class for. Leave the label empty where you can't tell."
        )
    return answers.to_numpy(int)


def _estimates(counts: NDArray, mapped: NDArray) -> pd.DataFrame:
    found = stratified_estimates(counts, mapped)
    columns = {"points": counts.sum(axis=1), "mapped_hectares": mapped}
    titles = "hectares", "users_accuracy", "producers_accuracy", "overall_accuracy"
    for title, estimate in zip(titles, found, strict=True):
        low, high = estimate.interval(mapped.sum() if title == "hectares" else 1)
        columns |= {title: estimate.value, f"{title}_low": low, f"{title}_high": high}
    heaviest = (mapped / counts.sum(axis=1).clip(1)).max()  # the area that one point stands for
    return pd.DataFrame(columns | {"enough_points": found.areas.value >= _ENOUGH * heaviest})
