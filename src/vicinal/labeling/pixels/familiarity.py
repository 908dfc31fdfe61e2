"""How familiar an image is to a model, and whether the model learned from it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.familiarity import Ranges, SampledValues, ToleratedChanges, Unfamiliarity, of_places
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice.axes import NativeSource, Source
from vicinal.lattice.geometry import Box
from vicinal.lattice.raster import Raster
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import Workspace
from vicinal.stack.scene import each_scene, is_labeled, visiting

_CHECKED = 2**10  # pixels of an image to label
_LEARNED = 2**16  # of all training images together
_HASHED = 2**14  # of an image, for its fingerprint
_PLACES = 2**20  # of a mask


def image_ranges(scenes: Sequence[ImageScene], work: Workspace) -> Ranges | None:
    """Learn the ranges of the training images."""
    schema = scenes[0].schema
    count = max(_LEARNED // len(scenes), _CHECKED // 4)
    samples = each_scene(lambda index: _sample(scenes[index], count, work)[0], scenes, work)
    if schema.color:  # The next photograph has other colors.
        return Ranges.learn(samples, 0.35)
    if schema.scaling_name == "image":  # An image that is scaled by its own levels has no 0.
        return Ranges.learn(samples, 0.5)
    return Ranges.learn(samples, 0.25, proportional=True)


def image_unfamiliarity(
    ranges: Ranges | None, scene: ImageScene, work: Workspace
) -> Unfamiliarity | None:
    """Measure an image. A model that was saved without ``ranges`` goes by its levels, if any."""
    schema, known = scene.schema, ranges or _of_levels(scene.schema)
    if known is None or schema.scaling is None:
        return None
    sample, factors, shifts = _sample(scene, _CHECKED, work)
    borne = schema.scaling.tolerance
    contrasts = np.array([each.contrast for each in schema.scaling.channels])
    changes = ToleratedChanges(borne.gain, borne.channel_gain, borne.offset * contrasts)

    def in_the_file(channel: int, value: float) -> float:
        origin = schema.origin[channel] if schema.origin else 0
        return float((value - shifts[channel]) / factors[channel] + origin)

    found = known.finding(sample, _names(schema), changes, in_the_file)
    # A scan's blank tile is 0 in any unit and at any exposure, so there is nothing to correct.
    is_blank = (sample.values == shifts[:, None]).all()
    certain = found.certain and ranges is not None and not is_blank
    return replace(found, name=scene.name, certain=certain)


def labeled_hashes(
    scenes: Sequence[ImageScene], masks: Sequence[Raster], ignore_label: Any, work: Workspace
) -> Iterator[NDArray]:
    """Hash each image's labeled pixels, so that other polygons on the same map don't match."""
    for scene, mask in zip(scenes, masks, strict=True):
        labels = _Labeled(mask, scene, ignore_label)
        with visiting(scene):
            for source in scene.source, labels:
                source.prepare(work)
            places = np.flatnonzero(sampled(labels, work, _PLACES))
            yield of_places(sampled(NativeSource(scene.source), work, _HASHED), places)


class _Labeled(Source):
    """Where a mask has labels."""

    def __init__(self, mask: Raster, scene: ImageScene, ignore_label: Any) -> None:
        super().__init__(mask, scene.axes.native.of_mask(), 1)
        self.ignore_label, self.is_copied = ignore_label, False

    def read(self, box: Box) -> NDArray:
        return is_labeled(self.axes.read(self.array, box), self.ignore_label)


def _sample(
    scene: ImageScene, count: int, work: Workspace
) -> tuple[SampledValues, NDArray, NDArray]:
    """Return pixels at the training's levels, and the factors and shifts that took them there."""
    scene.source.prepare(work)
    factors, shifts = _to_training_levels(scene, work)
    pairs = sampled(NativeSource(scene.source), work, count, paired=True)
    first, second = pairs.reshape(2, len(factors), -1) * factors[:, None] + shifts[:, None]
    values = (first + second) / 2
    values[:, np.isnan(values).any(axis=0)] = np.nan
    return SampledValues(values, np.abs(first - second)), factors, shifts


def _to_training_levels(scene: ImageScene, work: Workspace) -> tuple[NDArray, NDArray]:
    measured, trained = scene.measured(work), scene.schema.scaling
    assert trained is not None
    own = scene.scaling.own([None] * len(measured) if trained.fixed else measured)
    pairs = list(zip(trained.channels, own, strict=True))
    if scene.schema.color:
        ((usual, its),) = pairs
        gain = usual.bright / its.bright if min(usual.bright, its.bright) > 0 else 1
        return np.full(3, gain, float), np.zeros(3)
    factors = np.array([usual.contrast / its.contrast for usual, its in pairs])
    centers = np.array([(usual.center, its.center) for usual, its in pairs]).T
    return factors, centers[0] - factors * centers[1]


def _of_levels(schema: ImageSchema) -> Ranges | None:
    """Make one box of the fixed levels, for an older file that holds no ranges."""
    if schema.scaling is None or schema.color or not schema.scaling.fixed:
        return None
    channels = schema.scaling.channels
    box = np.array([(each.darkest, each.brightest) for each in channels], float).T[:, None]
    contrasts = np.array([each.contrast for each in channels], float)
    return Ranges(box, box + contrasts / 4 * [[[-1]], [[1]]], contrasts, 0 * contrasts)


def _names(schema: ImageSchema) -> list[str]:
    if schema.color:
        return [f"the {color} channel" for color in ("red", "green", "blue")]
    names = schema.channel_names or [""] * schema.channels
    return [f"channel {n} ({name})" if name else f"channel {n}" for n, name in enumerate(names, 1)]
