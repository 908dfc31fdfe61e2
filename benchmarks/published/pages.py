"""Puts a record's figures into the README and the manual, between their marks."""

import re
from pathlib import Path

from benchmarks import few_labels
from benchmarks.published import speed_tables
from benchmarks.published.record import Record
from benchmarks.published.score_tables import TABLES, another_day, headlines

FEW_LABELS_SET, _ALL_ITS_IMAGES = "facades", 40
_ROOT = Path(__file__).parents[2]
PAGES = _ROOT / "README.md", _ROOT / "docs/how-it-works/benchmarks.md"
_PICTURE = _ROOT / "docs/pictures/few-labels.png"
_MARKED = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_MAKERS = {name: table.rows for name, table in TABLES.items()} | {
    "headlines": headlines,
    "changes": another_day,
    "speeds": speed_tables.speeds,
    "growth": speed_tables.growth,
}


def publish(record: Record) -> None:
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), record), "utf-8")
    few_labels.draw(_by_count(record), FEW_LABELS_SET).savefig(_PICTURE, dpi=130)


def filled(text: str, record: Record) -> str:
    return _MARKED.sub(lambda mark: f"{mark[1]}\n{_figures(mark[2], record)}\n\n{mark[3]}", text)


def _figures(name: str, record: Record) -> str:
    if name == "machine":
        return ", ".join(f"{key} {value}" for key, value in record.environment.items())
    header, *rows = _MAKERS[name](record)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _by_count(record: Record) -> dict[str, dict[int, float]]:
    """Each point is one run, with the first seed."""
    parts = {count: f"few/{count}" for count in few_labels.COUNTS}
    parts[_ALL_ITS_IMAGES] = f"score/{FEW_LABELS_SET}"
    return {
        method: {count: record.runs[f"{part}/{method}/0"]["score"] for count, part in parts.items()}
        for method in few_labels.NAMES
    }
