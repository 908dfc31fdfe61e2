"""A model's held-out scores, as a small table."""

from typing import Any


def scores_table(summary: dict[str, Any]) -> str:
    """Return rich text with a row for each stage that was tried."""
    notes = [""] * summary["n_stages"]
    notes += ["no gain: left out"] * (len(summary["stage_scores"]) - len(notes))
    rows = "".join(
        f"<tr><td>Stage {number}</td><td><b>{score:.3f}</b></td><td>{note}</td></tr>"
        for number, (score, note) in enumerate(zip(summary["stage_scores"], notes, strict=True), 1)
    )
    return f"The model's held-out mean IoU; 1 is perfect<table cellspacing='4'>{rows}</table>"
