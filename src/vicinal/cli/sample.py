"""The ``sample`` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Name = Literal["cells", "figures", "land", "mosaics", "sensors"]


def sample(
    name: Annotated[
        Name,
        Argument(
            metavar="NAME",
            help="cells (3-D microscopy), figures (tags), land (a GeoTIFF and polygons), "
            "mosaics (2-D textures) or sensors (sequences).",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The folder. Default: NAME.")
    ] = None,
) -> None:
    """Write small, simulated files to practice on."""
    from vicinal.workflows.samples.writing import write_sample

    contents = write_sample(name, output or Path(name))
    width = max(len(str(path)) for path in contents)
    print("Wrote simulated practice data:")
    for path, content in contents.items():
        print(f"  {path!s:{width}}  {content}")
