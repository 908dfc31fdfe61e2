"""An image's truth, prediction and errors, as see-through layers to lay over its picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from skimage.segmentation import find_boundaries

from vicinal.evaluation.assessment import Case
from vicinal.evaluation.object_assessment import ObjectCase
from vicinal.evaluation.report.figures import image_uri, photo_uri
from vicinal.evaluation.report.palette import ERROR, OUTLINE, UNSCORED, Palette

_CLASS_ALPHA = "d0"
_SHADE = "#00000090"  # Darkens the picture where it is right, so that the errors stand out.


@dataclass(frozen=True)
class Overlays:
    """Data URIs. The page holds the picture once, and shows it under each layer."""

    picture: str | None
    layers: dict[str, str]


def overlays_of(case: Case, palette: Palette) -> Overlays:
    truth = palette.codes(case.truth, case.scored)
    predicted = palette.codes(case.predicted)
    colors = [color + _CLASS_ALPHA for color in palette.colors]
    return Overlays(
        _picture(case),
        {
            "Truth": _layer(truth, colors),
            "Prediction": _layer(predicted, colors),
            "Errors": _layer(np.where(case.scored, truth != predicted, -1), [_SHADE, ERROR]),
        },
    )


def outlines_of(case: ObjectCase) -> Overlays:
    """Outline the true and the predicted objects, the wrong ones in the color of errors."""
    layers = {}
    for name, numbers, wrong in (
        ("Truth", case.truth, case.missed),
        ("Prediction", case.predicted, case.invented),
    ):
        codes = find_boundaries(numbers, mode="inner") * (1 + np.isin(numbers, wrong))
        codes = np.where(case.scored | (codes > 0), codes, -1)
        layers[name] = _layer(codes, ["#00000000", OUTLINE, ERROR])
    return Overlays(_picture(case), layers)


def _picture(case: Case) -> str | None:
    return None if case.picture is None else photo_uri(Image.fromarray(case.picture))


def _layer(codes: NDArray, colors: Sequence[str]) -> str:
    """Paint each code in its color, and -1 as unscored."""
    table = np.array([ImageColor.getcolor(each, "RGBA") for each in (*colors, UNSCORED)], np.uint8)
    return image_uri(Image.fromarray(table[codes]), "png")
