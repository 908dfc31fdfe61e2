"""Results as Markdown tables and as JSON."""

import json
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.accuracy import Outcome
from benchmarks.datasets.protocol import Dataset
from benchmarks.measuring import processor_name
from benchmarks.methods.registry import REFERENCE_PEER
from benchmarks.speed.timing import Growth, Timing
from benchmarks.thesis.findings import Findings

_PACKAGES = (
    "numba",
    "lightgbm",
    "scikit-image",
    "scikit-learn",
    "python-crfsuite",
    "pydensecrf2",
    "torch",
)
_RATE_UNITS = {
    "points": ("Mpx/s", 1e6),
    "tracks": ("Mpx/s", 1e6),
    "pixels": ("Mpx/s", 1e6),
    "objects": ("Mpx/s", 1e6),
    "painted": ("Mpx/s", 1e6),
    "land": ("Mpx/s", 1e6),
    "sequences": ("krows/s", 1e3),
    "signals": ("krows/s", 1e3),
    "gaze": ("krows/s", 1e3),
    "words": ("krows/s", 1e3),
    "tags": ("kitems/s", 1e3),
}


def print_outcomes(dataset: Dataset, outcomes: list[Outcome]) -> None:
    peer = next((outcome for outcome in outcomes if outcome.method == REFERENCE_PEER), None)
    unit, per_unit = _RATE_UNITS[dataset.kind]
    rows = [
        [
            outcome.method,
            f"{outcome.score:.3f}",
            f"{outcome.fit_seconds:.1f}",
            _ratio(peer.fit_seconds, outcome.fit_seconds) if peer else "",
            f"{outcome.n_elements / outcome.predict_seconds / per_unit:.3f}",
            _ratio(peer.predict_seconds, outcome.predict_seconds) if peer else "",
            f"{outcome.peak_memory_mb:.0f}",
            _notes({**outcome.changed, **outcome.settings, **_summary(outcome.details)}),
        ]
        for outcome in outcomes
    ]
    versus = f"vs {REFERENCE_PEER}"
    figures = [dataset.metric.name, "fit s", versus, f"predict {unit}", versus, "peak MB"]
    _print_table(dataset.name, figures, rows)


def print_speeds(case: str, rows: Sequence[Timing | Growth]) -> None:
    if timings := [row for row in rows if isinstance(row, Timing)]:
        _print_timings(case, timings)
    if growths := [row for row in rows if isinstance(row, Growth)]:
        _print_growths(case, growths)


def _print_timings(case: str, timings: list[Timing]) -> None:
    references = [timing for timing in timings if timing.is_reference]
    rows = [
        [
            timing.method,
            f"{timing.seconds:.3f}",
            f"{timing.n_pixels / timing.seconds / 1e6:.2f}",
            *(_ratio(reference.seconds, timing.seconds) for reference in references),
            "" if timing.peak_memory_mb is None else f"{timing.peak_memory_mb:.0f}",
            _notes(timing.details),
        ]
        for timing in timings
    ]
    versus = [f"vs {reference.method}" for reference in references]
    _print_table(case, ["seconds", "Mpx/s", *versus, "peak MB"], rows)


def _print_growths(case: str, growths: list[Growth]) -> None:
    rows = [
        [
            growth.task,
            *(f"{size:,}" for size in growth.sizes),
            *(f"{seconds:.3f}" for seconds in growth.seconds),
            _ratio(growth.seconds[1], growth.seconds[0]),
            _notes(growth.details),
        ]
        for growth in growths
    ]
    _print_table(case, ["small", "large", "small s", "large s", "time ratio"], rows)


def print_findings(findings: Findings, digits: int = 2) -> None:
    figures = list(dict.fromkeys(name for row in findings.rows.values() for name in row))
    rows = [
        [name, *(_figure(row[figure], digits) if figure in row else "" for figure in figures)]
        for name, row in findings.rows.items()
    ]
    _print_table(findings.title, figures, rows, notes=False)
    for note in findings.notes:
        print(note)
    for claim in findings.claims:
        print(f"- {claim.statement}: **{claim.verdict}** ({claim.evidence})")
    print(flush=True)


def _figure(value: float, digits: int) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{digits}f}"


def print_environment(jobs: int) -> None:
    print(_notes(environment(jobs)))
    print("Ratios under 'vs' are speeds: above 1× is faster.", flush=True)


def write_json(
    path: Path, results: Mapping[str, Sequence[Outcome | Timing | Growth | Findings]], jobs: int
) -> None:
    records = {name: [asdict(row) for row in rows] for name, rows in results.items()}
    document = {"environment": environment(jobs), "results": records}
    # Swapped in whole, so that a run that is stopped midway keeps its last figures.
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps(document, indent=2) + "\n")
    draft.replace(path)


def environment(jobs: int) -> dict[str, Any]:
    return {
        "processor": processor_name(),
        "cores": os.cpu_count(),
        "jobs": jobs,
        "python": platform.python_version(),
        **{package: _version(package) for package in _PACKAGES},
    }


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _print_table(name: str, figures: list[str], rows: list[list[str]], notes: bool = True) -> None:
    columns = [Column(figure, justify="right") for figure in figures]
    table = Table(name, *columns, *(["notes"] if notes else []), box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    # Wider than any table, since a wrapped one is no longer Markdown.
    Console(width=1000, markup=False).print(table)


def _summary(details: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a single trial's details, or the means of several trials' numbers."""
    if len(details) < 2:
        return details[0] if details else {}
    keys = [key for key, value in details[0].items() if isinstance(value, int | float)]
    return {f"mean_{key}": sum(trial[key] for trial in details) / len(details) for key in keys}


def _ratio(peer_seconds: float, seconds: float) -> str:
    return f"{peer_seconds / seconds:.2f}×"


def _notes(details: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.replace('_', ' ')}: {_brief(value)}" for key, value in details.items())


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_brief, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
