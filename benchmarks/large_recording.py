"""Labeling a day of raw acceleration from file to file, and row by row."""

import shutil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.measuring import in_fresh_process, peak_memory_mb, timed
from benchmarks.thesis.findings import Findings
from vicinal import SequenceLabeler
from vicinal.practice.recordings import make_recording

_RATE, _ROWS, _PUSHES = 100, 8_640_000, 1500


def run(jobs: int) -> Findings:
    random = np.random.default_rng(0)
    people = [make_recording(f"p{number}", random, _RATE) for number in range(6)]
    table = pd.concat([rows for rows, _ in people], ignore_index=True)
    labels = np.concatenate([s.label.repeat((s.end - s.start) * _RATE) for _, s in people])
    model = SequenceLabeler(sequence="person", order="time", n_jobs=jobs)
    with TemporaryDirectory() as folder:
        source, saved = Path(folder, "day.csv"), Path(folder, "model.vicinal")
        model.fit(table, labels).save(saved)
        make_recording("p7", random, _RATE, bouts=4600)[0][:_ROWS].to_csv(source, index=False)
        seconds, peak = in_fresh_process(_label, saved, source, jobs, jobs=jobs)
        shutil.rmtree(source.with_name("labeled"))
        once = timed(lambda: pd.read_csv(source).to_csv(Path(folder, "copy.csv"), index=False))[1]
    figures = {"seconds": seconds, "times pandas' read and write": seconds / once, "peak MB": peak}
    rows = {f"{_ROWS:,} rows": figures}
    for name, epoch in ("by epochs", "auto"), ("by rows", None):
        stream = model.set_params(lookahead=0, epoch=epoch, stages=2).fit(table, labels).stream()
        pushes = [timed(stream.push, row)[1] for row in table[:_PUSHES].to_dict("records")]
        times = {"median": median(pushes), "99th percentile": np.quantile(pushes, 0.99)}
        rows[f"a push, {name}"] = {f"{key}, ms": 1000 * each for key, each in times.items()}
    return Findings("recording", rows, [], [])


def _label(model: Path, source: Path, jobs: int) -> tuple[float, int]:
    from vicinal.commands.options import PredictOptions
    from vicinal.labeling.sequences.commands import predict
    from vicinal.loading import load

    folder = source.with_name("labeled")
    options = PredictOptions(
        model, source, folder / "rows.csv", n_jobs=jobs, intervals=folder / "bouts.csv"
    )
    _, seconds = timed(lambda: predict(load(model), options))
    return seconds, round(peak_memory_mb())
