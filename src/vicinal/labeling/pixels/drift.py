"""Warns of an image that is unlike those that a model was fitted to."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.images import ImageScene

_SPACING_RATIO = 1.5
_SPREAD_RATIO = 5
_SPREADS_AWAY = 5


def range_of_levels(scenes: Sequence[ImageScene]) -> NDArray:
    """Return the lowest and highest mean and spread of each channel, as (2, 2, n_channels)."""
    levels = np.array([scene.levels for scene in scenes if scene.levels is not None])
    return np.stack([levels.min(axis=0), levels.max(axis=0)]).reshape(2, 2, -1)


def warn_of_drift(scene: ImageScene, shifted: bool) -> None:
    """Compare a scene that has a view with its schema. If ``shifted``, its size is known."""
    schema = scene.schema
    if scene.spacing and schema.spacing and not shifted:
        ratios = np.divide(scene.spacing, schema.spacing)
        if max(ratios.max(), 1 / ratios.min()) > _SPACING_RATIO:
            _warn(
                f"{scene.name} has the spacing {_listed(scene.spacing)}, but the model learned at "
                f"{_listed(schema.spacing)}. If those are in one unit, things are of another size "
                f"here: resample the image, or try a shift of {-np.log2(ratios[-1]):.1f}."
            )
    if schema.spacing is None and max(scene.geometry.aspect) > _SPACING_RATIO:
        _warn(
            f"{scene.name} has the spacing {_listed(scene.spacing or ())}, but the model learned "
            "without any, as if all axes were alike. Fit again with the spacing, or give this "
            f"image the spacing {','.join('1' * schema.ndim)}."
        )
    if schema.levels is None or scene.levels is None:
        return
    (low_mean, low_spread), (high_mean, high_spread) = schema.levels
    mean, spread = scene.levels.reshape(2, -1)
    far = np.maximum(low_mean - mean, mean - high_mean) > _SPREADS_AWAY * high_spread
    far |= (spread > _SPREAD_RATIO * high_spread) | (spread < low_spread / _SPREAD_RATIO)
    if far.any():
        c = int(far.argmax())
        _warn(
            f"{scene.name} has intensities of {mean[c]:.4g} ± {spread[c]:.3g} in channel {c + 1}, "
            f"but the training images had means from {low_mean[c]:.4g} to {high_mean[c]:.4g} and "
            f"spreads from {low_spread[c]:.3g} to {high_spread[c]:.3g}. Each image is scaled by "
            "its own levels, but check the result, the channels' order and the nodata value."
        )


def _listed(spacing: Sequence[float]) -> str:
    return " × ".join(f"{step:.3g}" for step in spacing)


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
