"""``vicinal measure``, which needs no model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vicinal.cli import options
from vicinal.cli.printing import count, number, print_table
from vicinal.cli.progress import progress_bars
from vicinal.errors import InputError

_MOST_CLASSES = 30


def measure(
    source: Annotated[Path, Argument(metavar="LABELS", help="A label image, or a folder of them.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="TABLE", help="The table, with a row an object.")
    ],
    images: Annotated[
        Path | None, Option(metavar="DIR", help="The images, named alike, for their intensities.")
    ] = None,
    numbered: Annotated[bool, Option("--numbered", help="Each value but 0 is one object.")] = False,
    classes: Annotated[
        list[str] | None,
        Option(
            "--class", metavar="V", help="Measure the pieces of this value or name. Repeatable."
        ),
    ] = None,
    split: Annotated[
        bool, Option("--split", help="Cut touching objects of a class apart at their necks.")
    ] = False,
    min_size: Annotated[
        int | None, Option(metavar="N", min=0, help="Leave out objects of fewer pixels.")
    ] = None,
    summary: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a row for each file and class.")
    ] = None,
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
    from vicinal.workflows.measuring.job import measure_files

    with progress_bars(), options.selection(job, "source"):
        summary, failures = measure_files(**job)
    if summary is not None:
        _show_classes(summary)
        n_objects, n_files = int(summary["count"].sum()), summary["file"].nunique()
        print(f"Measured {count(n_objects, 'object')} in {count(n_files, 'file')}: {job['output']}")
        for name in "summary", "outlines":
            if name in job:
                print(f"{name.capitalize()}: {job[name]}")
    if failures:
        raise InputError(
            "\n  ".join([f"{len(failures)} file(s) could not be measured:", *failures])
        )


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
