"""Measuring a label image of many times the memory that it may take."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from skimage.measure import label, regionprops_table

from benchmarks.measuring import in_fresh_process, peak_memory_mb, timed
from benchmarks.thesis.findings import Findings

_SIDE, _PERIOD, _RADIUS = 20_000, 50, 18  # so that disks lie across the seams of any tiling
_PROPERTIES = ("area", "centroid", "axis_major_length", "eccentricity", "perimeter_crofton")


def run(jobs: int) -> Findings:
    import zarr

    rows, columns = np.indices((2000, 2000)) % _PERIOD - _PERIOD // 2
    piece = (np.hypot(rows, columns) < _RADIUS).astype(np.uint8)
    _, seconds = timed(lambda: regionprops_table(label(piece), properties=_PROPERTIES))
    peer_rate = piece.size / seconds
    with TemporaryDirectory() as folder:
        source = Path(folder, "classes.zarr")
        array = zarr.create_array(source, shape=(_SIDE, _SIDE), chunks=piece.shape, dtype="u1")
        for block in np.ndindex(array.cdata_shape):
            array.blocks[block] = piece
        count, seconds, peak = in_fresh_process(_measure, source, jobs, jobs=jobs)
    figures = {
        "objects": count,
        "true objects": (_SIDE // _PERIOD) ** 2,
        "seconds": seconds,
        "times scikit-image's speed on a part": _SIDE**2 / seconds / peer_rate,
        "peak MB": round(peak),
    }
    return Findings("measure", {f"{_SIDE:,}²": figures}, [], [])


def _measure(source: Path, jobs: int) -> tuple[int, float, float]:
    from vicinal.measuring.files import Destinations, measure_pairs
    from vicinal.measuring.label_files import MeasureOptions

    options, to = MeasureOptions(classes=["1"]), Destinations(source.with_name("objects.csv"))
    (summary, _), seconds = timed(lambda: measure_pairs(source, {source: None}, options, to, jobs))
    return int(summary["count"].sum()), seconds, peak_memory_mb()
