"""Tables of tracked objects as napari's tracks layers, without Qt or napari."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.io.catalog import stem_of
from vicinal.io.tables.files import read_table
from vicinal.io.wells import films_of
from vicinal.measuring.objects import measure
from vicinal.measuring.tracking import track

LayerData = tuple[NDArray, dict[str, Any], str]
_REMEDY = "Give a table from vicinal predict or vicinal measure, with --track."


def reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Offer napari to `read` a table that has tracks."""
    if not isinstance(path, str) or not {"track", "parent"} <= {*read_table(Path(path)).columns}:
        return None
    return lambda given: read(Path(given))


def read(path: Path) -> list[LayerData]:
    """Return a layer for each film. Its places are in the table's unit, as a scaled image's are."""
    source = read_table(path, ("track", "parent"))
    names = ["track", "parent", "time", *["z"] * bool(source.find("z")), "y", "x"]
    table = pd.DataFrame({name: source.numbers(source.require(name, _REMEDY)) for name in names})
    table = table.dropna()  # rows that were cleared by hand
    files = source.as_typed("file") if source.find("file") else pd.Series(path.name, source.index)
    films = films_of(files.unique().tolist())
    # Numbered files that are films of their own have several time points.
    is_frame = table.groupby(files)["time"].nunique() == 1
    owners = files.map(
        lambda file: films[file][0] if file in films and is_frame.get(file) else file
    )
    layers = []
    for film, own in table.groupby(owners, sort=False):
        data, graph = _layer_data(own, own)
        layers.append((data, {"graph": graph, "name": f"{stem_of(Path(film))} tracks"}, "tracks"))
    return layers


def tracked(table: pd.DataFrame, numbers: NDArray) -> pd.DataFrame:
    """Add ``track`` and ``parent`` to the table of a film's objects."""
    table = table.drop(columns=["track", "parent"], errors="ignore")
    return track(numbers, [table[table["time"] == time] for time in range(len(numbers))])


def in_pixels(table: pd.DataFrame, numbers: NDArray) -> tuple[NDArray, dict[int, list[int]]]:
    """Return the data and the graph of a layer that is placed like the ``numbers``."""
    places = [measure(frame, n_jobs=1).assign(time=time) for time, frame in enumerate(numbers)]
    keys = table[["time", "object"]]
    return _layer_data(table, keys.merge(pd.concat(places), "left", on=list(keys)))


def _layer_data(table: pd.DataFrame, places: pd.DataFrame) -> tuple[NDArray, dict[int, list[int]]]:
    axes = [name for name in ("time", "z", "y", "x") if name in places]
    # A mother may have been filtered out of the table.
    daughters = table.loc[table["parent"].isin(table["track"]), ["track", "parent"]].astype(int)
    graph = {own: [parent] for own, parent in daughters.to_numpy().tolist()}
    return np.column_stack([table["track"], places[axes]]).astype(float), graph
