"""The figures of one whole run, kept in a file as they come in."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

FILE = Path(__file__).parents[1] / "results.json"


@dataclass
class Record:
    """``runs`` holds each task's result by its name."""

    environment: dict[str, Any]
    runs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path = FILE) -> Self:
        return cls(**json.loads(path.read_text("utf-8")))

    def write(self, path: Path = FILE) -> None:
        lines = (f"{_compact(name)}: {_compact(run)}" for name, run in sorted(self.runs.items()))
        runs = ",\n".join(lines)
        # Swapped in whole, so that a run that is stopped midway keeps its last figures.
        draft = path.with_name(f"{path.name}.part")
        text = f'{{"environment": {_compact(self.environment)},\n"runs": {{\n{runs}\n}}}}\n'
        draft.write_text(text, "utf-8")
        draft.replace(path)

    def scores(self, dataset: str, method: str, change: str = "") -> list[float]:
        """Return the scores of a method's seeds or settings, or one of their other scores.

        ``change`` names that score, or a change of the test input.
        """
        prefix = f"score/{dataset}/{method}/"
        runs = [run for name, run in self.runs.items() if name.startswith(prefix)]
        if not change:
            return [run["score"] for run in runs]
        named = (run.get("changed", {}) | run.get("others", {}) for run in runs)
        return [scores[change] for scores in named if change in scores]

    def rows(self, name: str) -> dict[str, dict[str, float]]:
        return self.runs[name][0]["rows"]


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
