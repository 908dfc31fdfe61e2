"""How intensities are scaled into the channels that features are made from.

`Levels` are measured in one image, `TrainingLevels` sum those of a fit up, and `ImageScaling`
holds them for each channel.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.pointwise import lab
from vicinal.lattice.fields import Field, flat
from vicinal.lattice.planes import Exposure
from vicinal.lattice.scales import sampled
from vicinal.lattice.workspace import Workspace

_CLARITY_OF_NOISE = 3  # the contrast that pure noise stays below, in steps between neighbors
_SAMPLES = 2**15
_SHARES = np.array([0.0005, 0.005, 0.05, 0.5, 0.95, 0.995, 0.9995])
_MOST_STEPS = 30
_NOISE_BINS = 16
_FEWEST_IN_A_BIN = 64
SCALINGS = ("auto", "fixed", "image")
_USUAL_GAIN = 1.5  # the factor of exposure, up or down, that fixed levels are trained to bear
WIDEST_GAIN = 3  # the same for strokes, at most
_CONTRASTS_A_UNIT = 3
_LAST_KNEE = 16  # contrasts from the center
# Lab plus this offset grows with the exposure to this power.
_LAB_BLACK, _LAB_POWER = np.array([-0.16, 0, 0]), 0.75
_CUSTOMARY = {"f": (0, 1), "uint8": (1, 255), "uint16": (255, 65_535)}


@dataclass(frozen=True)
class Levels:
    """One channel's ``median``, its ``darkest`` and ``brightest`` values, and its ``noise``.

    Each of ``splits`` (n, 2) holds the levels of a dark and a bright part. They stay put however
    much of the image either part covers. There may be several, such as background and nuclei, or
    all that and a speck. The first divides the values at about their mean, unless that would
    only halve the background's noise.
    """

    median: float
    darkest: float
    brightest: float
    noise: float
    splits: NDArray

    @classmethod
    def of(cls, values: NDArray, neighbors: NDArray | None = None) -> Self | None:
        """Measure samples (n,) and the ones next to them. Return None if they are all NaN.

        Without ``neighbors``, it skips the noise and the splits, which take most of the time.
        """
        ordered = np.sort(values[~np.isnan(values)]).astype(np.float64)
        if not len(ordered):
            return None
        quantiles = ordered[(_SHARES * len(ordered)).astype(int)]
        darkest, median, brightest = quantiles[[0, 3, -1]].tolist()
        if neighbors is None:
            return cls(median, darkest, brightest, np.nan, np.empty((0, 2)))
        starts = [ordered.clip(*quantiles[[1, -2]]).mean(), *(quantiles[:-1] + quantiles[1:]) / 2]
        splits = dict.fromkeys(_split(ordered, start) for start in starts)
        found = [split for split in splits if split[0] < split[1]] or [(ordered[0], ordered[-1])]
        noise = _noise(values, neighbors)
        if np.ptp(found[0]) < _CLARITY_OF_NOISE * noise:
            found.sort(key=lambda split: -_explained(ordered, split))
        return cls(median, darkest, brightest, noise, np.array(found))

    def split(self, clarity: float = 0) -> tuple[float, float]:
        """Return the first split, or the one whose contrast is nearest ``clarity`` noises."""
        best = 0
        if clarity and self.noise:
            contrasts = np.maximum(self.splits[:, 1] - self.splits[:, 0], 1e-30)
            best = int(np.abs(np.log(contrasts / (clarity * self.noise))).argmin())
        dark, bright = self.splits[best].tolist()
        return dark, bright


Measured = Sequence[Levels | None]


def measure(
    channels: Field, is_color: bool, work: Workspace, in_full: bool = True
) -> list[Levels | None]:
    """Return the levels of each channel or, for color, just those of the brightest."""
    values = sampled(channels, work, _SAMPLES, in_full).reshape(1 + in_full, channels.count, -1)
    if is_color:
        values = values.max(axis=1, keepdims=True)
    return [Levels.of(*pair) for pair in zip(*values, strict=True)]


class OwnLevels(NamedTuple):
    """One image's match to `TrainingLevels`. A ``blank`` one, like an empty well, is only noise."""

    center: float
    contrast: float
    bright: float
    blank: bool


