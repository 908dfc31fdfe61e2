"""What ``vicinal fit`` and ``vicinal compare`` do with labeled files of any kind, once read."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vicinal.commands.options import CompareOptions
from vicinal.conventions import Conventions, conventions_of, set_conventions
from vicinal.evaluation import Comparison, compare
from vicinal.evaluation.report import write_command_report
from vicinal.io.outputs import check_model_file, check_report, drafting
from vicinal.labeling.fitted import summarize
from vicinal.metrics.confusion import AT_CHANCE


@dataclass(frozen=True)
class TrainingSet:
    """An unfitted ``model``, and the ``arguments`` of its fit by name.

    Attributes
    ----------
    source, labels : Path
        Where the user pointed for the samples, and for their labels.
    files : list of Path
        Every input, so that no output replaces one.
    names : list of str or None
        What to call each sample, where the data doesn't say.
    notes : list of str
        Remarks on how the input was read.
    naming : callable
        Returns a context in which the model's complaints name the file.
    conventions : Conventions
        What the model's file should remember of these files.
    """

    model: Any
    arguments: dict[str, Any]
    source: Path
    labels: Path
    files: list[Path]
    names: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    naming: Callable[[], AbstractContextManager[None]] = nullcontext
    conventions: Conventions = field(default_factory=Conventions)

    def for_fit(self) -> dict[str, Any]:
        return self.arguments

    def for_comparison(self, cv: int | str) -> dict[str, Any]:
        return {**self.arguments, "names": self.names}


def fit_and_save(training: TrainingSet, output: Path) -> dict[str, Any]:
    """Return the summary of the saved model."""
    check_model_file(output, training.files)
    model = training.model
    with training.naming():
        model.fit(**training.for_fit())
    columns = conventions_of(model).columns | training.conventions.columns
    set_conventions(model, **vars(replace(training.conventions, columns=columns)))
    with drafting([output]) as (draft,):
        model.save(draft)
    return summarize(model)


def compare_methods(training: TrainingSet, options: CompareOptions) -> Comparison:
    """Cross-validate the methods, and write the report if one is asked for."""
    if options.report:
        check_report(options.report, training.files)
    cv = "leave-one-out" if options.leave_one_out else options.folds or 3
    names = None if options.methods is None else [n.strip() for n in options.methods.split(",")]
    arguments = training.for_comparison(cv)
    with training.naming(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", AT_CHANCE)  # else said for every fold
        comparison = compare(training.model, **arguments, methods=names, cv=cv)
    if options.report:
        labels = None if training.labels == training.source else training.labels
        files, legend = {"Data": training.source, "Labels": labels}, training.conventions.legend
        write_command_report(options.report, comparison, training.model, files, legend)
    return comparison
