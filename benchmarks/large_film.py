"""Tracking a long film of many cells, from its file to the table."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import tifffile
from skimage.segmentation import expand_labels

from benchmarks.measuring import in_fresh_process, peak_memory_mb, timed
from benchmarks.thesis.findings import Findings

_FRAMES, _CELLS, _COLUMNS, _PERIOD, _RADIUS = 1000, 500, 25, 20, 6


def run(jobs: int) -> Findings:
    """Each cell wanders around a place of its own, and gets a new number in each frame."""
    rng, shape = np.random.default_rng(0), np.multiply((_CELLS // _COLUMNS, _COLUMNS), _PERIOD)
    homes = (np.array(np.divmod(np.arange(_CELLS), _COLUMNS)) + 0.5) * _PERIOD
    film, offsets = np.zeros((_FRAMES, *shape), np.uint16), np.zeros(homes.shape)
    for frame in film:
        offsets = (0.9 * offsets + rng.normal(0, 1.5, homes.shape)).clip(-8, 8)
        frame[*(homes + offsets).astype(int)] = rng.permutation(_CELLS) + 1
        frame[:] = expand_labels(frame, _RADIUS)
    with TemporaryDirectory() as folder:
        source = Path(folder, "film.tif")
        tifffile.imwrite(source, film, imagej=True, metadata={"axes": "TYX"})
        del film, frame
        count, seconds, peak = in_fresh_process(_track, source, jobs, jobs=jobs)
    figures = {"tracks": count, "true tracks": _CELLS, "seconds": seconds, "peak MB": round(peak)}
    return Findings("film", {f"{_FRAMES:,} frames": figures}, [], [])


def _track(source: Path, jobs: int) -> tuple[int, float, float]:
    from vicinal.measuring.files import Destinations, measure_pairs
    from vicinal.measuring.label_files import MeasureOptions

    options, table = MeasureOptions(numbered=True, track=True), source.with_name("tracks.csv")
    _, seconds = timed(
        lambda: measure_pairs(source, {source: None}, options, Destinations(table), jobs)
    )
    peak = peak_memory_mb()
    return pd.read_csv(table, usecols=["track"])["track"].nunique(), seconds, peak
