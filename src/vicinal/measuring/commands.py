"""``vicinal measure``, which needs no model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vicinal.commands import options
from vicinal.commands.printing import count, number, print_table, progress_bars
from vicinal.errors import InputError

_MOST_CLASSES = 30

Classes = Annotated[
    list[str] | None,
    Option("--class", metavar="V", help="Measure the pieces of this value or name. Repeatable."),
]
Split = Annotated[
    bool, Option("--split", help="Cut touching objects of a class apart at their necks.")
]
MinSize = Annotated[
    int | None, Option(metavar="N", min=0, help="Leave out objects of fewer pixels.")
]
Summary = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the count for each file and class.")
]


def measure(
    source: Annotated[Path, Argument(metavar="LABELS", help="A label image, or a folder of them.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="TABLE", help="The table, with a row an object.")
    ],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The images, named alike, for their intensities.")
    ] = None,
    numbered: Annotated[bool, Option("--numbered", help="Each value but 0 is one object.")] = False,
    classes: Classes = None,
    split: Split = False,
    min_size: MinSize = None,
    summary: Summary = None,
    outlines: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write outlines: .geojson for QuPath, .gpkg for a map, or a folder of them.",
        ),
    ] = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    n_jobs: options.Jobs = None,
) -> None:
    """Count and measure the objects of label images."""
    _measure(options.given(locals()))


def _measure(job: dict[str, Any]) -> None:
    from vicinal.measuring.files import measure_files

    with progress_bars(), options.selection(job, "source"):
        summary, failures = measure_files(**job)
    if summary is not None:
        show_counts(summary, job["output"], job)
    if failures:
        raise InputError(
            "\n  ".join([f"{len(failures)} file(s) could not be measured:", *failures])
        )


def show_counts(summary: Any, table: Path | None, job: dict[str, Any]) -> None:
    _show_classes(summary)
    n_objects, n_files = int(summary["count"].sum()), summary["file"].nunique()
    place = f": {table}" if table else "."
    print(f"Measured {count(n_objects, 'object')} in {count(n_files, 'file')}{place}")
    for name in "summary", "outlines":
        if job.get(name):
            print(f"{name.capitalize()}: {job[name]}")


def _show_classes(summary: Any) -> None:
    forms = {"count": ("Objects", ","), "size": ("Pixels", ",")}
    if "hectares" in summary and summary["hectares"].notna().all():
        forms["hectares"] = "Hectares", ",.2f"
    totals = summary.groupby("class", sort=False)[list(forms)].sum()
    if len(totals) <= _MOST_CLASSES:
        rows = [
            [name, *(number(row[column], form) for column, (_, form) in forms.items())]
            for name, row in totals.to_dict("index").items()
        ]
        print_table(["Class", *(title for title, _ in forms.values())], rows)
