"""Labeling raw acceleration from file to file and row by row, and fitting to a part of a week."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from benchmarks.measuring import in_fresh_process, peak_memory_mb, timed
from benchmarks.thesis.findings import Findings
from vicinal import SequenceLabeler
from vicinal.practice.recordings import make_recording

_RATE, _PUSHES = 100, 1500
_HOUR = 3600 * _RATE
_LENGTHS = {"a day": 24, "56 hours": 56, "a week": 168}  # in hours
_LABELED_HOURS = range(5, 168, 17)


def run(jobs: int) -> Findings:
    random = np.random.default_rng(0)
    people = [make_recording(f"p{number}", random, _RATE) for number in range(6)]
    table = pd.concat([rows for rows, _ in people], ignore_index=True)
    labels = np.concatenate([s.label.repeat((s.end - s.start) * _RATE) for _, s in people])
    model, rows = SequenceLabeler(sequence="person", order="time", n_jobs=jobs), {}
    with TemporaryDirectory() as folder:
        source, saved, spans = (Path(folder, name) for name in ("a.csv", "model", "labels.csv"))
        model.fit(table, labels).save(saved)
        source.write_text("person,time,x,y,z\n")
        intervals: list[pd.DataFrame] = []
        for name, hours in _LENGTHS.items():
            intervals += [_add_hour(source, hour, random) for hour in range(len(intervals), hours)]
            outputs = "-o", Path(folder, "rows.csv"), "--intervals", Path(folder, "bouts.csv")
            seconds, peak = in_fresh_process(
                _run, jobs, "predict", saved, source, *outputs, jobs=jobs
            )
            if not rows:
                once = timed(lambda: pd.read_csv(source).to_csv(spans, index=False))[1] / hours
            rows[name] = {
                "rows": hours * _HOUR,
                "seconds": seconds,
                "times pandas' read and write": seconds / (once * hours),
                "peak MB": peak,
            }
        pd.concat([intervals[hour] for hour in _LABELED_HOURS]).to_csv(spans, index=False)
        given = source, "--intervals", spans, "--sequence", "person", "-o", saved
        seconds, peak = in_fresh_process(_run, jobs, "fit", "sequences", *given, jobs=jobs)
        rows["a fit to ten hours of a week"] = {"seconds": seconds, "peak MB": peak}
    for name, epoch in ("by epochs", "auto"), ("by rows", None):
        stream = model.set_params(lookahead=0, epoch=epoch, stages=2).fit(table, labels).stream()
        pushes = [timed(stream.push, row)[1] for row in table[:_PUSHES].to_dict("records")]
        times = {"median": median(pushes), "99th percentile": np.quantile(pushes, 0.99)}
        rows[f"a push, {name}"] = {f"{key}, ms": 1000 * each for key, each in times.items()}
    return Findings("recording", rows, [], [])


def _add_hour(source: Path, hour: int, random: np.random.Generator) -> pd.DataFrame:
    """Append the rows, and return their intervals."""
    rows, spans = make_recording("p7", random, _RATE, bouts=220)
    rows = rows[:_HOUR].assign(time=(hour * _HOUR + np.arange(_HOUR)) / _RATE)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with source.open("ab") as file:
        pyarrow.csv.write_csv(pyarrow.table(rows), file, options)
    spans = spans[spans.start < 3600]
    return spans.assign(start=spans.start + 3600 * hour, end=spans.end.clip(0, 3600) + 3600 * hour)


def _run(jobs: int, *arguments: object) -> tuple[float, int]:
    from vicinal.cli import app

    words = [*map(str, arguments), "--jobs", str(jobs)]
    _, seconds = timed(lambda: app(words, standalone_mode=False))
    return seconds, round(peak_memory_mb())
