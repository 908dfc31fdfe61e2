"""What ``vicinal fit`` and ``vicinal compare`` do, for any kind of data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from typer import BadParameter

from vicinal.commands import printing as display
from vicinal.commands.options import given, selection
from vicinal.commands.printing import progress_bars


def fit(kind: str, show: Callable[[dict[str, Any]], None], output: Path, **inputs: Any) -> None:
    from vicinal.commands.fit_files import fit_and_save
    from vicinal.kinds import KINDS

    with progress_bars(), selection(inputs, _source(inputs)):
        summary, notes = fit_and_save(KINDS[kind].read(**given(inputs)), output)
    show(summary)
    print("The same data chose the settings. For a fair score, run vicinal evaluate on other data.")
    print(*notes, f"Saved {output}", sep="\n")


def compare(
    kind: str,
    folds: int | None,
    leave_one_out: bool,
    methods: str | None,
    as_json: bool,
    report: Path | None,
    **inputs: Any,
) -> None:
    from vicinal.commands.fit_files import compare_methods
    from vicinal.kinds import KINDS

    if leave_one_out and folds is not None:
        raise BadParameter("give either it or --leave-one-out.", param_hint="'--folds'")
    cv = "leave-one-out" if leave_one_out else folds or 3
    names = None if methods is None else [name.strip() for name in methods.split(",")]
    with progress_bars(), selection(inputs, _source(inputs)):
        training = KINDS[kind].read(**given(inputs))
        comparison = compare_methods(training, cv, names, report)
    if as_json:
        display.show_json(comparison.to_dict())
    else:
        display.show_comparison(comparison, training.notes)
        display.show_report(report)


def _source(inputs: dict[str, Any]) -> str:
    return "source" if "source" in inputs else "images"
