"""The pictures that a page holds within itself."""

import warnings
from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from vicinal.evaluation.diagram import critical_difference_diagram
from vicinal.evaluation.tag_assessment import Curve
from vicinal.lattice.raster import Raster
from vicinal.tagging.stains import shown

_THUMBNAIL = 320, 320
# The browser sets the text, so that any script shows.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "vicinal"}  # The salt makes the ids repeatable.
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


def _data_uri(file: BytesIO, image_type: str) -> str:
    return f"data:image/{image_type};base64,{b64encode(file.getvalue()).decode('ascii')}"


def image_uri(image: Image.Image, file_format: str, **options: Any) -> str:
    image.save(file := BytesIO(), file_format, **options)
    return _data_uri(file, file_format)


def photo_uri(image: Image.Image) -> str:
    return image_uri(image, "jpeg", quality=85)


def thumbnail(image: Raster) -> str:
    """Show a tagged image as its features saw it, as a data URI."""
    pixels = np.rint(255 * shown(image).clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else np.dstack(list(pixels)))
    picture.thumbnail(_THUMBNAIL)
    return photo_uri(picture)


def rank_diagram(mean_ranks: Mapping[str, float], critical_difference: float) -> str:
    """Return the critical-difference diagram as a data URI."""
    from matplotlib import style

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure: Any = critical_difference_diagram(mean_ranks, critical_difference).figure
        figure.savefig(file := BytesIO(), format="svg", bbox_inches="tight", metadata=_NO_METADATA)
    return _data_uri(file, "svg+xml")


def steps_of(curve: Curve) -> str:
    """Return an SVG line in a square of side 100, in the steps that average precision sums."""
    corners, start = [], 0.0
    for end, height in zip(100 * curve.recall, 100 * (1 - curve.precision), strict=True):
        corners.append(f"{start:.1f},{height:.1f} {end:.1f},{height:.1f}")
        start = end
    return " ".join(corners)
