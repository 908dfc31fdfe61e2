"""``vicinal sample`` and ``vicinal demo``, which need no data."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from vicinal.cli import options
from vicinal.cli.printing import print_stages
from vicinal.cli.progress import progress_bars

Name = Literal["cells", "figures", "land", "mosaics", "motion", "plate", "sensors"]


def sample(
    name: Annotated[
        Name,
        Argument(
            metavar="NAME",
            help="cells (3-D microscopy), figures (tags), land (a GeoTIFF and polygons), "
            "mosaics (2-D textures), motion (raw signals), plate (nuclei to count) "
            "or sensors (sequences).",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The folder. Default: NAME.")
    ] = None,
) -> None:
    """Write small, simulated files to practice on."""
    from vicinal.practice.writing import write_sample

    contents = write_sample(name, output or Path(name))
    width = max(len(str(path)) for path in contents)
    print("Wrote simulated practice data:")
    for path, content in contents.items():
        print(f"  {path!s:{width}}  {content}")


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the picture and model.")
    ] = Path("vicinal-demo"),
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
) -> None:
    """Train on texture mosaics and show what each stage adds. Needs no data."""
    from vicinal.practice.demo import run_demo

    picture, model = output / "stages.png", output / "textures.vicinal"
    with progress_bars():
        scores = run_demo(picture, model, jobs, seed)
    print("Brick, grass or gravel? Stage 1 sees only the texture around each pixel.")
    print("Each later stage also sees what the one before made of the neighborhood.\n")
    print_stages(scores, "held-out mean IoU")
    print(f"Picture: {picture}\nModel: {model}")