@saved_as("levels")
@dataclass(frozen=True)
class TrainingLevels:
    """The training images' levels in one channel.

    A typical image's dark and bright parts lie ``contrast`` apart, which is ``clarity`` times its
    noise. Its median is at ``center``, the share ``bulk`` of the way from dark to ``bright``.
    Over all images, the bright parts span ``least_bright`` to ``most_bright``, and the values
    ``darkest`` to ``brightest``.
    """

    center: float = 0
    contrast: float = 1
    bulk: float = 0
    clarity: float = 0
    bright: float = 1
    least_bright: float = 1
    most_bright: float = 1
    darkest: float = 0
    brightest: float = 1

    def __post_init__(self) -> None:
        if not np.isfinite(astuple(self)).all() or self.contrast <= 0 or self.clarity < 0:
            raise ValueError("its levels are inconsistent")

    @classmethod
    def learn(cls, measured: Measured) -> Self:
        images = [each for each in measured if each is not None]
        if not images:
            return cls()
        clarities = np.array([np.ptp(each.split()) / (each.noise or np.inf) for each in images])
        # Empty wells say nothing of how bright things are, unless there is nothing else.
        telling = clarities >= min(_CLARITY_OF_NOISE, clarities.max() / 2)
        clarity = _middle(clarities[telling])
        told = [each for each, tells in zip(images, telling, strict=True) if tells]
        dark, bright = np.array([each.split(clarity) for each in told]).T
        contrasts = np.where(bright > dark, bright - dark, 1)
        bulk = _middle((([each.median for each in told] - dark) / contrasts).clip(0, 1))
        return cls(
            _middle(dark + bulk * contrasts),
            _middle(contrasts),
            bulk,
            clarity,
            _middle(bright),
            float(bright.min()),
            # Under uneven light, the split may be the background's own.
            max(float(bright.max()), _middle(np.array([each.splits.max() for each in told]))),
            min(each.darkest for each in images),
            max(each.brightest for each in images),
        )

    def own(self, levels: Levels | None) -> OwnLevels:
        """Return the levels of one image that correspond to these."""
        if levels is None:
            return OwnLevels(self.center, self.contrast, self.bright, True)
        dark, bright = levels.split(self.clarity)
        # Halfway between the clarity of pure noise and the training images'.
        blank = bright - dark <= levels.noise * min(sqrt(2 * self.clarity), self.clarity / 2)
        contrast = (levels.noise * self.clarity if blank else bright - dark) or self.contrast
        center = levels.median if blank else dark + self.bulk * contrast
        return OwnLevels(center, contrast, center + (1 - self.bulk) * contrast, blank)

    def times(self, factor: float) -> Self:
        shares = {"bulk": self.bulk, "clarity": self.clarity}
        return type(self)(**{name: factor * v for name, v in asdict(self).items()} | shares)

    def farthest(self, gain: float) -> float:
        """Return how far the training's values get from the center, at up to this ``gain``."""
        ends = np.outer([self.darkest, self.brightest], [1 / gain, gain])
        return float(np.abs(ends - self.center).max())


@saved_as("tolerance")
@dataclass(frozen=True)
class Tolerance:
    """The changes of intensity that a model with fixed levels was trained to bear.

    All channels may be brighter or dimmer by the factor ``gain``, and each one by a further
    ``channel_gain``. Each one's background may be higher by ``offset`` of its contrasts.
    """

    gain: float = _USUAL_GAIN
    channel_gain: float = 1
    offset: float = 0


def stroke_tolerances(channels: int, is_color: bool) -> list[Tolerance]:
    """Return what a fit to strokes tries to bear, widest first."""
    milder = [Tolerance(WIDEST_GAIN), Tolerance(1.3)]
    if is_color:
        return [Tolerance(WIDEST_GAIN, offset=0.4), *milder]
    if channels == 1:
        return [Tolerance(WIDEST_GAIN, offset=0.7), *milder]
    return [Tolerance(1, WIDEST_GAIN, 0.7), *milder]


