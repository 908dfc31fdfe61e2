"""How ``fit pixels`` and ``compare pixels`` are told to read their labels."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def parse_ignored(text: str | None) -> int | tuple[int, ...] | None:
    """Return a mask value, or a color as red, green and blue."""
    if text is None:
        return None
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    try:
        return int(text)
    except ValueError:
        raise BadParameter(
            "give a whole number, or a color in quotes such as '#000000'.",
            param_hint="'--ignore-label'",
        ) from None


Labels = Annotated[
    Path,
    Argument(
        metavar="LABELS",
        help="Its mask, a folder of masks with the same stems, or a file of polygons.",
    ),
]
Field = Annotated[
    str | None,
    Option(metavar="COL", help="The polygons' classes. Default: a field called label or class."),
]
IgnoreLabel = Annotated[
    str | None,
    Option(metavar="V", help="The mask value, or color such as '#000000', that means unlabeled."),
]
ManyClasses = Annotated[
    bool,
    Option(
        "--many-classes",
        help="Every mask value is a class, even if they look like instance numbers or JPEG noise.",
    ),
]
