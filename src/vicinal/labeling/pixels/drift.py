"""Warns of an image that is unlike those that a model was fitted to."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.levels import CLARITY_OF_NOISE, Levels
from vicinal.labeling.pixels.moments import Moments
from vicinal.labeling.pixels.scaling import BORNE, ImageScaling, Measured, TrainingLevels

_SPACING_RATIO = 1.5
_SIZE_RATIO = 1.3
_LEAST_GAIN = 1.1
_SPREAD_RATIO = 5
_SPREADS_AWAY = 5
_REMEDY = (
    "If it was taken at another exposure, predict with --set scaling=image, or in Python "
    "set_params(scaling='image'). Otherwise check that it shows the same channels."
)


def range_of_sizes(scenes: Sequence[ImageScene]) -> NDArray:
    """Return the least and the greatest length along each axis of the lattice, as (2, 3)."""
    shapes = np.array([scene.shape for scene in scenes])
    return np.stack([shapes.min(axis=0), shapes.max(axis=0)])


def drift_of(scene: ImageScene, shifted: bool) -> list[str]:
    """Return warnings for a scene that was measured. If ``shifted``, its size is known."""
    messages = [*_of_spacing(scene, shifted), *(() if shifted else _of_framing(scene))]
    if isinstance(scene.levels, Moments):
        messages += _of_moments(scene.levels, scene.schema.levels)
    elif scene.levels is not None and scene.scaling.fixed:
        messages += _of_levels(scene.levels, scene.scaling)
    return [f"{scene.name} {message}" for message in messages]


def _of_spacing(scene: ImageScene, shifted: bool) -> Iterator[str]:
    schema = scene.schema
    if scene.spacing and schema.spacing and not shifted:
        ratios = np.divide(scene.spacing, schema.spacing)
        if max(ratios.max(), 1 / ratios.min()) > _SPACING_RATIO:
            yield (
                f"has the spacing {_listed(scene.spacing)}, but the model learned at "
                f"{_listed(schema.spacing)}. If those are in one unit, things are of another size "
                f"here: resample the image, or try a shift of {-np.log2(ratios[-1]):.1f}."
            )
    if schema.spacing is None and max(scene.geometry.aspect) > _SPACING_RATIO:
        yield (
            f"has the spacing {_listed(scene.spacing or ())}, but the model learned "
            "without any, as if all axes were alike. Fit again with the spacing, or give this "
            f"image the spacing {','.join('1' * schema.ndim)}."
        )


def _of_framing(scene: ImageScene) -> Iterator[str]:
    if scene.schema.frames is None:
        return
    least, most = scene.schema.frames
    if ((scene.shape < least / _SIZE_RATIO) | (scene.shape > most * _SIZE_RATIO)).any():
        own, least, most = (
            _listed(s[-scene.schema.ndim :], ".0f") for s in (scene.shape, least, most)
        )
        yield (
            f"measures {own}, but the model learned where things lie in images of {least}"
            f"{f' to {most}' * (most != least)}. If this is a tile or a wider view, fit again "
            "without position, by --set features=FilterBank."
        )


def _of_levels(measured: Measured, scaling: ImageScaling) -> Iterator[str]:
    """Go by values that no class explains, not by their shares: a well may be empty or full."""
    for number, (channel, levels) in enumerate(zip(scaling.channels, measured, strict=True), 1):
        low, high = np.add(channel.borne(), (-channel.contrast / 10, channel.contrast / 10))
        if levels is not None and not low <= levels.median <= high:
            where = f" in channel {number}" * (len(measured) > 1)
            yield (
                f"has intensities around {levels.median:.4g}{where}, but the training images' ran "
                f"from {channel.darkest:.4g} to {channel.brightest:.4g}. {_REMEDY}"
            )
            return
    told = [
        (channel, own.bright)
        for channel, own in zip(scaling.channels, scaling.own(measured), strict=True)
        if not own.blank and channel.least_bright > 0
    ]
    if told and (
        all(bright > channel.most_bright * BORNE for channel, bright in told)
        or all(bright < channel.least_bright / BORNE for channel, bright in told)
    ):
        gain = np.median([bright / channel.bright for channel, bright in told])
        how = f"about {gain:.2g} times as bright as" if gain > 0 else "far darker than"
        yield f"is {how} the training images. {_REMEDY}"
    elif len(measured) == 1 and (gain := _confusing_gain(scaling.channels[0], measured[0])):
        yield (
            f"is about {gain:.2g} times as bright as the training images, which brings one of "
            f"their classes to another's level. {_REMEDY}"
        )


def _confusing_gain(channel: TrainingLevels, levels: Levels | None) -> float | None:
    """Return the gain of both parts, if it moves one over halfway to where the other was."""
    own, dark = channel.own(levels), channel.bright - channel.contrast
    if own.blank or dark <= 0 or channel.clarity < CLARITY_OF_NOISE:
        return None
    halfway = max(np.sqrt(channel.bright / dark), _LEAST_GAIN)
    darker = (own.bright - own.contrast) / dark
    if min(darker, own.bright / channel.most_bright) > halfway or (
        max(darker, own.bright / channel.least_bright) < 1 / halfway
    ):
        return own.bright / channel.bright
    return None


def _of_moments(moments: Moments, training: NDArray | None) -> Iterator[str]:
    if training is None:
        return
    (low_mean, low_spread), (high_mean, high_spread) = training
    mean, spread = moments.mean, moments.spread
    far = np.maximum(low_mean - mean, mean - high_mean) > _SPREADS_AWAY * high_spread
    far |= (spread > _SPREAD_RATIO * high_spread) | (spread < low_spread / _SPREAD_RATIO)
    if far.any():
        c = int(far.argmax())
        yield (
            f"has intensities of {mean[c]:.4g} ± {spread[c]:.3g} in channel {c + 1}, "
            f"but the training images had means from {low_mean[c]:.4g} to {high_mean[c]:.4g} and "
            f"spreads from {low_spread[c]:.3g} to {high_spread[c]:.3g}. This model scales each "
            "image by its own mean and spread, which fails on an empty or a crowded one: fit it "
            "again. Also check the channels' order and the nodata value."
        )


def _listed(values: Sequence[float], style: str = ".3g") -> str:
    return " × ".join(format(each, style) for each in values)