@saved_as("image scaling")
@dataclass(frozen=True)
class ImageScaling:
    """The training levels of the ``channels``; of color, only the brightest channel's.

    Either they are ``fixed`` for all images, or each image is brought to them by its own.
    ``white`` is the training images' `customary_white`. Values are scaled linearly up to
    ``headroom`` times the training's range.
    """

    fixed: bool
    channels: tuple[TrainingLevels, ...]
    white: float
    tolerance: Tolerance = Tolerance()
    headroom: float = _USUAL_GAIN

    @classmethod
    def learn(cls, images: Sequence[Measured], white: float) -> Self:
        return cls(True, tuple(map(TrainingLevels.learn, zip(*images, strict=True))), white)

    def at_depth(self, white: float) -> Self:
        """Return the same levels for pictures that were saved with another `customary_white`."""
        if not white or not self.white or white == self.white:
            return self
        channels = tuple(each.times(white / self.white) for each in self.channels)
        return replace(self, channels=channels, white=white)

    def own(self, measured: Measured) -> list[OwnLevels]:
        """Return an image's own levels in each channel."""
        return [channel.own(each) for channel, each in zip(self.channels, measured, strict=True)]

    def suits(self, measured: Measured, factor: float) -> bool:
        """Tell whether an image's levels are within a ``factor`` of these."""
        return all(
            abs(own.center - typical.center) <= factor * typical.contrast
            and (own.blank or 1 / factor <= own.contrast / typical.contrast <= factor)
            for typical, own in zip(self.channels, self.own(measured), strict=True)
        )

    def function(self, measured: Measured, is_color: bool) -> Callable[[NDArray], NDArray]:
        """Return what scales the channels (n_channels, z, y, x) of an image of these levels."""
        levels = self.own([None] * len(measured) if self.fixed else measured)
        if is_color:
            (channel,), (own,) = self.channels, levels
            gain = own.bright / channel.bright if min(own.bright, channel.bright) > 0 else 1
            return partial(to_lab, gain * (channel.brightest if channel.brightest > 0 else 1))
        centers, contrasts, *_ = np.array(levels).T
        # Far beyond the training's values, a speck or a cloud would outshine all around it.
        reach = [each.farthest(self.headroom) for each in self.channels]
        knees = np.divide(reach, [each.contrast for each in self.channels]).clip(1, _LAST_KNEE)
        columns = centers, 1 / (_CONTRASTS_A_UNIT * contrasts), knees / _CONTRASTS_A_UNIT
        return partial(_scaled, *np.array(columns, np.float32).reshape(3, -1, 1, 1, 1))

    def exposure(self, is_color: bool) -> Exposure | None:
        """Return how the scaled channels vary within the ``tolerance``."""
        if not self.fixed:
            return None
        gain, channel_gain, offset = astuple(self.tolerance)
        if is_color:
            (channel,) = self.channels
            lighter = offset * min(channel.contrast / (abs(channel.brightest) or 1), 1)
            return Exposure(_LAB_BLACK, gain**_LAB_POWER, 1, np.array([lighter, 0, 0]))
        black = [-each.center / (_CONTRASTS_A_UNIT * each.contrast) for each in self.channels]
        offsets = np.full(len(black), offset / _CONTRASTS_A_UNIT)
        return Exposure(np.array(black), gain, channel_gain, offsets)


def customary_white(dtype: np.dtype[Any], measured: Measured) -> float:
    """Return 1 for floats, 255 for 8 bits or 65,535 for 16; or 0 for values on another scale.

    A change of type may or may not have rescaled them, and no file says which.
    """
    low, white = _CUSTOMARY.get("f" if dtype.kind == "f" else dtype.name, (0, 0))
    brightest = max((each.brightest for each in measured if each is not None), default=0)
    return white if low < brightest <= white else 0


def _split(ordered: NDArray, threshold: float) -> tuple[float, float]:
    """Move a threshold until it lies midway between its two sides' medians. Return their levels."""
    n, last = len(ordered), -1
    for _ in range(_MOST_STEPS):
        below = int(ordered.searchsorted(threshold, "right"))
        if below == last:
            break
        dark, bright = ordered[below // 2], ordered[min((below + n) // 2, n - 1)]
        threshold, last = (dark + bright) / 2, below
    # A small part is half edges, so its level is the outer quartile, once outliers are left out.
    first = int(ordered.searchsorted(2 * dark - bright))
    stop = int(ordered.searchsorted(2 * bright - dark, "right"))
    return ordered[(3 * first + last) // 4], ordered[min((last + 3 * stop) // 4, stop - 1)]


def _explained(ordered: NDArray, split: tuple[float, float]) -> float:
    """Return the variance between a split's two parts."""
    dark = ordered.searchsorted(np.mean(split)) / len(ordered)
    return float(dark * (1 - dark) * np.ptp(split) ** 2)


def _noise(values: NDArray, neighbors: NDArray) -> float:
    """Return the usual step between neighbors, at the intensity where that is smallest.

    That is the background's, even in a crowded image. Flat areas, such as padding, don't count.
    """
    steps = np.abs(values - neighbors)
    moving = steps > 0
    steps = steps[moving][(values + neighbors)[moving].argsort()]
    if not len(steps):
        return 0
    count = min(max(len(steps) // _FEWEST_IN_A_BIN, 1), _NOISE_BINS)
    bins = steps[: len(steps) // count * count].reshape(count, -1)
    return float(bins.mean(axis=1, dtype=np.float64).min())


def _middle(values: NDArray) -> float:
    """Return a median that is one of the values, so that it belongs to a real image."""
    return float(np.sort(values)[len(values) // 2])


def _scaled(center: NDArray, factor: NDArray, knee: NDArray, channels: NDArray) -> NDArray:
    """Scale linearly, and beyond ``knee`` only by the logarithm."""
    out = channels - center
    out *= factor
    if not max(out.max(), -out.min()) <= knee.min():
        beyond = np.abs(out) > knee
        far, knees = out[beyond], np.broadcast_to(knee, out.shape)[beyond]
        out[beyond] = np.sign(far) * knees * (1 + np.log(np.abs(far) / knees) / 8)
    return out


def to_lab(white: float, rgb: NDArray) -> NDArray:
    return lab(flat(rgb), white).reshape(rgb.shape)
