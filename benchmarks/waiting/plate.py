"""A plate's files to a table of objects, by one command, on threads and on a local cluster."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from benchmarks.measuring import timed
from benchmarks.methods.registry import method_named
from benchmarks.thesis.findings import Findings
from benchmarks.waiting.labeling import side_by_side
from benchmarks.waiting.starting import command

_ROWS, _COLUMNS, _SIDE = "ABCDEFGHIJKLMNOP", 24, 1024
_AS_IN_THE_MANUAL = "--host=127.0.0.1", "--no-dashboard", "--no-nanny"


def run(jobs: int, dataset: Any) -> Findings:
    from distributed import LocalCluster

    (trial,) = dataset.read(for_peer=False)
    rng, rows, tables = np.random.default_rng(0), {}, []
    with TemporaryDirectory() as name:
        folder = Path(name)
        model, wells = folder / "m.vicinal", folder / "wells"
        method_named("vicinal", "objects").build(jobs, {}).fit(trial.training).labeler.save(model)
        wells.mkdir()
        for well in (f"{row}{1 + column:02}" for row in _ROWS for column in range(_COLUMNS)):
            fields = [trial.inputs[index] for index in rng.permutation(len(trial.inputs))]
            tifffile.imwrite(wells / f"{well}.tif", side_by_side(fields, _SIDE))

        def measure(way: str, *options: object) -> None:
            table = folder / f"{way}.csv"
            arguments = model, wells, "-o", folder / way, "--measure", table, "--jobs", jobs
            _, seconds = timed(command, "predict", *arguments, *options)
            tables.append(pd.read_csv(table))
            rows[way] = {"seconds": seconds, "objects": len(tables[-1])}

        measure("threads")
        with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
            address = cluster.scheduler_address
            start = [sys.executable, "-m", "dask", "worker", address, f"--nthreads={jobs}"]
            with subprocess.Popen([*start, *_AS_IN_THE_MANUAL]) as worker:
                try:
                    cluster.wait_for_workers(1, timeout=60)
                    measure("cluster", "--scheduler", address)
                finally:
                    worker.terminate()
    verdict = "The tables are equal." if tables[0].equals(tables[1]) else "The tables DIFFER."
    return Findings(f"{len(_ROWS) * _COLUMNS} images of {_SIDE}²", rows, [], [verdict])
