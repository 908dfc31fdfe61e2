"""Plain-text tables and numbers, for every kind of result."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import floor, isfinite, log10
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vicinal.commands.options import CompareOptions
from vicinal.progress import listening

if TYPE_CHECKING:
    import pandas as pd

    from vicinal.evaluation import Comparison

_DEEP = "With --deep, an optional install, it would take minutes and likely be more accurate."
_GOOD_SCORE = 0.93
_MOST_CLASSES = 30  # that a table of counts lists
_SCALINGS = {
    "fixed": "fixed, by the training images' intensities",
    "image": "image, each by its own intensities",
}
_METRICS = {
    "mean IoU": "the overlap of each class's predicted and true pixels (mean IoU)",
    "accuracy": "the share of rows that got the right label (accuracy)",
}
_TRIALS = {
    "medium filters": "coarse texture",
    "wide filters": "very coarse texture",
    "position": "the position in the image",
    "absolute intensity": "the unadjusted brightness",
    "left-right mirroring": "mirrored images",
    "mirroring and rotation": "mirrored and turned images",
    "neighbors": "the neighboring rows",
    "deviations": "departures from each column's trend",
    "local means": "local averages",
    "movement": "how the signal moves",
}
_NOTES = {
    "movement without position": "The model goes by how the signal moves, and not by where it is.",
    "reordered bouts": (
        "The sequences follow one script, so the model also learned from their bouts in other\n"
        "orders and lengths, and was scored on those. If new sequences will follow the script\n"
        "too, use --set script=True."
    ),
    "script": (
        "The sequences follow one script, and the model may rely on it (script=True). The score\n"
        "holds only for sequences that follow it too."
    ),
}
_STAGES = {"backbone": "the pretrained model", "network": "a small neural network"}


def print_scores(scores: dict[str, Any], noun: str) -> None:
    print_table(
        [noun, *map(capitalized, next(iter(scores["by_class"].values())))],
        [
            (named(label, scores), *map(number, row.values()))
            for label, row in scores["by_class"].items()
        ],
    )
    print_table(
        ["Metric", "Score"],
        [(capitalized(name), number(value)) for name, value in scores["scores"].items()],
    )


def print_stages(scores: Sequence[float], metric: str) -> None:
    rows = []
    for stage, (score, before) in enumerate(zip(scores, [None, *scores], strict=False), 1):
        gain = "" if before is None else f"{score - before:+.4f}"
        rows.append((str(stage), f"{score:.4f}", gain))
    print_table(["Stage", capitalized(metric), "Gain"], rows)


def print_columns(summary: dict[str, Any]) -> None:
    columns = summary["columns"]
    for kind, contents in ("numeric", "numbers"), ("categorical", "categories"):
        if names := [name for name in columns if columns[name] == kind]:
            print(f"The model reads {contents} from {listed(names)}.")
    if summary["missing"]:
        print(f"It takes {listed(summary['missing'])} for a missing value.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print names on the left and numbers on the right, never cut to the terminal's width."""
    lines = [header, *rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *numbers in lines:
        print("  ".join([name.ljust(name_width), *map(str.rjust, numbers, widths)]).rstrip())
    print()


def version_of(summary: dict[str, Any]) -> str:
    return f"Vicinal {summary['vicinal']}, format {summary['format']}."


def named(label: Any, result: dict[str, Any]) -> str:
    """Follow a class's value by its name, if polygons gave it one."""
    name = result.get("names", {}).get(str(label))
    return str(label) if name is None else f"{label} {name}"


def capitalized(name: str) -> str:
    return name[0].upper() + name[1:]  # Not `capitalize`, which would spoil IoU.


def number(value: float | None, form: str = ".4f") -> str:
    if value is None or not isfinite(value):
        return "-"
    return format(value, "," if isinstance(value, int) else form)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def show_comparison(comparison: "Comparison", notes: list[str], options: CompareOptions) -> None:
    if options.as_json:
        show_json(comparison.to_dict())
        return
    metric = capitalized(comparison.metric)
    print_table(
        ["Method", metric, "Spread", "Fit (s)", "Predict (s)", "Rank", "p"],
        [
            (
                str(method),
                number(row["score"]),
                number(row["spread"]),
                number(row["fit_seconds"], ".1f"),
                number(row["predict_seconds"], ".1f"),
                number(row["mean_rank"], ".2f"),
                number(row["p_value"], ".2g"),
            )
            for method, row in comparison.table.iterrows()
        ],
    )
    print(*notes, comparison.protocol, sep="\n")
    print(
        f"Spread is across folds, times are per fold, and rank is the mean over "
        f"{comparison.unit}s. p tests against {comparison.ours}."
    )
    for method, reason in comparison.skipped.items():
        print(f"Skipped {method}: {reason}")
    print("", *comparison.verdict, sep="\n")
    show_paths(Report=options.report)


def show_saved(
    output: Path, notes: list[str], score: float = 1, could_be_deep: bool = False
) -> None:
    """End the results of a fit. Suggest ``--deep`` if it applies and the ``score`` is low."""
    print("The same data chose the settings. For a fair score, run vicinal evaluate on other data.")
    for note in notes:
        print(note)
    if could_be_deep and score < _GOOD_SCORE:
        print(_DEEP)
    print(f"Saved {output}")


def show_check_points(source: Path, path: Path, n_points: int, classes: Sequence[str]) -> None:
    print(
        f"Drew {count(n_points, 'point')}: {path}",
        f"Open them in QGIS over the image, and fill in their field label: {', '.join(classes)}.",
        f'Then run: vicinal measure "{source}" --checked "{path}" --summary classes.csv',
        sep="\n",
    )


def show_areas(areas: "pd.DataFrame") -> None:
    """Print a map's corrected areas and its accuracies, with no more digits than they bear."""

    def percent(row: Any, name: str) -> str:
        shares = [100 * row[name + end] for end in ("", "_low", "_high")]
        return "{:.0f} ({:.0f} to {:.0f})".format(*shares) if isfinite(shares[0]) else ""

    rows = []
    for row in areas.to_dict("records"):
        width = row["hectares_high"] - row["hectares_low"] or row["mapped_hectares"] / 100 or 1
        form = f",.{max(0, 1 - floor(log10(width)))}f"
        mapped, true, low, high = (
            format(row[name], form)
            for name in ("mapped_hectares", "hectares", "hectares_low", "hectares_high")
        )
        accuracies = [percent(row, f"{whose}_accuracy") for whose in ("users", "producers")]
        rows.append(
            [row["class"], f"{row['points']:,}", mapped, f"{true} ({low} to {high})", *accuracies]
        )
    print_table(["Class", "Points", "On the map", "Hectares", "User's, %", "Producer's, %"], rows)
    print("The ranges are 95 % intervals. Report these hectares, and not those on the map.")
    if len(rare := areas.loc[~areas["enough_points"], "class"]):
        print(
            f"These classes are too rare for so few points, and may be larger than their ranges "
            f"say: {', '.join(rare)}. For them, draw more points with --count."
        )
    print(f"Overall accuracy, %: {percent(areas.iloc[0], 'overall_accuracy')}")


def show_counts(
    counts: "pd.DataFrame", table: Path | None, summary: Path | None, outlines: Path | None = None
) -> None:
    """Sum up the measured objects, and name the files that were written."""
    times = counts.groupby("file")["time"]
    is_timed = counts["time"].nunique() > 1
    if is_timed:
        # The files of one film each have a time point of their own.
        ends = [times.transform(end) for end in ("min", "max")]
        ends = ends if (ends[0] < ends[1]).any() else [counts["time"].min(), counts["time"].max()]
        first, counts = (counts[counts["time"] == end] for end in ends)
    totals = counts.groupby("class", sort=False).sum(numeric_only=True)
    columns = {"Objects": (totals["count"], ",")}
    is_map = "hectares" in counts and counts["hectares"].notna().all()
    if len(totals) > 1 and not is_map:  # There, it would be taken for a share of the area.
        columns["Share, %"] = 100 * totals["count"] / totals["count"].sum(), ".1f"
    if "size" in totals:
        columns["Pixels"] = totals["size"], ","
    if is_map:
        columns["Hectares"] = (
            totals["hectares"],
            ",.0f" if totals["hectares"].min() > 10 else ",.2f",
        )
    else:
        for name in {"area", "volume"} & set(counts):
            if len(units := set(counts[f"{name}_unit"])) == 1 and counts["unit"].iloc[0] != "pixel":
                columns[f"{capitalized(name)}, {units.pop()}"] = totals[name], ",.1f"
    if is_timed:
        columns["Objects at first"] = first.groupby("class")["count"].sum()[totals.index], ","
        print("At the last time point:")
    if len(totals) <= _MOST_CLASSES:
        cells = [[number(n, form) for n in each.tolist()] for each, form in columns.values()]
        print_table(["Class", *columns], list(zip(totals.index, *cells, strict=True)))
    if is_map and "share" in counts and len(totals) > 1:
        print("These hectares include the map's errors. For corrected ones, see --check-points.")
    files = counts.drop_duplicates("file")
    what = count(int(files["sites"].sum()) if "sites" in files else len(files), "file")
    if is_timed:
        what = count(int(counts["time"].max()) + 1, "time point")
    else:
        what = f"{count(int(counts['count'].sum()), 'object')} in {what}"
    print(f"Measured {what}{f': {table}' if table else '.'}")
    show_paths(Summary=summary, Outlines=outlines)


def show_activities(totals: "pd.DataFrame", summary: Path | None) -> None:
    """Print each label's time and bouts in all the recordings together."""
    time = "hours" if "hours" in totals else "duration"
    columns = totals.index, totals[time], totals["share"], totals["bouts"]
    rows = [
        (label, f"{length:,.2f}", f"{100 * share:.1f}", f"{bouts:,}")
        for label, length, share, bouts in zip(*columns, strict=True)
    ]
    print_table(["Label", capitalized(time), "Share, %", "Bouts"], rows)
    show_paths(Summary=summary)


def show_paths(**by_title: Path | None) -> None:
    for title, path in by_title.items():
        if path is not None:
            print(f"{title}: {path}")


def _special_settings(summary: dict[str, Any]) -> list[str]:
    """Return a line for each optional step of the method that is in use."""
    values = {
        "Preset": summary["preset"] != "default" and summary["preset"],
        "Parts": ", ".join(map(str, summary.get("parts") or ())),
        "Maps from another detector": summary.get("maps"),
        "Compression": summary["compression"],
        "Graph cut": summary["graph_cut"],
        "Shifts": ", ".join(f"{shift:g}" for shift in summary["shifts"] or ()),
    }
    return [f"{name}: {value}" for name, value in values.items() if value]


def print_choices(summary: dict[str, Any]) -> None:
    """Say what the fit chose that changes how the model is used."""
    for setting in _special_settings(summary):
        print(setting)
    if summary.get("scaling") == "image":
        print("Each image is first adjusted to the same brightness (scaling=image).")
    if summary.get("deep"):
        if summary["backbone"] is None:
            print("The pretrained model was tried and didn't help, so it is left out.")
        else:
            print(f"The pretrained model is {summary['backbone']}.")
        stages = [_STAGES.get(name, name) for name in summary["classifiers"]]
        print(f"The labels come from {', then '.join(stages)}.")


def print_method(summary: dict[str, Any]) -> None:
    for setting in _special_settings(summary):
        print(setting)
    if scaling := _SCALINGS.get(summary.get("scaling", "")):
        print(f"Scaling: {scaling}")
    if summary.get("deep"):
        print(f"Backbone: {summary['backbone'] or 'tried, and not needed'}")
    for stage, classifier in enumerate(summary["classifiers"], 1):
        print(f"Stage {stage} classifier: {classifier}")
    if summary["n_stages"] > 1 or summary.get("maps"):  # else no stage reads them
        for context in summary["contexts"]:
            print(f"Context: {context}")
    print()


def print_training(summary: dict[str, Any], samples: str) -> None:
    total = sum(summary["class_counts"])
    classes = zip(summary["classes"], summary["class_counts"], strict=True)
    print_table(
        ["Class", samples, "Share"],
        [(named(label, summary), f"{n:,}", f"{100 * n / total:.1f} %") for label, n in classes],
    )
    scores, kept = summary["stage_scores"], summary["n_stages"]
    if len(scores) > 1:
        print("Each stage after the first corrects the one before, by looking at the surroundings.")
        print_stages(scores, "score")
    if kept < len(scores):
        print(f"The model keeps {count(kept, 'stage')}, because the next didn't help.")
    trials = [name for name in summary["chosen"] if name not in _NOTES]
    if helped := [_TRIALS.get(name, name) for name in trials if name != "smoothing"]:
        print(f"It helped to also learn from {listed(helped)}.")
    unit = summary["folds"].partition(" by ")[2]
    print(
        f"The model scores {scores[kept - 1]:.3f}, where 1 is perfect.",
        f"That is {_METRICS[summary['metric']]}.",
        f"Each {unit} was left out of the learning while it was scored.",
        sep="\n",
    )
    for name in summary["chosen"]:
        if name in _NOTES:
            print(_NOTES[name])


def print_evaluation(scores: dict[str, Any], result: str, sample: str) -> None:
    print_stages(scores["stage_scores"], scores["metric"])
    print_scores(scores, "Class")
    if unknown := ", ".join(scores["unknown_classes"]):
        print(f"Labels that the model never saw count as errors: {unknown}")
    print(f"{result}, on {count(scores['samples'], sample)} in {count(scores['files'], 'file')}")


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw a bar for each running task. Off a terminal, such as in a log, draw nothing."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    running = {}

    def update(task: str, done: int, total: int) -> None:
        if task not in running:
            running[task] = bars.add_task(task)
        bars.update(running[task], completed=done, total=total)
        if done >= total:
            bars.remove_task(running.pop(task))

    with bars, listening(update):
        # Keeps a clock running between tasks, as while the kernels compile.
        bars.add_task("Working", total=None)
        yield
