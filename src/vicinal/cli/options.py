"""Arguments and options that several commands share."""

from math import inf
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def parse_axes(text: str) -> str:
    axes = text.upper()
    if sorted(axes.replace("C", "", 1)) not in (["X", "Y"], ["X", "Y", "Z"]):
        raise BadParameter("give Y and X, and Z and C if present, once each, as in ZYX or YXC.")
    return axes


def parse_spacing(text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        spacing = tuple(map(float, text.split(",")))
    except ValueError:
        spacing = ()
    if len(spacing) not in (2, 3) or not all(0 < size < inf for size in spacing):
        raise BadParameter(
            "give a positive number for each spatial axis, as in 4,1,1.", param_hint="'--spacing'"
        )
    return spacing


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file from vicinal fit.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="An image or a table, or a folder of them.")]
NewModel = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Axes = Annotated[
    str | None,
    Option(
        metavar="ZYX",
        parser=parse_axes,
        help="The images' axes in stored order, C for channels. Default: what the files say.",
    ),
]
Spacing = Annotated[
    str | None,
    Option(
        metavar="Z,Y,X",
        help="The distance between samples on each spatial axis. Default: what the files say.",
    ),
]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Threads. Default: all cores.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The random seed.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any other setting, such as stages=2. Repeatable."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Trust = Annotated[
    bool,
    Option(
        "--trust",
        help="Open a model that holds other libraries' estimators. Only for files you trust.",
    ),
]
