"""``vicinal compare``: one command for each kind of data, with the inputs of ``fit``."""

from typing import Annotated

from typer import BadParameter, Option, Typer

from vicinal.cli import display, options, training
from vicinal.cli.progress import progress_bars
from vicinal.cli.sharing import with_options

app = Typer(help="Cross-validate several methods side by side.", no_args_is_help=True)

Folds = Annotated[int | None, Option(metavar="N", min=2, help="The number of folds. Default: 3.")]
LeaveOneOut = Annotated[
    bool, Option("--leave-one-out", help="Make a fold of each image, sequence, item or group.")
]
Methods = Annotated[
    str | None, Option(metavar="A,B", help="The methods to try. Default: all that suit the data.")
]


_HELP = {
    "pixels": "Find out which method labels these images or volumes best.",
    "sequences": "Find out which method labels the rows of this table best.",
    "tags": "Find out which method tags these images or rows best.",
}


def _compare(
    read: training.Reader,
    folds: Folds = None,
    leave_one_out: LeaveOneOut = False,
    methods: Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    from vicinal.workflows.comparing import compare_methods

    if leave_one_out and folds is not None:
        raise BadParameter("give either it or --leave-one-out.", param_hint="'--folds'")
    names = None if methods is None else [name.strip() for name in methods.split(",")]
    with progress_bars():
        data = read()
        comparison = compare_methods(
            data, "leave-one-out" if leave_one_out else folds or 3, names, report
        )
    if as_json:
        display.show_json(comparison.to_dict())
    else:
        display.show_comparison(comparison, data.notes, report)


for kind, text in _HELP.items():
    app.command(kind, help=text)(with_options(training.READERS[kind], _compare, without=["maps"]))
