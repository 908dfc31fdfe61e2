"""Learning the training images' levels, and choosing between fixed ones and each image's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.scaling import WIDEST_GAIN, ImageScaling, Measured, customary_white
from vicinal.labeling.stack.scene import each_scene
from vicinal.lattice.workspace import Workspace

# The factor by which an image's levels may differ from the typical one's. Strokes bear more, and
# their folds are too noisy to choose by.
_AGREEING, _AGREEING_FOR_STROKES = 2, WIDEST_GAIN**2
_MARGIN = 0.03  # own levels fail on an image of one class, so a narrow win isn't enough


def learned_scaling(
    setting: str,
    scenes: Sequence[ImageScene],
    score: Callable[[ImageScaling], float],
    are_strokes: bool,
    work: Workspace,
) -> ImageScaling:
    """Return the scaling that the ``setting`` asks for. ``score`` tries one out of fold."""
    measured = each_scene(lambda index: scenes[index].measured(work), scenes, work)
    whites = {
        customary_white(scene.dtype, levels) for scene, levels in zip(scenes, measured, strict=True)
    }
    fixed = ImageScaling.learn(measured, whites.pop() if len(whites) == 1 else 0)
    own = replace(fixed, fixed=False)
    if setting != "auto":
        return fixed if setting == "fixed" else own
    factor = _AGREEING_FOR_STROKES if are_strokes else _AGREEING
    if all(_agrees(levels, fixed, factor) for levels in measured):
        return fixed
    return own if score(own) > score(fixed) + _MARGIN else fixed


def _agrees(measured: Measured, scaling: ImageScaling, factor: float) -> bool:
    return all(
        abs(own.center - typical.center) <= factor * typical.contrast
        and (own.blank or 1 / factor <= own.contrast / typical.contrast <= factor)
        for typical, own in zip(scaling.channels, scaling.own(measured), strict=True)
    )
